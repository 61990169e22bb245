"""From a local classifier's parameters and data to its model. Importing this imports Numba."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from polymargin import tables
from polymargin.arrays import Array, dense
from polymargin.estimators import planning
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.model import Model
from polymargin.estimators.study import Study
from polymargin.estimators.training import search
from polymargin.rule import Rule
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.judge import Axes, Outcome, stacked, tune
from polymargin.tuning.local import LocalTask, blend
from polymargin.tuning.search import Search
from polymargin.tuning.task import Candidate

_NARROWING, _MOST_BANDWIDTHS = 0.6, 10
_CLEAR_LOSS = 0.02
_MANY_ROWS = 1000  # From here, two folds are enough to find the region.


@dataclass(frozen=True)
class LocalModel:
    """A model at each knot. Outputs are blended between knots, and level beyond the last."""

    cell: int  # The column of the matrix that they vary along.
    knots: Array
    models: list[Model]
    bandwidth: float
    tuning_results: dict[str, Array]

    @property
    def columns(self) -> tables.Columns:
        return self.models[0].columns

    @property
    def rule(self) -> Rule | None:
        return self.models[0].rule

    def outputs(self, X: Any, owner: str) -> Array:
        matrix = self.columns.matrix(X, owner)
        values = np.zeros((matrix.shape[0], len(self.models[0].intercept)))
        for knot, rows, shares in blend(self.knots, targets(matrix, self.cell, self.columns)):
            values[rows] += shares * self.models[knot].at(matrix[rows])
        return values


def targets(matrix: Any, cell: int, columns: tables.Columns) -> Array:
    values = dense(matrix[:, [cell]])[:, 0]
    if np.isnan(values).any():
        name = columns.cell_names[cell]
        raise ValueError(
            f"Column {name!r} chooses each row's model, so it cannot have missing values."
        )
    return values


def train(
    recipe: Recipe,
    data: Data,
    cell: int,
    window: str,
    bandwidth: float | None,
    report: Callable[[str], None],
) -> LocalModel:
    """`recipe` has a kernel that does not see the column `cell`."""
    study = Study(recipe, data)
    along = targets(data.X, cell, data.columns)[study.task.sample.rows]
    span = float(np.ptp(np.quantile(along, [0.05, 0.95])) / 0.9 or np.ptp(along) or 1.0)
    study.task = task = LocalTask(
        **_fields(study.task), targets=along, window=window, bandwidth=bandwidth or span
    )
    calibrate = planning.calibrates(study) or (
        bandwidth is None and recipe.calibrate is None and not task.risk.is_likelihood
    )
    outcome = Outcome(planning.first_candidate(study, planning.basis_sizes(study)[-1]))
    judge = CrossValidation(task, planning.make_folds(study))
    trials = _Trials(study, task, judge, report)
    if bandwidth is None:
        outcome = trials.choose_bandwidth(outcome.candidate)
    elif recipe.alpha is None:
        outcome = trials.choose(trials.tuned(bandwidth, outcome.candidate))
    if calibrate:
        outcome = replace(judge.calibrate(outcome.candidate), results=outcome.results)
    (solution,) = task.solve(outcome.candidate, [task.weights], [], task.settings)
    calibration = outcome.calibration_for(solution, task)
    models = [
        replace(study.model(outcome.candidate, fit, calibration), trust=None)
        for fit in solution.by_knot
    ]
    return LocalModel(cell, task.knots(is_rough=False), models, task.bandwidth, outcome.results)


class _Tried(NamedTuple):
    bandwidth: float
    outcome: Outcome


class _Trials:
    """Candidates scored at one bandwidth after another."""

    def __init__(
        self, study: Study, task: LocalTask, judge: CrossValidation, report: Callable[[str], None]
    ) -> None:
        self._study, self._task, self._judge, self._report = study, task, judge, report
        self._log: list[_Tried] = []

    def choose_bandwidth(self, start: Candidate) -> Outcome:
        """Find the region with a usual alpha, tune alpha there, and then move while that gains."""
        span = self._task.bandwidth
        widths = (span * _NARROWING ** np.arange(_MOST_BANDWIDTHS)).tolist()
        found = self._scan(widths, _Tried(span, Outcome(start)))
        best = self.tuned(found.bandwidth, found.outcome.candidate)
        index = widths.index(best.bandwidth)
        for others in widths[index + 1 :], widths[:index][::-1]:
            for width in others:
                tried = self._moved(best, width, self._judge)
                if not Search.gains(tried.outcome.score, best.outcome.score):
                    break
                best = tried
            if best.bandwidth != found.bandwidth:
                return self.choose(self.tuned(best.bandwidth, best.outcome.candidate))
        return self.choose(best)

    def tuned(self, bandwidth: float, start: Candidate) -> _Tried:
        """With whatever else the estimator leaves open."""
        self._task.bandwidth, sizes = bandwidth, [start.n_basis]
        outcome = search(self._study, self._judge, start, sizes, self._report, calibrate=False)
        self._log.append(_Tried(bandwidth, outcome))
        return self._log[-1]

    def choose(self, best: _Tried) -> Outcome:
        """Set the task's bandwidth. The outcome has the results of every trial."""
        self._task.bandwidth = best.bandwidth
        tables = [
            {"bandwidth": np.full(len(found.results["alpha"]), bandwidth), **found.results}
            for bandwidth, found in self._log
        ]
        chosen = [tried is best for tried in self._log].index(True)
        return replace(best.outcome, results=stacked(tables, chosen))

    def _scan(self, widths: list[float], start: _Tried) -> _Tried:
        folds = self._judge.folds[: 2 if len(self._task.weights) >= _MANY_ROWS else None]
        judge = CrossValidation(self._task, folds)
        best, n_worse = self._moved(start, widths[0], judge), 0
        for width in widths[1:]:
            tried = self._moved(start, width, judge)
            if Search.gains(tried.outcome.score, best.outcome.score):
                best, n_worse = tried, 0
            # Windows that are all too wide score alike, so only a clear loss ends the search.
            n_worse += Search.gains(best.outcome.score, tried.outcome.score, _CLEAR_LOSS)
            if n_worse == 2:
                break
        return best

    def _moved(self, start: _Tried, bandwidth: float, judge: CrossValidation) -> _Tried:
        """At another bandwidth. An open alpha changes so that each row keeps its weight."""
        self._task.bandwidth, candidate = bandwidth, start.outcome.candidate
        if self._study.recipe.alpha is None:
            candidate = candidate._replace(alpha=candidate.alpha * start.bandwidth / bandwidth)
        axes = Axes(alpha=False, width=False, sizes=[candidate.n_basis])
        outcome = tune(judge, candidate, axes, self._report, calibrate=False)
        self._log.append(_Tried(bandwidth, outcome))
        return self._log[-1]


def _fields(task: Any) -> dict[str, Any]:
    return {name: getattr(task, name) for name in task.__dataclass_fields__}
