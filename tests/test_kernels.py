"""Kernels against their definitions, and how estimators bind them to columns."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.interpolate import make_smoothing_spline
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from polymargin import KernelRegressor, LikelihoodClassifier, MarginClassifier, load, save
from polymargin import kernels as K


def describe(part):
    return re.sub(r" at 0x\w+|\s", "", repr(part))


KERNELS = [
    *(kind() for kind in dict.fromkeys(K.NAMES.values()) if kind is not K.Precomputed),
    K.Gaussian([0.1, 0, 2]),
    K.Laplacian([0.1, 0, 2]),
    K.Matern(nu=0.5),
    K.Matern(nu=3.7),
    K.CubicSpline(domain=(-0.5, 0.5)),
    K.CubicSpline(linear=False),
    K.Custom(pairwise.cosine_similarity),
    K.CubicSpline().on(0) * K.Nominal().on(2) + np.float64(2) * K.Matern().on([0, 1]),
    sum([K.Linear(), K.PeriodicSpline(2.5).on(-1), K.Gaussian().on(1).on([2, 0])]),
]


def rows(n=40, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 3)).round(1)


@pytest.mark.parametrize("kernel", KERNELS, ids=describe)
def test_gram_matrices_are_positive_semidefinite(kernel):
    X = rows()
    gram = kernel(X)
    assert_allclose(gram, gram.T, atol=1e-12)
    assert np.linalg.eigvalsh(gram)[0] > -1e-11 * np.abs(gram).max()
    assert_allclose(kernel.settled(X, np.ones(40)).diagonal(X), gram.diagonal(), atol=1e-12)
    assert_allclose(kernel(X[:3], X), gram[:3], atol=1e-12)
    assert_allclose(kernel(sparse.csr_array(X)), gram, atol=1e-9)
    assert clone(kernel) == kernel


@pytest.mark.parametrize(
    ("kernel", "other"),
    [
        (K.Gaussian(0.3), lambda X, Y: pairwise.rbf_kernel(X, Y, gamma=0.3)),
        (K.Gaussian([1, 4, 0]), lambda X, Y: pairwise.rbf_kernel(X * [1, 2, 0], Y * [1, 2, 0], 1)),
        (K.Laplacian(0.3), lambda X, Y: pairwise.laplacian_kernel(X, Y, gamma=0.3)),
        (K.Polynomial(4, 0.3, 2), lambda X, Y: pairwise.polynomial_kernel(X, Y, 4, 0.3, 2)),
        *[(K.Matern(0.125, nu), Matern(2.0, nu=nu)) for nu in (0.5, 1.5, 2.5, 0.8, 6)],
    ],
    ids=describe,
)
def test_kernels_are_scikit_learns(kernel, other):
    assert_allclose(kernel(rows(), rows(seed=1)), other(rows(), rows(seed=1)), atol=1e-12)


def test_the_periodic_spline_is_its_fourier_series():
    t, waves = np.linspace(-7, 30, 23), 2 * np.pi * np.arange(1, 3000)
    series = 2 * np.cos(waves * (t[:, None, None] - t[:, None]) / 12) @ waves**-4.0
    assert_allclose(K.PeriodicSpline(12)(t), series, atol=1e-12)
    assert K.PeriodicSpline().settled(np.arange(1.0, 13)[:, None], np.ones(12)).period == 12


@pytest.mark.parametrize("n", [2, 3, 7])
def test_factor_kernels_invert_their_penalties(n):
    differences = np.diff(np.eye(n), axis=0)
    assert_allclose(
        K.Ordinal()(np.arange(n) ** 2), np.linalg.pinv(differences.T @ differences), atol=1e-12
    )
    assert_allclose(K.Nominal()(np.arange(n)), np.eye(n) - 1 / n)


def test_the_cubic_kernel_gives_the_classical_smoothing_spline():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(3, 8, 50))
    y = np.sin(2 * t) + rng.normal(size=50) / 5
    model = KernelRegressor(
        kernel=K.CubicSpline(linear=False), unpenalized="linear", alpha=1e-5, tol=1e-12
    ).fit(t[:, None], y)
    spline = make_smoothing_spline(t, y, lam=50 * 1e-5 / 2 * np.ptp(t) ** 3)
    grid = np.linspace(t[0], t[-1], 99)
    assert_allclose(model.predict(grid[:, None]), spline(grid), atol=1e-5)
    beyond = spline(t[[0, -1]]) + spline(t[[0, -1]], 1) * [-20, 30]
    assert_allclose(model.predict((t[[0, -1]] + [-20, 30])[:, None]), beyond, rtol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS, ids=describe)
@pytest.mark.parametrize("estimator", [MarginClassifier, LikelihoodClassifier])
def test_every_kernel_equals_its_own_matrix(estimator, kernel):
    X, y = rows(60), np.arange(60) % 3
    settings = {"alpha": 0.01, "tol": 1e-8, "standardize": False}
    model = estimator(kernel=kernel, **settings).fit(X, y)
    given = estimator(kernel="precomputed", **settings).fit(kernel(X), y)
    assert model.objective_ == pytest.approx(given.objective_, rel=1e-7)
    assert_allclose(model.kernel_(X), kernel(X), atol=1e-9)
    if estimator is LikelihoodClassifier:
        assert_allclose(model.margins(X[:9]), given.margins(kernel(X[:9], X)), atol=2e-3)


@pytest.mark.parametrize(
    "kernel", ["laplacian", "matern", "poly", "cubic_spline", Matern()], ids=str
)
def test_every_kernel_tunes_itself(blobs, kernel):
    X, y = blobs(3, n=450)
    for model in MarginClassifier(kernel=kernel), LikelihoodClassifier(kernel=kernel):
        assert model.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.73  # Bayes: 0.79.


def test_the_polynomial_svm_is_svcs(blobs):
    X, y = blobs(2)
    ours = MarginClassifier(kernel=K.Polynomial(2, 0.5), alpha=1 / 60, standardize=False, tol=1e-9)
    theirs = SVC(kernel="poly", degree=2, gamma=0.5, coef0=1, tol=1e-9).fit(X, y)
    assert_allclose(ours.fit(X, y).decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_a_kernel_too_large_to_store_gives_the_same_model(blobs):
    X, y = blobs(2, n=700)
    roomy = LikelihoodClassifier(kernel="laplacian", alpha=1e-3).fit(X, y)
    tight = LikelihoodClassifier(kernel="laplacian", alpha=1e-3, max_memory="6MB").fit(X, y)
    assert tight.objective_ == pytest.approx(roomy.objective_, rel=1e-4)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    grade = pd.Categorical(
        rng.choice(["low", "mid", "top", "high"], 90), ["low", "mid", "high", "top"], True
    )
    frame = {"age": rng.uniform(20, 80, 90), "site": rng.choice([1, 2, 100], 90), "grade": grade}
    return pd.DataFrame(frame), rng.normal(size=90)


def test_columns_by_name_each_on_its_own_scale(table):
    X, y = table
    kernel = K.Gaussian(0.5).on("age") * K.Nominal().on("site") + K.Ordinal().on("grade")
    model = KernelRegressor(kernel=kernel, alpha=0.01, tol=1e-10).fit(X, y)
    ages = (X.age - X.age.mean()) / X.age.std(ddof=0)
    gram = K.Gaussian(0.5)(ages) * K.Nominal()(X.site) + K.Ordinal()(X.grade.cat.codes)
    given = KernelRegressor(kernel="precomputed", alpha=0.01, tol=1e-10).fit(gram, y)
    assert_allclose(model.predict(X[["grade", "site", "age"]]), given.predict(gram), atol=1e-4)

    order = list(X.grade.cat.categories)
    as_enum = pl.DataFrame(X.astype({"grade": str}).to_dict("list")).cast({"grade": pl.Enum(order)})
    assert_allclose(clone(model).fit(as_enum, y).predict(X), model.predict(X))
    model.set_params(kernel__1__kernel__levels=order).fit(X.astype({"grade": str}), y)
    assert_allclose(model.predict(X), given.predict(gram), atol=1e-4)


def test_an_unseen_level_has_no_effect(table):
    X, y = table[0][["site"]].to_numpy(), table[1]
    model = KernelRegressor(kernel="nominal", alpha=0.01).fit(X, y)
    with pytest.warns(UserWarning, match="Column 0 has levels unseen.*'3'"):
        assert model.predict([[3]]) == pytest.approx(model.predict([[1], [2], [100]]).mean())


def test_a_width_for_each_column_covers_its_levels(table):
    X, y = table
    wide, chosen = (
        KernelRegressor(kernel=kernel, alpha=0.01, tol=1e-10).fit(X, y)
        for kernel in (K.Gaussian([0.5, 0, 0.5]), K.Gaussian(0.5).on(["age", "grade"]))
    )
    assert_allclose(wide.predict(X), chosen.predict(X), atol=1e-4)


def test_linear_coefficients_cover_chosen_and_unpenalised_columns(table):
    X, y = table[0][["age", "site"]].assign(unused=np.arange(90)), table[1]
    model = KernelRegressor(kernel=K.Linear().on("site"), unpenalized=["age"], alpha=0.1).fit(X, y)
    assert model.coef_[2] == 0
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, atol=1e-12)


def test_missing_numbers_take_the_mean_in_raw_kernels_too(table):
    X, y = table[0][["age"]], table[1]
    model = KernelRegressor(kernel="cubic_spline", alpha=1e-3, missing="impute").fit(X, y)
    assert_allclose(*model.predict(pd.DataFrame({"age": [np.nan, X.age.mean()]})))


def test_open_widths_in_a_sum_are_tuned_together_and_set_ones_kept(blobs):
    X, y = blobs(2)
    model = LikelihoodClassifier(kernel=K.Gaussian().on(0) + K.Matern(0.7).on(1)).fit(X, y)
    (factor,) = model.tuning_results_["gamma_factor"][model.tuning_results_["chosen"]]
    assert model.kernel_.get_params()["0__kernel__gamma"] == pytest.approx(factor)
    assert model.kernel_.get_params()["1__kernel__gamma"] == 0.7
    search = GridSearchCV(model.set_params(alpha=0.01), {"kernel__0__kernel__gamma": [1e-9, 0.5]})
    assert search.fit(X, y).best_params_ == {"kernel__0__kernel__gamma": 0.5}


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (K.Gaussian().on("agee"), "no column 'agee'; the columns are 'age', 'site', 'grade'"),
        (K.Gaussian().on([]), "at least one"),
        (K.Gaussian([1, 2]), "2 values for 3 columns"),
        (K.Gaussian([1, -2, 1]), "none negative"),
        (K.CubicSpline(), "needs numbers.*'grade'"),
        (K.CubicSpline((3, 1)).on("age"), "low < high"),
        (K.Ordinal().on("grade"), "'grade' has no order"),
        (K.Ordinal(["low", "mid"]).on("grade"), "levels lacks 'high', 'top'"),
        (K.Nominal().on("site") + K.Gaussian(), "both read 'site'"),
        (K.Precomputed() + K.Linear(), "takes kernels of rows"),
        (-1 * K.Linear(), "factor must be a positive"),
        (K.Polynomial(2.5), "degree must be"),
        (K.Matern(nu=0), "nu must be"),
        (lambda X, Y: X, "a value for each pair"),
        (lambda X, Y: -X @ Y.T, "not positive semidefinite"),
        (lambda X, Y: np.full((len(X), len(Y)), np.nan), "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_kernels(table, kernel, message):
    with pytest.raises(ValueError, match=message):
        KernelRegressor(kernel=kernel).fit(table[0].astype({"grade": str}), table[1])


@pytest.mark.parametrize("size", [1e3, 1e6, 1e12])
@pytest.mark.parametrize("model", [MarginClassifier(), LikelihoodClassifier()], ids=repr)
def test_a_gross_outlier_does_not_hide_its_column(model, size, blobs, tmp_path):
    (X, y), (X_new, y_new) = blobs(2), blobs(2, n=2000, seed=1)
    clean = model.fit(X, y).score(X_new, y_new)
    X[0, 0] = size
    assert model.fit(X, y).score(X_new, y_new) > clean - 0.02
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model").decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("linear", [True, False])
def test_a_spline_on_many_columns_is_the_sum_of_each_within_and_beyond_its_domain(linear):
    X, Y = np.random.default_rng(0).normal(0.5, 0.4, (2, 30, 4))
    X[0] = 1e6
    s, t = X[:, None], Y[None]
    expected = K.splines.cubic(s, t) + linear * (s - 0.5) * (t - 0.5)
    found = K.CubicSpline((0, 1), linear)(X, Y)
    assert_allclose(found, expected.sum(axis=2), rtol=1e-12, atol=1e-14)
