"""Searches on some of very many rows, all scored on one held-out set."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.solvers import Solution
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.folds import Fold
from polymargin.tuning.judge import Axes, Outcome, stacked, tune
from polymargin.tuning.task import Candidate, Task

_MOST_ROWS, _MOST_HELD_OUT, _LEAST_OF_A_CLASS = 2**17, 25_000, 100
# On classes that do not overlap, ever slower fits would go on gaining this little.
_NEGLIGIBLE = 3e-4


class Stage(NamedTuple):
    """A search on some of the rows."""

    outcome: Outcome
    judge: CrossValidation
    rows: Array | None  # Those of the judge's task, if it has not all.
    number: int

    @property
    def fit(self) -> Solution:
        assert self.outcome.start is not None
        return self.outcome.start


class Stages:
    """Runs stages and keeps their results. `axes` are all that is open to tuning."""

    def __init__(self, task: Task, fold: Fold, axes: Axes, report: Callable[[str], None]) -> None:
        self.task, self.axes, self._fold, self._report = task, axes, fold, report
        self.luck = np.random.default_rng(task.seed).random(len(task.weights))
        self.n_rows = min(int(np.count_nonzero(fold.train)), _MOST_ROWS)
        self._tables: list[dict[str, Array]] = []

    def search(
        self, start: Candidate, n_rows: int, axes: Axes, near: Solution | None = None
    ) -> Stage:
        """Search on this many training rows."""
        task, (train, test, is_fair, _), rows = self.task, self._fold, None
        train, test = self._fewer(train, n_rows), self._fewer(test, min(n_rows, _MOST_HELD_OUT))
        # Every row costs a kernel section, whatever its weight.
        if axes.sizes == [None] and not task.is_linear:
            rows = np.flatnonzero(train + test)
            train, test = train[rows], test[rows]
            task = task.on(rows, train + test)
        judge = CrossValidation(task, [Fold(train, test, is_fair, np.empty(0, np.intp))])
        judge.negligible = _NEGLIGIBLE if len(task.costs) > 1 else 0.0
        outcome = tune(judge, start, axes, self._report, calibrate=False, near=near)
        zeros = np.zeros(len(outcome.results["alpha"]), int)
        counts = {"n_rows": zeros + np.count_nonzero(train), "n_basis": zeros}
        self._tables.append(counts | outcome.results)
        return Stage(outcome, judge, rows, len(self._tables) - 1)

    def conclude(self, stage: Stage, *, calibrate: bool) -> Outcome:
        """The choice that a stage made, in the terms of the whole task."""
        outcome, judge, rows, number = stage
        candidate, task = outcome.candidate, self.task
        is_doubled = self.axes.sizes == [None] and candidate.n_basis is not None
        if calibrate and is_doubled:
            outcome = judge.calibration_of(candidate, [stage.fit])  # Closer fits are slow.
        elif calibrate:
            outcome = judge.calibrate(candidate, [stage.fit])
        if calibrate and not self.axes.alpha:
            # At a fixed C, a large alpha shrinks few rows' margins far more than the last fit's.
            unscaled = CrossValidation(replace(judge.task, total=None), judge.folds)
            outcome = replace(outcome, rival=unscaled.calibrate(candidate, [stage.fit]).calibration)
        # With few coefficients for its rows, a fit should match their shares.
        if rows is None:
            weights = np.bincount(task.sample.labels, task.weights)
            outcome = replace(outcome, shares=weights / weights.sum())
        elif outcome.start is not None:
            outcome = replace(outcome, start=task.extended(candidate, outcome.start, rows))
        return replace(outcome, results=stacked(self._tables, number))

    def _fewer(self, weights: Array, n_rows: int) -> Array:
        """The weights of about this many rows, among which the classes keep their shares."""
        labels = self.task.sample.labels
        sizes = np.bincount(labels, weights > 0)
        rates = np.maximum(n_rows / sizes.sum(), _LEAST_OF_A_CLASS / np.maximum(sizes, 1))
        # A row of more than the mean weight is likelier to be kept, and then weighs less.
        means = np.bincount(labels, weights) / np.maximum(sizes, 1)
        boosts = np.maximum(weights / np.maximum(means, 1e-300)[labels], 1)
        chances = np.minimum(rates[labels] * boosts, 1)
        kept = weights * (self.luck < chances) * (np.minimum(rates, 1)[labels] / chances)
        growth = np.bincount(labels, weights) / np.maximum(np.bincount(labels, kept), 1e-300)
        return np.asarray(kept * growth[labels] * (kept.sum() / weights.sum()))
