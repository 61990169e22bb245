"""The command line, from files as people save them to predictions."""

import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polymargin import MarginClassifier, load, save

pytest_plugins = ["commands"]
WINE = Path(__file__).parents[1] / "examples" / "wine.csv"


def test_the_example_from_a_shell(run):
    arguments = "fit", WINE, "--target", "cultivar", "--out", "model"
    printed = subprocess.check_output([sys.executable, "-m", "polymargin", *arguments], text=True)
    assert "178 rows, 13 columns" in printed
    predictions = pd.read_csv(io.StringIO(run("predict", "model", WINE).out))
    assert list(predictions) == ["prediction"]
    assert (predictions.prediction == pd.read_csv(WINE).cultivar).mean() > 0.97


def test_it_gives_the_model_that_python_gives(run, fit, frame):
    assert fit(frame).code == 0
    expected = MarginClassifier(missing="impute").fit(frame.drop(columns="kind"), frame.kind)
    frame[["site", "depth", "size"]].to_csv("new.csv", index=False)
    printed = run("predict", "model", "new.csv", "--probabilities").out
    table = pd.read_csv(io.StringIO(printed), dtype={"prediction": str}, keep_default_na=False)
    assert list(table) == ["prediction", "probability_01", "probability_1.0", "probability_None"]
    assert_array_equal(table.prediction, expected.predict(frame))
    assert_allclose(table.iloc[:, 1:], expected.predict_proba(frame), rtol=1e-8)


def test_options_reach_the_model(fit, frame):
    weights = 1 + np.arange(60) % 4
    options = "--multiclass crammer_singer --alpha 0.02 --gamma 0.3 --calibrate --balanced --seed 4"
    assert (
        fit(frame.assign(w=weights), *options.split(), "--weight", "w", "--drop", "site").code == 0
    )
    model = load("model")
    assert (model.multiclass, model.alpha_, model.kernel_.gamma) == ("crammer_singer", 0.02, 0.3)
    assert (model.class_weight, model.random_state, model.calibrate) == ("balanced", 4, True)
    before = model.objective_
    assert model.fit(frame[["size", "depth"]], frame.kind, weights).objective_ == pytest.approx(
        before
    )


def as_text(table, **options):
    return table.to_csv(index=False, **options)


def with_thousands(table):
    return as_text(table.assign(size=table["size"].map("{:,.2f}".format)))


SAVED_AS = {
    "windows": (lambda t: as_text(t, lineterminator="\r\n").encode("utf-8-sig"), []),
    "european": (lambda t: as_text(t, sep=";", decimal=","), []),
    "tabs": (lambda t: as_text(t, sep="\t"), []),
    "cp1252": (lambda t: as_text(t).encode("cp1252"), ["--encoding", "cp1252"]),
    "utf-16": (lambda t: as_text(t, sep="\t").encode("utf-16"), ["--encoding", "utf-16"]),
    "quoted": (lambda t: as_text(t, quoting=1), []),
    "spaces": (lambda t: as_text(t).replace(",", " , "), []),
    "blank rows": (lambda t: as_text(t).replace("\n", "\n\n,,,\n", 9), []),
    "title": (lambda t: "Survey of 2026\n\n" + as_text(t), []),
    "padded title": (lambda t: "Survey of 2026,,,\n,,,\n" + as_text(t), []),
    "trailing commas": (lambda t: as_text(t).replace("\n", ",\n"), []),
    "row numbers": (lambda t: t.to_csv(), []),
    "dates": (lambda t: as_text(t.assign(day="30.01.2024", when="2024-01-30 10:00")), []),
    "empty column": (lambda t: as_text(t.assign(remarks="")), []),
    "NA": (lambda t: as_text(t, na_rep="NA"), []),
    "own marker": (lambda t: as_text(t, na_rep="-999"), ["--na", "-999"]),
    "thousands": (with_thousands, []),
    "decomposed accents": (lambda t: as_text(t).replace("ô", "o\u0302", 1), []),
    "capital label": (lambda t: as_text(t).replace("kind", "KIND"), []),
    "no label": (lambda t: as_text(t) + "1,2,north,\n", []),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_model(fit, frame, style):
    fit(frame, "--alpha", "0.01")
    clean = load("model")
    write, options = SAVED_AS[style]
    assert fit(write(frame), "--alpha", "0.01", *options).code == 0
    assert_array_equal(load("model").margins(frame), clean.margins(frame))


def test_gzip_and_awkward_names(fit, frame):
    table = frame.rename(columns={"size": "Max.L", "depth": "max.l", "site": '# "where", exactly'})
    assert fit(gzip.compress(as_text(table).encode()), name="it's [1]*.csv.gz").code == 0
    assert list(load("model").feature_names_in_) == list(table)[:3]


def test_identifiers_are_left_out_unless_kept(fit, frame):
    table = frame.assign(name=[f"n{i}" for i in range(60)], patient_id=np.arange(60) * 7 + 100)
    assert "'name', 'patient_id'" in fit(table).err
    assert load("model").n_features_in_ == 3
    fit(table, "--keep", "patient_id")
    assert load("model").n_features_in_ == 4


def test_codes_that_start_with_a_digit_are_categories(fit, frame):
    table = frame.assign(stage=[f"{i % 4}{'abc'[i % 3]}" for i in range(60)])
    assert "Read as categories: 'site', 'stage'" in fit(table, "--alpha", "0.01").err


def test_lookalike_labels_are_pointed_out(fit, frame):
    notes = fit(with_cell(frame, "kind", "none")).err
    assert "look alike but count apart: '01', '1.0', 'None', 'none'" in notes
    assert "one row each, perhaps a slip: 'none'" in notes


def test_predict_reads_marks_as_fit_did(run, fit, frame):
    fit(as_text(frame, sep=";", decimal=",", na_rep="-999"), "--na", "-999")
    Path("marks.csv").write_text("size;depth;site\n2.500;-999;north\n")
    Path("plain.csv").write_text("size,depth,site\n2500.0,,north\n")
    marks, plain = (
        run("predict", "model", f, "--probabilities") for f in ("marks.csv", "plain.csv")
    )
    assert marks.code == 0
    assert marks == plain


@pytest.mark.parametrize("levels", [[1.0, 2.0, np.nan], ["NA", " AS", "EU"]], ids=str)
def test_levels_of_a_python_model_are_recognised(run, levels):
    y = np.arange(60) % 3
    X = pd.DataFrame({"code": pd.Categorical(levels)[y], "other": 1})
    save(MarginClassifier(missing="impute").fit(X, y), "model")
    X.to_csv("new.csv", index=False)
    assert run("predict", "model", "new.csv").out.split()[1:] == list(y.astype(str))


def with_cell(table, column, value):
    table = table.astype({column: object})
    table.loc[6, column] = value
    return table


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda t: t.rename(columns={"kind": "kinds"}),
            [],
            "no column 'kind'. Did you mean 'kinds'?",
        ),
        (lambda t: t, ["--drop", "zzz"], "no column 'zzz'. Its columns are 'size'"),
        (lambda t: t.rename(columns={"depth": "size"}), [], "more than one column named 'size'"),
        (lambda t: with_cell(t, "depth", "deep"), [], "line 8 has 'deep'"),
        (lambda t: with_cell(t, "depth", "inf"), [], "line 8 has 'inf'"),
        (
            lambda t: t.assign(depth="$" + t["size"].astype(str)),
            [],
            "'depth' of data.csv holds numbers",
        ),
        (lambda t: t.assign(depth=[f"{i % 15}kg" for i in range(60)]), [], "line 2 has '0kg'"),
        (lambda t: t.assign(depth=["-"] * 45 + [1, 2, 3] * 5), [], "line 2 has '-'"),
        (lambda t: as_text(t[["site", "kind"]]) * 2, [], "line 62 repeats the header"),
        (lambda t: t.assign(size="1,234", depth=1), [], "Say which mark is the decimal one"),
        (lambda t: t.assign(kind="a"), [], "only one class, 'a'"),
        (lambda t: t.assign(kind=t["size"]), [], "measurements or identifiers, not classes"),
        (lambda t: t[["kind"]], [], "no column left to learn from"),
        (lambda t: t[:0], [], "no rows below its header"),
        (lambda t: "", [], "no rows below its header"),
        (lambda t: as_text(t).encode("cp1252"), [], "--encoding cp1252"),
        (lambda t: as_text(t).replace("north", "north,east", 1), [], "line 3 has 5 cells"),
        (lambda t: as_text(t) + "Total,5\n", [], "line 62 has 2 cells"),
        (lambda t: as_text(t).replace(",None", ',"None', 1), [], "check the quotes from line 4"),
        (lambda t: t.assign(w=t.depth.abs()), ["--weight", "w"], "empty or negative on line 6"),
        (lambda t: t, ["--alpha", "-1"], "alpha must be"),
        (lambda t: t, ["--out", "nowhere/model"], "does not exist"),
        (lambda t: t, ["--out", "data.csv"], "will not be overwritten"),
    ],
)
def test_mistakes_are_named_and_write_nothing(fit, frame, change, options, message):
    result = fit(change(frame), *options)
    assert (result.code, result.out) == (1, "")
    assert message in result.err
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_mistakes_in_predicting(run, fit, frame):
    fit(frame, "--alpha", "0.01")
    frame.drop(columns="depth").to_csv("narrow.csv", index=False)
    for arguments, message in [
        (["model", "narrow.csv"], "no column 'depth'"),
        (["model", "absent.csv"], "absent.csv: No such file"),
        (["data.csv", "model"], "not a polymargin model"),
        (["model", "data.csv", "--probabilities"], "fit it with --calibrate"),
    ]:
        result = run("predict", *arguments)
        assert (result.code, result.out) == (1, "")
        assert message in result.err
    assert fit(frame, "--kernel", "cubic").code == 2


def test_labels_stay_text_in_a_spreadsheet(run, fit, frame):
    fit(frame.assign(kind=frame.kind.map({"01": "=SUM(A1)", "1.0": "-1", "None": "a,b"})))
    assert set(run("predict", "model", "data.csv").out.split()[1:]) == {"'=SUM(A1)", "-1", '"a,b"'}
    assert "\n=SUM(A1)" in run("predict", "model", "data.csv", "--raw").out


def test_a_model_fitted_on_an_array_reads_columns_in_order(run, blobs):
    X, y = blobs(3)
    model = MarginClassifier(alpha=0.01).fit(X, y)
    save(model, "model")
    pd.DataFrame(X, columns=["u", "v"]).to_csv("new.csv", index=False)
    assert run("predict", "model", "new.csv").out.split()[1:] == list(model.predict(X).astype(str))
    np.savetxt("bare.csv", X, delimiter=",")
    assert "needs a header row" in run("predict", "model", "bare.csv").err


def test_satellite_matches_a_grid_searched_svc(run, public_data):
    table = pd.read_csv(public_data("satellite.csv.gz"))
    for part, rows in table.groupby("split"):
        rows.drop(columns="split").to_csv(f"{part}.csv", index=False)
    run("fit", "train.csv", "--target", "land_cover", "--out", "model")
    predictions = pd.read_csv(io.StringIO(run("predict", "model", "test.csv").out)).prediction
    svc_accuracy = 0.9040  # From `python -m benchmarks accuracy`.
    assert (predictions == pd.read_csv("test.csv").land_cover).mean() > svc_accuracy - 0.003
