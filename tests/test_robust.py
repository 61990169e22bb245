"""Term weights and robust losses."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import _minimum
from scipy.optimize import approx_fprime

from polymargin import (
    LikelihoodClassifier,
    MarginClassifier,
    datasets,
    load,
    losses,
    multiclass,
    regularization_path,
    save,
)

LINEAR = {"kernel": "linear", "alpha": 0.05, "standardize": False}
FORMS = "weston_watkins", "crammer_singer", "reinforced", "lee_lin_wahba"


def contaminated(k=3, seed=0):
    X, y = datasets.make_circle(150, k, random_state=seed)
    X[:20], y[:20] = 3 * X[:20], (y[:20] + 1) % k
    return X, y


def hinges(margins, y, form):
    """For three classes: each term's argument, its target and its weight."""
    own = np.eye(3)[y]
    if form == "weston_watkins":
        return cp.sum(cp.multiply(own, margins), axis=1)[:, None] - margins, 1, 1 - own
    return cp.multiply(2 * own - 1, margins), 1 + own, 0.5


def optimum(X, y, form, charge, weights=1, pulls=0):
    """With these weights on the hinges, and these slopes added to them."""
    slopes, intercepts = cp.Variable((X.shape[1], 3)), cp.Variable((1, 3))
    u, target, shares = hinges(X @ slopes + np.ones((len(y), 1)) @ intercepts, y, form)
    terms = cp.multiply(shares * weights, cp.pos(target - u)) + cp.multiply(shares * pulls, u)
    value = _minimum(
        cp.sum(terms) / len(y) + 0.05 * charge(slopes),
        [cp.sum(slopes, 1) == 0, cp.sum(intercepts) == 0],
    )
    return value, slopes.value.T


def ridge(slopes):
    return cp.sum_squares(slopes) / 3


@pytest.mark.parametrize("form", ["weston_watkins", "reinforced"])
@pytest.mark.parametrize("way", ["primal", "dual", "lasso"])
def test_term_weights_match_cvxpy(form, way):
    X, y = contaminated()
    weights = np.random.default_rng(0).choice([0, 0.5, 2], (150, 3))
    options = LINEAR | {"dual": {"kernel": "precomputed"}, "lasso": {"penalty": "l1"}}.get(way, {})
    model = MarginClassifier("hinge", form, **options).fit(
        X @ X.T if way == "dual" else X, y, term_weight=weights
    )
    best = optimum(X, y, form, cp.norm1 if way == "lasso" else ridge, weights)[0]
    assert model.objective_ == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("k", [2, 3])
def test_equal_term_weights_in_a_row_are_its_weight(k):
    (X, y), weights = contaminated(k), np.tile([0.5, 1.5], 75)
    model = MarginClassifier(
        "logistic", "reinforced", alpha=0.01, standardize=False, kernel="linear", tol=1e-9
    )
    by_row = model.fit(X, y, weights).margins(X)
    assert_allclose(
        model.fit(X, y, term_weight=np.outer(weights, np.ones(k))).margins(X), by_row, atol=1e-4
    )


@pytest.mark.parametrize("form", ["weston_watkins", "reinforced"])
def test_the_limit_is_a_fixed_point_of_the_difference_of_convex_algorithm(form):
    X, y = contaminated()
    model = MarginClassifier(losses.Truncated(floor=-0.5), form, **LINEAR, tol=1e-9).fit(X, y)
    u, target, _ = hinges(cp.Constant(model.margins(X)), y, form)
    is_cut = u.value < -0.5 * target
    assert is_cut.any()
    assert_array_equal(model.term_weights_ == 0, is_cut)
    assert_allclose(model.coef_, optimum(X, y, form, ridge, pulls=is_cut)[1], atol=1e-4)


@pytest.mark.parametrize(
    "options", [LINEAR, LINEAR | {"penalty": "group_lasso"}, {"alpha": 0.01}], ids=str
)
@pytest.mark.parametrize(
    "loss",
    [
        "truncated_hinge",
        "bounded",
        losses.Truncated("logistic"),
        losses.Adaptive("dwd", iterate=True),
    ],
    ids=str,
)
@pytest.mark.parametrize(("k", "form"), [(2, "auto"), *((3, form) for form in FORMS)])
def test_objectives_never_rise_and_are_the_robust_losss(k, form, loss, options):
    X, y = contaminated(k)
    model = MarginClassifier(loss, form, **options).fit(X, y)
    assert (np.diff(model.objectives_) <= 0).all()
    assert model.objective_ == model.objectives_[-1]
    if options == LINEAR:
        risk = multiclass.resolve(form).risk(losses.resolve(loss), 1 - np.eye(k)).robust
        with np.errstate(invalid="ignore"):  # Its curvature, which is not used, can be negative.
            mean = risk.values(model.margins(X)[:, k == 2 :], y).mean()
        assert model.objective_ == pytest.approx(
            mean + 0.025 * np.sum(model.coef_**2) * (1 if k == 2 else 2 / 3)
        )


def test_the_bounded_loss_ends_where_its_gradient_is_zero():
    X, y = contaminated()
    model = MarginClassifier(losses.Bounded(0.25), "angle", **LINEAR, tol=1e-12).fit(X, y)

    def objective(flat):
        lines = flat.reshape(3, 3) - flat.reshape(3, 3).mean(axis=0)
        u = np.sum(np.column_stack([X, np.ones(150)]) * lines[y], axis=1)
        return np.where(u > 0, np.exp(-u), 5 - 4 * np.exp(u / 4)).mean() + 0.05 / 3 * np.sum(
            lines[:, :2] ** 2
        )

    flat = np.column_stack([model.coef_, model.intercept_]).ravel()
    assert model.objective_ == pytest.approx(objective(flat))
    assert np.abs(approx_fprime(flat, objective)).max() < 1e-5


def test_one_step_is_a_refit_with_weights_from_the_plain_fit():
    X, y = contaminated()
    plain = MarginClassifier("hinge", **LINEAR, tol=1e-9)
    u, *_ = hinges(cp.Constant(plain.fit(X, y).margins(X)), y, "weston_watkins")
    expected = plain.fit(X, y, term_weight=1 / (1 + np.maximum(1 - u.value, 0))).coef_
    assert_allclose(
        MarginClassifier("adaptive_hinge", **LINEAR, tol=1e-9).fit(X, y).coef_, expected, atol=1e-4
    )


@pytest.mark.parametrize("form", ["reinforced", "crammer_singer"])
def test_outliers_are_withstood(form):
    test = datasets.make_circle(5000, random_state=99)
    plain, step, truncated = (
        np.mean(
            [
                MarginClassifier(loss, form, **LINEAR).fit(*contaminated(seed=s)).score(*test)
                for s in range(15)
            ]
        )
        for loss in ("hinge", "adaptive_hinge", "truncated_hinge")
    )
    assert plain + 0.005 < step < truncated - 0.005


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_the_tuned_default_names_the_outliers_and_saves_them(penalty, tmp_path):
    X, y = contaminated()
    model = MarginClassifier("truncated_hinge", kernel="linear", penalty=penalty).fit(X, y)
    assert model.row_weights_[:20].mean() <= 0.1 < 0.85 < model.row_weights_[20:].mean()
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").term_weights_, model.term_weights_)


def test_a_class_never_loses_all_its_rows(blobs):
    X, y = blobs(2, n=200)
    y = y * (np.arange(200) % 10 == 1)
    model = MarginClassifier(losses.Truncated("logistic", 0), kernel="linear", alpha=10).fit(X, y)
    assert model.intercept_ == pytest.approx(np.log(1 / 9), abs=0.05)


def test_a_robust_path_is_its_single_fits():
    X, y = contaminated()
    model = MarginClassifier("bounded", "angle", **LINEAR, penalty="l1")
    path = regularization_path(model, X, y, 4)
    assert_allclose(
        path.coefs[2], model.set_params(alpha=path.alphas[2]).fit(X, y).coef_, atol=0.05
    )


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (MarginClassifier("truncated_hinge", "angle"), None, "no truncation is Fisher consistent"),
        (MarginClassifier(losses.Truncated(floor=1)), None, "at most 0"),
        (MarginClassifier(losses.Truncated("bounded")), None, "takes a convex loss"),
        (MarginClassifier("bounded", tuning="alo"), None, "needs tuning='cv'"),
        (MarginClassifier(), np.ones(150), r"shape \(150, 3\)"),
        (MarginClassifier(), -np.ones((150, 3)), "not negative"),
        (MarginClassifier(multiclass="crammer_singer"), np.ones((150, 3)), "sample_weight"),
        (LikelihoodClassifier(), np.ones((150, 3)), "sample_weight"),
    ],
)
def test_refusals(model, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*contaminated(), term_weight=weights)


def test_a_tiny_class_does_not_turn_truncation_off_for_the_rest():
    X, y = contaminated()
    y[-2:] = 3
    objectives = MarginClassifier("truncated_hinge", **LINEAR).fit(X, y).objectives_
    assert objectives[-1] < 0.8 * objectives[0]
