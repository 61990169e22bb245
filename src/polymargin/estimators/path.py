"""`regularization_path`: an estimator's fits at many alphas, each starting from the last."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from polymargin import memory, parts, tables, threads
from polymargin.arrays import Array
from polymargin.estimators import validation
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.kernel import KernelEstimator

if TYPE_CHECKING:
    from polymargin.estimators.study import Study
    from polymargin.solvers import Solution


@dataclass(frozen=True)
class RegularizationPath:
    """Arrays with a line for each alpha. Only the linear kernel has the coefficients.

    `coefs[i]` and `intercepts[i]` are what `coef_` and `intercept_` would be at `alphas[i]`.
    `feature_names`, and the `spreads` that standardised them, follow the last axis of `coefs`.
    """

    alphas: Array
    objectives: Array
    gaps: Array
    classes: Array | None
    coefs: Array | None = None
    intercepts: Array | None = None
    spreads: Array | None = None
    columns: tables.Columns | None = field(default=None, repr=False)

    @property
    def feature_names(self) -> list[str] | None:
        return None if self.columns is None else self.columns.cell_names

    @property
    def n_features(self) -> Array | None:
        """How many of `feature_names` have a coefficient. Each level of a factor counts."""
        if self.coefs is None:
            return None
        return np.asarray(
            self.coefs.reshape(len(self.coefs), -1, self.coefs.shape[-1]).any(axis=1).sum(axis=1)
        )


def regularization_path(
    estimator: KernelEstimator, X: Any, y: Any, alphas: Any = None, sample_weight: Any = None
) -> RegularizationPath:
    """Fit `estimator` at each alpha. It is left as it was, and its own alpha is ignored.

    `alphas` is a list, or how many to take: by default 50. They then start where a sparse penalty
    first lets a feature in.
    """
    if not isinstance(estimator, KernelEstimator):
        raise TypeError(f"A {type(estimator).__name__} has no single alpha to take a path along.")
    is_list = np.ndim(alphas) == 1 and len(alphas) > 0 and all(map(parts.is_positive, alphas))
    if not (alphas is None or validation.is_count(alphas) or is_list):
        raise ValueError(f"alphas must be a count, or a list of positive numbers; got {alphas!r}.")
    fixed = {"alpha": 1.0, "tuning": "auto", "early_stopping": False, "calibrate": False}
    recipe = Recipe.of(estimator._method(), vars(estimator) | fixed)
    from polymargin.estimators.study import Study  # It imports Numba, which is slow.

    with estimator._threads(), threads.serial_blas:
        study = Study(recipe, Data.of(recipe, X, y, sample_weight, None))
        path = _collect(study, *_solutions(study, alphas))
    if (is_short := path.gaps > recipe.tol).any():
        message = (
            f"{is_short.sum()} fits stopped short of tol={recipe.tol:g}, the first at alpha="
            f"{path.alphas[is_short][0]:.3g}. See the path's gaps, and raise max_iter."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return path


def _solutions(study: "Study", given: Any) -> tuple[Array, Iterator["Solution"]]:
    """The alphas, and their solutions from the largest down."""
    from polymargin.estimators import planning
    from polymargin.solvers import proximal
    from polymargin.tuning import path as paths

    task, count = study.task, None if np.ndim(given) else given or paths.N_ALPHAS
    if task.charges is not None and task.risk.robust is None:
        path = paths.start(task)
        alphas = np.array(given, float) if count is None else paths.alphas(task, path, count)
        return alphas, (proximal.summary(path.at(a, task.settings)) for a in np.sort(alphas)[::-1])
    study.recipe = replace(study.recipe, alpha=None)
    middle = planning.first_candidate(study, planning.basis_sizes(study)[-1])
    alphas = (
        np.array(given, float) if count is None else middle.alpha * np.geomspace(1e4, 1e-2, count)
    )
    if task.charges is not None and count is not None:
        alphas = paths.alphas(task, paths.start(task), count)

    def walk() -> Iterator["Solution"]:
        starts: list[Solution] = []
        for alpha in np.sort(alphas)[::-1]:
            starts = task.solve(middle._replace(alpha=alpha), [task.weights], starts, task.settings)
            yield starts[0]

    return alphas, walk()


def _collect(study: "Study", alphas: Array, solutions: Iterator["Solution"]) -> RegularizationPath:
    from polymargin.estimators import planning
    from polymargin.tuning.task import Candidate

    data, size = study.data, planning.basis_sizes(study)[-1]
    is_regression, columns = study.recipe.method.is_regression, study.data.columns
    objectives, gaps = np.empty((2, len(alphas)))
    n_outputs = len(data.classes) if len(data.classes) > 2 else 1
    shape = len(alphas), n_outputs, len(columns.is_indicator) * study.task.is_linear
    needed = 8 * math.prod(shape)
    memory.require(needed, study.recipe.max_memory, "The path's coefficients", "take fewer alphas")
    coefs = np.zeros(shape)
    intercepts = np.empty((len(alphas), n_outputs))
    for index, solution in zip(np.argsort(-alphas, kind="stable"), solutions, strict=True):
        objectives[index], gaps[index] = solution.objective * study.unit**2, solution.gap
        if study.task.is_linear:
            used = None if study.task.charges is None else solution.support
            whole = solution if used is None else replace(solution, support=None)
            model = study.model(Candidate(alphas[index], n_basis=size), whole, None)
            if used is not None:
                model = replace(model, scalings=(model.scalings[0].on(used),))
            intercepts[index] = model.linear_form(coefs[index])[1]
    path = RegularizationPath(alphas, objectives, gaps, None if is_regression else data.classes)
    if not study.task.is_linear:
        return path
    (scaling,), spreads = study.task.binding.scalings, np.zeros(coefs.shape[-1])
    spreads[slice(None) if scaling.columns is None else scaling.columns] = np.divide(
        1, scaling.factor, out=np.zeros_like(scaling.factor), where=scaling.factor > 0
    )
    outputs = 0 if is_regression else slice(None)
    return replace(
        path,
        coefs=coefs[:, outputs],
        intercepts=intercepts[:, outputs],
        columns=columns,
        spreads=spreads,
    )
