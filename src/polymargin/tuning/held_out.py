"""Held-out rows, and what their margins say of a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from polymargin import calibration
from polymargin.arrays import Array
from polymargin.sample import Sample
from polymargin.solvers import Solution
from polymargin.tuning.folds import Fold


class Scores(NamedTuple):
    """Weighted means over held-out rows, and each row's own Brier score."""

    brier: float
    accuracy: float
    by_row: Array


class HeldOut:
    """The test rows of some folds, end to end.

    Models are scored by the Brier score of their calibrated margins. That picks more accurate
    ones than the hinge loss, which also judges the margins' scale, or than the noisy error count.
    """

    def __init__(self, folds: Sequence[Fold], sample: Sample, class_weights: Array) -> None:
        self._rows = [np.flatnonzero(fold.test) for fold in folds]
        self._labels = labels = sample.labels[np.concatenate(self._rows)]
        weights = np.concatenate([fold.test[fold.test > 0] for fold in folds])
        # A weight counts as that many rows, unless the weights are scaled down.
        self._class_sizes = np.bincount(labels, np.maximum(weights, 1), len(class_weights))
        # Whichever rows were held out, the classes keep the shares that they have in the sample.
        totals = np.bincount(sample.labels, sample.weights())
        self._weights = weights * totals[labels] / np.bincount(labels, weights)[labels]
        is_fair = np.concatenate([fold.is_fair[sample.labels[fold.test > 0]] for fold in folds])
        importance = self._weights * class_weights[labels] * (is_fair | ~is_fair.any())
        self._importance = importance / importance.sum()

    def __len__(self) -> int:
        return len(self._labels)

    def _margins(self, solutions: Sequence[Solution]) -> Array:
        pieces = [fit.margins[rows] for fit, rows in zip(solutions, self._rows, strict=True)]
        return calibration.by_class(np.concatenate(pieces))

    def calibrate(self, solutions: Sequence[Solution]) -> calibration.Calibration:
        """Probabilities for the population, in which classes carry no extra weight."""
        return calibration.fit(
            self._margins(solutions), self._labels, self._weights, self._class_sizes
        )

    def score(self, solutions: Sequence[Solution]) -> Scores:
        """The scores of one solution for each fold."""
        margins, labels = self._margins(solutions), self._labels
        scores = calibration.fit(margins, labels, self._importance, self._class_sizes).scores(
            margins
        )
        misses = softmax(scores, axis=1)
        misses[np.arange(len(labels)), labels] -= 1
        by_row = np.einsum("ij,ij->i", misses, misses)
        hits = scores.argmax(axis=1) == labels
        return Scores(float(by_row @ self._importance), float(hits @ self._importance), by_row)

    def is_worse(self, scores: Scores, rival: Scores) -> bool:
        """Whether `scores` trail by more than the standard error of the paired difference."""
        deficit = scores.brier - rival.brier
        return bool(
            deficit > np.linalg.norm(self._importance * (scores.by_row - rival.by_row - deficit))
        )
