"""The parts of the smooth solvers, against dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from polymargin import bases, kernels, threads
from polymargin.bases import subset
from polymargin.bases.gaussian import GaussianBasis
from polymargin.bases.stored import StoredBasis
from polymargin.risks import Multinomial, Rounding
from polymargin.solvers import Problem, Settings, solve
from polymargin.solvers.row_space import RowSpace


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize(("n", "n_outputs"), [(1536, 1), (2501, 7)])
def test_half_of_the_entries_give_the_whole_product(n, n_outputs, dtype, error):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(n + 50, 5)), rng.normal(size=(n, n_outputs))
    basis, rows = GaussianBasis(X, 0.3), rng.permutation(len(X))[:n]
    alone = basis.product(coef, dtype, rows)
    assert_allclose(alone, rbf_kernel(X[rows], gamma=0.3) @ coef, atol=error)
    with threads.limit(2):
        assert_array_equal(basis.product(coef, dtype, rows), alone)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_subset_is_the_kernel_of_its_rows(is_stored, dtype, error):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(200, 3)), rng.normal(size=(30, 2))
    source = StoredBasis(rbf_kernel(X, gamma=0.3)) if is_stored else GaussianBasis(X, 0.3)
    rows, some = np.arange(1, 200, 3), np.arange(30) * 2
    basis, matrix = subset.of(source, rows, 10**8), rbf_kernel(X[rows[some]], gamma=0.3)
    assert_allclose(basis.product(coef, dtype, some), matrix @ coef, atol=error)
    assert_allclose(basis.block(some, some, dtype), matrix, atol=error)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.3), kernels.Linear()])
def test_rows_of_no_weight_get_the_margins_of_new_rows(blobs, kernel):
    X, y = blobs(3, n=90)
    weights, settings = 1.0 * (np.arange(90) % 4 > 0), Settings(1e-10, 100, 10**8)
    problem, basis = Problem(Multinomial(3), y, weights, 0.01), bases.build(kernel, X, 10**8)
    found = solve(problem, basis, settings)
    nearly = solve(replace(problem, weights=weights + 1e-12), basis, settings)
    assert_allclose(found.margins, nearly.margins, atol=1e-4)
    assert solve(problem, basis, settings, found).n_iter == 1


@pytest.mark.parametrize(("is_rounded", "error"), [(False, 2e-3), (True, 4e-3)])
def test_leverages_by_strips_are_those_of_the_inverse_hessian(blobs, is_rounded, error):
    X, y = blobs(3, n=450)
    problem = Problem(Multinomial(3), y, np.ones(450), 1e-3)
    space = RowSpace(problem, GaussianBasis(X, 0.3), Settings(1e-4, 100, 10**9))
    space.is_rounded = is_rounded
    margins = np.random.default_rng(0).normal(size=(450, 3))
    curvature = problem.risk.expand(margins, y, Rounding(1.0)).curvature
    prior = np.kron(rbf_kernel(X, gamma=0.3) + 1 / 0.5, np.eye(2))  # The ridge is the intercept's.
    bends = block_diag(*curvature.blocks(space.code))
    whole = np.linalg.solve(np.eye(900) + prior @ bends, prior).reshape(450, 2, 450, 2)
    found = space.leverages(curvature, 0.5, np.arange(450))
    assert_allclose(found, np.einsum("iaib->iab", whole), atol=error * np.median(found[:, 0, 0]))


@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.3), kernels.Linear()])
def test_a_long_descent_ends_at_the_optimum(blobs, kernel):
    X, y = blobs(3, n=200)
    problem, settings = Problem(Multinomial(3), y, np.ones(200), 0.01), Settings(1e-10, 100, 10**8)
    basis = bases.build(kernel, X - X.mean(axis=0), 10**8)
    found = solve(problem, basis, replace(settings, n_steps=300))
    assert_allclose(found.margins, solve(problem, basis, settings).margins, atol=1e-3)


@pytest.mark.parametrize("bytes_per_entry", [1, 6, 9, 16])
def test_a_computed_kernel_is_the_same_however_much_of_it_is_kept(bytes_per_entry):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(1010, 3)), rng.normal(size=(1010, 2))
    basis = bases.build(kernels.Laplacian(0.3), X, bytes_per_entry * len(X) ** 2)
    expected = laplacian_kernel(X, gamma=0.3) @ coef
    assert_allclose(basis.product(coef, np.float64), expected, atol=1e-11)
    assert_allclose(basis.product(coef, np.float32), expected, atol=1e-4)
