"""Tuning on many rows: a search on a few, refined on ever more, against one held-out set.

Each row keeps the weight that it has among all rows, as at a fixed C, under which the best alpha
moves little with their number. Samples are fitted exactly while their support is small. Then the
representers are thinned, and doubled for as long as that pays.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.bases import pursuit
from polymargin.risks import Rounding
from polymargin.solvers import Solution
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.folds import Fold
from polymargin.tuning.judge import Axes, Outcome, stacked, tune
from polymargin.tuning.task import Candidate, Task

MANY_ROWS = 20_000
SIZES = 500, 1000, 2000, 4000, 8000
_FIRST_ROWS, _MOST_ROWS, _MOST_HELD_OUT, _LEAST_OF_A_CLASS = 6000, 2**17, 25_000, 100
# The most support rows of a fit that is one of many, and of the final one.
_TRIAL_SUPPORT, FINAL_SUPPORT = 12_000, 60_000
# Gains in the score, for the sake of which the basis doubles, and is tried before it does so again.
_WORTH_DOUBLING, _WORTH_TRYING = 0.002, 0.01
# On classes that do not overlap, ever slower fits would go on gaining this little.
_NEGLIGIBLE = 3e-4
# A larger basis is slow to search on, and near enough to the exact problem to keep its choice.
_MOST_TO_SEARCH = 2000
_MOST_TO_STEP = 2**19
_CANDIDATES_PER_PLACE = 8
RUNG_MEMORY = 2**29
_KINKS = Rounding(4.0)


class _Stage(NamedTuple):
    """A search on some of the rows."""

    outcome: Outcome
    judge: CrossValidation
    rows: Array | None  # Those of the judge's task, if it has not all.
    number: int

    @property
    def fit(self) -> Solution:
        assert self.outcome.start is not None
        return self.outcome.start


class Growth:
    """The stages so far, of which one makes the choice."""

    def __init__(self, task: Task, fold: Fold, axes: Axes, report: Callable[[str], None]) -> None:
        self._task, self._fold, self._axes, self._report = task, fold, axes, report
        self._luck = np.random.default_rng(task.seed).random(len(task.weights))
        self._n_rows = min(int(np.count_nonzero(fold.train)), _MOST_ROWS)
        self._tables: list[dict[str, Array]] = []
        self.last_gain = 0.0  # The share of the objective that the last doubling took off.

    def run(self, start: Candidate, *, may_thin: bool, calibrate: bool) -> Outcome:
        if self._task.is_linear or self._axes.sizes != [None]:
            return self._conclude(self._stage(start, self._n_rows, self._axes), calibrate)
        stage, support = self._exact(start, self._task.n_represented if may_thin else 0)
        if support <= FINAL_SUPPORT:
            return self._conclude(stage, calibrate)
        stage, hope = self._doubled(stage.outcome.candidate)
        stage = self._refined(stage)
        if hope <= _WORTH_DOUBLING:
            return self._conclude(stage, calibrate)
        return self._completed(self._conclude(self._stepped(stage, hope), calibrate), stage)

    def _exact(self, start: Candidate, n_final: float) -> tuple[_Stage, float]:
        """Search on as many rows as is cheap. Also foresees the support on `n_final` rows."""
        count, axes, supports = min(_FIRST_ROWS, self._n_rows), self._axes, {}
        while True:
            stage = self._stage(start, count, axes)
            supports[count] = len(stage.fit.coef) if self._task.risk.hinges else count
            final = _extrapolated(supports, n_final)
            grown = int(min(4 * count, self._n_rows, _TRIAL_SUPPORT * count / supports[count]))
            # Support that is most of the rows grows with them. A smaller share may yet shrink.
            is_hopeless = final > FINAL_SUPPORT * (3 if 2 * supports[count] > count else 10)
            if grown < 2 * count or is_hopeless:
                return stage, final
            start, count, axes = stage.outcome.candidate, grown, axes._replace(is_near=True)

    def _doubled(self, start: Candidate) -> tuple[_Stage, float]:
        """The best size of basis that was tried, and what one more doubling should gain."""
        # Pursuit magnifies any change in the fits that guide it, so they have a fixed memory, and
        # do not start from the exact one.
        task = self._task
        self._task = replace(task, settings=replace(task.settings, max_memory=RUNG_MEMORY))
        ladder = [self._trial(start._replace(n_basis=SIZES[0]), None)]
        for size in SIZES[1:]:
            last, hope = ladder[-1], _next_gain([rung.outcome.score for rung in ladder])
            if hope <= _WORTH_TRYING or size == SIZES[-1]:
                break
            larger = self._larger(last.outcome.candidate, last.fit, last.judge.folds[0].train, size)
            ladder.append(self._trial(larger, last.fit))
            self.last_gain = 1 - ladder[-1].fit.objective / max(last.fit.objective, 1e-300)
        return min(ladder, key=lambda rung: rung.outcome.score), hope

    def _larger(self, candidate: Candidate, fit: Solution, weights: Array, size: int) -> Candidate:
        """With the representers that its fit to rows of these weights lacks most."""
        task = self._task
        if task.representers.selection != "auto":
            return candidate._replace(n_basis=size)
        expansion = task.risk.expand(np.asfortranarray(fit.margins), task.responses, _KINKS)
        # Some risks also slope in a direction that margins cannot take.
        slopes = expansion.gradient @ task.risk.code
        rows = pursuit.pursued(
            task.binding.working(candidate.narrowing),
            task.features(candidate),
            task.problem(candidate, weights).shares[:, None] * slopes,
            np.argsort(self._luck)[: _CANDIDATES_PER_PLACE * size],
            size,
        )
        return candidate._replace(n_basis=size, pursued=tuple(rows.tolist()))

    def _refined(self, stage: _Stage) -> _Stage:
        candidate = stage.outcome.candidate
        if (candidate.n_basis or 0) > _MOST_TO_SEARCH:
            return stage
        axes = self._axes._replace(sizes=[candidate.n_basis], is_near=True)
        return self._stage(candidate, self._n_rows, axes, stage.fit)

    def _stepped(self, stage: _Stage, hope: float) -> _Stage:
        """With a step outside the basis, if that gains more than the last doubling there can be."""
        task, candidate, judge = self._task, stage.outcome.candidate, stage.judge
        is_last = 2 * (candidate.n_basis or 0) == SIZES[-1]
        is_plain = task.risk.robust is None and task.term_weights is None
        # The step is made of the sample's rows, which must then be a fair share of all.
        if not (is_last and is_plain and task.n_represented <= _MOST_TO_STEP):
            return stage
        fit = task.stepped(candidate, task.problem(candidate, judge.folds[0].train), stage.fit)
        gain = 1 - judge.rate(candidate, [fit]).score / max(stage.outcome.score, 1e-300)
        if gain <= hope + _WORTH_DOUBLING:
            return stage
        candidate = candidate._replace(steps_beyond=True)
        return stage._replace(outcome=replace(stage.outcome, candidate=candidate, start=fit))

    def _completed(self, outcome: Outcome, stage: _Stage) -> Outcome:
        """The last doubling, in which the held-out rows have their say too."""
        task, candidate = self._task, outcome.candidate
        fit = task.sketch(candidate, [stage.fit])
        candidate = self._larger(candidate, fit, task.weights, 2 * (candidate.n_basis or 0))
        return replace(outcome, candidate=candidate, start=fit)

    def _conclude(self, stage: _Stage, calibrate: bool) -> Outcome:
        outcome, judge, rows, number = stage
        candidate, task = outcome.candidate, self._task
        is_doubled = self._axes.sizes == [None] and candidate.n_basis is not None
        if calibrate and is_doubled:
            outcome = judge.calibration_of(candidate, [stage.fit])  # Closer fits are slow.
        elif calibrate:
            outcome = judge.calibrate(candidate, [stage.fit])
        if calibrate and not self._axes.alpha:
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

    def _trial(self, candidate: Candidate, near: Solution | None) -> _Stage:
        axes = Axes(False, False, [candidate.n_basis], is_near=True)
        return self._stage(candidate, self._n_rows, axes, near)

    def _stage(
        self, start: Candidate, n_rows: int, axes: Axes, near: Solution | None = None
    ) -> _Stage:
        """Search on this many training rows."""
        task, (train, test, is_fair, _), rows = self._task, self._fold, None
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
        return _Stage(outcome, judge, rows, len(self._tables) - 1)

    def _fewer(self, weights: Array, n_rows: int) -> Array:
        """The weights of about this many rows, among which the classes keep their shares."""
        labels = self._task.sample.labels
        sizes = np.bincount(labels, weights > 0)
        rates = np.maximum(n_rows / sizes.sum(), _LEAST_OF_A_CLASS / np.maximum(sizes, 1))
        # A row of more than the mean weight is likelier to be kept, and then weighs less.
        means = np.bincount(labels, weights) / np.maximum(sizes, 1)
        boosts = np.maximum(weights / np.maximum(means, 1e-300)[labels], 1)
        chances = np.minimum(rates[labels] * boosts, 1)
        kept = weights * (self._luck < chances) * (np.minimum(rates, 1)[labels] / chances)
        growth = np.bincount(labels, weights) / np.maximum(np.bincount(labels, kept), 1e-300)
        return np.asarray(kept * growth[labels] * (kept.sum() / weights.sum()))


def _extrapolated(supports: dict[int, int], n_rows: float) -> float:
    """The support on so many rows. Without noise it lies along borders, and grows more slowly."""
    (before, fewer), (count, support) = ([*supports.items()] * 2)[-2:]
    power = 1.0 if count == before else np.log(support / fewer) / np.log(count / before) + 0.1
    return float(min(support * (n_rows / count) ** np.clip(power, 0.5, 1), n_rows))


def _next_gain(scores: list[float]) -> float:
    """The share that the next doubling should gain, if gains go on shrinking as they have."""
    gains = -np.diff(scores) / np.maximum(scores[1:], 1e-300)
    if not len(gains):
        return np.inf
    shrinking = min(gains[-1] / gains[-2], 1) if len(gains) > 1 else 1
    return float(min(gains[-1], gains[-1] * shrinking))
