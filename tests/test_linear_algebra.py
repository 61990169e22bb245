"""The linear solvers' products, Hessians and fused pass, against their plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from polymargin import LikelihoodClassifier, threads
from polymargin.bases import column_sets, linear, sparse_products
from polymargin.risks import Curvature, Multinomial, Rounding
from polymargin.solvers import hessians
from polymargin.solvers.proximal import bernoulli, modelling


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("k", "dtype"), [(1, np.float64), (19, np.float32)])
@pytest.mark.parametrize("n_chosen", [0, 12])
def test_a_column_set_is_its_matrix(layout, k, dtype, n_chosen, monkeypatch):
    monkeypatch.setattr(sparse_products, "_TASK_CELLS", 50)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 30)) * (rng.random((70, 30)) < 0.3) * (np.arange(30) % 7 > 0)
    chosen, null = rng.permutation(30)[:n_chosen], np.c_[np.ones(70), rng.normal(size=70)]
    columns, plain = column_sets.of(linear.of(layout(X)), chosen, null), np.c_[X[:, chosen], null]
    coef, by_row = (rng.normal(size=(n, k)).astype(dtype) for n in (n_chosen + 2, 70))
    error = 200 * np.finfo(dtype).eps
    with threads.limit(2):
        assert_allclose(columns.times(coef), plain @ coef, atol=error)
        assert_allclose(columns.transposed_times(by_row), plain.T @ by_row, atol=error)
        assert_allclose(columns.squares_times(by_row), plain.T**2 @ by_row, atol=error)
    for rows in [3, 6, 9], [1, 2, 8]:
        assert_allclose(columns.at(np.array(rows)), plain[rows])


@pytest.mark.parametrize(
    ("k", "width", "has_pivots"), [(1, 5, False), (3, 40, True), (9, 4, True), (9, 4, False)]
)
def test_the_hessian_is_the_sum_of_the_rows(k, width, has_pivots):
    rng = np.random.default_rng(0)
    X, weights, pivots = rng.normal(size=(30, width)), rng.random((30, k)), rng.random((30, k))
    code, rows = rng.normal(size=(k, k - 1)) if k > 1 else np.eye(1), np.array([0, 4, 5, 29])
    expected = 0
    for row in rows:
        directions = (np.eye(k) - has_pivots * pivots[row]) @ code
        expected += np.kron(np.outer(X[row], X[row]), directions.T * weights[row] @ directions)
    curvature = Curvature(weights, pivots if has_pivots else None)
    found = hessians.whole_hessian(lambda some: X[some], width, curvature, rows, code)
    assert_allclose(found, expected, atol=1e-10)


def test_the_fused_pass_is_the_logistic_loss():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(77, 3)) * np.geomspace(1e-3, 1e3, 77)[:, None], np.ones((4, 1))
    shares, signs = rng.random(77) * (np.arange(77) > 0), rng.choice([-1, 1], 77)
    value, gradient, slopes, bends = bernoulli.expand(X, coef, signs * shares)
    margins = signs * (X.sum(axis=1) + 1)
    assert value == pytest.approx(shares @ np.logaddexp(0, -margins), rel=1e-13)
    assert_allclose(slopes[:, 0], -signs * shares * expit(-margins), rtol=1e-11, atol=1e-100)
    assert_allclose(bends[:, 0], shares * expit(margins) * expit(-margins), rtol=1e-11, atol=1e-100)
    assert_allclose(gradient, np.c_[X, np.ones(77)].T @ slopes, rtol=1e-12)


@pytest.mark.parametrize("order", "CF")
def test_the_multinomial_is_the_softmax(order):
    rng = np.random.default_rng(0)
    margins, labels = np.array(rng.integers(-2, 3, (50, 4)), float, order=order), np.arange(50) % 4
    found, chances = Multinomial(4).expand(margins, labels, Rounding(1.0)), softmax(margins, axis=1)
    assert_allclose(found.values, logsumexp(margins, axis=1) - margins[np.arange(50), labels])
    assert_allclose(found.gradient, chances - np.eye(4)[labels])
    expected = chances[:, None] * (np.eye(4) - chances[:, :, None])
    assert_allclose(found.curvature.blocks(np.eye(4)), expected, atol=1e-14)


@pytest.mark.parametrize("trouble", ["rare", "dependent"])
def test_columns_that_a_rough_hessian_misses(trouble, monkeypatch):
    monkeypatch.setattr(modelling, "_SLIGHT", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 40))
    X[:, 20:] *= 100 * (rng.random((8000, 20)) < 0.002) if trouble == "rare" else 1
    y = rng.logistic(size=8000) < X[:, 0] + X[:, 20:].sum(axis=1) / 100 + X[:, 39]
    if trouble == "dependent":
        X[:, 20:] = X[:, :1] + 1e-4 * X[:, 20:]
    model = LikelihoodClassifier(kernel="linear", alpha=1e-10, standardize=False).fit(X, y)
    peer = LogisticRegression(C=1e10 / 8000, solver="newton-cholesky", tol=1e-10).fit(X, y)
    best = np.logaddexp(0, (1 - 2 * y) * peer.decision_function(X)).mean()
    assert model.objective_ == pytest.approx(best + 1e-10 * np.sum(peer.coef_**2) / 2, rel=1e-4)
