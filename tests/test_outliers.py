"""A gross outlier must not hide its column from a tuned linear or polynomial model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import check_scoring
from sklearn.preprocessing import StandardScaler

from polymargin import KernelRegressor, LikelihoodClassifier, MarginClassifier
from polymargin.estimators import inputs

LINEAR = LikelihoodClassifier(kernel="linear")


@pytest.mark.parametrize(("size", "count"), [(1e9, 1), (-1e4, 1), (999_999, 8)])
@pytest.mark.parametrize(
    "model",
    [
        LINEAR,
        MarginClassifier(kernel="linear"),
        LikelihoodClassifier(kernel="linear", penalty="l1"),
        LikelihoodClassifier(kernel="polynomial"),
    ],
    ids=repr,
)
def test_a_tuned_model_keeps_the_column(model, size, count, blobs):
    (X, y), new = blobs(2, n=200), blobs(2, n=2000, seed=1)
    clean = clone(model).fit(X, y).score(*new)
    X[:count, 0] = size
    assert clone(model).fit(X, y).score(*new) > clean - 0.02


def test_the_model_stays_linear_and_the_callers_cells_stay_put(blobs):
    X, y = blobs(2)
    X[0, 0] = 1e9
    model = clone(LINEAR).fit(X, y)
    assert X[0, 0] == 1e9
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)


@pytest.mark.parametrize("is_on_line", [False, True])
def test_regression_keeps_its_slope(is_on_line):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] + 0.1 * X[::-1, 1]
    X[0, 0], y[0] = 1e5, 1e5 if is_on_line else y[0]
    assert KernelRegressor(kernel="linear").fit(X, y).coef_[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("link", [np.log, lambda x: x / 400], ids=["log", "line"])
def test_a_real_group_of_large_values_is_not_held_in(link):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.5, (3000, 2))
    X[rng.random(3000) < 0.06, 0] *= 1000
    y = link(X[:, 0]) + X[:, 1] + rng.normal(size=3000)
    for ours, peer, target in [
        (KernelRegressor(kernel="linear"), LinearRegression(), y),
        (clone(LINEAR), LogisticRegression(solver="newton-cholesky"), y > 2),
    ]:
        scores = (
            check_scoring(model, "r2" if target is y else "neg_log_loss")(
                model.fit(X[:500], target[:500]), X[500:], target[500:]
            )
            for model in (ours, peer)
        )
        assert next(scores) > next(scores) - 0.02


def test_a_given_alpha_is_for_plain_deviations(blobs):
    X, y = blobs(2)
    X[0, 0] = 1e9
    model, scaled = clone(LINEAR).set_params(alpha=0.01), StandardScaler().fit_transform(X)
    expected = clone(model).set_params(standardize=False).fit(scaled, y).decision_function(scaled)
    assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-6)


@pytest.mark.parametrize(("layout", "width"), [(np.asarray, 5), (sparse.csr_array, 2700)])
def test_a_mostly_empty_column(layout, width):
    rng = np.random.default_rng(0)
    X, y = (rng.random((400, width)) < 0.01) * 1.0, np.arange(400) % 5 == 1
    X[:, 0] = y * rng.uniform(1, 2, 400)
    spoilt = X.copy()
    spoilt[0, 0] = 1e9
    model = LikelihoodClassifier(kernel="linear", penalty="l1", cv=2).fit(layout(spoilt), y)
    assert model.selected_features_[0] == 0
    assert model.score(X, y) > 0.99


def test_an_outlier_that_the_pool_misses(blobs, monkeypatch):
    monkeypatch.setattr(inputs.Recipe, "pool_size", lambda *_: 1000)
    (X, y), new = blobs(2, n=20_000), blobs(2, n=2000, seed=1)
    clean = clone(LINEAR).fit(X, y).score(*new)
    X[0, 0] = 1e9
    assert clone(LINEAR).fit(X, y).score(*new) > clean - 0.01
