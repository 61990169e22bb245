"""Rules that vary along a column."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from polymargin import LikelihoodClassifier, LocalClassifier, MarginClassifier, kernels, plot
from polymargin.datasets import make_circle

X, Y = make_circle(300, turn=np.pi)
TEST = make_circle(10_000, turn=np.pi, random_state=1)


@pytest.mark.parametrize("bandwidth", [0.15, "auto"])
def test_the_rotating_circle(bandwidth):
    model = LocalClassifier(bandwidth=bandwidth).fit(X, Y)
    assert 1 - model.score(*TEST) < 0.1  # Bayes has 0.074.
    assert (
        1 - MarginClassifier(multiclass="reinforced", kernel="linear").fit(X, Y).score(*TEST) > 0.35
    )
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert pd.DataFrame(model.tuning_results_).query("chosen").bandwidth.item() == model.bandwidth_


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"kernel": "linear", "penalty": "l1"},
        {"kernel": kernels.Gaussian(0.3)},
    ],
)
def test_each_knot_is_the_weighted_fit_and_others_blend_their_neighbours(options):
    inner = LikelihoodClassifier(**options, alpha=0.02, standardize=False, tol=1e-10)
    model = LocalClassifier(inner, bandwidth=0.2).fit(X, Y)

    def at(t):
        return np.diff(model.margins(np.column_stack([np.full(20, t), X[:20, 1:]])))

    first, second = model.knots_[5:7]
    weights = np.maximum(1 - ((X[:, 0] - first) / 0.2) ** 2, 0)
    assert_allclose(
        at(first), np.diff(clone(inner).fit(X[:, 1:], Y, weights).margins(X[:20, 1:])), atol=1e-3
    )
    assert_allclose(
        at(0.75 * first + 0.25 * second), 0.75 * at(first) + 0.25 * at(second), atol=1e-9
    )
    assert_array_equal(at(50), at(model.knots_[-1]))


def test_a_class_that_a_window_misses_keeps_an_intercept():
    y = np.where(X[:, 0] < 0.5, Y % 2, Y)
    model = LocalClassifier(LikelihoodClassifier(kernel="linear", alpha=0.01), bandwidth=0.1).fit(
        X, y
    )
    assert np.abs(model.intercept_).max() < 15
    assert model.score(X, y) > 0.8


def test_frames_costs_pickling_and_the_plot():
    table = pd.DataFrame(X, columns=["age", "a", "b"]).assign(sex=np.where(Y == 0, "F", "M"))[
        ["sex", "a", "age", "b"]
    ]
    inner = LikelihoodClassifier(kernel="linear", costs={(2, 0): 1e9, (2, 1): 1e9}, alpha=0.1)
    model = LocalClassifier(inner, along="age", bandwidth=0.3, window="gaussian").fit(table, Y)
    assert (pickle.loads(pickle.dumps(model)).predict(table) == 2).all()
    display = plot.LocalCoefficientDisplay.from_estimator(model)
    assert [axes.get_title() for axes in display.axes_] == ["sex=F", "sex=M", "a", "b"]
    assert_array_equal(display.axes_[2].lines[1].get_ydata(), model.coef_[:, 1, 2])
    plt.close("all")
    with pytest.raises(ValueError, match="column of numbers"):
        LocalClassifier(along="sex").fit(table, Y)
    with pytest.raises(ValueError, match="no column 'years'"):
        LocalClassifier(along="years").fit(table, Y)


@pytest.mark.parametrize("bandwidth", [0.15, "auto"])
def test_an_outlying_value_and_a_rare_class_leave_the_rule_local(bandwidth):
    rows, y = X.copy(), Y.copy()
    rows[0, 0], y[np.argsort(X[:, 0])[:2]] = 999, 3
    assert 1 - LocalClassifier(bandwidth=bandwidth).fit(rows, y).score(*TEST) < 0.12


def test_the_search_crosses_a_plateau_of_windows_that_are_too_wide():
    model = LocalClassifier(LikelihoodClassifier(kernel="linear", alpha=0.01)).fit(
        *make_circle(1000, turn=8 * np.pi)
    )
    assert model.score(*make_circle(2000, turn=8 * np.pi, random_state=1)) > 0.88
