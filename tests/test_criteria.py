"""Tuning criteria against brute force and their formulas, and the other ways to tune."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from polymargin import (
    KernelRegressor,
    LikelihoodClassifier,
    MarginClassifier,
    datasets,
    kernels,
    metrics,
)
from polymargin.multiclass import simplex

FIXED = {"kernel": kernels.Gaussian(0.3), "alpha": 0.003, "standardize": False, "tol": 1e-10}


def criterion(model, name, *data, column=None):
    (value,) = model.set_params(tuning=name).fit(*data).tuning_results_[column or name]
    return value


def left_out(model, X, y, weights):
    """Each row's outputs when it is left out and n·alpha is kept."""
    alpha, outputs = model.alpha, []
    for row in range(len(y)):
        rest = weights * (np.arange(len(y)) != row)
        model.set_params(tuning="auto", alpha=alpha * weights.sum() / rest.sum()).fit(X, y, rest)
        outputs.append(getattr(model, "margins", model.predict)(X[[row]])[0])
    return np.array(outputs)


def hat_matrix(gram, curvature, penalty):
    """How f answers a push on each row, with a free intercept."""
    values, vectors = np.linalg.eigh(gram)
    Z = np.column_stack([np.ones(len(gram)), vectors * np.sqrt(np.maximum(values, 0))])
    ridge = penalty * np.diag(np.arange(Z.shape[1]) > 0)
    return Z @ np.linalg.solve(Z.T @ (curvature[:, None] * Z) + ridge, Z.T)


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "linear"}, {"unpenalized": [1]}, {"alpha": 1 / (8 * 30)}], ids=str
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_alo_is_exact_for_regression(blobs, settings, is_weighted):
    X, labels = blobs(3, n=30)
    y, weights = 100 + 7 * labels + X[:, 1] ** 2, 1 + is_weighted * np.arange(30.0) / 10
    model = KernelRegressor(**FIXED | settings)
    alo = criterion(model, "alo", X, y, weights)
    errors = y - left_out(model, X, y, weights)
    assert alo == pytest.approx(np.average(errors**2, weights=weights), rel=1e-5)


@pytest.mark.parametrize("alpha", [0.003, 0.125])
def test_alo_is_exact_for_least_squares_margins(blobs, alpha):
    X, y = blobs(3, n=30)
    model = MarginClassifier("least_squares", "reinforced", **FIXED | {"alpha": alpha})
    alo = criterion(model, "alo", X, y)
    errors = left_out(model, X, y, np.ones(30)) - (3 * np.eye(3)[y] - 1)
    assert alo == pytest.approx(np.sum(errors**2) / 60, rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", kernels.Gaussian(0.3)], ids=str)
@pytest.mark.parametrize(
    ("k", "loss", "form"),
    [
        (2, None, None),
        (3, None, None),
        (3, "logistic", "weston_watkins"),
        (3, "dwd", "reinforced"),
        (3, "exponential", "angle"),
        (2, "squared_hinge", "auto"),
        (2, "hinge", "auto"),
        (3, "hinge", "lee_lin_wahba"),
    ],
)
def test_alo_is_near_leave_one_out(blobs, k, loss, form, kernel):
    X, y = blobs(k, n=80)
    settings = FIXED | {"kernel": kernel, "alpha": 0.01, "tol": 1e-7}
    model = MarginClassifier(loss, form, **settings) if loss else LikelihoodClassifier(**settings)
    alo = criterion(model, "alo", X, y)
    risk = model._method().risk(np.arange(k), 1 - np.eye(k))
    exact = risk.values(left_out(model, X, y, np.ones(80))[:, -risk.n_margins :], y).mean()
    assert alo == pytest.approx(exact, rel=0.08 if loss == "hinge" else 0.03)


def test_gcv_is_its_formula(blobs):
    X, labels = blobs(3, n=200)
    y = 5 * labels + X[:, 1] ** 2
    hat = hat_matrix(rbf_kernel(X, gamma=0.3), np.ones(200), 200 * 0.003 / 2)
    gcv = np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / 200) ** 2
    assert criterion(KernelRegressor(**FIXED), "gcv", X, y) == pytest.approx(gcv, rel=1e-6)
    assert criterion(KernelRegressor(**FIXED), "rangcv", X, y) == pytest.approx(gcv, rel=0.05)


def test_bernoulli_gacv_is_its_formula(blobs):
    X, y = blobs(2, n=200)
    model = LikelihoodClassifier(**FIXED)
    p = model.fit(X, y).predict_proba(X)[:, 1]
    G = hat_matrix(rbf_kernel(X, gamma=0.3), p * (1 - p), 200 * 0.003).diagonal()
    gacv = log_loss(y, p) + G.mean() * (y @ (y - p)) / (200 - G @ (p * (1 - p)))
    assert criterion(model, "gacv", X, y) == pytest.approx(gacv, rel=1e-6)
    assert criterion(model, "rangacv", X, y) == pytest.approx(gacv, rel=0.05)


def test_polychotomous_gacv_is_its_formula(blobs):
    X, y = blobs(3, n=90)
    model, W = LikelihoodClassifier(**FIXED | {"kernel": "linear"}).fit(X, y), simplex(3)
    P, Z = model.predict_proba(X), np.column_stack([np.ones(90), X])
    D = [W.T @ (np.diag(p) - np.outer(p, p)) @ W for p in P]
    H = sum(np.kron(d, np.outer(z, z)) for d, z in zip(D, Z, strict=True))
    H += 90 * 0.003 * np.kron(np.eye(2), np.diag([0, 1, 1]))
    G = np.array([np.kron(np.eye(2), z) @ np.linalg.solve(H, np.kron(np.eye(2), z).T) for z in Z])
    factor = np.linalg.solve(np.eye(2) - np.mean(G @ D, axis=0), G.mean(axis=0))
    gacv = log_loss(y, P) - np.einsum("ia,ab,ib", W[y], factor, P @ W - W[y]) / 90
    assert criterion(model, "gacv", X, y) == pytest.approx(gacv, rel=1e-6)
    draws = [criterion(model.set_params(random_state=seed), "rangacv", X, y) for seed in range(60)]
    assert np.mean(draws) == pytest.approx(gacv, abs=3 * np.std(draws) / np.sqrt(60))


@pytest.mark.parametrize("costs", [None, [[0, 1], [3, 0]]], ids=str)
def test_svm_gacv_and_xi_alpha_are_their_formulas(blobs, costs):
    X, y = blobs(2, n=100)
    model = MarginClassifier(**FIXED | {"alpha": 0.01}, costs=costs).fit(X, y)
    u, theta = (2 * y - 1) * model.decision_function(X), np.zeros(100)
    theta[model.support_], w = np.abs(model.dual_coef_[0]), 1 + 2 * y * bool(costs)
    gacv = np.mean(w * (np.maximum(1 - u, 0) + theta * np.where(u < -1.002, 2, 1)))
    assert criterion(model, "gacv", X, y) == pytest.approx(gacv, rel=1e-4)
    assert criterion(model, "xi_alpha", X, y) == pytest.approx(np.mean(w * (u <= theta)))


@pytest.mark.parametrize("costs", [1 - np.eye(3), np.array([[0, 1, 2], [3, 0, 1], [1, 1, 0]])])
def test_msvm_gacv_is_its_formula(blobs, costs):
    X, y = blobs(3, n=90)
    model = MarginClassifier(multiclass="lee_lin_wahba", **FIXED, costs=costs).fit(X, y)
    f, c = model.margins(X) / 2, np.zeros((90, 3))
    c[model.support_] = model.dual_coef_.T / 2
    is_below = f < -0.501
    terms = np.maximum(f + 0.5, 0) - ~is_below * c * 3 / (3 - is_below.sum(axis=1, keepdims=True))
    assert criterion(model, "gacv", X, y) == pytest.approx(np.sum(costs[y] * terms) / 90, rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [(LikelihoodClassifier, name) for name in ("auto", "cv", "alo", "gacv", "rangacv")]
    + [(MarginClassifier, name) for name in ("alo", "gacv", "xi_alpha")],
)
def test_each_criterion_finds_a_good_classifier(estimator, name):
    rng = np.random.default_rng(0)
    t, grid = rng.random((300, 1)), np.linspace(0, 1, 500)[:, None]
    model = estimator(tuning=name).fit(t, rng.random(300) < expit(3 * np.sin(10 * t[:, 0])))
    truth = expit(3 * np.sin(10 * grid[:, 0]))
    error = np.where(model.predict(grid), 1 - truth, truth).mean()
    assert error < (1.35 if name == "xi_alpha" else 1.2) * np.minimum(truth, 1 - truth).mean()
    assert pd.DataFrame(model.tuning_results_).chosen.sum() == 1


@pytest.mark.parametrize("name", ["auto", "cv", "alo", "gcv", "rangcv"])
@pytest.mark.parametrize("kernel", ["gaussian", "cubic_spline"])
def test_each_criterion_finds_a_good_regression(kernel, name):
    rng = np.random.default_rng(0)
    t, grid = rng.random((200, 1)), np.linspace(0, 1, 500)[:, None]
    y = 1e6 + 1e3 * (np.sin(15 * t[:, 0]) + rng.normal(size=200) / 5)
    model = KernelRegressor(kernel=kernel, tuning=name).fit(t, y)
    assert model.score(grid, 1e6 + 1e3 * np.sin(15 * grid[:, 0])) > 0.985


def test_a_constant_target_and_an_exact_line():
    X = np.arange(20.0)[:, None]
    assert_allclose(KernelRegressor().fit(X, np.full(20, 3.5)).predict(X), 3.5)
    assert_allclose(KernelRegressor(unpenalized="linear").fit(X, 2 * X[:, 0]).predict([[99]]), 198)


@pytest.mark.parametrize(
    ("model", "n", "p", "expected"),
    [
        (MarginClassifier(), 90, 2, "cv"),
        (MarginClassifier("dwd", "crammer_singer"), 90, 2, "cv"),
        (MarginClassifier("dwd"), 90, 2, "alo"),
        (MarginClassifier("dwd", cv=3), 90, 2, "cv"),
        (LikelihoodClassifier(), 90, 2, "gacv"),
        (LikelihoodClassifier(), 90, 9, "alo"),
        (LikelihoodClassifier(), 1100, 9, "cv"),
        (LikelihoodClassifier(kernel="linear"), 1100, 9, "alo"),
        (LikelihoodClassifier(alpha=0.1), 90, 2, None),
    ],
    ids=str,
)
def test_what_auto_means(blobs, model, n, p, expected):
    assert model.fit(*blobs(3, n, p)).tuning_ == expected


@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", "f1_macro", metrics.cost_scorer(priors=[0.8, 0.1, 0.1])], ids=str
)
def test_a_scorer_sees_what_scikit_learn_would_show_it(blobs, scoring):
    X, y = blobs(3, n=90)
    groups = np.arange(90) // 9
    model = LikelihoodClassifier(**FIXED | {"alpha": 0.1}, cv=GroupKFold(3), scoring=scoring)
    expected = cross_val_score(model, X, y, groups=groups, cv=GroupKFold(3), scoring=scoring)
    assert criterion(model, "cv", X, y, None, groups, column="score") == pytest.approx(
        expected.mean(), abs=0.01
    )


def test_tuning_follows_the_scorer(blobs):
    X, y = blobs(2)
    frame = pd.DataFrame(X, columns=["a", "b"])

    def nearness(model, rows, _):
        assert list(rows) == ["a", "b"]
        return -1 - np.log(model.alpha_ / 50) ** 2

    # That is far from the start, so the search must widen to get there.
    assert 25 <= MarginClassifier(kernel="linear", scoring=nearness).fit(frame, y).alpha_ <= 100


def test_cross_validated_squared_error_is_in_the_targets_units(blobs):
    X, y = blobs(3)
    model = KernelRegressor(**FIXED, cv=KFold(3))
    expected = -cross_val_score(model, X, 100.0 * y, cv=KFold(3), scoring="neg_mean_squared_error")
    assert criterion(model, "cv", X, 100.0 * y, column="loss") == pytest.approx(
        expected.mean(), rel=0.02
    )


@pytest.mark.parametrize("loss", [None, "hinge", "dwd", "exponential"])
def test_early_stopping_regularises_as_a_penalty_does(blobs, loss):
    X, y = blobs(3, n=1120, p=6)
    model = MarginClassifier(loss) if loss else LikelihoodClassifier()
    model.set_params(kernel=kernels.Gaussian(0.1), early_stopping=True).fit(X[:120], y[:120])
    truth = softmax(-((X[120:, :1] - [0, 2, 4]) ** 2) / 2, axis=1)
    assert log_loss(y[120:], model.predict_proba(X[120:])) < log_loss(y[120:], truth) + 0.13
    assert model.n_iter_ == model.tuning_results_["n_steps"][0] < 300
    assert model.alpha_ < 1e-8


def test_early_stopping_in_regression(blobs):
    X = blobs(3, n=400)[0]
    y = np.sin(X[:, 0]) + np.random.default_rng(1).normal(size=400) / 3
    model = KernelRegressor(early_stopping=True).fit(X[:150], y[:150])
    assert model.score(X[150:], np.sin(X[150:, 0])) > 0.9


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            MarginClassifier(tuning="gcv"),
            "is for least squares.*takes 'auto', 'cv', 'alo', 'xi_alpha'",
        ),
        (MarginClassifier(tuning="gacv"), "lee_lin_wahba"),
        (MarginClassifier("dwd", "crammer_singer", tuning="alo"), "outside the Crammer–Singer"),
        (LikelihoodClassifier(tuning="xi_alpha"), "is for the hinge"),
        (LikelihoodClassifier(tuning="alo", cv=3), "no folds, and cv needs them"),
        (LikelihoodClassifier(tuning="aic"), "tuning must be"),
        (LikelihoodClassifier(scoring="best"), "scoring"),
        (LikelihoodClassifier(n_basis=0), "n_basis must be"),
        (LikelihoodClassifier(n_basis=[5, "all"]), "n_basis must be"),
        (LikelihoodClassifier(unpenalized="quadratic"), "unpenalized must be"),
        (LikelihoodClassifier(reference=7), "reference=7 is not among"),
    ],
    ids=str,
)
def test_combinations_that_mean_nothing_are_refused(blobs, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs(3))


def test_an_exact_criterion_on_too_many_rows_is_refused(blobs):
    with pytest.raises(ValueError, match="20000 unknowns, and the limit is 10000"):
        LikelihoodClassifier(tuning="alo").fit(*blobs(3, n=10_000))


@pytest.mark.parametrize("tuning", ["gacv", "xi_alpha"])
def test_the_hinges_own_criteria_do_not_narrow_the_kernel_to_nothing(tuning):
    t, regrets = np.linspace(0.001, 0.999, 500)[:, None], []
    for seed in range(4):
        X, y, _, truth = datasets.make_three_classes(random_state=seed)
        model = MarginClassifier(multiclass="lee_lin_wahba", tuning=tuning).fit(X, y)
        hits = truth(t)[np.arange(500), np.searchsorted(model.classes_, model.predict(t))]
        regrets.append(np.mean(truth(t).max(axis=1) - hits))
    assert np.mean(regrets) < 0.05
