"""Functions that weigh a kernel section at every row. Newton's matrix is never formed.

Most rows lie far from any boundary and have next to no curvature, so H is taken on the `BentRows`.
Conjugate gradients invert it, while a `CoarseSpace` removes its largest eigenvalues exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.base import Basis
from polymargin.risks import Curvature
from polymargin.solvers import coarse_space, row_leverages
from polymargin.solvers.bent_rows import BentRows
from polymargin.solvers.coarse_space import CoarseSpace
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.space import Function, Space

_MOST_ITERATIONS = 200
# How far float32 may move an eigenvalue of H, the least of which is 1: for a step's direction, for
# its values to be those that conjugate gradients arrive at, and for leverages.
_STEP_NOISE, _VALUE_NOISE, _LEVERAGE_NOISE = 0.1, 0.01, 5e-4


class RowSpace(Space):
    """h = K @ coef."""

    def __init__(self, problem: Problem, basis: Basis, settings: Settings) -> None:
        super().__init__(problem, basis, settings)
        self.n_coef = len(problem.labels)
        self._is_weighed = problem.weights > 0
        self.is_rounded = basis.float32_pays and basis.float32_is_safe
        self._n_iterations, self._is_refreshed = 4.0, False

    @property
    def _dtype(self) -> Any:
        return np.float32 if self.is_rounded else np.float64

    def _coef_of(self, start: Solution) -> Array | None:
        if start.support is None:
            return None
        coef = np.zeros((self.n_coef, start.coef.shape[1]))
        coef[start.support] = start.coef
        return coef * self._is_weighed[:, None]

    def expansion(self, coef: Array) -> tuple[Array, Array]:
        support = np.flatnonzero(coef.any(axis=1))
        return support, coef[support] @ self.code.T

    def values(self, coef: Array, *, exact: bool = False) -> Array:
        if not coef.any():
            return np.zeros_like(coef)
        return self.basis.product(coef, np.float64 if exact else self._dtype)

    def refreshed(self, function: Function) -> Function:
        self._is_refreshed = True  # Steps must now keep it exact, and so compute their own values.
        return super().refreshed(function)

    def inner(self, first: Function, second: Function) -> float:
        return float(np.vdot(first.coef, second.h))

    def gradient(self, point: Function, slopes: Array, *, everywhere: bool = False) -> Function:
        slopes = slopes @ self.code
        coef = point.coef + slopes
        return Function(coef, self.null_space.T @ slopes, self.values(coef))

    def step(
        self, gradient: Function, curvature: Curvature, ridge: float, accuracy: float
    ) -> Function:
        bent = BentRows(self, curvature, negligible=min(accuracy / 10, 0.01))
        if self.is_rounded and bent.noise > _STEP_NOISE:
            self.is_rounded = False
            gradient = gradient._replace(h=self.values(gradient.coef))
        # The coarse space may cost a share of what recent iterations did, and more if they crawl.
        work = max(0.25, self._n_iterations / 24) * self._n_iterations * bent.iteration_work
        count = coarse_space.affordable(bent, work, self.settings.max_memory)
        coarse = CoarseSpace(bent, count, ridge, self._dtype)
        found, free, n_iterations = _System(bent, coarse, gradient, self._dtype).solve(accuracy)
        self._n_iterations = np.sqrt(self._n_iterations * n_iterations)
        coef = found.amount * gradient.coef
        coef[bent.rows] += found.coef
        is_mostly_known = 3 * len(bent.rows) > 2 * len(coef) and bent.noise < _VALUE_NOISE
        if self._is_refreshed or not is_mostly_known:
            return Function(coef, free, self.values(coef))
        return Function(coef, free, self._completed(found, gradient, bent.rows))

    def _completed(self, step: "_Vector", gradient: Function, rows: Array) -> Array:
        """The step's values at all rows, given those at these."""
        h, others = np.empty_like(gradient.h), np.delete(np.arange(self.n_coef), rows)
        at_others = step.amount * gradient.h[others]
        if len(others):
            self.basis.add_product(rows, step.coef, at_others, self._dtype, others)
        h[rows], h[others] = step.h, at_others
        return h

    def leverages(self, curvature: Curvature, ridge: float, rows: Array) -> Array:
        bent = BentRows(self, curvature, row_leverages.NEGLIGIBLE)
        entries = row_leverages.Entries(bent)
        self._check_factorisable(len(entries))
        dtype = self._dtype if bent.noise < _LEVERAGE_NOISE else np.float64
        return row_leverages.leverages(entries, self.null_space, ridge, rows, dtype)


class _Vector(NamedTuple):
    """An amount of the gradient, plus sections at the bent rows. `h` is its values there."""

    amount: float
    coef: Array
    h: Array

    def plus(self, length: float, other: "_Vector") -> "_Vector":
        amount = self.amount + length * other.amount
        return _Vector(amount, self.coef + length * other.coef, self.h + length * other.h)

    def shifted(self, shift: Function) -> "_Vector":
        return _Vector(self.amount, self.coef + shift.coef, self.h + shift.h)


class _System:
    """H·step = −gradient, by deflated conjugate gradients in the kernel's inner product."""

    def __init__(self, bent: BentRows, coarse: CoarseSpace, gradient: Function, dtype: Any) -> None:
        self._bent, self._coarse, self._dtype, self._free = bent, coarse, dtype, gradient.free
        self._h, self._norm = gradient.h[bent.rows], np.vdot(gradient.coef, gradient.h)

    def _inner(self, first: _Vector, second: _Vector) -> float:
        with_gradient = second.amount * self._norm + np.vdot(second.coef, self._h)
        return float(np.vdot(first.coef, second.h) + first.amount * with_gradient)

    def _pushes(self, vector: _Vector, free: Array) -> Array:
        """The coefficients that H adds to a vector, which has this part in the null space."""
        return self._bent.times(vector.h + self._bent.null_space @ free)

    def _pushed(self, vector: _Vector, pushes: Array) -> _Vector:
        """H·vector. This is the one product of an iteration."""
        threads.stop_if_abandoned()
        h = vector.h + self._bent.values(pushes, self._dtype)
        return _Vector(vector.amount, vector.coef + pushes, h)

    def solve(self, accuracy: float) -> tuple[_Vector, Array, int]:
        """The step, its part in the null space, and the iterations that it took."""
        downhill = _Vector(-1.0, np.zeros_like(self._h), -self._h)
        coef, free, h = self._coarse.solve(downhill.h, -self._free)
        step = _Vector(0.0, coef, h.astype(np.float64))
        gain = -float(np.vdot(coef, self._h) + np.vdot(free, self._free))
        direction = residual = downhill.plus(-1, self._pushed(step, self._pushes(step, free)))
        norm, count = self._inner(residual, residual), 1
        # H ≥ I, so the norm bounds the gain that is left. The last gains usually tell sooner.
        while norm > max(accuracy * gain, 0) and count < _MOST_ITERATIONS:
            shift = self._coarse.deflation(direction.h)
            deflated = direction.shifted(shift)
            pushes = self._pushes(deflated, shift.free)
            if not (bend := self._inner(deflated, direction) + np.vdot(pushes, direction.h)) > 0:
                break
            length, count = float(norm / bend), count + 1
            step, free = step.plus(length, deflated), free + length * shift.free
            gain += length * norm
            if count * length * norm <= accuracy * gain:
                break
            residual = residual.plus(-length, self._pushed(deflated, pushes))
            previous, norm = norm, self._inner(residual, residual)
            direction = residual.plus(norm / previous, direction)
        return step, free, count
