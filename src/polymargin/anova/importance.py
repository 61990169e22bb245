"""Each term's importance, by Gu's Kullback–Leibler projection."""

import numpy as np
from scipy.linalg import blas
from scipy.optimize import minimize

from polymargin import threads
from polymargin.anova.likelihood import Pointwise
from polymargin.anova.surface import Surface
from polymargin.arrays import Array
from polymargin.risks import Expansion, Risk, Rounding
from polymargin.solvers.space import cholesky

_LEAST_PRECISION = 1e-9  # For each case.


class _Divergence:
    """From a fitted surface to others on its design, over some rows.

    A likelihood's divergence is how far its risk lies above its tangent, whatever the outcome.
    """

    def __init__(self, surface: Surface, risk: Risk, X: Array, weights: Array) -> None:
        self._design, self._risk, self._weights = surface.design, risk, weights
        self._runs, self._outcomes = surface.design.runs(X), np.zeros(len(X), int)
        self._fitted, self._tangent = self._expand(surface.coef)

    def _expand(self, coef: Array) -> tuple[Array, Expansion]:
        margins = self._risk.margins(self._runs.matvec(self._design.to_raw(coef)))
        return margins, self._risk.expand(margins, self._outcomes, Rounding(1.0))

    def __call__(self, coef: Array) -> tuple[float, Array]:
        """Its value and gradient."""
        (margins, there), tangent = self._expand(coef), self._tangent
        rises = np.sum(tangent.gradient * (margins - self._fitted), axis=1)
        slopes = self._weights[:, None] * (there.gradient - tangent.gradient) @ self._risk.code
        value = self._weights @ (there.values - tangent.values - rises)
        return float(value), self._design.from_raw(self._runs.rmatvec(slopes))

    def hessian(self) -> Array:
        """At the fitted surface."""
        bends = self._tangent.curvature.blocks(self._risk.code).transpose(1, 2, 0)
        halves = Pointwise(self._risk).half_grams(self._runs, self._weights * bends)
        return self._design.matrix(halves, len(bends))


def importances(surface: Surface, precisions: Array, risk: Risk, X: Array, weights: Array) -> Array:
    """The share of the model's divergence from a constant that is lost without each term.

    The term goes with the interactions that contain it. The others make up for it as far as they
    can, by changes that pay the model's own penalty, so that a term that is zero scores zero.
    """
    design, divergence = surface.design, _Divergence(surface, risk, X, weights)
    precisions = precisions + _LEAST_PRECISION * weights.sum()
    hessian = divergence.hessian() + np.diag(precisions.ravel())
    sizes = [span.stop - span.start for span in design.spans]

    def distance(is_gone: list[bool]) -> float:
        is_kept = np.broadcast_to(~np.repeat(is_gone, sizes), surface.coef.shape)
        start = surface.coef * is_kept * (not all(is_gone[1:]))
        return _projected(divergence, hessian, precisions[is_kept], start, is_kept)

    whole = distance([False] + [True] * (len(design.terms) - 1))
    sets = [[other.contains(term) for other in design.terms] for term in design.terms[1:]]
    return np.minimum(np.array(threads.run(distance, sets)) / max(whole, 1e-12 * weights.sum()), 1)


def _projected(
    divergence: _Divergence, hessian: Array, precisions: Array, start: Array, is_free: Array
) -> float:
    """The divergence that is left after the best change to the free coefficients.

    L-BFGS works where the fitted surface's Hessian is the identity, so one factor serves each step.
    """
    factor = cholesky(hessian[is_free.ravel()][:, is_free.ravel()])

    def moved(point: Array) -> tuple[Array, Array]:
        coef, change = start.copy(), blas.dtrsv(factor, point, lower=True, trans=True)
        coef[is_free] += change
        return coef, change

    def objective(point: Array) -> tuple[float, Array]:
        threads.stop_if_abandoned()
        coef, change = moved(point)
        (value, gradient), pulls = divergence(coef), precisions * change
        return value + pulls @ change / 2, blas.dtrsv(factor, gradient[is_free] + pulls, lower=True)

    options = {"gtol": 1e-6, "ftol": 1e-7, "maxiter": 500}
    best = minimize(objective, np.zeros(len(factor)), method="L-BFGS-B", jac=True, options=options)
    return max(divergence(moved(best.x)[0])[0], 0.0)
