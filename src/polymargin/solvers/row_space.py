"""Functions that weigh a kernel section at every row. Newton's matrix is never formed.

Most rows lie far from any boundary and have next to no curvature. What is left is a sum of squares,
H = I + Σ_e φ_e φ_e′, over a few *entries*: φ_e is a row's section times a direction in the outputs.
Conjugate gradients invert that, while `CoarseSpace` removes its largest eigenvalues exactly.
"""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.base import Basis
from polymargin.risks import Curvature
from polymargin.solvers import row_leverages
from polymargin.solvers.coarse_space import CoarseSpace
from polymargin.solvers.entries import Entries
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.space import Function, Space

_MOST_ITERATIONS = 200
# float32 will do while its rounding changes H by less than this share of its least eigenvalue.
_TOLERABLE_NOISE, _LEVERAGE_NOISE = 0.1, 5e-4


class RowSpace(Space):
    """h = K @ coef."""

    def __init__(self, problem: Problem, basis: Basis, settings: Settings) -> None:
        super().__init__(problem, basis, settings)
        self.n_coef = len(problem.labels)
        self._is_weighed = problem.weights > 0
        self.is_rounded = basis.float32_pays and basis.float32_is_safe
        self._n_iterations = 4.0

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

    def inner(self, first: Function, second: Function) -> float:
        return float(np.vdot(first.coef, second.h))

    def gradient(self, point: Function, slopes: Array, *, everywhere: bool = False) -> Function:
        slopes = slopes @ self.code
        coef = point.coef + slopes
        return Function(coef, self.null_space.T @ slopes, self.values(coef))

    def step(
        self, gradient: Function, curvature: Curvature, ridge: float, accuracy: float
    ) -> Function:
        entries = Entries(curvature, self.basis, self.code, negligible=min(accuracy / 5, 0.02))
        if self.is_rounded and entries.noise > _TOLERABLE_NOISE:
            self.is_rounded = False
            gradient = gradient._replace(h=self.values(gradient.coef))
        # The coarse space may cost a share of what recent steps' iterations did.
        work = 0.3 * self._n_iterations * entries.product_work
        allowed = self.settings.max_memory
        coarse = CoarseSpace(entries, self.null_space, ridge, self._dtype, work, allowed)
        system = _System(entries, coarse, gradient, self.inner(gradient, gradient), self._dtype)
        amounts, free, n_iterations = system.solve(accuracy)
        self._n_iterations = np.sqrt(self._n_iterations * n_iterations)
        coef = amounts[-1] * gradient.coef
        coef[entries.rows] += entries.spread(amounts[:-1])
        return Function(coef, free, self.values(coef))

    def leverages(self, curvature: Curvature, ridge: float, rows: Array) -> Array:
        entries = Entries(curvature, self.basis, self.code, negligible=1e-4)
        self._check_factorisable(len(entries))
        dtype = self._dtype if entries.noise < _LEVERAGE_NOISE else np.float64
        return row_leverages.leverages(entries, self.null_space, ridge, rows, dtype)


class _System:
    """H·step = −gradient, by deflated conjugate gradients in the kernel's inner product.

    A vector is its amounts of each entry and, last, of the gradient. Its *image* is its inner
    product with each entry.
    """

    def __init__(
        self, entries: Entries, coarse: CoarseSpace, gradient: Function, norm: float, dtype: Any
    ) -> None:
        self.entries, self.coarse, self.dtype = entries, coarse, dtype
        self._free = gradient.free
        self._with_gradient = np.append(entries.gather(gradient.h[entries.rows]), norm)

    def _inner(self, first: Array, second: Array, second_image: Array) -> float:
        return float(first[:-1] @ second_image + first[-1] * (self._with_gradient @ second))

    def _product(self, moves: Array) -> Array:
        """H adds a vector's `moves`, its image with the null space's part, to it. Their image."""
        threads.stop_if_abandoned()
        return self.entries.product(moves, self.dtype)

    def solve(self, accuracy: float) -> tuple[Array, Array, int]:
        """The step's amounts, its part in the null space, and the iterations that it took."""
        downhill = np.append(np.zeros(len(self.entries)), -1.0)
        downhill_image = -self._with_gradient[:-1]
        step, free, image, moves = self.coarse.solve(downhill_image, -self._free)
        gain = -(self._with_gradient @ step + np.vdot(free, self._free))
        residual = downhill - step - np.append(moves, 0)
        residual_image = downhill_image - image - self._product(moves)
        direction, direction_image = residual, residual_image
        norm, count = self._inner(residual, residual, residual_image), 1
        # H ≥ I, so the norm bounds the gain that is left. The last gains usually tell sooner.
        while norm > max(accuracy * gain, 0) and count < _MOST_ITERATIONS:
            amounts, shift, image, moves = self.coarse.deflate(direction, direction_image)
            pushed = amounts + np.append(moves, 0)
            if not (bend := self._inner(pushed, direction, direction_image)) > 0:
                break
            length, count = norm / bend, count + 1
            step, free, gain = step + length * amounts, free + length * shift, gain + length * norm
            if count * length * norm <= accuracy * gain:
                break
            residual = residual - length * pushed
            residual_image = residual_image - length * (image + self._product(moves))
            previous, norm = norm, self._inner(residual, residual, residual_image)
            direction = residual + norm / previous * direction
            direction_image = residual_image + norm / previous * direction_image
        return step, free, count
