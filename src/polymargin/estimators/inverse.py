"""`InverseProblem`: a function, from noisy integrals of it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from polymargin import kernels, parts, tables, threads
from polymargin.anova.estimates import Estimate
from polymargin.arrays import Array
from polymargin.estimators import validation
from polymargin.estimators.base import forget, publish_columns
from polymargin.estimators.outcomes import read_targets
from polymargin.estimators.weights import row_weights
from polymargin.sample import row_keys, typical_weight

if TYPE_CHECKING:
    from polymargin.anova.integrals import Recovery

_MOST_NODES = 5000
_RULES: dict[str, Any] = {
    "operator": ("a function F(t, s)", callable),
    "domain": (
        "(low, high), with low < high",
        lambda v: np.shape(v) == (2,) and all(map(parts.is_number, v)) and v[0] < v[1],
    ),
    "tuning": validation.one_of("auto", "gcv", "reml"),
    "n_nodes": (
        f"an integer from 2 to {_MOST_NODES}",
        lambda v: validation.is_count(v) and 2 <= v <= _MOST_NODES,
    ),
}


class InverseProblem(RegressorMixin, BaseEstimator):
    """Recovers f from y = ∫ F(t, s)·f(s) ds + noise, by the integrals' representers.

    It minimises the weighted mean of the squared errors plus alpha·½‖h‖², where f is h plus a
    constant and, for the cubic spline, a straight line.

    Parameters
    ----------
    operator : function or `kernels.Kernel`
        F(t, s). It is called with t as a column, or with t's own columns, and s as a flat array,
        and must broadcast to a line for each row of t. `save` can store a kernel, such as
        ``kernels.Gaussian(50)`` for a blur, but not a function.
    domain : (low, high)
        The range of s.
    kernel : str or `kernels.Kernel`
        A kernel on s, in its own units.
    alpha : float or "auto"
    tuning : "auto", "gcv" or "reml"
        "auto" is GCV, kept from going far below the alpha that REML would choose.
    n_nodes : int
        For the quadrature. Raise it if F has features narrower than a few hundredths of the domain.

    Attributes
    ----------
    alpha_, kernel_ : the values used.
    edf_, noise_variance_, gcv_ : float
    converged_ : bool
    """

    def __init__(
        self,
        operator: Callable[[Array, Array], Any] | None = None,
        domain: Sequence[float] = (0.0, 1.0),
        *,
        kernel: Any = "cubic_spline",
        alpha: float | str = "auto",
        tuning: str = "auto",
        n_nodes: int = 600,
    ) -> None:
        self.operator = operator
        self.domain = domain
        self.kernel = kernel
        self.alpha = alpha
        self.tuning = tuning
        self.n_nodes = n_nodes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X holds t: a value, or a row of them, for each integral."""
        validation.check_parameters(vars(self), _RULES)
        from polymargin.anova.integrals import Quadrature, recover  # It imports Numba.

        table = _read(X, None)
        columns = tables.Columns.learn(table, np.ones(table.shape[0], bool), allows_missing=True)
        t = _matrix(columns, table)
        quadrature = Quadrature.on(self.domain[0], self.domain[1], self.n_nodes)
        targets = read_targets(y, len(t))
        weights = row_weights(sample_weight, len(t))
        is_used = weights > 0
        typical, copies = typical_weight(row_keys(t[is_used]), targets[is_used], weights[is_used])
        kernel = quadrature.settle(clone(kernels.resolve(self.kernel)))
        alpha = None if parts.is_auto(self.alpha) else float(self.alpha)
        assert self.operator is not None
        with threads.serial_blas:
            cases = t, quadrature, kernel, targets, weights / typical
            self._adopt(recover(self.operator, *cases, alpha, copies, self.tuning), columns)
        return self

    def _adopt(self, model: "Recovery", columns: tables.Columns) -> None:
        forget(self)
        self._model, self._columns = model, columns
        self._at_nodes = model.moments(model.quadrature.nodes[:, None])[0]
        publish_columns(self, columns)
        self.kernel_, self.alpha_, self.edf_ = model.features.kernel, model.alpha, model.edf
        self.noise_variance_, self.gcv_, self.converged_ = model.noise, model.gcv, True

    def solution(self, s: Any, level: float = 0.95) -> Estimate:
        """f at these points, with its Bayesian band."""
        check_is_fitted(self)
        if (points := _rows(s)).shape[1] != 1:
            raise ValueError(f"s must be a list of points; its shape is {points.shape}.")
        low, high = self._model.quadrature.domain
        is_outside = ((points < low) | (points > high))[:, 0]
        return Estimate.normal(*self._model.moments(points), level, is_outside)

    def predict(self, X: Any) -> Array:
        """The integrals of the recovered f, at these t."""
        check_is_fitted(self)
        t = _matrix(self._columns, _read(X, self._columns.names))
        if self.operator is None:
            raise ValueError("Integrals need F: give it back with set_params(operator=F).")
        return self._model.quadrature.integrals(self.operator, t, self._at_nodes)[:, 0]


def _rows(values: Any) -> Array:
    array = check_array(np.atleast_1d(values), dtype=np.float64, ensure_2d=False)
    return np.asarray(array.reshape(len(array), -1))


def _read(X: Any, names: Sequence[str] | None) -> tables.Table | Array:
    return _rows(X) if tables.names_of(X) is None else tables.read(X, names, is_training=not names)


def _matrix(columns: tables.Columns, table: tables.Table | Array) -> Array:
    t: Array = columns.encode(table, "InverseProblem")
    if len(gaps := columns.behind(np.isnan(t.sum(axis=0)))):
        raise ValueError(f"t has missing values in these columns: {tables.listing(gaps)}.")
    return t
