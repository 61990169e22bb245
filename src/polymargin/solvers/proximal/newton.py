"""Proximal Newton on a working set. Kinks in the loss are met by the method of multipliers.

A concave penalty is replaced by its tangent at every step, which lies above it, so steps descend.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from polymargin.arrays import Array
from polymargin.charges import Charges, Tangent
from polymargin.risks import Rounding
from polymargin.solvers.proximal.restricted import Point, Restricted

BLUNT = 1.0
# Sweeps over columns slow down as kinks sharpen. A factorised matrix hardly does.
_SHARPEST_MATRIX, _SHARPEST_COLUMNS = 1e5, 30.0
_PATIENCE = 60


@dataclass
class Newton:
    """Where the method has got to. It can go on from there at another alpha."""

    loss: Restricted
    point: Point
    rounding: Rounding
    typical_slope: float  # Of a row's loss, before any feature is used.
    first_objective: float
    caution: float = 0.01  # A step moves margins by at most about the inverse of this.
    n_iter: int = 0

    @property
    def leniency(self) -> float:
        """The violation that goes with a gap of 1. A smooth loss's error is about its square."""
        return 1.0 if self.loss.problem.risk.has_kink else 30.0

    def objective(self, alpha: float) -> float:
        return self.point.value + self.loss.charges.value(self.point.coef, alpha)

    def run(self, alpha: float, tol: float, max_iter: int) -> float:
        """Step until the gap is within `tol`, and return it.

        The gap is the worst violation of the optimality conditions, as a share of the penalty's
        slope, plus what rounding the kinks hides.
        """
        charges, best, n_idle, gain = self.loss.charges, np.inf, 0.0, np.inf
        has_kink = self.loss.problem.risk.has_kink
        while True:
            point, tangent = self.point, charges.tangent(self.point.coef, alpha)
            violations = charges.violations(point.coef, point.gradient, tangent)
            objective = self.objective(alpha)
            scales = self._scales(tangent, objective, tol)
            residual = float((violations / scales).max())
            slack = point.slack / max(objective, 1e-8)
            if (gap := residual + slack) < 0.9 * best:
                best, n_idle = gap, 0
            n_idle += 1 if gain < 1e-3 * tol * objective else 0.1
            if gap <= tol or self.n_iter >= max_iter or n_idle > _PATIENCE:
                return gap
            if (
                has_kink
                and gain == np.inf
                and self.rounding.sharpness > 10 * BLUNT
                and residual > 0.02
            ):
                self._anchor(10 * BLUNT)  # The optimum has moved, and sharp kinks would hide it.
                gain = objective
            elif slack > tol / 2 and (gain <= 0.1 * point.travel or residual <= tol / 2):
                sharpest = _SHARPEST_MATRIX if self.loss.has_matrix else _SHARPEST_COLUMNS
                self._anchor(min(3 * self.rounding.sharpness, sharpest))
                gain, best = objective, max(best, gap)
                self.n_iter += residual <= tol / 2
            else:
                accuracy = max((0.03 if self.loss.has_matrix else 0.1) * residual, 0.2 * tol)
                pull = float((violations / self.loss.spreads).max())
                gain = self._step(alpha, tangent, pull, accuracy * scales)

    def _scales(self, tangent: Tangent, objective: float, tol: float) -> Array:
        """By column: the violation that goes with a gap of 1."""
        # Slopes fall with the objective as classes separate.
        slope = (
            self.typical_slope
            * np.clip(objective / self.first_objective, 1e-8, 1)
            * self.loss.spreads
        )
        kinks, ridges = np.minimum(tangent.kink.max(axis=1), slope), tangent.ridge.min(axis=1)
        scales = self.leniency * (kinks + slope * np.where(kinks > 0, 1e-4, 0.01))
        # Under a ridge, half the squared gradient over its weight bounds the error.
        bounds = np.sqrt(2 * ridges * objective / (tol * tangent.ridge.size))
        return np.where((kinks == 0) & (ridges > 0), bounds + 1e-5 * scales, scales)

    def _anchor(self, sharpness: float) -> None:
        anchors = tuple(map(np.concatenate, zip(*self.point.multipliers, strict=True)))
        self.rounding = Rounding(sharpness, anchors)
        self.point = self.loss.at(self.point.coef, self.rounding)

    def _step(self, alpha: float, tangent: Tangent, pull: float, allowed: Array) -> float:
        """Returns the gain that the step promised."""
        point, charges, self.n_iter = self.point, self.loss.charges, self.n_iter + 1
        damping = (
            1e-12
            if self.loss.problem.risk.is_quadratic and self.caution < 1
            else self.caution * pull
        )
        target = self.loss.model(point, tangent, damping, allowed).minimum()
        rise, at = (
            charges.rise(tangent, point.coef, target),
            partial(self.loss.at, rounding=self.rounding),
        )
        self.point, length, slope = search(point, target, rise, charges, alpha, at)
        growth = 0.3 if length == 1 or not slope else 3 / length**0.5
        self.caution = float(np.clip(self.caution * growth, 1e-3, 1e4))
        return -slope


class Located(Protocol):
    """The loss at some coefficients, with its kinks rounded."""

    @property
    def coef(self) -> Array: ...
    @property
    def gradient(self) -> Array: ...
    @property
    def rounded(self) -> float: ...


Place = TypeVar("Place", bound=Located)


def search(
    start: Place,
    target: Array,
    rise: float,
    charges: Charges,
    alpha: float,
    at: Callable[[Array], Place],
) -> tuple[Place, float, float]:
    """About the minimum on the way to `target`, how far along that is, and the first slope.

    A tangent of the penalty lies below its chord, so the chord, with its `rise`, stands in.
    """
    step, point = target - start.coef, start

    def derivative_at(point: Place) -> float:
        own = charges.derivative(point.coef, step, alpha) if charges.is_curved else rise
        return float(np.vdot(point.gradient, step)) + own

    def merit(point: Place) -> float:
        return point.rounded + charges.value(point.coef, alpha)

    if not (slope := derivative_at(start)) < 0:
        return start, 0.0, 0.0
    low, high, length = (0.0, slope), (1.0, np.inf), 1.0
    for _ in range(20):
        point = at(target if length == 1 else start.coef + length * step)
        derivative = derivative_at(point)
        if derivative <= 0 and (length == 1 or derivative >= 0.3 * slope):
            break
        ceiling = 1e-13 * abs(start.rounded) + 0.2 * length * slope
        if 0 < derivative <= -0.3 * slope and merit(point) <= merit(start) + ceiling:
            break
        low, high = ((length, derivative), high) if derivative < 0 else (low, (length, derivative))
        length = low[0] + (high[0] - low[0]) * np.clip(low[1] / (low[1] - high[1]), 0.2, 0.7)
    return point, length, slope
