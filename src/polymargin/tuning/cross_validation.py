"""Cross-validation that shares work: one basis for all folds, warm starts, and a trial heat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polymargin import kernels
from polymargin.arrays import Array
from polymargin.calibration import Calibration, by_class
from polymargin.solvers import Solution
from polymargin.tuning.folds import Fold
from polymargin.tuning.held_out import HeldOut, Scores
from polymargin.tuning.search import Point, Result, Search
from polymargin.tuning.task import Candidate, Task

# Duality gaps for ranking candidates, and for the held-out margins that calibrate the winner.
_SEARCH_TOL, _CALIBRATION_TOL = 0.05, 0.003
_MOST_ROUNDS = 100
# A candidate that loses on the first folds skips the rest, if they hold enough rows to tell.
_HEAT_FOLDS, _LEAST_HEAT_ROWS = 2, 400


@dataclass(frozen=True)
class Outcome:
    """What cross-validation found."""

    candidate: Candidate
    start: Solution  # Of one fold, from which the fit to all rows can start.
    calibration: Calibration
    shares: Array  # The mean probabilities that it gives the folds' models, over all rows.
    results: dict[str, Array]


class _Trial(NamedTuple):
    solutions: list[Solution]  # Of the folds that were run.
    heat: Scores | None
    overall: Scores


class CrossValidation:
    """Tunes and calibrates a task on given folds."""

    def __init__(self, task: Task, folds: list[Fold], report: Callable[[str], None]) -> None:
        self.task, self.folds, self.report = task, folds, report
        self._all = HeldOut(folds, task.sample, task.class_weights)
        self._heat = HeldOut(folds[:_HEAT_FOLDS], task.sample, task.class_weights)

    def tune(self, start: Candidate, *, tune_width: bool) -> Outcome:
        """Search from `start` for the best alpha and, with `tune_width`, gamma."""
        kept: dict[Point, _Trial] = {}
        records = []

        def attempt(point: Point, best: Point) -> Result:
            for stale in kept.keys() - {best}:
                del kept[stale]
            candidate = _at(point, start)
            solutions, _, scores = kept[point] = self._try(candidate, kept.get(best))
            records.append(
                {"alpha": candidate.alpha, **candidate.kernel.get_params()}
                | {"brier": scores.brier, "accuracy": scores.accuracy, "n_folds": len(solutions)}
            )
            self.report(f"tuning: accuracy {kept[best].overall.accuracy:.3f} so far")
            return Result(scores.brier, int(np.count_nonzero(solutions[0].multipliers)))

        search = Search(attempt)
        best = search.run(tune_width=tune_width)
        results = {key: np.array([record[key] for record in records]) for key in records[0]}
        results["chosen"] = np.array([point == best for point in search.results])
        return replace(self.calibrate(_at(best, start), kept[best].solutions), results=results)

    def calibrate(self, candidate: Candidate, starts: Sequence[Solution] = ()) -> Outcome:
        """Fit probabilities to the candidate's held-out margins."""
        self.report("calibrating")
        solutions = self._solve(candidate, slice(None), starts, _CALIBRATION_TOL)
        fitted, weights = self._all.calibrate(solutions), self.task.sample.weights()
        shares = [fitted.shares(by_class(fit.margins), weights) for fit in solutions]
        return Outcome(candidate, solutions[0], fitted, np.mean(shares, axis=0), {})

    def _try(self, candidate: Candidate, best: _Trial | None) -> _Trial:
        starts = best.solutions if best else []
        if len(self._heat) < _LEAST_HEAT_ROWS or len(self.folds) <= _HEAT_FOLDS:
            solutions = self._solve(candidate, slice(None), starts, _SEARCH_TOL)
            return _Trial(solutions, None, self._all.score(solutions))
        solutions = self._solve(candidate, slice(_HEAT_FOLDS), starts, _SEARCH_TOL)
        heat = self._heat.score(solutions)
        if best and best.heat and self._heat.is_worse(heat, best.heat):
            # Its scores are the best's, moved by the difference on the rows that both have seen.
            brier = best.overall.brier + heat.brier - best.heat.brier
            accuracy = best.overall.accuracy + heat.accuracy - best.heat.accuracy
            return _Trial(solutions, heat, Scores(brier, min(accuracy, 1.0), heat.by_row))
        solutions += self._solve(candidate, slice(_HEAT_FOLDS, None), starts, _SEARCH_TOL)
        return _Trial(solutions, heat, self._all.score(solutions))

    def _solve(
        self, candidate: Candidate, which: slice, starts: Sequence[Solution], tol: float
    ) -> list[Solution]:
        max_iter = min(self.task.settings.max_iter, _MOST_ROUNDS)
        settings = replace(self.task.settings, tol=tol, max_iter=max_iter, certify=False)
        weightings = [fold.train for fold in self.folds[which]]
        return self.task.solve(candidate, weightings, starts[which], settings)


def _at(point: Point, start: Candidate) -> Candidate:
    kernel = start.kernel
    if isinstance(kernel, kernels.Gaussian):
        kernel = kernels.Gaussian(float(kernel.gamma) * 2.0**point.narrowness)
    return Candidate(kernel, start.alpha / 2.0**point.freedom)
