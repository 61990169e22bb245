"""Probabilities from margins: a softmax after one scale and an offset for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from polymargin.arrays import Array

_SCALE_PRIOR_SD, _LEAST_SCALE = 10.0, 0.001


@dataclass(frozen=True)
class Calibration:
    """Turns margins into scores, which are log-probabilities up to a constant for each row."""

    scale: float
    offsets: Array

    def scores(self, margins: Array) -> Array:
        return self.scale * margins + self.offsets

    def shares(self, margins: Array, weights: Array) -> Array:
        """Each class's mean probability."""
        return np.asarray(weights @ softmax(self.scores(margins), axis=1) / weights.sum())

    def matching(self, shares: Array, margins: Array, weights: Array) -> "Calibration":
        """This with offsets moved so that `margins` give about these mean probabilities.

        A few steps of proportional fitting correct a rare class, and hardly move separable ones,
        whose means say little about their offsets.
        """
        moved = self
        for _ in range(4):
            ratios = (shares + 1e-12) / (moved.shares(margins, weights) + 1e-12)
            moved = Calibration(self.scale, moved.offsets + np.log(ratios))
        return moved


def by_class(margins: Array) -> Array:
    """A column for each class: the one function f of two classes becomes (−f, f)."""
    return margins * [-1, 1] if margins.shape[1] == 1 else margins


def fit(margins: Array, labels: Array, weights: Array, class_sizes: Array) -> Calibration:
    """Maximise the likelihood of held-out rows, by Newton's method.

    As in Platt's scaling, a class of N rows gives 1/(N + 2) of each label to the other classes,
    so separable classes get a finite scale. A wide prior keeps the scale from magnifying margins
    that differ only by the solver's noise, as the hinge's do when it gives up on a rare class.
    Margins that are worse than useless leave the classes' shares, and only break ties.
    """
    margins = np.ascontiguousarray(margins.T)  # Sums over classes run faster this way.
    n_classes, n_rows = margins.shape
    spread = max(float(np.sqrt(np.mean(margins.var(axis=1)))), 1e-6)
    means = margins.mean(axis=1)
    margins = (margins - means[:, None]) / spread
    doubt = 1 / (class_sizes[labels] + 2)
    targets = np.tile(doubt / (n_classes - 1), (n_classes, 1))
    targets[labels, np.arange(n_rows)] = 1 - doubt
    weights = weights / weights.sum()
    observed = np.append(targets @ weights, np.einsum("ji,ji->i", targets, margins) @ weights)

    # The scale is fitted in units of 1/spread, and the loss is a mean over rows.
    precision = np.append(np.zeros(n_classes), (_SCALE_PRIOR_SD * spread) ** -2 / class_sizes.sum())

    def evaluate(point: Array) -> tuple[float, Array]:
        scores = point[-1] * margins + point[:-1, None]
        top = scores.max(axis=0)
        odds = np.exp(scores - top, out=scores)
        totals = odds.sum(axis=0)
        loss = (np.log(totals) + top) @ weights - point @ observed + precision @ point**2 / 2
        return float(loss), odds / totals

    uninformed = np.append(np.log(observed[:-1]), 0.0)
    point = uninformed
    loss, probabilities = evaluate(point)
    for _ in range(100):
        expected, covariance = _moments(probabilities, margins, weights)
        slope = observed - expected - precision * point
        step = np.linalg.solve(covariance + np.diag(precision + 1e-10), slope)
        gain = step @ slope
        if gain < 1e-9:
            break
        for length in 0.5 ** np.arange(40):
            trial, probabilities = evaluate(point + length * step)
            if trial <= loss - 0.1 * length * gain:
                break
        point, loss = point + length * step, trial
    if point[-1] < _LEAST_SCALE * spread:
        return Calibration(_LEAST_SCALE, uninformed[:-1] - uninformed[:-1].mean())
    offsets = point[:-1] - point[-1] * means / spread
    return Calibration(float(point[-1] / spread), offsets - offsets.mean())


def _moments(probabilities: Array, margins: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and covariance of (the class's indicators, its margin) under the model."""
    tilted = probabilities * margins
    means = np.vstack([probabilities, tilted.sum(axis=0)])
    expected = means @ weights
    second = np.diag(expected)
    second[-1, :-1] = second[:-1, -1] = tilted @ weights
    second[-1, -1] = np.einsum("ji,ji->i", tilted, margins) @ weights
    return expected, second - (means * weights) @ means.T
