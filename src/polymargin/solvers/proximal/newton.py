"""Proximal Newton on a working set. Kinks in the loss are met by the method of multipliers.

A concave penalty is replaced by its tangent at every step, which lies above it, so steps descend.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from polymargin.arrays import Array
from polymargin.charges import Tangent
from polymargin.risks import Rounding
from polymargin.solvers.proximal.modelling import Matrices
from polymargin.solvers.proximal.models import Goal
from polymargin.solvers.proximal.points import Visit, search
from polymargin.solvers.proximal.restricted import Restricted

BLUNT = 1.0
# Sweeps over columns slow down as kinks sharpen. A factorised matrix hardly does.
_SHARPEST_MATRIX, _SHARPEST_COLUMNS = 1e5, 30.0
_PATIENCE = 60
# Needing more steps suggests a column too rare for a sampled Hessian, or too dependent for float32.
_ROUGH_STEPS = 20


@dataclass
class Newton:
    """Where the method has got to. It can go on from there at another alpha."""

    loss: Restricted
    point: Visit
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
        has_matrix = isinstance(self.loss.modeller, Matrices)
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
            is_sharp = has_kink and self.rounding.sharpness > 10 * BLUNT
            if is_sharp and gain == np.inf and residual > 0.02:
                self._anchor(10 * BLUNT)  # The optimum has moved, and sharp kinks would hide it.
                gain = objective
            elif slack > tol / 2 and (gain <= 0.1 * point.travel or residual <= tol / 2):
                sharpest = _SHARPEST_MATRIX if has_matrix else _SHARPEST_COLUMNS
                self._anchor(min(3 * self.rounding.sharpness, sharpest))
                gain, best = objective, max(best, gap)
                self.n_iter += residual <= tol / 2
            else:
                accuracy = max((0.01 if has_matrix else 0.1) * residual, 0.2 * tol)
                goal = Goal(charges, tangent, point.coef, point.gradient, accuracy * scales)
                gain = self._step(alpha, goal, float((violations / self.loss.X.spreads).max()))

    def _scales(self, tangent: Tangent, objective: float, tol: float) -> Array:
        """By column: the violation that goes with a gap of 1."""
        # Slopes fall with the objective as classes separate.
        fall = min(max(objective / self.first_objective, 1e-8), 1)
        slopes = self.typical_slope * fall * self.loss.X.spreads
        kinks = np.minimum(tangent.kink.max(axis=1), slopes)
        scales = self.leniency * (kinks + slopes * np.where(kinks > 0, 1e-4, 0.01))
        if not tangent.ridge.any():
            return np.asarray(scales)
        # Under a ridge, half the squared gradient over its weight bounds the error.
        ridges = tangent.ridge.min(axis=1)
        bounds = np.sqrt(2 * ridges * objective / (tol * tangent.ridge.size))
        return np.where((kinks == 0) & (ridges > 0), bounds + 1e-5 * scales, scales)

    def _anchor(self, sharpness: float) -> None:
        self.rounding = Rounding(sharpness, self.point.multipliers)
        self.point = self.loss.at(self.point.coef, self.rounding)

    def _step(self, alpha: float, goal: Goal, pull: float) -> float:
        """Returns the gain that the step promised. `pull` is on a column of unit spread."""
        loss, point, self.n_iter = self.loss, self.point, self.n_iter + 1
        is_exact = loss.problem.risk.is_quadratic and self.caution < 1
        damping = (1e-12 if is_exact else self.caution * pull) * loss.X.spreads**2
        is_rough = self.n_iter <= _ROUGH_STEPS
        target = loss.modeller.minimum(point, goal, damping, is_rough=is_rough)
        rise = loss.charges.rise(goal.tangent, point.coef, target)
        at = partial(loss.at, rounding=self.rounding)
        self.point, length, slope = search(point, target, rise, loss.charges, alpha, at)
        growth = 0.3 if length == 1 or not slope else 3 / length**0.5
        self.caution = min(max(self.caution * growth, 1e-3), 1e4)
        return -slope
