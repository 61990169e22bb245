"""What scores candidates, and the loop that asks it for the best."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from polymargin.arrays import Array
from polymargin.calibration import Calibration, by_class
from polymargin.solvers import Solution
from polymargin.tuning.search import NARROWEST, Point, Result, Search
from polymargin.tuning.task import Candidate, Task


class Trial(NamedTuple):
    """A candidate's fits, and how they did."""

    candidate: Candidate
    solutions: list[Solution]
    score: float  # Lower is better.
    record: dict[str, float]  # Its line of the table of results.
    notes: Any = None  # For the judge's own use.


@dataclass(frozen=True)
class Outcome:
    """What tuning found."""

    candidate: Candidate
    start: Solution | None = None  # From which the final fit can start.
    calibration: Calibration | None = None
    shares: Array | None = None  # The mean probabilities that the final model should keep.
    results: dict[str, Array] = field(default_factory=dict)
    score: float = np.nan
    rival: Calibration | None = None  # Another, for the final fit's margins to choose.

    def calibration_for(self, final: Solution, task: Task) -> Calibration | None:
        """The final fit's margins can sit apart from the folds', and so bias every probability."""
        if self.calibration is None or self.shares is None:
            return self.calibration
        margins, weights = by_class(final.margins), task.weights

        def likelihood(calibration: Calibration) -> float:
            logs = log_softmax(calibration.scores(margins), axis=1)
            return float(weights @ logs[np.arange(len(logs)), task.sample.labels])

        found = self.calibration.matching(self.shares, margins, weights)
        if self.rival is None:
            return found
        return max(found, self.rival.matching(self.shares, margins, weights), key=likelihood)


class Judge(ABC):
    """A way to estimate how a candidate would do on new rows."""

    task: Task
    # How many rows' worth of loss a richer model must save. On separable classes a loss falls for
    # ever, and on few rows it often falls by luck.
    toll: float = 0.0
    negligible = 0.0  # A gain in the score that is not worth a move.
    narrowest = NARROWEST  # The most doublings of gamma at which its scores can be trusted.
    n_rows: float  # Those that the score is a mean over.

    @property
    def least_gain(self) -> float:
        """The toll as a share of the mean. Squared error has no natural unit, and needs none."""
        return self.toll / self.n_rows if len(self.task.costs) > 1 else 0.0

    @abstractmethod
    def attempt(self, candidate: Candidate, best: Trial | None) -> Trial:
        """Score a candidate, starting from the best one so far."""

    @abstractmethod
    def conclude(self, best: Trial, *, calibrate: bool) -> Outcome:
        """The winner, with probabilities fitted to its held-out margins if they are wanted."""


class Axes(NamedTuple):
    """What is open to tuning."""

    alpha: bool
    width: bool
    sizes: Sequence[int | None]  # Of the basis, ascending.
    is_near: bool = False  # Whether the start is already in the right region.


def tune(
    judge: Judge,
    start: Candidate,
    axes: Axes,
    report: Callable[[str], None],
    *,
    calibrate: bool,
    near: Solution | None = None,
) -> Outcome:
    """Search at each basis size, from the best of the last. A larger one must earn its place."""
    log: list[tuple[Candidate, dict[str, float]]] = []

    def attempt(candidate: Candidate, rival: Trial | None) -> Trial:
        if rival is None and near is not None:
            rival = Trial(candidate, [near], np.inf, {})
        trial = judge.attempt(candidate, rival)
        log.append((trial.candidate, trial.record))
        report(f"tuning: {len(log)} candidates tried")
        return trial

    best = None
    for size in axes.sizes:
        found = _search(judge, attempt, start._replace(n_basis=size), axes)
        if best is None or Search.gains(found.score, best.score):
            best = found
        start = found.candidate
    assert best is not None
    results = tabulate(judge.task, log, best.record)
    return replace(judge.conclude(best, calibrate=calibrate), results=results, score=best.score)


def stacked(tables: Sequence[dict[str, Array]], chosen: int) -> dict[str, Array]:
    """The results of several searches, of which one made the choice."""
    results = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
    owners = np.repeat(np.arange(len(tables)), [len(table["chosen"]) for table in tables])
    return results | {"chosen": results["chosen"] & (owners == chosen)}


def tabulate(
    task: Task, log: Sequence[tuple[Candidate, dict[str, float]]], chosen: dict[str, float]
) -> dict[str, Array]:
    lines = [_describe(task, candidate) | record for candidate, record in log]
    results = {key: np.array([line[key] for line in lines]) for key in lines[0]}
    return results | {"chosen": np.array([record is chosen for _, record in log])}


def _search(
    judge: Judge, attempt: Callable[[Candidate, Trial | None], Trial], start: Candidate, axes: Axes
) -> Trial:
    kept: dict[Point, Trial] = {}

    def visit(point: Point, best: Point) -> Result:
        for stale in kept.keys() - {best}:
            del kept[stale]
        alpha, narrowing = start.alpha / 2.0**point.freedom, start.narrowing * 2.0**point.narrowness
        trial = kept[point] = attempt(
            start._replace(alpha=alpha, narrowing=narrowing), kept.get(best)
        )
        multipliers = trial.solutions[0].multipliers
        is_sparse = not isinstance(multipliers, tuple)
        return Result(trial.score, int(np.count_nonzero(multipliers)) if is_sparse else 0)

    search = Search(visit, judge.least_gain, judge.narrowest, judge.negligible)
    if not axes.is_near:
        search.explore(tune_width=axes.width, tune_alpha=axes.alpha)
    return kept[search.refine(tune_width=axes.width, tune_alpha=axes.alpha)]


def _describe(task: Task, candidate: Candidate) -> dict[str, float]:
    line = {"alpha": candidate.alpha, **task.binding.describe(candidate.narrowing)}
    counts = {"n_basis": candidate.n_basis, "n_steps": candidate.n_steps}
    return line | {name: count for name, count in counts.items() if count is not None}
