"""Our displays draw the right numbers, and scikit-learn's work on our estimators."""

import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import make_blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection, metrics, model_selection
from sklearn.base import clone
from sklearn.calibration import CalibrationDisplay

from polymargin import (
    AnovaClassifier,
    AnovaRegressor,
    KernelRegressor,
    LikelihoodClassifier,
    LocalClassifier,
    MarginClassifier,
    RejectingClassifier,
    losses,
    plot,
)

SOFT = LikelihoodClassifier(kernel="linear", alpha=0.01)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def line(display, label):
    return next(own for own in display.ax_.lines if own.get_label() == label).get_xydata().T


def drawn_texts(display):
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(svg := io.BytesIO(), format="svg")
    return {text.strip() for text in ElementTree.fromstring(svg.getvalue()).itertext()}


def test_losses_are_their_formulas():
    given = {"a": "hinge", "b": losses.Logistic(), "c": lambda u: 3 * np.exp(-u), "d": "perceptron"}
    display = plot.LossDisplay.from_losses(given, normalize=True)
    u = display.margins
    formulas = np.maximum(1 - u, 0), np.log2(1 + np.exp(-u)), np.exp(-u), np.maximum(-u, 0)
    assert_allclose([line(display, label)[1] for label in given], formulas)
    assert list(plot.LossDisplay.from_losses(losses.NAMES.keys()).values)[1] == "squared hinge"


@pytest.mark.parametrize("k", [2, 3, 4])
def test_a_row_lies_at_the_least_angle_from_its_predicted_vertex(k):
    X, y = make_blobs(k)
    model = MarginClassifier(alpha=0.01).fit(X, y)
    display = plot.SimplexDisplay.from_estimator(model, X, y)
    assert_allclose(display.points @ display.vertices.T, model.margins(X), atol=1e-6)
    assert_array_equal([display.angles(f).argmin() for f in display.points], model.predict(X))
    assert_allclose(display.angles(display.vertices[0])[1:], np.degrees(np.arccos(-1 / (k - 1))))
    if k == 2:
        assert_allclose(display.points[:, 0], model.decision_function(X))
    if k < 4:
        places = display.ax_.transData.transform(display.ax_.collections[0].get_offsets())
        is_inside = [wedge.contains_points(places, 0) for wedge in display.ax_.patches]
        assert_array_equal(np.argmax(is_inside, axis=0), model.predict(X))


def test_the_simplex_names_its_angles_and_refuses_what_it_cannot_draw():
    display = plot.SimplexDisplay.from_classes(3, point=[1, 0])
    assert {"1: 45°", "2: 75°", "3: 165°"} <= drawn_texts(display)
    with pytest.raises(ValueError, match="2 to 4 classes, not 5"):
        plot.SimplexDisplay.from_classes(5)
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.SimplexDisplay.from_classes(4, ax=plt.figure().add_subplot())


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (MarginClassifier(), "alpha"),
        (MarginClassifier(kernel="linear", tuning="xi_alpha"), "alpha"),
        (LikelihoodClassifier(kernel="linear", penalty="l1", cv=2), "alpha"),
        (LikelihoodClassifier(kernel="linear", scoring="neg_log_loss", cv=2), "alpha"),
        (KernelRegressor(tuning="gcv"), "alpha"),
        (LocalClassifier(clone(SOFT).set_params(cv=2), along=1), "bandwidth"),
    ],
)
def test_the_tuning_curve_rings_the_chosen_setting(model, setting):
    display = plot.TuningDisplay.from_estimator(model.fit(*make_blobs(2)))
    (x,), (score,) = line(display, "chosen")
    assert (display.ax_.get_xlabel(), x) == (setting, pytest.approx(getattr(model, f"{setting}_")))
    assert [x, score] in np.vstack([own.get_xydata() for own in display.ax_.lines[:-1]]).tolist()
    n_widths = len(set(model.tuning_results_.get("gamma", [0])))
    assert len(display.ax_.lines) == n_widths + 1


def test_an_anova_models_criterion_is_least_at_its_own_alphas():
    rng = np.random.default_rng(0)
    X = rng.random((100, 1))
    y = np.sin(6 * X[:, 0]) + rng.normal(size=100) / 3
    model = AnovaRegressor().fit(X, y)
    factors, scores = plot.TuningDisplay.from_estimator(model, X, y).ax_.lines[0].get_data()
    assert factors[scores.argmin()] == 1
    smoother = AnovaRegressor(alpha=10 * model.alpha_["x0"]).fit(X, y)
    assert scores[factors == 10] == pytest.approx(smoother.criterion_)
    with pytest.raises(ValueError, match="needs its training rows"):
        plot.TuningDisplay.from_estimator(model)
    with pytest.raises(ValueError, match="was not tuned"):
        plot.TuningDisplay.from_estimator(KernelRegressor(alpha=0.1).fit(X, y))


def test_error_against_rejection_is_what_each_threshold_gives():
    model, (X, y) = RejectingClassifier(SOFT, 0.2).fit(*make_blobs(3)), make_blobs(3, seed=1)
    is_accepted, is_wrong = ~model.rejects(X), model.estimator_.predict(X) != y
    marked = line(plot.RejectionDisplay.from_estimator(model, X, y), "threshold in use")[:, 0]
    assert_allclose(marked, [1 - is_accepted.mean(), is_wrong[is_accepted].mean()])
    display = plot.RejectionDisplay.from_estimator(model.estimator_, X, y)
    order = np.argsort(np.diff(np.sort(model.decision_function(X)))[:, -1])
    assert_allclose(display.rejected, np.arange(60) / 60, atol=1e-12)
    assert_allclose(display.errors, [is_wrong[order[start:]].mean() for start in range(60)])


def test_names_and_labels_stay_text_in_every_display():
    X, y = make_blobs(3, 90)
    labels, names = np.array([r"$\frac$", "_hidden", "<b>\x00" + "long " * 99]), ["$a_$", "_b"]
    X, y = pd.DataFrame(X, columns=names), labels[y]
    anova, soft = AnovaClassifier(reference=labels[2]).fit(X, y), clone(SOFT).fit(X, y)
    local, odd = LocalClassifier(SOFT, "_b", 5.0).fit(X, y), set(labels[:2])
    for display, expected in [
        (plot.ComponentDisplay.from_estimator(anova), odd | set(names)),
        (plot.RiskSurfaceDisplay.from_estimator(anova, *names, label=labels[0]), set(names)),
        (plot.StackedRiskDisplay.from_estimator(anova, names[0]), odd | {names[0]}),
        (plot.LocalCoefficientDisplay.from_estimator(local), odd | set(names)),
        (plot.PathDisplay.from_estimator(soft, X, y, alphas=3), set(names)),
        (plot.SimplexDisplay.from_estimator(soft, X, y), odd),
        (plot.RejectionDisplay.from_estimator(soft, X, y, name="_b"), {"_b"}),
        (plot.LossDisplay.from_losses(dict.fromkeys(labels, "hinge")), odd),
    ]:
        assert expected <= drawn_texts(display)


CLASSIFIERS = {
    "margin": (MarginClassifier(alpha=0.01, calibrate=True, cv=2), "alpha"),
    "likelihood": (SOFT, "alpha"),
    "anova": (AnovaClassifier(alpha=0.01), "alpha"),
    "local": (LocalClassifier(SOFT, along=1, bandwidth=9.0), "estimator__alpha"),
    "rejecting": (RejectingClassifier(SOFT, 0.0, cv=2), "estimator__alpha"),
}


def as_kind(X, kind):
    return X if kind is None else kind.DataFrame({"a": X[:, 0], "b": X[:, 1]})


@pytest.mark.parametrize("kind", [None, pd, pl], ids=["array", "pandas", "polars"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_scikit_learns_displays_show_our_classifiers(name, kind):
    (model, parameter), (rows, codes) = CLASSIFIERS[name], make_blobs(2)
    X, y, ax = as_kind(rows, kind), np.array(["no", "yes"])[codes], plt.gca()
    chances = (model := clone(model).fit(X, y)).predict_proba(X)[:, 1]

    shown = inspection.DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=5, ax=ax)
    grid = as_kind(np.column_stack([shown.xx0.ravel(), shown.xx1.ravel()]), kind)
    assert_allclose(shown.response.ravel(), model.decision_function(grid))
    shown = CalibrationDisplay.from_estimator(model, X, y, n_bins=1, ax=ax)
    assert_allclose(shown.prob_pred, chances.mean())
    shown = metrics.RocCurveDisplay.from_estimator(model, X, y, ax=ax)
    assert_allclose(shown.roc_auc, metrics.roc_auc_score(codes, chances))
    shown = metrics.ConfusionMatrixDisplay.from_estimator(model, X, y, ax=ax, colorbar=False)
    assert shown.confusion_matrix.trace() == np.sum((chances > 0.5) == codes)
    found = inspection.permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert found.importances_mean[0] > found.importances_mean[1] + 0.15

    options = {"cv": 2, "ax": ax, "error_score": "raise"}
    curves = (
        model_selection.ValidationCurveDisplay.from_estimator(
            model, X, y, param_name=parameter, param_range=[0.01, 0.1], **options
        ),
        model_selection.LearningCurveDisplay.from_estimator(
            model, X, y, train_sizes=[20, 30], **options
        ),
    )
    assert_allclose(curves[0].test_scores[0], curves[1].test_scores[1])
    assert curves[0].test_scores.mean() > 0.7
    if kind is not pl:  # scikit-learn's partial dependence takes no Polars frame.
        shown = inspection.PartialDependenceDisplay.from_estimator(
            model, X, [0], grid_resolution=3, ax=[ax]
        )
        rows[:, 0] = shown.pd_results[0].grid_values[0][0]
        expected = model.predict_proba(as_kind(rows, kind))[:, 1].mean()
        assert_allclose(shown.pd_results[0].average[0, 0], expected)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_scikit_learn_draws_the_regions_of_three_classes(method):
    X, y = make_blobs(3)
    model = clone(SOFT).fit(X, y)
    shown = inspection.DecisionBoundaryDisplay.from_estimator(
        model, X, response_method=method, grid_resolution=5
    )
    grid = np.column_stack([shown.xx0.ravel(), shown.xx1.ravel()])
    assert_allclose(shown.response.ravel(), getattr(model, method)(grid).ravel())


@pytest.mark.parametrize("model", [KernelRegressor(kernel="linear", alpha=1e-6), AnovaRegressor()])
def test_scikit_learn_inspects_a_text_column(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=60), "kind": list("abc") * 20})
    y = X["size"] + X["kind"].map({"a": 0, "b": 5, "c": 2}) + rng.normal(size=60) / 100
    shown = inspection.PartialDependenceDisplay.from_estimator(
        model.fit(X, y), X, ["kind"], categorical_features=["kind"]
    )
    assert_allclose(np.diff(shown.pd_results[0].average[0]), [5, -3], atol=0.02)
    found = inspection.permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert found.importances_mean.argmax() == 1
