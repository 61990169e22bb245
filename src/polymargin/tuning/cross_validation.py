"""Cross-validation that shares work: one basis for all folds, warm starts, and a trial heat."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from polymargin.calibration import Calibration, by_class
from polymargin.solvers import Solution
from polymargin.tuning.folds import Fold
from polymargin.tuning.held_out import HeldOut, Scores
from polymargin.tuning.judge import Judge, Outcome, Trial
from polymargin.tuning.task import Candidate, Task

# Gaps for ranking candidates, and for the held-out margins that calibrate the winner.
_SEARCH_TOL, _CALIBRATION_TOL = 0.05, 0.003
_MOST_ROUNDS = 100
# A candidate that loses on the first folds skips the rest, if they hold enough rows to tell.
_HEAT_FOLDS, _LEAST_HEAT_ROWS = 2, 400

# The user's score, higher for better, of the model that a solution makes, on a fold's test rows.
Scorer = Callable[[Candidate, Solution, Calibration | None, Fold], float]


class CrossValidation(Judge):
    """Scores candidates on the held-out rows of given folds."""

    def __init__(self, task: Task, folds: list[Fold], *, are_halves: bool = False) -> None:
        """Halves stand in for all rows at twice the alpha, which keeps each row's own weight."""
        self.task, self.folds, self._are_halves = task, folds, are_halves
        self._all, self._heat = HeldOut(folds, task), HeldOut(folds[:_HEAT_FOLDS], task)
        self.n_rows = float(
            np.maximum(task.weights, 1).sum()
        )  # Weights are counts, or scaled down.
        # A hinge stops changing once it separates the rows, so its search needs no brake.
        self.toll = 1.0 if self._all.is_by_loss else 0.5 if task.risk.hinges is None else 0.0

    def attempt(self, candidate: Candidate, best: Trial | None) -> Trial:
        starts = best.solutions if best else []
        if len(self._heat) < _LEAST_HEAT_ROWS or len(self.folds) <= _HEAT_FOLDS:
            return self.rate(candidate, self._solve(candidate, slice(None), starts, _SEARCH_TOL))
        solutions = self._solve(candidate, slice(_HEAT_FOLDS), starts, _SEARCH_TOL)
        heat = self._heat.score(solutions)
        if best and self._heat.is_worse(heat, best.notes[0]):
            # Its scores are the best's, moved by the difference on the rows that both have seen.
            rival, overall = best.notes
            loss = overall.loss + heat.loss - rival.loss
            accuracy = min(overall.accuracy + heat.accuracy - rival.accuracy, 1.0)
            return self._trial(candidate, solutions, heat, Scores(loss, accuracy, heat.by_row))
        solutions += self._solve(candidate, slice(_HEAT_FOLDS, None), starts, _SEARCH_TOL)
        return self._trial(candidate, solutions, heat, self._all.score(solutions))

    def attempt_fully(self, candidate: Candidate, near: Trial | None) -> Trial:
        """On every fold, and closely enough to tell which coefficients are zero."""
        starts = near.solutions if near else []
        return self.rate(candidate, self._solve(candidate, slice(None), starts, _CALIBRATION_TOL))

    def rate(self, candidate: Candidate, solutions: list[Solution]) -> Trial:
        """The trial that a solution for each fold makes."""
        return self._trial(candidate, solutions, None, self._all.score(solutions))

    def conclude(self, best: Trial, *, calibrate: bool) -> Outcome:
        if calibrate and not self._are_halves:  # Their margins are too unlike the final fit's.
            return self.calibrate(best.candidate, best.solutions)
        return Outcome(best.candidate, best.solutions[0])

    def calibrate(self, candidate: Candidate, starts: Sequence[Solution] = ()) -> Outcome:
        """Fit probabilities to the candidate's held-out margins."""
        solutions = self._solve(candidate, slice(None), starts, _CALIBRATION_TOL)
        return self.calibration_of(candidate, solutions)

    def calibration_of(self, candidate: Candidate, solutions: list[Solution]) -> Outcome:
        fitted, weights = self._all.calibrate(solutions), self.task.weights
        shares = [fitted.shares(by_class(fit.margins), weights) for fit in solutions]
        return Outcome(candidate, solutions[0], fitted, np.mean(shares, axis=0))

    def _trial(
        self, candidate: Candidate, solutions: list[Solution], heat: Scores | None, scores: Scores
    ) -> Trial:
        record = self._all.describe(scores) | {"n_folds": len(solutions)}
        if self.task.charges is not None:
            record["se"] = float(np.linalg.norm(self._all.shares * (scores.by_row - scores.loss)))
        return Trial(candidate, solutions, scores.loss, record, (heat, scores))

    def _solve(
        self, candidate: Candidate, which: slice, starts: Sequence[Solution], tol: float
    ) -> list[Solution]:
        max_iter = min(self.task.settings.max_iter, _MOST_ROUNDS)
        settings = replace(self.task.settings, tol=tol, max_iter=max_iter, certify=False)
        candidate = candidate._replace(alpha=candidate.alpha * (2 if self._are_halves else 1))
        weightings = [fold.train for fold in self.folds[which]]
        return self.task.solve(candidate, weightings, starts[which], settings)


class ScoredCrossValidation(CrossValidation):
    """Scores candidates by the mean over folds of the user's scorer."""

    def __init__(self, task: Task, folds: list[Fold], scorer: Scorer, *, calibrate: bool) -> None:
        super().__init__(task, folds)
        self._scorer, self._calibrates, self.toll = scorer, calibrate, 0.0

    def attempt(self, candidate: Candidate, best: Trial | None) -> Trial:
        return self.attempt_fully(candidate, best)

    def rate(self, candidate: Candidate, solutions: list[Solution]) -> Trial:
        fitted = self._all.calibrate(solutions) if self._calibrates else None
        pairs = zip(solutions, self.folds, strict=True)
        scores = np.array([self._scorer(candidate, fit, fitted, fold) for fit, fold in pairs])
        if not np.isfinite(scores).any():
            raise ValueError("scoring gave no finite score on any fold. Are the folds too small?")
        score = float(np.mean(scores := scores[np.isfinite(scores)]))
        record = {"score": score, **self._all.describe(self._all.score(solutions))}
        if self.task.charges is not None:
            record["se"] = float(np.std(scores) / np.sqrt(max(len(scores) - 1, 1)))
        return Trial(candidate, solutions, -score, record)
