"""Formulas, selection, hard inputs and reports of the ANOVA models."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from polymargin import AnovaClassifier, AnovaRegressor, plot
from polymargin.anova.runs import Runs


def patients(n=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "dose": rng.normal(size=n),
            "noise": rng.random(n),
            "month": rng.integers(1, 13, n),
            "sex": rng.choice(["F", "M"], n),
            "stage": pd.Categorical.from_codes(
                rng.integers(3, size=n), ["low", "mid", "high"], True
            ),
        }
    )
    f = (
        1.5 * np.sin(table.age / 10)
        + table.dose
        + (table.sex == "M")
        + np.cos(table.month * np.pi / 6)
    )
    return table, np.where(rng.random(n) < expit(f), "ill", "fine"), f + rng.normal(0, 0.5, n)


TABLE, ILL, SCORE = patients()
FORMULA = "age * sex + linear(dose) + stage + periodic(month, period=12)"


def test_types_choose_the_kernels_and_other_columns_are_ignored():
    table = TABLE.assign(seen=pd.Timestamp("2020-01-01"), gaps=np.nan)
    model = AnovaClassifier(FORMULA).fit(table, ILL)
    kinds = dict(zip(*list(model.summary().terms.values())[:2], strict=True))
    assert kinds == {
        "age": "cubic",
        "sex": "nominal",
        "linear(dose)": "linear",
        "stage": "ordinal",
        "periodic(month)": "periodic",
        "age:sex": "cubic × nominal",
    }
    assert_array_equal(model.predict_proba(table[table.columns[::-1]]), model.predict_proba(TABLE))
    polars = pl.DataFrame(TABLE.to_dict("list")).cast({"stage": pl.Enum(["low", "mid", "high"])})
    assert_allclose(
        AnovaClassifier(FORMULA).fit(polars, ILL).predict_proba(polars), model.predict_proba(TABLE)
    )
    assert_allclose(*model.component("month", {"month": [2.5, 26.5]}).value)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(TABLE), model.predict_proba(TABLE)
    )


@pytest.mark.parametrize(
    "name",
    ["body mass", "a+b", "1", ".", "class", "x.1", "größe", "a`b", "a:b", "_0_", "linear", "~"],
)
def test_awkward_names(name):
    quoted, table = f"`{name.replace('`', '``')}`", TABLE.rename(columns={"age": name})
    model = AnovaRegressor(f"{quoted} * sex + linear({quoted}):linear(dose)").fit(table, SCORE)
    plain = AnovaRegressor("age * sex + linear(age):linear(dose)").fit(TABLE, SCORE)
    assert_array_equal(model.predict(table), plain.predict(TABLE))
    assert_array_equal(
        model.component(f"sex:{quoted}", table).value, plain.component("age:sex", TABLE).value
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("agee", "names 'agee'"),
        ("sex ~ age", "no left side"),
        ("age - 1", "intercept"),
        ("age +", "Cannot read"),
        ("log(age)", "computes nothing"),
        ("linear(sex)", "needs numbers"),
        ("ordinal(sex)", "needs an order"),
        ("periodic(month, period=-1)", "positive number"),
        ("cubic(age, knots=3)", "takes a column and domain"),
        ("cubic(age, domain=(3, 1))", r"\(low, high\)"),
        ("age + linear(age)", "twice"),
        ("age:linear(age)", "a column twice"),
        ("1", "no terms"),
        ("(.)**30", "expands too far"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        AnovaRegressor(formula).fit(TABLE, SCORE)


@pytest.mark.parametrize("template", ["{}", "{{{}}}", "linear({})", "periodic(month, period={})"])
def test_a_formula_runs_no_code(template, capsys):
    with pytest.raises(ValueError, match=r"not a column|positive number"):
        AnovaRegressor(template.format("print(1)")).fit(TABLE, SCORE)
    assert not capsys.readouterr().out


def test_components_add_up_and_meet_the_side_conditions():
    model = AnovaRegressor(
        "cubic(age, domain=(20, 80)) * cubic(noise, domain=(0, 1)) * stage", alpha=1e-5
    )
    model.fit(TABLE, SCORE)
    total = model.intercept_ + sum(model.component(term, TABLE).value for term in model.terms_)
    assert_allclose(total, model.predict(TABLE), atol=1e-9)
    even = (np.arange(2000) + 0.5) / 2000
    sweeps = {"age": 20 + 60 * even, "noise": even, "stage": ["low", "mid", "high"]}
    for term in model.terms_:
        for name in term.split(":"):
            values = model.component(
                term, {"age": 33, "noise": 0.2, "stage": "mid", name: sweeps[name]}
            ).value
            assert abs(values.mean()) < 1e-5 * np.abs(values).max()


def test_an_interaction_of_six_variables():
    X = np.random.default_rng(0).random((300, 6))
    y = np.prod(X - 0.5, axis=1)
    assert AnovaRegressor("x0:x1:x2:x3:x4:x5", alpha=1e-3).fit(X, y).score(X, y) > 0.999


def test_knots_are_added_where_the_curve_needs_them():
    rng = np.random.default_rng(0)
    x = rng.random((1500, 1))
    truth = np.sin(60 * x[:, 0])
    model = AnovaRegressor().fit(x, truth + rng.normal(0, 0.2, 1500))
    assert np.mean((model.predict(x) - truth) ** 2) < 0.003


def test_selection_keeps_the_true_terms_and_importance_ranks_them():
    idle = 0
    for seed in range(8):
        table, ill, _ = patients(800, seed)
        model = AnovaClassifier(". + age:dose", select=True).fit(table, ill)
        assert set(model.terms_) >= {"age", "dose", "sex", "month"}
        idle += len(model.terms_) - 4
    assert idle <= 5  # Of 24.
    for term in {"noise", "stage", "age:dose"} - set(model.terms_):
        assert not model.component(term, table).value.any()
        assert model.importances_[term] == model.edf_[term] == 0
    assert model.importances_["age"] > model.importances_["sex"] > 0.02


def test_importance_in_a_linear_regression_is_the_share_of_explained_squares():
    X = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 0.6], [0, 1]]
    y = X @ [1, 2] + np.random.default_rng(1).normal(size=200)
    model = AnovaRegressor("linear(x0) + linear(x1)").fit(X, y)
    rest = AnovaRegressor("linear(x1)").fit(X, y)
    assert model.importances_["linear(x0)"] == pytest.approx(
        1 - rest.score(X, y) / model.score(X, y), rel=1e-4
    )


@pytest.mark.parametrize("options", [{}, {"select": True}, {"tuning": "gacv"}])
@pytest.mark.parametrize("k", [2, 3])
def test_separable_classes_get_finite_sensible_probabilities(blobs, k, options):
    X, y = blobs(k)
    X[:, 0] += 10 * y
    model = AnovaClassifier(**options).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.margins(X)).max() < 30


def test_the_default_does_not_undersmooth_small_nearly_separable_samples():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.random((2060, 3))
        truth = expit(30 * (X[:, 0] - 0.5))
        logits = (
            AnovaClassifier().fit(X[:60], rng.random(60) < truth[:60]).decision_function(X[60:])
        )
        assert np.mean(np.logaddexp(0, logits) - truth[60:] * logits) < 0.25  # The truth has 0.11.


def test_weights_copies_order_and_class_names(blobs):
    X, y = blobs(3, n=150)
    weights, model = np.arange(150) % 4, AnovaClassifier("x0 * x1").fit(X, y)
    weighted = AnovaClassifier("x0 * x1").fit(X, y, weights).predict_interval(X)
    repeated = (
        AnovaClassifier("x0 * x1").fit(X.repeat(weights, 0), y.repeat(weights)).predict_interval(X)
    )
    assert_allclose(weighted[:2], repeated[:2], atol=1e-7)
    tripled = AnovaClassifier("x0 * x1").fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert_allclose(tripled.predict_proba(X), model.predict_proba(X), atol=1e-7)
    assert_allclose(
        tripled.predict_interval(X).se * np.sqrt(3), model.predict_interval(X).se, rtol=1e-5
    )
    renamed = AnovaClassifier("x0 * x1").fit(X[::-1], np.array([2, 0, 1])[y[::-1]])
    assert_allclose(renamed.predict_proba(X)[:, [2, 0, 1]], model.predict_proba(X), atol=1e-3)


def test_counts_in_cells_are_cases():
    table = TABLE[["sex", "stage", "month"]].assign(ill=ILL)
    cells = table.value_counts().reset_index().query("count > 0")
    counted = AnovaClassifier("sex + stage + month").fit(cells, cells.ill, cells["count"])
    listed = AnovaClassifier("sex + stage + month").fit(table, ILL)
    assert_allclose(
        counted.predict_interval(table)[:2], listed.predict_interval(table)[:2], atol=1e-7
    )


@pytest.mark.parametrize("k", [3, 4])
def test_a_class_of_no_weight_is_as_if_deleted(blobs, k):
    X, y = blobs(k, n=120)
    model, deleted = (
        AnovaClassifier().fit(X, y, y != 1),
        AnovaClassifier().fit(X[y != 1], y[y != 1]),
    )
    assert_allclose(
        np.delete(model.predict_proba(X), 1, axis=1), deleted.predict_proba(X), atol=1e-9
    )
    assert not model.predict_interval(X).upper[:, 1].any()
    assert "1" not in model.summary().effects.get("class", [])


def test_odd_columns_change_nothing(blobs):
    X, y = blobs(3, n=120)
    plain = AnovaClassifier().fit(X, y).predict_proba(X)
    for odd in X * 1e5, X + 1.7e9, np.column_stack([X, np.ones(120)]):
        assert_allclose(AnovaClassifier().fit(odd, y).predict_proba(odd), plain, atol=1e-4)
    twice = X[:, [0, 0, 1]]
    model = AnovaClassifier().fit(twice, y)
    assert np.abs(model.predict_proba(twice) - plain).max() < 0.05
    assert "weak prior" in repr(model.summary())


def test_three_values_unseen_levels_and_extrapolation():
    table = TABLE.assign(code=np.array([1, 2, 100])[TABLE.month % 3])
    model = AnovaClassifier("code + age * dose + sex + nominal(month)").fit(table, ILL)
    assert model.edf_["code"] <= 2
    assert not model.predict_interval(table).is_extrapolated.any()
    profile = table.iloc[0].to_dict() | {"age": 50, "dose": 0}
    far = model.predict_interval(profile | {"age": [50, 1e4]})
    assert far.is_extrapolated.tolist() == [False, True]
    assert np.isfinite(far[:4]).all()
    with pytest.warns(UserWarning, match="'month' has levels unseen.*'13'"):
        unseen = model.component("month", {"month": 13})
    assert unseen.value == 0
    assert unseen.is_extrapolated


def test_a_combination_with_no_rows_near_it_is_extrapolation():
    x = np.random.default_rng(0).random((300, 2)) @ [[1, 1], [0, 0.1]]
    corner = [[0.05, 0.95]]
    assert AnovaRegressor("x0 * x1").fit(x, x[:, 0]).predict_interval(corner).is_extrapolated
    assert not AnovaRegressor("x0 + x1").fit(x, x[:, 0]).predict_interval(corner).is_extrapolated


def test_priors_costs_and_risk_differences():
    model = AnovaClassifier(FORMULA, priors={"fine": 0.9, "ill": 0.1}).fit(TABLE, ILL)
    risk = model.predict_proba(TABLE)[:, 1]
    assert_allclose(model.predict_interval(TABLE).value, risk)
    assert_allclose(
        expit(model.predict_interval(TABLE, scale="logit").lower),
        model.predict_interval(TABLE).lower,
    )
    change = model.risk_difference(TABLE, {"dose": 0})
    assert_allclose(
        change.value, model.predict_proba(TABLE.assign(dose=0))[:, 1] - risk, atol=1e-12
    )
    assert_array_equal(model.predict(TABLE, costs=[[0, 1], [9, 0]]) == "ill", risk > 0.1)
    with pytest.raises(ValueError, match="no column 'dos'"):
        model.risk_difference(TABLE, {"dos": 0, "age": 30})


def test_alpha_can_be_fixed_again_by_piece_and_by_class(blobs):
    X, y = blobs(3, n=200)
    tuned = AnovaClassifier("x0 * x1", by_class=True, n_basis=8).fit(X, y)
    assert all(alpha.shape == (2,) for alpha in tuned.alpha_.values())
    fixed = AnovaClassifier("x0 * x1", by_class=True, n_basis=8, alpha=tuned.alpha_).fit(X, y)
    assert_allclose(fixed.predict_proba(X), tuned.predict_proba(X), atol=1e-3)
    with pytest.raises(ValueError, match=r"pieces are 'x0', 'x1', 'linear\(x0\):x1'"):
        AnovaClassifier("x0 * x1", alpha={"x2": 1}).fit(X, y)


def test_many_rows_give_one_model_on_any_threads_or_memory():
    table, ill, _ = patients(40_000)
    model = AnovaClassifier(FORMULA).fit(table, ill)
    frugal = AnovaClassifier(FORMULA, n_jobs=1, max_memory="8MB").fit(table, ill)
    assert_allclose(frugal.predict_proba(TABLE), model.predict_proba(TABLE), atol=1e-8)
    assert np.log(model.summary().effects["odds ratio"][:2]) == pytest.approx([1, 1], abs=0.06)


@pytest.mark.parametrize("outlier", [-1e9, 1e5])
def test_a_gross_outlier_leaves_a_classifiers_line_its_slope(outlier):
    table, ill, score = patients()
    table.loc[1:60, "dose"] = np.nan
    wild = table.assign(dose=np.where(table.index == 0, outlier, table.dose))
    tame = table.assign(dose=wild.dose.clip(table.dose[1:].min(), table.dose[1:].max()))
    found, expected = (
        AnovaClassifier("age + linear(dose)", missing="impute").fit(X, ill) for X in (wild, tame)
    )
    assert_allclose(found.predict_proba(table), expected.predict_proba(table), atol=1e-6)
    assert found.summary().notes[-1].endswith("columns: dose.")
    # In regression, a far row that lies on the line belongs to it.
    rows, targets = wild.dropna(), (score - table.dose + wild.dose).dropna()
    slope = AnovaRegressor("linear(dose)").fit(rows, targets).summary().effects["difference"]
    assert slope == pytest.approx([1], abs=1e-3)


def test_limits_are_refused_and_an_unfinished_fit_warns():
    with pytest.raises(ValueError, match="limit is 10000"):
        AnovaRegressor(n_basis="all").fit(
            np.random.default_rng(0).random((6000, 2)), np.arange(6000)
        )
    with pytest.raises(MemoryError, match="max_memory"):
        AnovaRegressor(max_memory=1000).fit(TABLE, SCORE)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        AnovaClassifier(max_iter=1).fit(TABLE, ILL)


def test_a_level_cannot_steer_the_terminal_through_the_summary():
    table = TABLE.assign(sex=TABLE.sex.map({"F": "F", "M": "M\x1b[2J\n"}))
    assert "M [2J  vs F" in repr(AnovaClassifier("sex").fit(table, ILL).summary())


def test_names_stay_text_in_the_summary_and_plots():
    table = TABLE.rename(columns={"age": "<b>$x^^$"}).assign(
        sex=TABLE.sex.map({"F": "_<i>", "M": "$\\a$"})
    )
    model = AnovaClassifier("`<b>$x^^$` * sex").fit(table, ILL)
    page = model.summary()._repr_html_()
    assert "<b>" not in page
    assert "&lt;b&gt;$x^^$" in page
    display = plot.ComponentDisplay.from_estimator(model)
    display.figure_.canvas.draw()
    assert len(display.axes_[2].get_legend().texts) == 2
    plt.close("all")


def test_plots_show_the_models_numbers():
    labels = np.where(SCORE > 2, "worse", ILL)
    model = AnovaClassifier("age * dose + sex").fit(TABLE, labels)
    curve = plot.ComponentDisplay.from_estimator(model).axes_[0].lines[0]
    shown = [label for label in model.classes_ if label != model.reference_]
    assert curve.get_label() == shown[0]
    expected = model.component("age", {"age": curve.get_xdata()}).value
    assert_allclose(curve.get_ydata(), expected[:, model.classes_.tolist().index(shown[0])])

    at = {"dose": 1.0, "sex": "M"}
    stack = plot.StackedRiskDisplay.from_estimator(model, "age", at=at)
    assert_allclose(stack.probabilities, model.predict_proba(at | {"age": stack.sweep.values}))
    surface = plot.RiskSurfaceDisplay.from_estimator(
        model, "age", "dose", label="ill", at={"sex": "F"}
    )
    age, dose = (sweep.values[50] for sweep in surface.sweeps)
    assert surface.values[50, 50] == pytest.approx(
        model.predict_proba({"age": age, "dose": dose, "sex": "F"})[0, 1]
    )
    assert 0 < surface.values.mask.mean() < 0.5
    plt.close("all")


def test_intervals_for_a_weak_factor_cover():
    hits = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        group = rng.choice(["a", "b"], 400)
        model = AnovaClassifier().fit(
            pd.DataFrame({"g": group}), rng.random(400) < expit(0.3 * (group == "b"))
        )
        change = model.risk_difference({"g": "a"}, {"g": "b"})
        hits += change.lower[0] < expit(0.3) - 0.5 < change.upper[0]
    assert hits >= 88


def test_slight_weights_are_nearly_no_rows():
    weights = np.where(np.arange(400) < 250, 0.001, 2.7)
    slight, gone = (
        AnovaClassifier("age + dose").fit(TABLE, ILL, w) for w in (weights, weights.round())
    )
    assert_allclose(slight.predict_proba(TABLE), gone.predict_proba(TABLE), atol=0.02)


def test_an_outlying_value_does_not_flatten_the_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1000, 1))
    y = np.sin(2 * x[:, 0]) + rng.normal(0, 0.1, 1000)
    x[0] = 9999
    assert AnovaRegressor().fit(x, y).score(x[1:], y[1:]) > 0.97


def test_a_rare_indicator_that_separates_is_evidence_of_risk():
    rare, y = np.arange(2000) < 20, np.random.default_rng(0).random(2000) < 0.3
    effects = AnovaClassifier().fit(rare[:, None], y | rare).summary().effects
    assert 1 < effects["lower"][0] < effects["upper"][0] < 1e5


def test_an_unseen_phase_is_extrapolation():
    early = TABLE.month <= 4
    model = AnovaRegressor("periodic(month, period=12)").fit(TABLE[early], SCORE[early])
    assert model.predict_interval([{"month": 14}, {"month": 9}]).is_extrapolated.tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("n_lines", [3, 12])
@pytest.mark.parametrize("n_filled", [1, 4])
def test_gram_matrices_of_runs_are_those_of_dense_rows(n_lines, n_filled):
    rng = np.random.default_rng(0)
    starts = (5 * np.arange(6) + rng.integers(0, 5, (300, 6))).astype(np.int32)
    values = rng.normal(size=(300, 6, 4)) * (np.arange(4) < n_filled)
    values[:, 0], weights, rows = (
        rng.normal(size=4),
        rng.random((n_lines, 300)),
        np.zeros((300, 33)),
    )
    np.add.at(rows, (np.arange(300)[:, None, None], starts[:, :, None] + np.arange(4)), values)
    halves = Runs(starts, values, 33).half_grams(weights)
    assert_allclose(halves + halves.mT, rows.T * weights[:, None] @ rows, atol=1e-10)
