"""The solvers against cvxpy and LIBSVM."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from polymargin import MarginClassifier, kernels, losses, multiclass

FORMS = ["angle", "reinforced", 0.2, "lee_lin_wahba", "weston_watkins", "crammer_singer"]
GAMMA = 0.3


def fit(X, y, weights=None, form="auto", kernel="gaussian", **parameters):
    if not isinstance(form, str):
        form = multiclass.Absolute(own_weight=form)
    if kernel == "gaussian":
        kernel = kernels.Gaussian(GAMMA)
    model = MarginClassifier(multiclass=form, kernel=kernel, standardize=False, **parameters)
    return model.fit(X, y, weights)


def inputs(kernel, X):
    """What the estimator is given, the kernel matrix, and the oracle's features."""
    if kernel == "linear":
        return X, X @ X.T, X
    matrix = rbf_kernel(X, gamma=GAMMA)
    return matrix if kernel == "precomputed" else X, matrix, oracle.root(matrix)


def assert_optimal(model, achieved, optimum, accuracy):
    assert model.converged_
    assert achieved == pytest.approx(optimum, rel=accuracy)
    assert model.objective_ == pytest.approx(achieved, rel=1e-8)
    assert model.objective_ * (1 - model.duality_gap_) <= optimum * (1 + 1e-8)


@pytest.mark.parametrize("kernel", ["gaussian", "linear", "precomputed"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [3, 5])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reaches_the_sum_to_zero_optimum(blobs, form, k, weighted, kernel):
    X, y = blobs(k, n=70, p=3)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if weighted else np.ones(len(y))
    given, matrix, features = inputs(kernel, X)
    optimum = oracle.sum_to_zero_optimum(features, y, weights, 0.01, form)
    for parameters, accuracy in ({"tol": 1e-8}, 1e-6), ({}, 1e-4):
        model = fit(given, y, weights, form, kernel, alpha=0.01, **parameters)
        achieved = oracle.objective_of(model, given, matrix, y, weights, form)
        assert_optimal(model, achieved, optimum, accuracy)
        assert_allclose(model.margins(given).sum(axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize("alpha", [1e-6, 1e-4, 1.0, 100.0])
@pytest.mark.parametrize("form", ["lee_lin_wahba", "weston_watkins", "crammer_singer"])
def test_extreme_alphas_on_unbalanced_classes(blobs, form, alpha, kernel):
    X, y = blobs(6, n=90)
    y, weights = np.array([0, 0, 0, 1, 1, 2])[y], np.ones(90)
    _, matrix, features = inputs(kernel, X)
    optimum = oracle.sum_to_zero_optimum(features, y, weights, alpha, form)
    model = fit(X, y, None, form, kernel, alpha=alpha)
    assert_optimal(model, oracle.objective_of(model, X, matrix, y, weights, form), optimum, 1e-4)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize("form", FORMS)
def test_two_classes_are_the_binary_problem_whatever_the_form(blobs, form, kernel):
    X, y = blobs(2)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    _, matrix, features = inputs(kernel, X)
    model = fit(X, y, weights, form, kernel, alpha=0.02, tol=1e-8)
    achieved = oracle.objective_of(model, X, matrix, y, weights, form)
    assert_optimal(model, achieved, oracle.binary_optimum(features, y, weights, 0.02), 1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_two_classes_match_svc(blobs, kernel):
    X, y = blobs(2, n=300, p=4)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = fit(X, y, weights, kernel=kernel, alpha=0.003, tol=1e-9)
    name = "rbf" if kernel == "gaussian" else kernel
    svc = SVC(C=1 / (0.003 * weights.sum()), kernel=name, gamma=GAMMA, tol=1e-9).fit(X, y, weights)
    assert_allclose(model.decision_function(X), svc.decision_function(X), atol=1e-4)
    assert_allclose(model.intercept_, svc.intercept_, atol=1e-4)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_two_classes_blend_distinct_losses(blobs, kernel):
    X, y = blobs(2)
    form = multiclass.Absolute(own_weight=0.3, other_loss=losses.Hinge(2.0))
    part = kernels.Gaussian(GAMMA) if kernel == "gaussian" else kernel
    model = MarginClassifier(multiclass=form, kernel=part, alpha=0.02, standardize=False, tol=1e-8)
    hinges = (0.3, 1.0), (0.7, 2.0)
    optimum = oracle.binary_optimum(inputs(kernel, X)[2], y, np.ones(len(y)), 0.02, hinges)
    assert model.fit(X, y).objective_ == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("form", ["reinforced", "weston_watkins", "crammer_singer"])
@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_wide_data(blobs, form, kernel):
    X, y = blobs(3, n=50, p=600)
    X, weights = X / 10, np.ones(len(y))
    _, matrix, _ = inputs(kernel, X)
    optimum = oracle.sum_to_zero_optimum(oracle.root(matrix), y, weights, 0.05, form)
    model = fit(X, y, None, form, kernel, alpha=0.05, tol=1e-8)
    assert_optimal(model, oracle.objective_of(model, X, matrix, y, weights, form), optimum, 1e-6)


@pytest.mark.parametrize("form", ["lee_lin_wahba", "weston_watkins", "crammer_singer"])
def test_the_two_solvers_agree_when_working_sets_are_partial(blobs, form):
    X, y = blobs(4, n=1500, p=6)
    primal = fit(X, y, None, form, "linear", alpha=0.01, tol=1e-6)
    dual = fit(X @ X.T, y, None, form, "precomputed", alpha=0.01, tol=1e-6)
    assert dual.objective_ == pytest.approx(primal.objective_, rel=1e-6)


@pytest.mark.parametrize(
    ("form", "k", "p"),
    [("lee_lin_wahba", 3, 70), ("crammer_singer", 3, 5), ("weston_watkins", 40, 70)],
)
def test_a_large_support_is_certified_and_matches_the_plain_matrix(blobs, form, k, p):
    X, y = blobs(k, n=1600, p=p)
    X, y = X / np.sqrt(p), np.random.default_rng(1).permutation(y)
    matrix, model = rbf_kernel(X, gamma=GAMMA), fit(X, y, None, form, alpha=1e-3)
    plain = fit(matrix, y, None, form, "precomputed", alpha=1e-3, tol=1e-6)
    achieved = oracle.objective_of(model, X, matrix, y, np.ones(1600), form)
    assert len(model.support_) > 1500
    assert model.converged_
    # So large a model predicts in float32, which is what `achieved` is computed from.
    assert model.objective_ == pytest.approx(achieved, rel=1e-5)
    assert model.objective_ * (1 - model.duality_gap_) <= plain.objective_
    assert plain.objective_ * (1 - 1e-6) <= model.objective_


def test_a_huge_alpha_on_many_rows_leaves_the_best_constant():
    X, y = make_classification(10_000, 10, n_informative=5, n_classes=3, random_state=0)
    model = MarginClassifier(alpha=1e3).fit(X, y)
    assert model.converged_
    # Equal margins pay 1 for each of two rivals, and no constant does better on even classes.
    assert model.objective_ == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize("max_iter", [1, 2])
def test_an_unfinished_fit_warns_and_its_gap_still_holds(blobs, kernel, max_iter):
    X, y = blobs(3, n=600)
    best = fit(X, y, kernel=kernel, alpha=1e-4, tol=1e-7)
    with pytest.warns(ConvergenceWarning, match="duality gap of .* Raise max_iter"):
        model = fit(X, y, kernel=kernel, alpha=1e-4, max_iter=max_iter)
    achieved = oracle.objective_of(
        model, X, inputs(kernel, X)[1], y, np.ones(600), "weston_watkins"
    )
    assert not model.converged_
    assert model.objective_ == pytest.approx(achieved, rel=1e-6)
    assert model.objective_ * (1 - model.duality_gap_) <= best.objective_ <= model.objective_


@pytest.mark.parametrize("k", range(2, 8))
def test_the_simplex_is_regular(k):
    vertices = multiclass.simplex(k)
    assert_allclose(vertices @ vertices.T, (k * np.eye(k) - 1) / (k - 1), atol=1e-14)
