"""Simulated data whose truth is known. Each function takes a seed, and returns arrays."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from polymargin.arrays import Array

__all__ = ["SimulatedTrial", "make_circle", "make_trial"]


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
    X: Array
    treatment: Array
    reward: Array
    propensity: Array  # By row and arm.
    expected: Array  # The true mean reward, by row and arm.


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
    treatment = np.sum(rng.random((n_rows, 1)) > propensity.cumsum(axis=1)[:, :-1], axis=1)
    noise = rng.standard_t(min(tail, 1e9), n_rows)
    return SimulatedTrial(
        X, treatment, expected[np.arange(n_rows), treatment] + noise, propensity, expected
    )
