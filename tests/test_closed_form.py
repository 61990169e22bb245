"""At the default tol, a small ridge regression has all the digits of its closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from polymargin import KernelRegressor, kernels
from polymargin.solvers import closed_form


def wavy(n, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, width))
    return X, np.sin(X[:, 0]) + X[:, 1] ** 2 + 0.3 * rng.normal(size=n), rng.lognormal(size=n)


@pytest.mark.parametrize(
    ("n", "width", "alpha", "unpenalized"),
    [(150, 3, "auto", None), (150, 3, 1e-4, [0]), (1100, 10, 1e-3, None)],
)
def test_a_kernel(n, width, alpha, unpenalized):
    X, y, weights = wavy(n, width)
    model = KernelRegressor(
        kernel=kernels.Gaussian(0.2), alpha=alpha, unpenalized=unpenalized, standardize=False
    ).fit(X, y, weights)
    gram, free = rbf_kernel(X, gamma=0.2), np.column_stack([np.ones(n), X[:, unpenalized or []]])
    ridges, zeros = model.alpha_ / 2 * weights.sum() / weights, np.zeros((free.shape[1],) * 2)
    system = np.block([[gram + np.diag(ridges), free], [free.T, zeros]])
    coef = np.linalg.solve(system, np.append(y, zeros[0]))
    assert_allclose(model.predict(X), np.hstack([gram, free]) @ coef, atol=1e-8)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "width"), [(3000, 70), (200, 300)])
def test_a_line(n, width, layout):
    X, y, weights = wavy(n, width)
    model = KernelRegressor(kernel="linear", alpha=0.01, standardize=False)
    peer = Ridge(0.005 * weights.sum()).fit(X, y, weights)
    assert_allclose(model.fit(layout(X), y, weights).coef_, peer.coef_, atol=1e-10)


def test_without_it_whole_products_converge_on_nearly_square_data(monkeypatch):
    monkeypatch.setattr(closed_form, "_MOST_HESSIAN_WORK", 0)
    X, y, _ = wavy(1000, 900)
    model = KernelRegressor(kernel="linear", alpha=0.01, standardize=False).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, Ridge(5.0).fit(X, y).coef_, atol=1e-3)
