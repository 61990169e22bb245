"""What every kernel estimator does: validate, train, and publish the fit."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from polymargin import binding, kernels, tables, threads
from polymargin.arrays import Array
from polymargin.blocks import Block
from polymargin.estimators import progress, validation
from polymargin.estimators.base import Estimator
from polymargin.estimators.inputs import Data, Recipe
from polymargin.methods import Method
from polymargin.stakes import Stakes

if TYPE_CHECKING:
    from polymargin.estimators.model import Model
    from polymargin.estimators.pooling import Source

# From positions to the caller's X there, y, and any weights.
Cases = Callable[[Array], tuple[Any, Array, Array | None]]


class KernelEstimator(Estimator, ABC):
    """Minimises the weighted mean of a risk plus alpha·½‖h‖²."""

    _model: "Model"
    kernel: Any

    @abstractmethod
    def _method(self) -> Method: ...

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, term_weight: Any = None
    ) -> Self:
        """Fit to an array, sparse matrix, data frame or Dask collection.

        Rows of one group stay in the same fold. For a margin loss, `term_weight[i, j]` multiplies
        row i's term for class j.
        """
        recipe = Recipe.of(self._method(), vars(self))
        given = {
            "y": y,
            "sample_weight": sample_weight,
            "groups": groups,
            "term_weight": term_weight,
        }
        data, cases = (_from_dask if tables.is_dask(X) else _from_memory)(recipe, X, **given)
        scorer = None if recipe.scoring is None else self._scorer(recipe, cases)
        from polymargin.estimators import training  # It imports Numba, which is slow.

        with (
            self._threads(),
            threads.serial_blas,
            progress.reporter(bool(self.verbose), 14 if recipe.is_scored else 3) as report,
        ):
            self._adopt(training.train(recipe, data, scorer, report))
        if fault := self._fault(recipe):
            warnings.warn(fault, ConvergenceWarning, stacklevel=2)
        return self

    def _adopt(self, model: "Model") -> None:
        super()._adopt(model)
        evidence = model.evidence
        self.alpha_, self.kernel_ = model.alpha, model.kernel
        self.n_basis_ = evidence.n_basis or "all"
        self.objective_, self.duality_gap_ = evidence.objective, evidence.duality_gap
        self.converged_, self.n_iter_ = evidence.converged, evidence.n_iter
        self.tuning_, self.tuning_results_ = evidence.criterion, model.tuning_results
        if model.trust is not None:
            self.term_weights_, self.row_weights_ = (
                model.trust.weights,
                model.trust.weights.min(axis=1),
            )
            self.objectives_ = model.trust.objectives
        if model.trend is not None:
            self.unpenalized_coef_ = model.trend[1].T
        if model.support is None:
            self.coef_, self.intercept_ = model.linear_form()
            self.selected_features_ = model.columns.behind(np.count_nonzero(self.coef_, axis=0) > 0)
        else:
            self.support_, self.dual_coef_ = model.support, model.function.coef.T
            self.intercept_ = model.intercept

    def _scorer(self, recipe: Recipe, cases: Cases) -> Callable[["Model", Array], float]:
        """The user's scorer, which gets a fitted copy of this estimator and the caller's rows."""
        scorer = check_scoring(self, recipe.scoring)

        def score(model: "Model", rows: Array) -> float:
            trial, (X, y, weights) = copy(self), cases(rows)
            trial._adopt(model)
            weighting = {} if weights is None else {"sample_weight": weights}
            return float(scorer(trial, X, y, **weighting))

        return score

    def _fault(self, recipe: Recipe) -> str | None:
        """What kept the fit from its optimum, if anything did."""
        may_separate = recipe.unpenalized is not None and not recipe.method.is_regression
        if may_separate and self.objective_ < 1e-7:
            return (
                "The unpenalised functions separate the classes, so the fit's scale is arbitrary. "
                "Move them into the kernel."
            )
        if self.converged_ or recipe.early_stopping:
            return None
        if self.n_iter_ >= recipe.max_iter:
            cause = f"Raise max_iter, or {'max_memory' if vars(self)['max_memory'] else 'alpha'}."
        elif isinstance(self.kernel_, kernels.Precomputed | kernels.Custom):
            cause = "The kernel may not be positive semidefinite, or alpha is tiny for its scale."
        elif not recipe.standardize:
            cause = "The columns may be badly scaled: try standardize=True."
        else:
            cause = "Rounding allows no more at this alpha: raise tol, or alpha."
        return (
            f"The fit stopped after {self.n_iter_} rounds with a duality gap of "
            f"{self.duality_gap_:.2g}, above tol={recipe.tol:g}. {cause}"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", kernels.Precomputed())
        tags.input_tags.allow_nan &= not tags.input_tags.pairwise
        return tags


def _from_memory(recipe: Recipe, X: Any, **given: Any) -> tuple[Data, Cases]:
    data, indexable = Data.of(recipe, X, **given), cache(partial(tables.by_rows, X))

    def cases(rows: Array) -> tuple[Any, Array, Array | None]:
        y = data.classes[data.codes[rows]] if data.targets is None else data.targets[rows]
        weights = None if given["sample_weight"] is None else data.weights[rows]
        return tables.take(indexable(), rows), y, weights

    return data, cases


def _from_dask(recipe: Recipe, X: Any, **given: Any) -> tuple["Data | Source", Cases]:
    from polymargin.cluster import Partitions
    from polymargin.estimators import census

    rows = Partitions(X, **given)
    if rows.n_rows <= recipe.pool_size(rows.width):
        whole = census.collected(rows, recipe.max_memory)
        return _from_memory(recipe, whole.X, **whole.given)
    has_terms = given["term_weight"] is not None
    census.refuse("term_weight" if has_terms else recipe.obstacle(rows.width, 2), rows)
    names, is_regression = tables.names_of(rows.template), recipe.method.is_regression
    factors = binding.factor_columns(recipe.kernel, tuple(names) if names else None, rows.width)
    source = census.source(
        rows,
        factors,
        allows_missing=recipe.impute,
        is_regression=is_regression,
        class_weight=recipe.class_weight,
    )
    census.refuse(recipe.obstacle(len(source.columns.is_indicator), len(source.classes)), rows)
    Stakes.of(recipe.costs, recipe.priors, source.classes)
    if any(source.columns.levels):
        source = replace(source, blocks=source.blocks.map(partial(_expanded, source.columns)))

    def groups_at(positions: Array) -> Array:
        return validation.encode_groups(rows.take(positions).given["groups"], len(positions))

    @cache  # Every candidate is scored on the same folds.
    def fetch(positions: bytes) -> tuple[Any, Array, Array | None]:
        X, found, _ = rows.take(np.sort(np.frombuffer(positions, np.intp)))
        weights = found["sample_weight"]
        weights = None if weights is None else validation.row_weights(weights, len(X))
        return X, np.asarray(found["y"]).ravel(), weights

    source = replace(source, groups_at=None if given["groups"] is None else groups_at)
    return source, lambda positions: fetch(positions.astype(np.intp).tobytes())


def _expanded(columns: tables.Columns, block: Block) -> Block:
    return block._replace(X=columns.expanded(block.X))
