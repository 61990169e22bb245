"""`LocalClassifier`: a rule that varies along one column."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from polymargin import binding, parts, tables, threads
from polymargin.estimators import progress, validation
from polymargin.estimators.classifier import Classifier
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.margin import MarginClassifier

_RULES: dict[str, Any] = {
    "bandwidth": validation.POSITIVE_OR_AUTO,
    "window": validation.one_of("epanechnikov", "gaussian"),
    "along": ("a column's name or position", lambda v: isinstance(v, str | int | np.integer)),
    "estimator": (
        "None, a MarginClassifier or a LikelihoodClassifier",
        lambda v: v is None or (isinstance(v, KernelEstimator) and isinstance(v, Classifier)),
    ),
}


class LocalClassifier(Classifier):
    """Classifies each row by a fit to the rows that are near it in one column, such as age.

    Parameters
    ----------
    estimator : `MarginClassifier` or `LikelihoodClassifier`, optional
        It sees the other columns, and gives the costs, folds and limits. By default it is the
        linear reinforced hinge, which makes this the survey's TLAMSVM.
    along : str or int
        The column's name or position.
    bandwidth : float or "auto"
        In that column's units. "auto" tunes it by cross-validation.
    window : "epanechnikov" or "gaussian"
        The bandwidth is the half-width of the first, or the standard deviation of the second.

    Attributes
    ----------
    knots_ : array
        The values at which it was fitted. Margins are interpolated between them.
    coef_, intercept_ : arrays with a line for each knot
        `coef_` is for the linear kernel, and is zero for the column `along`.
    bandwidth_, alpha_, kernel_, classes_, converged_, tuning_results_
    """

    def __init__(
        self,
        estimator: Any = None,
        along: str | int = 0,
        bandwidth: float | str = "auto",
        *,
        window: str = "epanechnikov",
    ) -> None:
        self.estimator = estimator
        self.along = along
        self.bandwidth = bandwidth
        self.window = window

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one group stay in the same fold."""
        validation.check_parameters(vars(self), _RULES)
        template = self._template()
        recipe = Recipe.of(template._method(), vars(template))
        is_by_folds = recipe.tuning in ("auto", "cv", "one_se") and not recipe.early_stopping
        if recipe.is_precomputed or recipe.scoring is not None or not is_by_folds:
            raise ValueError(
                "A local classifier is tuned by its own folds, so its estimator cannot have a "
                "precomputed kernel, scoring, early_stopping or a single-fit criterion."
            )
        table = tables.read(X, is_training=True)
        names, width = tables.names_of(table), table.shape[1]
        (column,) = binding.chosen((self.along,), names and tuple(names), width)  # type: ignore[arg-type]
        if width < 2:
            raise ValueError(
                "X has 1 feature(s), and a local classifier needs one besides `along`."
            )
        recipe = replace(recipe, kernel=recipe.kernel.on([i for i in range(width) if i != column]))
        data = Data.of(recipe, table, y, sample_weight, groups)
        if data.columns.levels[column] is not None:
            raise ValueError(f"along={self.along!r} must be a column of numbers.")
        from polymargin.estimators import local_study  # It imports Numba, which is slow.

        cell = int(data.columns.cells([column])[0])
        bandwidth = None if parts.is_auto(self.bandwidth) else float(self.bandwidth)
        with (
            self._threads(),
            threads.serial_blas,
            progress.reporter(bool(template.verbose), 25) as report,
        ):
            self._adopt(local_study.train(recipe, data, cell, self.window, bandwidth, report))
        if not self.converged_:
            message = "The fit at some knot stopped short of tol. Raise max_iter, or alpha."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _template(self) -> Any:
        if self.estimator is None:
            return MarginClassifier(multiclass="reinforced", kernel="linear")
        return self.estimator

    def __getattr__(self, name: str) -> Any:
        if name in ("costs", "priors", "missing", "n_jobs"):
            return getattr(self._template(), name, None)
        return super().__getattribute__(name)

    def _will_have_probabilities(self) -> bool:
        template = self._template()
        is_calibrated = parts.is_auto(self.bandwidth) and parts.is_auto(template.calibrate)
        return is_calibrated or bool(template._will_have_probabilities())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # One column cannot be a feature.
        return tags

    def _adopt(self, model: Any) -> None:
        super()._adopt(model)
        first, self.knots_, self.bandwidth_ = model.models[0], model.knots, model.bandwidth
        self.alpha_, self.kernel_, self.tuning_results_ = (
            first.alpha,
            first.kernel.kernel,
            model.tuning_results,
        )
        self.converged_ = all(fit.evidence.converged for fit in model.models)
        self.intercept_ = np.array([fit.intercept for fit in model.models])
        if first.support is None:
            self.coef_, self.intercept_ = map(
                np.array, zip(*(fit.linear_form() for fit in model.models), strict=True)
            )
