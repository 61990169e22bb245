"""Cross-validation of the hinge, in which folds share a basis and start from earlier solutions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from polymargin import calibration, kernels
from polymargin.arrays import Array
from polymargin.solvers import Solution
from polymargin.tuning.folds import Fold
from polymargin.tuning.search import Point, Search
from polymargin.tuning.task import Candidate, Task

# Duality gaps for ranking candidates, and for the held-out margins that calibrate the winner.
_SEARCH_TOL, _CALIBRATION_TOL = 0.05, 0.003
_SEARCH_ITER = 100


@dataclass(frozen=True)
class Outcome:
    """What cross-validation found."""

    candidate: Candidate
    start: Solution  # Of one fold, from which the fit to all rows can start.
    calibration: calibration.Calibration
    results: dict[str, Array]


class CrossValidation:
    """Scores candidates by the Brier score of their calibrated held-out margins.

    That picks more accurate models than the held-out hinge loss, which also punishes margins for
    their scale, or than the error count, which is noisy.
    """

    def __init__(self, task: Task, folds: list[Fold], report: Callable[[str], None]) -> None:
        self.task, self.folds, self.report = task, folds, report
        self._held_out = [np.flatnonzero(fold.test) for fold in folds]
        self._labels = np.concatenate([task.sample.labels[rows] for rows in self._held_out])
        self._weights = np.concatenate([fold.test[fold.test > 0] for fold in folds])
        # A weight counts as that many rows, unless the weights are scaled down.
        n_classes = len(task.class_weights)
        self._class_sizes = np.maximum(
            np.bincount(self._labels, self._weights, n_classes), np.bincount(self._labels, None, n_classes)
        )
        self._records: list[dict[str, float]] = []

    def tune(self, start: Candidate, *, tune_width: bool) -> Outcome:
        """Search from `start` for the best alpha and, with `tune_width`, gamma."""
        solutions: dict[Point, list[Solution]] = {}

        def candidate(point: Point) -> Candidate:
            kernel = start.kernel
            if isinstance(kernel, kernels.Gaussian):
                kernel = kernels.Gaussian(float(kernel.gamma) * 2.0**point.narrowness)
            return Candidate(kernel, start.alpha / 2.0**point.freedom)

        def score(point: Point, best: Point) -> float:
            for stale in [other for other in list(solutions)[:-1] if other != best]:
                del solutions[stale]
            nearest = min(solutions, key=lambda other: _distance(point, other), default=point)
            solutions[point] = self._solve(candidate(point), solutions.get(nearest), _SEARCH_TOL)
            return self._score(candidate(point), solutions[point])

        search = Search(score)
        best = search.run(tune_width=tune_width)
        results = {key: np.array([record[key] for record in self._records]) for key in self._records[0]}
        results["chosen"] = np.array([point == best for point in search.scores])
        return replace(self.calibrate(candidate(best), solutions[best]), results=results)

    def calibrate(self, candidate: Candidate, starts: list[Solution] | None = None) -> Outcome:
        """Fit probabilities to the candidate's held-out margins."""
        self.report("calibrating")
        solutions = self._solve(candidate, starts, _CALIBRATION_TOL)
        fitted = calibration.fit(self._margins(solutions), self._labels, self._weights, self._class_sizes)
        return Outcome(candidate, solutions[0], fitted, {})

    def _solve(self, candidate: Candidate, starts: list[Solution] | None, tol: float) -> list[Solution]:
        max_iter = min(self.task.settings.max_iter, _SEARCH_ITER)
        settings = replace(self.task.settings, tol=tol, max_iter=max_iter, certify=False)
        weightings = [fold.train for fold in self.folds]
        return self.task.solve(candidate, weightings, starts or [None] * len(weightings), settings)

    def _margins(self, solutions: list[Solution]) -> Array:
        pieces = [fit.margins[rows] for fit, rows in zip(solutions, self._held_out, strict=True)]
        return calibration.by_class(np.concatenate(pieces))

    def _score(self, candidate: Candidate, solutions: list[Solution]) -> float:
        margins, labels = self._margins(solutions), self._labels
        weights = self._weights * self.task.class_weights[labels]
        scores = calibration.fit(margins, labels, weights, self._class_sizes).scores(margins)
        misses = softmax(scores, axis=1)
        misses[np.arange(len(labels)), labels] -= 1
        record = {"alpha": candidate.alpha, **candidate.kernel.get_params()}
        record["brier"] = np.average(np.einsum("ij,ij->i", misses, misses), weights=weights)
        record["accuracy"] = np.average(scores.argmax(axis=1) == labels, weights=weights)
        self._records.append(record)
        self.report(f"tuning: best accuracy {max(r['accuracy'] for r in self._records):.3f}")
        return float(record["brier"])


def _distance(a: Point, b: Point) -> int:
    return 2 * abs(a.narrowness - b.narrowness) + abs(a.freedom - b.freedom)
