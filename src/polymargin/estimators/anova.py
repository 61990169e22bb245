"""`AnovaClassifier` and `AnovaRegressor`: smoothing-spline ANOVA, from a formula."""

import warnings
from abc import ABC
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from polymargin import parts, threads
from polymargin.anova.estimates import Estimate
from polymargin.arrays import Array
from polymargin.calibration import by_class
from polymargin.estimators import progress, validation
from polymargin.estimators.base import Estimator, Regressor
from polymargin.estimators.classifier import Classifier
from polymargin.estimators.manual import documented

if TYPE_CHECKING:
    from polymargin.anova.model import AnovaModel
    from polymargin.anova.summary import Summary


def _is_alpha(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(parts.is_positive(x) for line in value.values() for x in np.ravel(line).tolist())
    return parts.is_auto(value) or parts.is_positive(value)


_RULES = {
    "formula": ("None or a string", lambda value: isinstance(value, str | None)),
    "alpha": ("'auto', a positive number, or a dict of them by piece", _is_alpha),
    "n_basis": (
        "'auto', 'all' or a number of knots from 3",
        lambda v: v in ("auto", "all") if isinstance(v, str) else validation.is_count(v) and v > 2,
    ),
    "select": validation.BOOLEAN,
    "by_class": validation.BOOLEAN,
}


class AnovaEstimator(Estimator, ABC):
    """Methods that take rows accept a frame, an array, or a dict from columns to values."""

    _model: "AnovaModel"
    _criteria: tuple[str, ...]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a frame or an array, in memory or in Dask. An array's columns are x0, x1, …"""
        rules = _RULES | {"tuning": validation.one_of("auto", "reml", *self._criteria)}
        validation.check_parameters(vars(self), rules)
        from polymargin.estimators import anova_study  # It imports Numba, which is slow.

        with (
            self._threads(),
            threads.serial_blas,
            progress.reporter(bool(self.verbose), 8) as report,
        ):
            self._adopt(anova_study.train(vars(self), X, y, sample_weight, report))
        if not self.converged_:
            message = f"The fit stopped unfinished after {self.n_iter_} passes. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def component(self, term: str, X: Any, level: float = 0.95) -> Estimate:
        """One term's part of the fitted function. X needs only that term's columns."""
        model = self._fitted()
        name = model.term_name(term)
        with self._threads():
            return model.estimate(self._matrix(X, model.terms[name]), level, name)

    def summary(self, level: float = 0.95) -> "Summary":
        """The terms, their degrees of freedom and importance, and the linear effects."""
        from polymargin.anova.summary import summarise

        with self._threads(), threads.serial_blas:
            return summarise(self._fitted(), level)

    @property
    def importances_(self) -> dict[str, float]:
        with self._threads(), threads.serial_blas:
            return dict(self._fitted().importances)

    def _matrix(self, X: Any, needed: Any = None) -> Array:
        return self._fitted().matrix(X, type(self).__name__, needed and list(needed))

    def _difference(self, before: Any, after: Any, level: float, offsets: Any) -> Estimate:
        from polymargin.anova.model import names_in

        model, spare = self._fitted(), names_in(before) or ()
        profiles = model.changed(self._matrix(before), after, type(self).__name__, spare)
        with self._threads():
            return model.difference(*profiles, level, offsets)

    def _fitted(self) -> "AnovaModel":
        return super()._fitted()

    def _adopt(self, model: "AnovaModel") -> None:
        super()._adopt(model)
        evidence = model.evidence
        self.terms_, self.edf_ = list(model.kept), dict(model.edf)
        self.alpha_ = {k: a.item() if a.size == 1 else a for k, a in evidence.alphas.items()}
        self.objective_ = model.loss_unit * evidence.objective
        self.converged_, self.n_iter_ = evidence.converged, evidence.n_passes
        self.tuning_, self.criterion_ = evidence.criterion, model.scores.min()
        is_chosen = np.arange(len(model.scores)) == model.scores.argmin()
        self.tuning_results_ = {self.tuning_: model.scores, "chosen": is_chosen}
        self.intercept_ = model.readout @ model.surface.coef[:, 0] + model.intercept


@documented
class AnovaClassifier(Classifier, AnovaEstimator):
    """A risk model to read: each log-odds is a sum of smooth effects and their interactions.

    Parameters
    ----------
    {anova}
    tuning : "auto", "reml", "gacv" or "rangacv"
        What chooses the smoothing parameters. "auto" is REML.
    by_class : bool
        Give each class's log-odds against the reference smoothing parameters of its own.
    reference : a class's label, optional
        With more than two classes: what log-odds are measured against, and are penalised against.
        By default they are measured against the commonest class, and the penalty is symmetric.
    {stakes}
    random_state : int
        Draws the probes of "rangacv".

    Attributes
    ----------
    classes_, reference_ : the classes, and the one that log-odds are against.
    {anova_attributes}
    """

    _criteria = "gacv", "rangacv"

    def __init__(
        self,
        formula: str | None = None,
        *,
        alpha: float | str | dict[str, Any] = "auto",
        tuning: str = "auto",
        select: bool = False,
        by_class: bool = False,
        reference: Any = None,
        n_basis: int | str = "auto",
        missing: str = "error",
        class_weight: dict[Any, float] | str | None = None,
        costs: Any = None,
        priors: Any = None,
        tol: float = 1e-4,
        max_iter: int = 200,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.formula = formula
        self.alpha = alpha
        self.tuning = tuning
        self.select = select
        self.by_class = by_class
        self.reference = reference
        self.n_basis = n_basis
        self.missing = missing
        self.class_weight = class_weight
        self.costs = costs
        self.priors = priors
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def predict_interval(self, X: Any, level: float = 0.95, scale: str = "probability") -> Estimate:
        """The probability, or with ``scale="logit"`` the log-odds against the reference.

        With two classes it is that of ``classes_[1]``; with more there is a column for each.
        """
        validation.check_parameters(
            {"scale": scale}, {"scale": validation.one_of("probability", "logit")}
        )
        model, matrix, offsets = self._fitted(), self._matrix(X), self._offsets()
        with self._threads():
            if scale == "probability":
                return model.probabilities(matrix, level, offsets)
            found, shift = model.estimate(matrix, level), offsets - offsets[model.reference]
        shift = shift[1] if len(shift) == 2 else shift
        return found._replace(
            **{key: getattr(found, key) + shift for key in ("value", "lower", "upper")}
        )

    def risk_difference(self, before: Any, after: Any, level: float = 0.95) -> Estimate:
        """The probability at `after` less that at `before`. `after` need list only what changes."""
        return self._difference(before, after, level, self._offsets())

    def _chances_at(self, matrix: Array) -> Array:
        return self._probabilities(by_class(self._fitted().at(matrix)))

    def _offsets(self) -> Array:
        """What the priors add to each class's log-odds."""
        return self._log_odds(np.zeros((1, len(self._rule().classes))), None)[0]

    def _adopt(self, model: "AnovaModel") -> None:
        super()._adopt(model)
        self.reference_ = self.classes_.tolist()[model.reference]


@documented
class AnovaRegressor(Regressor, AnovaEstimator):
    """Penalised least squares with a sum of smooth effects and their interactions.

    Parameters
    ----------
    {anova}
    tuning : "auto", "reml" or "gcv"
        What chooses the smoothing parameters. "auto" is REML.

    Attributes
    ----------
    noise_variance_ : float
        The residual sum of squares over the residual degrees of freedom.
    {anova_attributes}
    """

    _criteria = ("gcv",)

    def __init__(
        self,
        formula: str | None = None,
        *,
        alpha: float | str | dict[str, Any] = "auto",
        tuning: str = "auto",
        select: bool = False,
        n_basis: int | str = "auto",
        missing: str = "error",
        tol: float = 1e-4,
        max_iter: int = 200,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.formula = formula
        self.alpha = alpha
        self.tuning = tuning
        self.select = select
        self.n_basis = n_basis
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def predict_interval(self, X: Any, level: float = 0.95) -> Estimate:
        """f with its interval, which is for the mean and not for a new observation."""
        with self._threads():
            return self._fitted().estimate(self._matrix(X), level)

    def difference(self, before: Any, after: Any, level: float = 0.95) -> Estimate:
        """f at `after` less f at `before`. `after` need list only what changes."""
        return self._difference(before, after, level, None)

    def _adopt(self, model: "AnovaModel") -> None:
        super()._adopt(model)
        self.intercept_ = self.intercept_[0]
        self.noise_variance_ = (model.evidence.noise or 0) * model.loss_unit
