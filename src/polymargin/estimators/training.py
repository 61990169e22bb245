"""From checked data to a fitted `Model`. Importing this module is what imports Numba."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin import kernels, memory, parts, tables
from polymargin.arrays import Array
from polymargin.bases import functions
from polymargin.calibration import Calibration, by_class
from polymargin.estimators.model import Evidence, Model
from polymargin.losses import Hinge
from polymargin.multiclass import Form
from polymargin.sample import Sample
from polymargin.solvers import Settings, Solution
from polymargin.tuning import folds
from polymargin.tuning.cross_validation import CrossValidation, Outcome
from polymargin.tuning.task import Candidate, Task


@dataclass(frozen=True)
class Data:
    """The caller's rows, checked and encoded."""

    columns: tables.Columns
    X: Array
    classes: Array
    codes: Array
    weights: Array
    class_weights: Array
    groups: Array | None


@dataclass(frozen=True)
class Recipe:
    """An estimator's parameters, checked and resolved."""

    loss: Hinge
    form: Form
    kernel: kernels.Kernel
    alpha: float | None  # None means tune it.
    calibrate: bool
    standardize: bool
    cv: Any
    seed: int
    tol: float
    max_iter: int
    max_memory: int


def train(recipe: Recipe, data: Data, report: Callable[[str], None]) -> Model:
    """Tune and calibrate if the recipe says so, then fit to all rows."""
    task, scaling = _prepare(recipe, data)
    candidate, outcome = _first_candidate(recipe, task), None
    if recipe.alpha is None or recipe.calibrate:
        splits = folds.make(task.sample, recipe.cv, data.X, data.codes, data.groups, recipe.seed)
        validation = CrossValidation(task, splits, report)
        if recipe.alpha is None:
            outcome = validation.tune(candidate, tune_width=candidate.kernel != recipe.kernel)
        else:
            outcome = validation.calibrate(candidate)
        candidate = outcome.candidate
    report("fitting")
    starts = [outcome.start] if outcome else []
    (solution,) = task.solve(candidate, [task.sample.weights()], starts, task.settings)

    sample, n_classes = task.sample, len(data.classes)
    support, function = _function(candidate.kernel, task, solution, n_classes)
    return Model(
        data.classes,
        data.columns,
        scaling,
        candidate.kernel,
        candidate.alpha,
        support,
        function,
        _in_callers_order(solution.intercept[None], sample, n_classes, absent=-np.inf)[0],
        _calibration(outcome, sample, n_classes) if outcome and recipe.calibrate else None,
        data.class_weights,
        Evidence(
            solution.objective, solution.gap, bool(solution.gap <= recipe.tol), solution.n_iter
        ),
        outcome.results if outcome else {},
    )


def _prepare(recipe: Recipe, data: Data) -> tuple[Task, tables.Scaling | None]:
    is_precomputed = isinstance(recipe.kernel, kernels.Precomputed)
    n_classes = int(np.count_nonzero(data.class_weights))
    # Four copies of X, and six arrays by row and class for each solution held at once.
    n_solutions = 1 if recipe.alpha is not None and not recipe.calibrate else 8
    cells = len(data.X) * (6 * n_solutions * n_classes + 16) + 4 * data.X.size * (
        not is_precomputed
    )
    spare = memory.spare(recipe.max_memory, 8 * cells, data.X.shape, n_classes)

    weights = data.weights * (data.class_weights[data.codes] > 0)
    if is_precomputed:  # Equal rows of the kernel have equal products with any vector.
        probe = np.random.default_rng(0).random(len(data.X))
        sample = Sample.of(
            np.einsum("ij,j->i", data.X, probe)[:, None], data.codes, weights, keep_order=True
        )
        X = data.X if len(sample.rows) == len(data.X) else data.X[np.ix_(sample.rows, sample.rows)]
        scaling = None
    else:
        sample = Sample.of(data.X, data.codes, weights)
        X, total = (
            data.X[sample.rows],
            sample.weights() * data.class_weights[data.codes[sample.rows]],
        )
        scaling = tables.Scaling.learn(X, total, recipe.standardize & ~data.columns.is_indicator)
        X = scaling.apply(X)
    terms = recipe.form.terms(recipe.loss, n_classes)
    settings = Settings(recipe.tol, recipe.max_iter, spare)
    return Task(X, sample, terms, data.class_weights[sample.classes], settings), scaling


def _first_candidate(recipe: Recipe, task: Task) -> Candidate:
    """The recipe's own values, and for "auto" those that the data's spread suggests."""
    kernel, X = recipe.kernel, task.X
    weights = task.sample.weights() * task.class_weights[task.sample.labels]
    weights /= weights.sum()
    spread = 0.5
    if isinstance(kernel, kernels.Precomputed):
        spread = (
            float(weights @ X.diagonal() - weights @ X @ weights) if recipe.alpha is None else 1
        )
    elif isinstance(kernel, kernels.Linear):
        variances = np.einsum("i,ij,ij->j", weights, X, X)
        # The median, so that one column on a huge scale does not start the search far away.
        spread = (
            float(np.median(variances[variances > 0]) * np.count_nonzero(variances))
            if variances.any()
            else 1
        )
    elif isinstance(kernel, kernels.Gaussian) and parts.is_auto(kernel.gamma):
        kernel = kernels.Gaussian(1 / (float(weights @ np.einsum("ij,ij->i", X, X)) or 1.0))
    return Candidate(kernel, recipe.alpha or (spread if spread > 0 else 1.0) / len(X))


def _function(
    kernel: kernels.Kernel, task: Task, solution: Solution, n_classes: int
) -> tuple[Array | None, functions.Function]:
    coef = _in_callers_order(solution.coef, task.sample, n_classes)
    if solution.support is None:
        return None, functions.LinearFunction(coef)
    order = np.argsort(task.sample.rows[solution.support])
    support, coef = task.sample.rows[solution.support[order]], coef[order]
    if not isinstance(kernel, kernels.Gaussian):
        return support, functions.PrecomputedFunction(support, coef)
    vectors, error = task.X[solution.support[order]], 10 * task.settings.tol
    return support, functions.GaussianFunction.within(error, vectors, coef, float(kernel.gamma))


def _in_callers_order(values: Array, sample: Sample, n_classes: int, absent: float = 0.0) -> Array:
    """Columns by the sample's margins, rearranged for the caller's classes."""
    arranged = np.full((len(values), n_classes), absent)
    arranged[:, sample.classes] = by_class(values)
    return np.ascontiguousarray(arranged[:, 1:]) if n_classes == 2 else arranged


def _calibration(outcome: Outcome, sample: Sample, n_classes: int) -> Calibration:
    offsets = np.zeros(n_classes)
    offsets[sample.classes] = outcome.calibration.offsets
    return Calibration(outcome.calibration.scale, offsets)
