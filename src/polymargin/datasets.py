"""Simulated data whose truth is known. Each function takes a seed, and returns arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from polymargin.arrays import Array

__all__ = [
    "Simulated",
    "SimulatedTrial",
    "make_circle",
    "make_mortality",
    "make_progression",
    "make_tent",
    "make_three_classes",
    "make_trial",
]


class Simulated(NamedTuple):
    """Rows, their classes, and the probabilities that those were drawn from."""

    X: Array
    y: Array
    names: list[str]
    """Of the columns of X."""
    truth: Callable[[Array], Array]
    """From any rows to their true probabilities, with a column for each class in sorted order."""


def _draw(probabilities: Array, rng: np.random.Generator) -> Array:
    """A class for each line of probabilities."""
    bounds = probabilities.cumsum(axis=1)[:, :-1]
    return np.asarray(np.sum(rng.random((len(bounds), 1)) > bounds, axis=1))


def make_tent(n_rows: int = 257, *, random_state: int = 0) -> Simulated:
    """Lin's example: t is evenly spaced in [0, 1], and y is 1 with chance 1 − |1 − 2t|, else −1.

    The Bayes error is 0.25.
    """
    X, rng = np.linspace(0, 1, n_rows)[:, None], np.random.default_rng(random_state)
    return Simulated(X, 2 * _draw(_tent(X), rng) - 1, ["t"], _tent)


def _tent(X: Array) -> Array:
    negative = np.abs(1 - 2 * np.asarray(X))
    return np.hstack([negative, 1 - negative])


def make_three_classes(n_rows: int = 200, *, random_state: int = 0) -> Simulated:
    """Lee, Lin and Wahba's three classes, 1 to 3, along a uniform t in [0, 1].

    Class 2 is the likeliest from 0.26 to 0.61, with a probability that peaks at 0.51. The Bayes
    error is 0.394.
    """
    rng = np.random.default_rng(random_state)
    X = rng.random((n_rows, 1))
    return Simulated(X, 1 + _draw(_three_classes(X), rng), ["t"], _three_classes)


def _three_classes(X: Array) -> Array:
    t = np.asarray(X)
    first, last = 0.97 * np.exp(-3 * t), np.exp(-2.5 * (t - 1.2) ** 2)
    return np.hstack([first, 1 - first - last, last])


def make_progression(n_rows: int = 669, *, random_state: int = 0) -> Simulated:
    """An invented cohort like that of Wahba's retinopathy study; y is 1 if the disease progressed.

    The log-odds are straight in `gly`, and peak at a middling `duration`, more so at a high `bmi`.
    """
    rng = np.random.default_rng(random_state)
    X = rng.gamma([2.5, 25, 40], [5, 0.5, 0.6], (n_rows, 3))
    return Simulated(X, _draw(_progression(X), rng), ["duration", "gly", "bmi"], _progression)


def _progression(X: Array) -> Array:
    duration, gly, bmi = np.asarray(X).T
    peak, weight = np.exp(-(((duration - 12) / 9) ** 2)), np.tanh((bmi - 24) / 5)
    logit = -1.7 + 0.4 * (gly - 12.5) + 0.5 * weight + peak * (2 + 0.6 * weight)
    return np.asarray(softmax(np.column_stack([0 * logit, logit]), axis=1))


def make_mortality(n_rows: int = 646, *, random_state: int = 0) -> Simulated:
    """An invented cohort like that of Wahba's mortality study: alive, or dead of three causes.

    Each cause's log-odds are a curve in `age`, plus effects of `gly` and blood `pressure`.
    """
    rng = np.random.default_rng(random_state)
    X = np.column_stack([rng.uniform(45, 85, n_rows), rng.normal([11, 145], [2, 20], (n_rows, 2))])
    y = np.array(["alive", "diabetes", "heart", "other"])[_draw(_mortality(X), rng)]
    return Simulated(X, y, ["age", "gly", "pressure"], _mortality)


def _mortality(X: Array) -> Array:
    age, gly, pressure = ((np.asarray(X) - [65, 11, 145]) / [11, 2, 20]).T
    diabetes = -1.3 + 0.6 * np.tanh(age) + 0.6 * gly + 0.3 * gly * np.tanh(pressure)
    heart = -0.4 + 1.5 * np.tanh(age) + 0.2 * gly + 0.5 * pressure
    other = -1.1 + 0.9 * age + 0.15 * age**2
    return np.asarray(softmax(np.column_stack([0 * age, diabetes, heart, other]), axis=1))


def make_circle(
    n_rows: int = 200,
    n_classes: int = 3,
    *,
    n_noise: int = 0,
    turn: float | None = None,
    random_state: int = 0,
) -> tuple[Array, Array]:
    """Unit normal classes around a circle of radius 2. With three, the Bayes error is 0.074.

    `n_noise` columns of noise follow. With `turn`, a uniform t in [0, 1] comes first, and the
    circle turns by t times that angle.
    """
    rng = np.random.default_rng(random_state)
    y, t = rng.integers(n_classes, size=n_rows), rng.random(n_rows)
    angles, X = 2 * np.pi * y / n_classes + (turn or 0) * t, rng.normal(size=(n_rows, 2 + n_noise))
    X[:, :2] += 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    return X if turn is None else np.column_stack([t, X]), y


class SimulatedTrial(NamedTuple):
    """Patients, the arms that they were given and their rewards, with the truth behind them."""

    X: Array
    treatment: Array
    reward: Array
    propensity: Array
    """By row and arm."""
    expected: Array
    """The true mean reward, by row and arm."""


def make_trial(
    n_rows: int = 1000,
    n_arms: int = 3,
    *,
    confounding: float = 0.0,
    tail: float = np.inf,
    random_state: int = 0,
) -> SimulatedTrial:
    """Five normal columns. The first two say which arm is best; the first and third, the baseline.

    Rewards are mostly negative. Their noise is Student's t with `tail` degrees of freedom. With
    `confounding`, the columns behind the baseline also sway which arm is given.
    """
    rng = np.random.default_rng(random_state)
    X, angles = rng.normal(size=(n_rows, 5)), 2 * np.pi * np.arange(n_arms) / n_arms
    directions = np.array([np.cos(angles), np.sin(angles)])
    expected = (
        (2 * X[:, 0] + X[:, 2] ** 2 - 5)[:, None] + X[:, :2] @ directions + 0.3 * directions[0]
    )
    propensity = softmax(confounding * X[:, [2, 0]] @ directions, axis=1)
    treatment, noise = _draw(propensity, rng), rng.standard_t(min(tail, 1e9), n_rows)
    return SimulatedTrial(
        X, treatment, expected[np.arange(n_rows), treatment] + noise, propensity, expected
    )
