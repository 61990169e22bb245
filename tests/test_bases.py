"""Kernel tiles against scikit-learn's kernels, at sizes that leave tiles part empty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from polymargin import threads
from polymargin.bases import linear
from polymargin.bases.base import padded
from polymargin.bases.gaussian import GaussianBasis
from polymargin.bases.stored import CachedBasis, StoredBasis

BASES = {
    "gaussian": lambda X: (GaussianBasis(X, 0.4), rbf_kernel(X, gamma=0.4)),
    "cached": lambda X: (CachedBasis(GaussianBasis(X, 0.4)), rbf_kernel(X, gamma=0.4)),
    "stored": lambda X: (StoredBasis(X @ X.T), X @ X.T),
    "linear": lambda X: (linear.of(X), X @ X.T),
    "sparse": lambda X: (linear.of(sparse.csr_array(X)), X @ X.T),
}


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize(("n", "p"), [(1, 1), (3, 2), (65, 7), (1301, 3)])
@pytest.mark.parametrize("name", BASES)
def test_products_and_blocks(name, n, p, dtype, error):
    rng = np.random.default_rng(0)
    basis, matrix = BASES[name](rng.normal(size=(n, p)))
    centres, rows = np.flatnonzero(rng.random(n) < 0.7), rng.permutation(n)[: n // 2 + 1]
    coef = rng.normal(size=(len(centres), 3)) * (rng.random((len(centres), 3)) < 0.6)
    everywhere, somewhere = np.ones((n, 3)), np.zeros((len(rows), 3))
    block = np.full((len(rows), padded(len(rows), dtype)), np.nan, dtype)
    with threads.limit(2):
        basis.add_product(centres, coef, everywhere, dtype)
        basis.add_product(centres, coef, somewhere, dtype, rows)
        basis.fill_blocks([(rows, block)])
    assert_allclose(everywhere, 1 + matrix[:, centres] @ coef, atol=error * np.sqrt(n))
    assert_allclose(somewhere, matrix[np.ix_(rows, centres)] @ coef, atol=error * np.sqrt(n))
    assert_allclose(block[:, : len(rows)], matrix[np.ix_(rows, rows)], atol=error)
    assert np.isfinite(block).all()


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 40), (np.float64, 40)])
def test_the_exponential_is_accurate_over_its_range(dtype, ulps):
    x = np.linspace(0, 4, 500)
    values = np.zeros((500, 1))
    GaussianBasis(x[:, None], 1.0).add_product(np.array([0]), np.ones((1, 1)), values, dtype)
    assert_allclose(values[:, 0], np.exp(-(x**2)), rtol=ulps * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("width", [1, 16, 19])
def test_large_sparse_products_in_strips(width, dtype, error):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        rng.random((3000, 1500))
        * (rng.random((3000, 1500)) < 0.25)
        * (np.arange(3000) % 2999 > 0)[:, None]
    )
    basis, weights, coef = (
        linear.of(X),
        rng.normal(size=(1500, width)),
        rng.normal(size=(3000, width)),
    )
    with threads.limit(2):
        assert_allclose(basis.matvec(weights, dtype), X @ weights, atol=error)
        assert_allclose(basis.rmatvec(coef, dtype), X.T @ coef, atol=error)
