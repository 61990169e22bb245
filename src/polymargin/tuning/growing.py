"""Tuning on many rows: a search on a few, refined on ever more, against one held-out set.

Each row keeps the weight that it has among all rows, as at a fixed C, under which the best alpha
moves little with their number. Samples are fitted exactly while their support is small. Then the
representers are thinned, and doubled for as long as that pays.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polymargin.arrays import Array
from polymargin.risks import Rounding
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.folds import Fold
from polymargin.tuning.judge import Axes, Outcome, stacked, tune
from polymargin.tuning.task import Candidate, Task

MANY_ROWS = 20_000
SIZES = 500, 1000, 2000, 4000
_FIRST_ROWS, _MOST_ROWS, _MOST_HELD_OUT, _LEAST_OF_A_CLASS = 6000, 2**17, 25_000, 100
# The most support rows of a fit that is one of many, and of the final one.
_TRIAL_SUPPORT, _FINAL_SUPPORT = 12_000, 60_000
_WORTH_DOUBLING = 0.005
# On classes that do not overlap, ever slower fits would go on gaining this little.
_NEGLIGIBLE = 3e-4
# Another width needs other features, which for more representers than this take too long.
_MOST_TO_WIDEN = 2000
# Up to this many rows, data that want the largest basis are fitted exactly: they would want more.
HUNGRY_ROWS = 2**17


class Growth:
    """The stages so far. `outcome` is the choice of the one that counts, as a rule the last."""

    _judge: CrossValidation

    def __init__(
        self, task: Task, fold: Fold, start: Candidate, axes: Axes, report: Callable[[str], None]
    ) -> None:
        self._task, self._fold, self._axes, self._report = task, fold, axes, report
        self._luck = np.random.default_rng(task.seed).random(len(task.weights))
        self._tables: list[dict[str, Array]] = []
        self.outcome, self._chosen = Outcome(start), 0
        self._rows: Array | None = None  # Those of the last stage, if it had a task of its own.

    def run(self, *, may_thin: bool) -> None:
        n_rows = min(int(np.count_nonzero(self._fold.train)), _MOST_ROWS)
        if self._task.is_linear or self._axes.sizes != [None]:
            self._stage(n_rows, self._axes)
        elif not self._stays_exact(n_rows, may_thin):
            self._thin(n_rows)

    def conclude(self, *, calibrate: bool) -> Outcome:
        outcome = self.outcome
        starts = [outcome.start] if outcome.start else []
        if calibrate:
            outcome = self._judge.calibrate(outcome.candidate, starts)
        if calibrate and not self._axes.alpha:
            # At a fixed C, a large alpha shrinks few rows' margins far more than the last fit's.
            judge = CrossValidation(replace(self._judge.task, total=None), self._judge.folds)
            outcome = replace(outcome, rival=judge.calibrate(outcome.candidate, starts).calibration)
        # With few coefficients for its rows, a fit should match their shares.
        if self._rows is None:
            weights = np.bincount(self._task.sample.labels, self._task.weights)
            outcome = replace(outcome, shares=weights / weights.sum())
        elif outcome.start is not None:
            outcome = replace(
                outcome, start=self._task.extended(outcome.candidate, outcome.start, self._rows)
            )
        return replace(outcome, results=stacked(self._tables, self._chosen))

    def _stays_exact(self, n_rows: int, may_thin: bool) -> bool:
        """Search exactly on as many rows as is cheap. Says whether all rows can be fitted so."""
        count, axes, supports = min(_FIRST_ROWS, n_rows), self._axes, {}
        while True:
            self._stage(count, axes)
            assert self.outcome.start is not None
            supports[count] = len(self.outcome.start.coef) if self._task.risk.hinges else count
            final = _extrapolated(supports, self._task.n_represented) if may_thin else 0
            grown = int(min(4 * count, n_rows, _TRIAL_SUPPORT * count / supports[count]))
            # Support that is most of the rows grows with them. A smaller share may yet shrink.
            is_hopeless = final > _FINAL_SUPPORT * (3 if 2 * supports[count] > count else 10)
            if grown < 2 * count or is_hopeless:
                return final <= _FINAL_SUPPORT
            count, axes = grown, axes._replace(is_near=True)

    def _thin(self, n_rows: int) -> None:
        assert self.outcome.start is not None
        assert self._rows is not None
        start = self._task.extended(self.outcome.candidate, self.outcome.start, self._rows)
        task = self._task
        slopes = task.risk.expand(
            np.asfortranarray(start.margins), task.responses, Rounding(1.0)
        ).gradient
        task.representers.rank(task.sample, np.linalg.norm(slopes, axis=1), self._fold.train > 0)
        exact = self.outcome, self._judge, self._rows, self._chosen
        self.outcome, ladder = replace(self.outcome, start=start), list[Outcome]()
        for size in SIZES:
            if size == SIZES[-1] and task.population is None and len(task.weights) <= HUNGRY_ROWS:
                self.outcome, self._judge, self._rows, self._chosen = exact
                return
            self._stage(n_rows, Axes(False, False, [size], is_near=True))
            ladder.append(self.outcome)
            if not _is_worth_doubling([step.score for step in ladder]):
                break
        self.outcome = min(ladder, key=lambda step: step.score)
        size = self.outcome.candidate.n_basis or 0
        self._stage(
            n_rows,
            Axes(
                self._axes.alpha, self._axes.width and size <= _MOST_TO_WIDEN, [size], is_near=True
            ),
        )

    def _stage(self, n_rows: int, axes: Axes) -> None:
        """Search on this many training rows."""
        task, (train, test, is_fair, _) = self._task, self._fold
        train, test = self._thinned(train, n_rows), self._thinned(test, min(n_rows, _MOST_HELD_OUT))
        self._rows, start = None, self.outcome.start
        # Every row costs a kernel section, whatever its weight.
        if axes.sizes == [None] and not task.is_linear:
            self._rows, start = np.flatnonzero(train + test), None
            train, test = train[self._rows], test[self._rows]
            task = task.on(self._rows, train + test)
        self._judge = CrossValidation(task, [Fold(train, test, is_fair, np.empty(0, np.intp))])
        self._judge.negligible = _NEGLIGIBLE if len(task.costs) > 1 else 0.0
        self.outcome = tune(
            self._judge, self.outcome.candidate, axes, self._report, calibrate=False, near=start
        )
        self._chosen, results = len(self._tables), self.outcome.results
        self._tables.append(
            {
                "n_rows": np.full(len(results["alpha"]), np.count_nonzero(train)),
                "n_basis": 0 * results["chosen"],
            }
            | results
        )

    def _thinned(self, weights: Array, n_rows: int) -> Array:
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
    return float(support * (n_rows / count) ** np.clip(power, 0.5, 1))


def _is_worth_doubling(scores: list[float]) -> bool:
    """Whether the next doubling should gain enough, if gains go on shrinking as they have."""
    gains = -np.diff(scores) / np.maximum(scores[1:], 1e-300)
    if not len(gains):
        return True
    shrinking = min(gains[-1] / gains[-2], 1) if len(gains) > 1 else 1
    return bool(min(gains[-1], gains[-1] * shrinking) > _WORTH_DOUBLING)
