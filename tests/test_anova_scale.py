"""ANOVA on very many rows, in miniature. The reference is the fit that holds them as one array."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

from polymargin import AnovaClassifier, AnovaRegressor
from polymargin.estimators import inputs

N = 6000


def curves(n=N, width=3):
    rng = np.random.default_rng(0)
    X = rng.random((n, width))
    return X, 1 * (rng.random(n) < expit(2 * np.sin(5 * X[:, 0]) + X[:, 1]))


@pytest.fixture
def both(monkeypatch):
    def fit(model, *data):
        whole = clone(model).fit(*data)
        monkeypatch.setattr(inputs, "POOL_ROWS", 2000)
        return clone(model).fit(*data), whole

    return fit


WEIGHTS = {
    "none": None,
    "counts": np.full(N, 3),
    "survey": np.random.default_rng(1).gamma(2, size=N) * (np.arange(N) % 5 > 0),
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", [AnovaClassifier, AnovaRegressor])
def test_a_pool_changes_only_the_knots(kind, weights, both):
    X, y = curves()
    X[::9, 1] = np.nan
    model = kind("x0 + linear(x1) + x2", missing="impute", n_basis=15)
    pooled, whole = both(model, X, y, WEIGHTS[weights])
    found, expected = (fit.predict_interval(X[:200]) for fit in (pooled, whole))
    assert np.abs((found.value - expected.value) / expected.se).max() < 0.1
    assert_allclose(found.se, expected.se, rtol=0.05)
    assert_allclose(pooled._model.fill, whole._model.fill)
    assert pooled._model.n_rows == whole._model.n_rows
    assert not pooled.predict_interval(X[1::5]).is_extrapolated.any()


def test_values_that_the_pool_misses_still_count(both):
    X, y = curves()
    X = (X * [24, 2, 3]).astype(np.int32)
    X[:, 0] += 24 * np.arange(N)  # So that no two rows are equal.
    X[7, 1], X[8, 1], X[9, 2] = 5, 3, -1
    model = AnovaRegressor("periodic(x0, period=24) + x1 + ordinal(x2)", alpha=1e-3, n_basis=6)
    pooled, whole = both(model, X, y + X[:, 1] ** 2)
    assert pooled._model.columns == whole._model.columns
    assert pooled._model.columns.levels[2] == ("-1", "0", "1", "2")
    assert_array_equal(pooled._model.coverage.high[:2], X.max(axis=0)[:2])
    assert_allclose(pooled.predict(X[:10]), whole.predict(X[:10]), atol=0.01)


@pytest.mark.parametrize("are_cells", [True, False], ids=["cells", "copies"])
def test_repeated_rows_are_told_apart_as_they_are_in_one_array(are_cells, both):
    X, y = curves()
    X, y = (np.round(9 * X), y) if are_cells else (np.tile(X[:2000], (3, 1)), np.tile(y[:2000], 3))
    pooled, whole = both(AnovaClassifier("x0 + x1"), X, y)
    assert_allclose(pooled._model.coverage.weights.sum(), N if are_cells else 2000)
    assert_allclose(pooled.edf_["x0"], whole.edf_["x0"], rtol=0.03)


def test_a_memory_map_is_fitted_and_predicted_within_max_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "POOL_ROWS", 10_000)
    X, y = curves(300_000, 40)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = AnovaClassifier("x0 + x1", max_memory="48MB", n_jobs=1).fit(X[:20_000], y[:20_000])
    tracemalloc.start()
    score = model.fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.7
    assert peak < 48e6 == X.nbytes
    with pytest.raises(MemoryError, match="Raise max_memory"):
        model.set_params(max_memory="10MB").fit(X, y)
