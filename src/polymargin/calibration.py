"""Probabilities from margins: a softmax after one scale and an offset for each class."""

from dataclasses import dataclass

import numpy as np

from polymargin.arrays import Array


@dataclass(frozen=True)
class Calibration:
    """Turns margins into scores, which are log-probabilities up to a constant for each row."""

    scale: float
    offsets: Array

    def scores(self, margins: Array) -> Array:
        return self.scale * margins + self.offsets


def by_class(margins: Array) -> Array:
    """A column for each class: the one function f of two classes becomes (−f, f)."""
    return margins * [-1, 1] if margins.shape[1] == 1 else margins


def fit(margins: Array, labels: Array, weights: Array, class_sizes: Array) -> Calibration:
    """Maximise the likelihood of held-out rows, by Newton's method.

    As in Platt's scaling, a class of N rows gives 1/(N + 2) of each label to the other classes,
    so separable classes get a finite scale. The scale is never negative: margins that are
    worse than useless leave only the offsets, which are then the classes' log shares.
    """
    margins = np.ascontiguousarray(margins.T)  # Sums over classes run faster this way.
    n_classes, n_rows = margins.shape
    spread = float(np.sqrt(np.mean(margins.var(axis=1)))) or 1.0
    means = margins.mean(axis=1)
    margins = (margins - means[:, None]) / spread
    doubt = 1 / (class_sizes[labels] + 2)
    targets = np.tile(doubt / (n_classes - 1), (n_classes, 1))
    targets[labels, np.arange(n_rows)] = 1 - doubt
    weights = weights / weights.sum()
    observed = np.append(targets @ weights, np.einsum("ji,ji->i", targets, margins) @ weights)

    def evaluate(point: Array) -> tuple[float, Array]:
        scores = point[-1] * margins + point[:-1, None]
        top = scores.max(axis=0)
        odds = np.exp(scores - top, out=scores)
        totals = odds.sum(axis=0)
        return float((np.log(totals) + top) @ weights - point @ observed), odds / totals

    uninformed = np.append(np.log(observed[:-1]), 0.0)
    point = uninformed
    loss, probabilities = evaluate(point)
    for _ in range(100):
        expected, covariance = _moments(probabilities, margins, weights)
        step = np.linalg.solve(covariance + 1e-10 * np.eye(len(point)), observed - expected)
        gain = step @ (observed - expected)
        if gain < 1e-9:
            break
        for length in 0.5 ** np.arange(40):
            trial, probabilities = evaluate(point + length * step)
            if trial <= loss - 0.1 * length * gain:
                break
        point, loss = point + length * step, trial
    if point[-1] < 0:
        point = uninformed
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
