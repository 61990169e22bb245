"""What every kernel estimator does: validate, train, and publish the fit."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from polymargin import kernels, threads
from polymargin.arrays import Array
from polymargin.estimators import intake, progress
from polymargin.estimators.base import Estimator
from polymargin.estimators.inputs import Recipe
from polymargin.methods import Method

if TYPE_CHECKING:
    from polymargin.estimators.model import Model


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
        data, cases = intake.read(
            recipe, X, y=y, sample_weight=sample_weight, groups=groups, term_weight=term_weight
        )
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
            self.term_weights_ = model.trust.weights
            self.row_weights_ = model.trust.weights.min(axis=1)
            self.objectives_ = model.trust.objectives
        if model.trend is not None:
            self.unpenalized_coef_ = model.trend[1].T
        if model.support is None:
            self.coef_, self.intercept_ = model.linear_form()
            self.selected_features_ = model.columns.behind(np.count_nonzero(self.coef_, axis=0) > 0)
        else:
            self.support_, self.dual_coef_ = model.support, model.function.coef.T
            self.intercept_ = model.intercept

    def _scorer(self, recipe: Recipe, cases: intake.Cases) -> Callable[["Model", Array], float]:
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
