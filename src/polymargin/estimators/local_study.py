"""From a local classifier's parameters and data to its model. Importing this imports Numba."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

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
from polymargin.tuning.judge import Outcome, stacked
from polymargin.tuning.local import LocalTask, blend

_NARROWING, _MOST_BANDWIDTHS = 0.6, 10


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
    table: dict[str, Array] = {}
    judge = CrossValidation(task, planning.make_folds(study))
    if bandwidth is None or recipe.alpha is None:
        best, n_idle, chosen, results = np.inf, 0, 0, []
        widths = [bandwidth] if bandwidth else span * _NARROWING ** np.arange(_MOST_BANDWIDTHS)
        for task.bandwidth in widths:
            found = search(
                study,
                judge,
                outcome.candidate,
                [outcome.candidate.n_basis],
                report,
                calibrate=False,
            )
            results.append(
                {"bandwidth": np.full(len(found.results["alpha"]), task.bandwidth), **found.results}
            )
            scores = found.results["loss" if task.risk.is_likelihood else "brier"]
            score = scores[found.results["chosen"]][0]
            if score < 0.998 * best:
                best, outcome, chosen, n_idle = score, found, len(results) - 1, 0
            # Windows that are all too wide score alike, so only a clear loss ends the search.
            elif (n_idle := n_idle + (score > 1.02 * best)) == 2:
                break
        task.bandwidth, table = float(widths[chosen]), stacked(results, chosen)
    if calibrate:
        outcome = judge.calibrate(outcome.candidate)
    (solution,) = task.solve(outcome.candidate, [task.weights], [], task.settings)
    calibration = outcome.calibration_for(solution, task)
    models = [
        replace(study.model(outcome.candidate, fit, calibration), trust=None)
        for fit in solution.path
    ]
    return LocalModel(cell, task.knots(is_rough=False), models, task.bandwidth, table)


def _fields(task: Any) -> dict[str, Any]:
    return {name: getattr(task, name) for name in task.__dataclass_fields__}
