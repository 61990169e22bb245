"""`regularization_path`: an estimator's fits at many alphas, each starting from the last."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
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

# A solution, and the only columns that its coefficients are for, if they are not for all.
_Fits = Iterator[tuple[Array | None, "Solution"]]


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
    intercepts: Array | None = None
    spreads: Array | None = None
    columns: tables.Columns | None = field(default=None, repr=False)
    # By alpha: the features that have a coefficient, and those coefficients.
    _nonzeros: list[tuple[Array, Array]] = field(default_factory=list, repr=False)

    @cached_property
    def coefs(self) -> Array | None:
        """Made on first use, since on wide data it is large and nearly all zeros."""
        if self.intercepts is None or self.spreads is None:
            return None
        coefs = np.zeros((*self.intercepts.shape, len(self.spreads)))
        for line, (features, values) in zip(coefs, self._nonzeros, strict=True):
            np.atleast_2d(line)[:, features] = values
        return coefs

    @property
    def feature_names(self) -> list[str] | None:
        return None if self.columns is None else self.columns.cell_names

    @property
    def n_features(self) -> Array | None:
        """How many of `feature_names` have a coefficient. Each level of a factor counts."""
        return np.array([len(used) for used, _ in self._nonzeros]) if self._nonzeros else None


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


def _solutions(study: "Study", given: Any) -> tuple[Array, _Fits]:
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

    def walk() -> _Fits:
        starts: list[Solution] = []
        for alpha in np.sort(alphas)[::-1]:
            starts = task.solve(middle._replace(alpha=alpha), [task.weights], starts, task.settings)
            yield None, starts[0]

    return alphas, walk()


def _collect(study: "Study", alphas: Array, fits: _Fits) -> RegularizationPath:
    data, is_linear = study.data, study.task.is_linear
    is_regression = study.recipe.method.is_regression
    n_outputs = len(data.classes) if len(data.classes) > 2 else 1
    scratch = np.zeros((n_outputs, len(data.columns.is_indicator) * is_linear))
    needed = len(alphas) * scratch.nbytes
    memory.require(needed, study.recipe.max_memory, "The path's coefficients", "take fewer alphas")
    (objectives, gaps), forms = np.empty((2, len(alphas))), {}
    for index, (used, solution) in zip(np.argsort(-alphas, kind="stable"), fits, strict=True):
        objectives[index], gaps[index] = solution.objective * study.unit**2, solution.gap
        if is_linear:
            forms[index] = _linear_form(study, used, solution, scratch)
    path = RegularizationPath(alphas, objectives, gaps, None if is_regression else data.classes)
    if not is_linear:
        return path
    intercepts, nonzeros = zip(*(forms[index] for index in range(len(alphas))), strict=True)
    return replace(
        path,
        intercepts=np.array(intercepts)[:, 0 if is_regression else slice(None)],
        spreads=_spreads(study),
        columns=data.columns,
        _nonzeros=list(nonzeros),
    )


def _linear_form(
    study: "Study", used: Array | None, solution: "Solution", zeros: Array
) -> tuple[Array, tuple[Array, Array]]:
    """In the units of X: the intercept, the features that have a coefficient, and those."""
    from polymargin.estimators import planning
    from polymargin.tuning.task import Candidate

    size = planning.basis_sizes(study)[-1] if used is None else None
    model = study.model(Candidate(solution.alpha, n_basis=size), solution, None)
    if used is not None:
        model = replace(model, scalings=(model.scalings[0].on(used),))
    coef, intercept = model.linear_form(zeros)
    features = np.flatnonzero((coef != 0).any(axis=0))
    values, zeros[:, features] = coef[:, features], 0
    return intercept, (features, values)


def _spreads(study: "Study") -> Array:
    (scaling,), spreads = (
        study.task.binding.scalings,
        np.zeros(len(study.data.columns.is_indicator)),
    )
    spreads[slice(None) if scaling.columns is None else scaling.columns] = np.divide(
        1, scaling.factor, out=np.zeros_like(scaling.factor), where=scaling.factor > 0
    )
    return spreads
