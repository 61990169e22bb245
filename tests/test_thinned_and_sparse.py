"""Thinned representers, and sparse rows."""

import laws
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from test_hard_inputs import peak_memory

from polymargin import LikelihoodClassifier, MarginClassifier, kernels
from polymargin.bases import covering, pursuit, thinned
from polymargin.bases.gaussian import GaussianBasis

SELECTIONS = ["cluster", "random", "greedy"]


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize(
    ("loss", "form"),
    [("hinge", "weston_watkins"), ("hybrid", "crammer_singer"), ("dwd", "reinforced")],
)
def test_the_thinned_optimum_matches_cvxpy(blobs, loss, form, selection):
    X, y = blobs(3)
    model = MarginClassifier(
        loss, form, kernel=kernels.Gaussian(0.5), alpha=0.01, standardize=False
    )
    model.set_params(n_basis=9, basis_selection=selection, tol=1e-8).fit(X, y)
    assert model.n_basis_ == len(set(model.support_)) == 9
    sections = rbf_kernel(X, X[model.support_], gamma=0.5)
    features = sections @ np.linalg.inv(np.linalg.cholesky(sections[model.support_])).T
    assert model.objective_ == pytest.approx(
        laws.optimum(features, y, np.ones(60), 0.01, loss, form)
    )
    assert_allclose(model.margins(X), sections @ model.dual_coef_.T + model.intercept_, atol=1e-9)


def test_greedy_selection_is_pivoted_cholesky(blobs):
    X = blobs(3, n=700, p=4)[0]
    residual, expected = rbf_kernel(X, gamma=0.05), []
    for _ in range(150):
        expected.append(pivot := residual.diagonal().argmax())
        residual = residual - np.outer(residual[pivot], residual[pivot]) / residual[pivot, pivot]
    assert_array_equal(covering.greedy(GaussianBasis(X, 0.05), 150), expected)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.3), kernels.Polynomial(3, 0.3)], ids=repr)
def test_sections_that_join_in_batches_give_nystroms_kernel(kernel, form):
    X = np.random.default_rng(0).normal(size=(400, 6))
    X[100:140] = X[:40]  # A whole batch is redundant, as all are beyond the polynomial's rank.
    features = thinned.sections(kernel, form(X), np.arange(170), principal=True)
    values, sections = features.stored(), kernel(X, X[:170])
    assert features.width == np.linalg.matrix_rank(sections)
    expected = sections @ np.linalg.pinv(sections[:170], 1e-12) @ sections.T
    assert_allclose(values @ values.T, expected, atol=1e-6)
    assert_allclose(features.spreads**2, np.mean(values**2, axis=0), rtol=1e-2)


def test_pursuit_adds_the_sections_that_take_most_from_the_gradient(monkeypatch):
    monkeypatch.setattr(pursuit, "_SHORTLIST", 100)
    rng, kernel = np.random.default_rng(0), kernels.Gaussian(0.5)
    X, slopes, expected = rng.normal(size=(150, 3)), rng.normal(size=(150, 2)), [*range(10)]
    gram = rbf_kernel(X, gamma=0.5)
    pulls = gram @ slopes

    def captured(rows):
        return np.vdot(pulls[rows], np.linalg.solve(gram[np.ix_(rows, rows)], pulls[rows]))

    for _ in range(22):
        others = np.setdiff1d(np.arange(150), expected)
        expected.append(max(others, key=lambda row: captured([*expected, row])))
    features = thinned.sections(kernel, X, np.arange(10), principal=False)
    found = pursuit.pursued(kernel, features, slopes, np.arange(150), 32)
    assert_array_equal(found[10:], expected[10:])


def test_clustering_gives_each_clump_a_central_row():
    rng = np.random.default_rng(0)
    X = np.repeat([[0.0], [50]], 40, axis=0) + rng.normal(size=(80, 1))
    model = LikelihoodClassifier(alpha=0.01, n_basis=2).fit(X, np.arange(80) % 2)
    assert_allclose(np.sort(X[model.support_, 0]), [0, 50], atol=0.6)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("kernel", ["linear", "polynomial", "precomputed"])
def test_enough_representers_for_the_kernels_rank_are_exact(blobs, kernel, selection):
    X, y = blobs(3)
    X = X @ X.T if kernel == "precomputed" else X
    exact = LikelihoodClassifier(kernel=kernel, alpha=0.01, tol=1e-10).fit(X, y)
    thin = LikelihoodClassifier(
        **exact.get_params() | {"n_basis": 30, "basis_selection": selection}
    )
    assert_allclose(thin.fit(X, y).margins(X), exact.margins(X), atol=1e-3)
    assert (exact.n_basis_, thin.n_basis_) == ("all", 10 if kernel == "polynomial" else 2)


@pytest.mark.parametrize("estimator", [MarginClassifier, LikelihoodClassifier])
def test_the_basis_size_is_tuned(estimator):
    X = np.random.default_rng(0).uniform(0, 3, size=(400, 2))
    model = estimator(n_basis=[2, 30]).fit(X, X.astype(int).sum(axis=1) % 2)
    assert set(model.tuning_results_["n_basis"]) == {2, 30}
    assert model.n_basis_ > 2


def test_a_basis_too_large_for_memory_is_refused(blobs):
    with pytest.raises(MemoryError, match=r"set max_memory=.*or lower n_basis"):
        MarginClassifier(n_basis=1500, max_memory="10MB").fit(*blobs(2, n=2000))


def documents(n, p, density, seed=0):
    X = sparse.random_array((n, p), density=density, format="csr", rng=np.random.default_rng(seed))
    score = X @ np.random.default_rng(1).normal(size=(p, 3))
    return X, score.argmax(axis=1)


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "laplacian", "polynomial"])
@pytest.mark.parametrize("estimator", [MarginClassifier, LikelihoodClassifier])
def test_wide_sparse_rows_give_the_dense_model(estimator, kernel):
    X, y = documents(150, 8000, 0.01)
    model = estimator(kernel=kernel, alpha=0.01, tol=1e-9)
    new, as_sparse = documents(20, 8000, 0.01, seed=2)[0], model.fit(X, y)._model
    assert as_sparse.scalings[0].is_sparse
    margins = model.margins(new)
    assert_allclose(model.margins(new.toarray()), margins, atol=1e-9)
    assert_allclose(model.fit(X.toarray(), y).margins(new), margins, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("n_basis", ["all", 20])
def test_sparse_rows_are_never_filled_in(n_basis):
    X, y = documents(400, 200_000, 1e-4)
    for kernel in "linear", "gaussian":
        model = LikelihoodClassifier(kernel=kernel, n_basis=n_basis, alpha=0.01).fit(X[:60], y[:60])
        assert peak_memory(lambda m=model: m.fit(X, y).predict(X)) < 8 * np.prod(X.shape) / 8


def test_untidy_sparse_rows_are_read_and_not_written():
    X, y = documents(150, 8000, 0.01)
    X = sparse.vstack([X[1:], sparse.csr_array((1, 8000))], format="csr")
    cells = X.tocoo()
    order = np.lexsort((-cells.col, cells.row))
    untidy = sparse.csr_matrix(
        (cells.data[order], cells.col[order].astype(np.int64), X.indptr), X.shape
    )
    before = untidy.indices.copy()
    model = MarginClassifier(kernel="linear", alpha=0.01)
    assert_array_equal(model.fit(untidy, y).margins(untidy), model.fit(X.tocsc(), y).margins(X))
    assert_array_equal(untidy.indices, before)


def test_sparse_weights_are_repeats_and_missing_cells_are_means():
    X, y = documents(150, 16000, 0.01)
    X.data[::50], counts = np.nan, np.arange(150) % 3
    with pytest.raises(ValueError, match="missing values"):
        LikelihoodClassifier().fit(X, y)
    model = LikelihoodClassifier(alpha=0.01, missing="impute", tol=1e-9)
    weighted = model.fit(X, y, counts).margins(X)
    assert_allclose(
        model.fit(X[np.arange(150).repeat(counts)], y.repeat(counts)).margins(X), weighted
    )
    assert_allclose(model.fit(X.toarray(), y, counts).margins(X), weighted, atol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        (lambda A, B: np.tanh(3 * A @ B.T), "positive semidefinite"),
        (lambda A, B: A @ B.T + A[:, :1], "symmetric"),
    ],
)
def test_thinning_refuses_what_is_no_kernel(kernel, fault, blobs):
    with pytest.raises(ValueError, match=fault):
        MarginClassifier(kernel=kernel, alpha=0.1, n_basis=20).fit(*blobs(2))


def test_a_tuned_thinned_fit_is_on_the_features_of_its_own_width():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = rng.logistic(size=1500) < 4 * np.sin(2 * X[:, 0]) + X[:, 1]
    model = LikelihoodClassifier(n_basis=150).fit(X, y)
    again = LikelihoodClassifier(n_basis=150, kernel=model.kernel_, alpha=model.alpha_).fit(X, y)
    assert_allclose(model.predict_proba(X), again.predict_proba(X), atol=0.02)
