"""From checked data to a fitted `Model`. Importing this module is what imports Numba."""

from collections.abc import Callable

import numpy as np

from polymargin import kernels, memory, parts
from polymargin.arrays import Array
from polymargin.bases import functions
from polymargin.calibration import Calibration, by_class
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.model import Evidence, Model
from polymargin.sample import Sample
from polymargin.scaling import Scaling
from polymargin.solvers import Settings, Solution
from polymargin.tuning import folds
from polymargin.tuning.cross_validation import CrossValidation, Outcome
from polymargin.tuning.task import Candidate, Task


def train(recipe: Recipe, data: Data, report: Callable[[str], None]) -> Model:
    """Tune and calibrate if the recipe says so, then fit to all rows."""
    task, scaling = _prepare(recipe, data)
    candidate, outcome = _first_candidate(recipe, task), None
    if recipe.needs_folds:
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
        _calibration(outcome, solution, sample, n_classes)
        if outcome and recipe.calibrate
        else None,
        data.class_weights,
        Evidence(solution.objective, solution.gap, solution.gap <= recipe.tol, solution.n_iter),
        outcome.results if outcome else {},
    )


def _prepare(recipe: Recipe, data: Data) -> tuple[Task, Scaling | None]:
    n_classes = int(np.count_nonzero(data.class_weights))
    settings = Settings(recipe.tol, recipe.max_iter, _spare_memory(recipe, data, n_classes))
    if recipe.is_precomputed:
        # Equal rows of the kernel have equal products with any vector.
        fingerprints = np.einsum("ij,j->i", data.X, np.random.default_rng(0).random(len(data.X)))
        sample = Sample.of(fingerprints[:, None], data.codes, data.weights, keep_order=True)
        X = data.X if len(sample.rows) == len(data.X) else data.X[np.ix_(sample.rows, sample.rows)]
        scaling = None
    else:
        sample = Sample.of(data.X, data.codes, data.weights)
        X = data.X[sample.rows]
        weights = sample.weights() * data.class_weights[data.codes[sample.rows]]
        scaling = Scaling.learn(X, weights, recipe.standardize & ~data.columns.is_indicator)
        X = scaling.apply(X)
    terms = recipe.form.terms(recipe.loss, n_classes)
    return Task(X, sample, terms, data.class_weights[sample.classes], settings), scaling


def _spare_memory(recipe: Recipe, data: Data, n_classes: int) -> int:
    """What is left after four copies of X, and six arrays by row and class for each solution."""
    n_solutions = 8 if recipe.needs_folds else 1
    copies = 0 if recipe.is_precomputed else 4 * data.X.size
    n_floats = copies + len(data.X) * (6 * n_solutions * n_classes + 16)
    return memory.spare(recipe.max_memory, 8 * n_floats, data.X.shape, n_classes)


def _first_candidate(recipe: Recipe, task: Task) -> Candidate:
    """The recipe's own values, and for "auto" those that the data's spread suggests."""
    kernel, X = recipe.kernel, task.X
    weights = task.sample.weights() * task.class_weights[task.sample.labels]
    weights /= weights.sum()
    if isinstance(kernel, kernels.Gaussian) and parts.is_auto(kernel.gamma):
        kernel = kernels.Gaussian(1 / (float(weights @ np.einsum("ij,ij->i", X, X)) or 1.0))
    return Candidate(kernel, recipe.alpha or _feature_variance(kernel, X, weights) / len(X))


def _feature_variance(kernel: kernels.Kernel, X: Array, weights: Array) -> float:
    """Roughly how far rows lie from their mean in feature space, squared: alpha's natural unit."""
    if isinstance(kernel, kernels.Gaussian):
        return 0.5
    if isinstance(kernel, kernels.Precomputed):
        variances = np.array([weights @ X.diagonal() - weights @ X @ weights])
    else:
        variances = np.einsum("i,ij,ij->j", weights, X, X)
    variances = variances[variances > 0]
    # The median, so that one column on a huge scale does not start the search far away.
    return float(np.median(variances)) * len(variances) if len(variances) else 1.0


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


def _calibration(
    outcome: Outcome, solution: Solution, sample: Sample, n_classes: int
) -> Calibration:
    # The final fit's margins can sit apart from the folds', which would bias every probability.
    fitted = outcome.calibration.matching(
        outcome.shares, by_class(solution.margins), sample.weights()
    )
    offsets = np.zeros(n_classes)
    offsets[sample.classes] = fitted.offsets
    return Calibration(fitted.scale, offsets)
