"""Held-out rows, and what their margins say of a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from polymargin import calibration
from polymargin.arrays import Array
from polymargin.solvers import Solution
from polymargin.tuning.folds import Fold
from polymargin.tuning.task import Task


class Scores(NamedTuple):
    """Weighted means over held-out rows, and each row's own loss."""

    loss: float
    accuracy: float
    by_row: Array


class HeldOut:
    """The test rows of some folds, end to end.

    Likelihoods and regressions are scored by their own loss. Other models are scored by the Brier
    score of their calibrated margins. That picks more accurate ones than the hinge loss, which also
    judges the margins' scale, or than the noisy error count.
    """

    def __init__(self, folds: Sequence[Fold], task: Task) -> None:
        sample, n_classes = task.sample, len(task.class_weights)
        self._rows = [np.flatnonzero(fold.test) for fold in folds]
        rows = np.concatenate(self._rows)
        self._risk, self._responses = task.risk, task.responses[rows]
        self._is_regression = n_classes == 1
        self.is_by_loss = self._is_regression or task.risk.is_likelihood
        self._labels = labels = sample.labels[rows]
        weights = np.concatenate([fold.test[fold.test > 0] for fold in folds])
        # A weight counts as that many rows, unless the weights are scaled down.
        self._class_sizes = np.bincount(labels, np.maximum(weights, 1), n_classes)
        # Whichever rows were held out, the classes keep the shares that they have in the sample.
        totals = np.bincount(sample.labels, task.weights)
        self._weights = weights * (totals[labels] / np.bincount(labels, weights)[labels])
        is_fair = np.concatenate([fold.is_fair[sample.labels[fold.test > 0]] for fold in folds])
        counted = self._weights * task.class_weights[labels] * (is_fair | ~is_fair.any())
        self.shares = counted / counted.sum()
        # A risk has its costs inside it, and other scores must be weighted by them.
        self._emphasis = task.mean_costs[labels] / (self.shares @ task.mean_costs[labels] or 1)
        self._log_costs = np.log(np.maximum(task.mean_costs, 1e-300))

    def __len__(self) -> int:
        return len(self._labels)

    def _margins(self, solutions: Sequence[Solution]) -> Array:
        pieces = [fit.margins[rows] for fit, rows in zip(solutions, self._rows, strict=True)]
        return np.asfortranarray(np.concatenate(pieces))

    def calibrate(self, solutions: Sequence[Solution]) -> calibration.Calibration:
        """Probabilities for the population, in which classes carry no extra weight."""
        margins = calibration.by_class(self._margins(solutions))
        return calibration.fit(margins, self._labels, self._weights, self._class_sizes)

    def score(self, solutions: Sequence[Solution]) -> Scores:
        """The scores of one solution for each fold."""
        margins, labels = self._margins(solutions), self._labels
        if self.is_by_loss:
            return self.score_by_loss(margins)
        margins = calibration.by_class(margins)
        # As in the final model, costs act after calibration, so a poor fit of it counts.
        fitted = calibration.fit(margins, labels, self.shares, self._class_sizes)
        scores = fitted.scores(margins) + self._log_costs
        misses = softmax(scores, axis=1)
        misses[np.arange(len(labels)), labels] -= 1
        return self._scores(self._emphasis * np.einsum("ij,ij->i", misses, misses), scores)

    def score_by_loss(self, margins: Array) -> Scores:
        by_row = self._risk.values(margins, self._responses)
        return self._scores(by_row, calibration.by_class(margins))

    def _scores(self, by_row: Array, by_class: Array) -> Scores:
        hits = self._emphasis * (by_class.argmax(axis=1) == self._labels)
        return Scores(float(by_row @ self.shares), float(hits @ self.shares), by_row)

    def describe(self, scores: Scores, name: str | None = None) -> dict[str, float]:
        """Columns for the table of results."""
        line = {name or ("loss" if self.is_by_loss else "brier"): scores.loss}
        return line if self._is_regression else line | {"accuracy": scores.accuracy}

    def is_worse(self, scores: Scores, rival: Scores) -> bool:
        """Whether `scores` trail by more than the standard error of the paired difference."""
        deficit = scores.loss - rival.loss
        return bool(
            deficit > np.linalg.norm(self.shares * (scores.by_row - rival.by_row - deficit))
        )
