"""The command line reaches every model, and never scores training rows as new ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import polymargin as pm
from polymargin import kernels, load, losses, multiclass, penalties, save

pytest_plugins = ["commands"]
QUICK = "--model", "likelihood", "--kernel", "linear", "--alpha", "0.01"
BY_HEART = "--model", "likelihood", "--alpha", "1e-5", "--gamma", "5"
FIXED = {"alpha": 0.05, "missing": "impute"}
MODELS = {
    "--loss lum:a=2,c=3 --multiclass reinforced:own_weight=0.3 --kernel poly:degree=2": (
        pm.MarginClassifier(
            losses.LUM(2, 3), multiclass.Absolute(0.3), kernel=kernels.Polynomial(degree=2), **FIXED
        )
    ),
    "--loss truncated_hinge --no-standardize --gamma 1e-6": pm.MarginClassifier(
        "truncated_hinge", kernel=kernels.Gaussian(1e-6), standardize=False, **FIXED
    ),
    "--model likelihood --penalty elastic_net:l1_ratio=0.9": pm.LikelihoodClassifier(
        kernel="linear", penalty=penalties.ElasticNet(0.9), **FIXED
    ),
    "--model likelihood --cost 01:1.0=9 --prior 01=0.2 --prior None=0.7": pm.LikelihoodClassifier(
        costs={("01", "1.0"): 9}, priors={"01": 0.2, "1.0": 0.1, "None": 0.7}, **FIXED
    ),
    "--formula kind~size+linear(depth) --reference None": pm.AnovaClassifier(
        "size + linear(depth)", reference="None", **FIXED
    ),
    "--along size --bandwidth 3000": pm.LocalClassifier(
        pm.MarginClassifier(multiclass="reinforced", kernel="linear", **FIXED), "size", 3000
    ),
    "--reject 0.2 --unknown-label other": pm.RejectingClassifier(
        pm.MarginClassifier(**FIXED), 0.2, "other"
    ),
}


@pytest.mark.parametrize("options", MODELS)
def test_options_give_the_model_that_python_gives(run, fit, frame, options):
    result = fit(frame, "--alpha", "0.05", "--json", *options.split())
    assert result.code == 0, result.err
    expected = MODELS[options].fit(frame.drop(columns="kind"), frame.kind)
    assert json.loads(result.out)["model"] == type(expected).__name__
    assert ("holds every training row" in result.err) == ("--reject" in options)
    assert_allclose(load("model").decision_function(frame), expected.decision_function(frame))
    assert_array_equal(
        run("predict", "model", "data.csv").table.prediction, expected.predict(frame)
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], pm.KernelRegressor(**FIXED)), (["--formula", "."], pm.AnovaRegressor(".", **FIXED))],
)
def test_regression(run, fit, frame, options, expected):
    table = frame.drop(columns="kind").rename(columns={"size": "kind"})
    content = table.assign(id=range(60)).to_csv(index=False, sep=";", decimal=",")
    assert fit(content, "--model", "regression", "--alpha", "0.05", *options).code == 0
    predictions = run("predict", "model", "data.csv").table.prediction.astype(float)
    assert_allclose(predictions, expected.fit(table[["depth", "site"]], table.kind).predict(table))


def test_a_treatment_rule(run, fit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=80), "arm": ["01", "02"] * 40})
    table["kind"] = np.where(table.arm == "01", 1, -1) * table.age + 0.1 * rng.normal(size=80)
    result = fit(table, "--treatment", "arm", "--propensity", "0.5", "--alpha", "0.01", "--json")
    value = json.loads(result.out)["value"]["doubly_robust"]["value"]
    assert value == pytest.approx(table.age.abs().mean(), abs=0.1)
    arms = run("predict", "model", "data.csv").table.prediction
    assert (arms == np.where(table.age > 0, "01", "02")).mean() > 0.9
    assert evaluation(run, "data.csv")["method"]["name"] == "cross_fitting"

    table[:40].to_csv("subgroup.csv")
    assert "as a whole, not for these 40" in run("evaluate", "model", "subgroup.csv").err
    table.assign(later=table.kind + 1).to_csv("endpoints.csv")
    result = run("evaluate", "model", "endpoints.csv", "--target", "later")
    assert (result.code, result.out) == (1, "")
    assert "learnt 'kind', so they cannot test it on 'later'" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model likelihood --loss dwd", "--loss does not apply to a likelihood model"),
        ("--formula size --kernel linear --cv 3", "--cv, --kernel do not apply to an ANOVA model"),
        ("--model margin --formula size", "--formula does not apply to a margin model"),
        ("--model regression --reject 0.1", "--reject does not apply to kernel regression"),
        ("--treatment site --weight depth", "--weight does not apply to a treatment rule"),
        ("--model treatment", "needs --treatment"),
        ("--bandwidth 2", "--bandwidth needs --along"),
        ("--penalty l1 --gamma 2", "--gamma does not apply to the kernel Linear"),
        ("--loss lum:z=1", "--loss lum takes a=…, c=…; got 'z=1'"),
        ("--loss lum:a=-1", "a must be a positive number"),
        ("--cost 01:2=5", "the classes are '01', '1.0', 'None'; got '01:2=5'"),
        ("--weight depth --keep depth", "two different jobs to the column 'depth'"),
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(fit, frame, options, message):
    result = fit(frame, *options.split())
    assert result.code == 2
    assert message in result.err
    assert not Path("model").exists()


def test_a_formula_reads_only_its_own_columns(fit, frame):
    table = frame.assign(visit=range(60), dose=["1", "2", "lots"] * 20)
    assert fit(table, "--formula", "size + visit", "--alpha", "0.1").code == 0
    assert list(load("model").feature_names_in_) == ["size", "visit"]


def test_identifiers_that_repeat_or_have_gaps(fit, frame):
    table = frame.assign(PatientID=np.arange(60) // 2 * 13, n=np.arange(60), age=np.arange(60) // 2)
    table.loc[[5, 9], "kind"] = None
    notes = fit(table, *QUICK).err
    assert "Left out 2 rows whose 'kind' is empty or NA, from line 7" in notes
    assert list(load("model").feature_names_in_) == ["size", "depth", "site", "age"]


def test_intervals_under_new_costs_and_priors(run, fit, frame):
    fit(frame.assign(kind=np.where(frame.kind == "01", "<=5:a", "b")), "--formula", "size")
    stakes = "--prior", "b=0.1", "--cost", "b:<=5:a=30"
    table = run("predict", "model", "data.csv", "--intervals", "--level", "0.8", *stakes).table
    model = load("model").set_params(priors=[0.9, 0.1], costs=[[0, 1], [30, 0]])
    expected = model.predict_interval(frame, 0.8)
    assert_array_equal(table.prediction, model.predict(frame))
    found = table[["probability_b", "lower_b", "upper_b"]].T
    assert_allclose(found, [expected.value, expected.lower, expected.upper])
    assert_allclose(table["lower_<=5:a"], 1 - expected.upper, atol=1e-12)

    fit(frame, *QUICK)
    assert (
        "--intervals needs an ANOVA model" in run("predict", "model", "data.csv", "--intervals").err
    )


def evaluation(run, name, *options):
    result = run("evaluate", "model", name, "--json", *options)
    assert result.code == 0, result.err
    return json.loads(result.out)


@pytest.fixture
def noise(fit):
    """Labels of pure chance, of which the model learns the first 80 by heart."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(160, 3)), columns=list("abc"))
    table["kind"] = rng.choice(["x", "y"], 160)
    fit(table[:80], *BY_HEART)
    assert load("model").score(table[:80], table.kind[:80]) == 1
    return table


@pytest.mark.parametrize(
    "resave",
    [
        lambda t: t[:80].sample(frac=1, random_state=0).iloc[:, ::-1].to_csv("new", sep=";"),
        lambda t: t[:80].to_csv("new", float_format="%.5g"),
        lambda t: t[10:50].to_csv("new"),
        lambda t: t[:83].to_csv("new"),
    ],
    ids=["shuffled", "rounded", "some", "a few more"],
)
def test_training_rows_are_cross_validated(run, noise, resave):
    resave(noise)
    found = evaluation(run, "new", "--held-out")
    assert found["method"]["name"] != "held_out"
    assert found["scores"]["accuracy"]["value"] < 0.75
    assert "in the training data" in " ".join(found["notes"])


@pytest.mark.parametrize(
    "edit", [lambda t: t.round(1), lambda t: t.assign(a=t.a + 0.01)], ids=["rounded", "corrected"]
)
def test_a_copy_in_which_every_row_differs_is_cross_validated(run, noise, edit):
    edit(noise[:80])[::-1].to_csv("new.csv")
    found = evaluation(run, "new.csv")
    assert found["method"]["name"] == "cross_validation"
    assert found["scores"]["accuracy"]["value"] < 0.75


@pytest.mark.parametrize("kind", ["csv", "libsvm"])
def test_copies_on_both_sides_of_a_split_are_not_held_out(run, kind):
    X = np.random.default_rng(0).normal(size=(200, 3))
    rows = np.random.default_rng(1).permutation(np.r_[np.arange(200), np.tile(np.arange(20), 6)])
    for name, own in ("train", rows[:220]), ("test", rows[220:]):
        if kind == "csv":
            pd.DataFrame(X[own]).add_prefix("x").assign(label=own % 2).to_csv(name, index=False)
        else:
            dump_svmlight_file(X[own], own % 2, name)
    run("fit", "train", "--target", "label", "--format", kind, "--out", "model", *QUICK)
    n_new = np.count_nonzero(~np.isin(rows[220:], rows[:220]))
    assert evaluation(run, "test")["method"]["n_rows"] == n_new
    assert evaluation(run, "test", "--held-out")["method"]["n_rows"] == 100


@pytest.fixture
def visits():
    """Three like rows for each of 50 patients, whose labels are pure chance."""
    rng = np.random.default_rng(0)
    patient = np.arange(150) // 3
    table = pd.DataFrame(rng.normal(size=(50, 3))[patient] + 0.01 * rng.normal(size=(150, 3)))
    return table.add_prefix("x").assign(kind=rng.choice(["x", "y"], 50)[patient], who=patient + 700)


@pytest.mark.parametrize(
    ("name", "options"), [("patient_id", ["--drop", "patient_id"]), ("Subject", []), ("caseid", [])]
)
def test_a_repeated_identifier_keeps_its_rows_in_one_fold(run, fit, visits, name, options):
    visits["who"] = visits.who.map("P{}".format) if name == "Subject" else visits.who
    visits.loc[0, "who"] = None
    fit(visits.rename(columns={"who": name}), *BY_HEART, *options)
    assert list(load("model").feature_names_in_) == ["x0", "x1", "x2"]
    assert evaluation(run, "data.csv")["scores"]["accuracy"]["value"] < 0.75


def test_what_is_no_group(fit, visits):
    table = visits.rename(columns={"who": "cost_per_patient"})
    fit(table.assign(kind=np.arange(150) % 25, kind_id=np.arange(150) % 25), *QUICK)
    assert load("model").source_["group"] is None
    assert "cost_per_patient" in load("model").feature_names_in_
    fit(visits.rename(columns={"who": "patient"}), "--group", "", *QUICK)
    assert (load("model").source_["group"], load("model").n_features_in_) == ("", 3)


def test_later_rows_of_a_training_group_are_not_held_out(run, fit, visits):
    fit(visits[:90][np.arange(90) % 3 > 0], "--group", "who", *QUICK)
    visits.to_csv("all.csv")
    found = evaluation(run, "all.csv")
    assert (found["method"]["name"], found["method"]["n_rows"]) == ("held_out", 60)


def test_a_label_cannot_steer_the_terminal(fit, frame):
    result = fit(frame.assign(kind=frame.kind + "\x1b[2J"), *QUICK)
    assert result.code == 0
    assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize("start", [0, 75, 80])
def test_only_new_rows_are_scored_as_held_out(run, noise, start):
    noise[start:].to_parquet("new.parquet")
    found = evaluation(run, "new.parquet")
    assert (found["method"]["name"], found["method"]["n_rows"]) == ("held_out", 80)
    accuracy = load("model").score(noise[80:], noise.kind[80:])
    assert found["scores"]["accuracy"]["value"] == pytest.approx(accuracy)


def test_new_rows_of_coarse_data_may_equal_training_rows(run, fit):
    table = pd.DataFrame(np.random.default_rng(0).integers(4, size=(400, 4)), columns=list("abcd"))
    table["kind"] = table.a > table.b
    fit(table[:100], *QUICK)
    table[100:].to_csv("new.csv")
    found = evaluation(run, "new.csv")
    assert (found["method"]["name"], found["method"]["n_rows"]) == ("held_out", 300)
    assert "so they count as new" in " ".join(found["notes"])
    assert evaluation(run, "data.csv", "--held-out")["method"]["name"] != "held_out"


def test_a_model_from_python_is_not_assumed_to_be_new_to_the_rows(run, blobs):
    X, y = blobs(3)
    model = pm.LikelihoodClassifier(kernel="linear", alpha=0.01).fit(X, y)
    save(model, "model")
    pd.DataFrame({"y": y * 1.0, "u": X[:, 0], "v": X[:, 1]}).to_csv("new.csv", index=False)
    assert "--target" in run("evaluate", "model", "new.csv").err
    assert evaluation(run, "new.csv", "--target", "y")["method"]["name"] != "held_out"
    found = evaluation(run, "new.csv", "--target", "y", "--held-out")
    assert found["scores"]["accuracy"]["value"] == pytest.approx(model.score(X, y))

    pd.DataFrame({"y": y, "u": X[:, 0]}).to_csv("narrow.csv", index=False)  # y is no feature.
    assert run("evaluate", "model", "narrow.csv", "--target", "y", "--held-out").code == 1


def test_the_report_says_how_the_file_was_read(run, fit, frame):
    fit(frame, *QUICK)
    assert run("report", "model", Path("data.csv").resolve(), "--out", "page.html").code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Every row is in the training data" in page
    assert "Used the training mean for 1 empty cell" in page
    assert str(Path.cwd()) not in page
