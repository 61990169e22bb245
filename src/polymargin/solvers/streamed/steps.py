"""Quasi-Newton steps. A sample's Hessian points the way, and the true gradients correct it."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import final

import numpy as np

from polymargin.arrays import Array
from polymargin.charges import Charges
from polymargin.solvers.hessians import updated, whole_hessian
from polymargin.solvers.proximal.models import Goal, MatrixModel
from polymargin.solvers.proximal.points import Point
from polymargin.solvers.space import cholesky, solve_factored
from polymargin.solvers.streamed.loss import Loss

_MOST_UNKNOWNS, BYTES_PER_CELL = 2500, 64
_ROWS_PER_UNKNOWN, _LEAST_ROWS = 8, 4000
_PASSES_PER_HESSIAN = 4
_MEMORY = 50
_UNSEEN = 1e-6  # Of a feature's variance, the share that a sample shows.


class Steps(ABC):
    """Newton's matrix is formed in full for the null space and the first `head` features."""

    head: int

    def __init__(self, loss: Loss, charges: Charges) -> None:
        self.loss, self.charges, self.q = loss, charges, loss.code.shape[1]
        self._n_free = loss.problem.null_space.shape[1]

    @property
    def work(self) -> float:
        """What `refresh` costs, in multiply-adds."""
        size = (self.head + self._n_free) * self.q
        precision = 1 if self.loss.features.noise and self.loss.dtype == np.float32 else 2
        return float(
            precision * self._n_rows * (size**2 + (self.head + 40) * len(self.loss.features.mixing))
        )

    @property
    def _n_rows(self) -> int:
        return max(_ROWS_PER_UNKNOWN * (self.head + self._n_free) * self.q, _LEAST_ROWS)

    def _hessian(self, point: Point, sharpness: float) -> tuple[Array, Array]:
        """The loss's, on the head and null space, and the rows' mean curvature."""
        loss, width = self.loss, self.head + self._n_free
        rows, curvature = loss.curvature(point.coef, sharpness, self._n_rows)

        def features(some: Array) -> Array:
            head = loss.features.at(rows[some], self.head, loss.dtype)
            return np.hstack([head, loss.problem.null_space[rows[some]]], dtype=head.dtype)

        matrix = whole_hessian(features, width, curvature, np.arange(len(rows)), loss.code)
        constant = slice(self.head * self.q, (self.head + 1) * self.q)
        self._fill_unseen(matrix.reshape(width, self.q, width, self.q))
        # Where the loss is straight, this holds a step to a few units of margin.
        spreads = np.append(loss.features.spreads[: self.head], np.ones(self._n_free))
        damping = 0.03 * np.abs(point.gradient[-self._n_free :]).max() + 1e-9 * point.value
        matrix.flat[:: len(matrix) + 1] += damping * np.repeat(spreads**2, self.q)
        return matrix, matrix[constant, constant].copy()

    def _fill_unseen(self, blocks: Array) -> None:
        """A feature that the sample holds constant, such as a rare level, bends as most rows do."""
        head, traces = self.head, np.einsum("iaja->ij", blocks)
        whole, squares = traces[head, head], self.loss.features.spreads[:head] ** 2
        variances = traces.diagonal()[:head] * whole - traces[head, :head] ** 2
        for line in np.flatnonzero(variances < _UNSEEN * squares * whole**2):
            blocks[line, :, line] += squares[line] * blocks[head, :, head]

    @abstractmethod
    def refresh(self, point: Point, sharpness: float) -> None:
        """Form the sample's Hessian here."""

    @abstractmethod
    def learn(self, step: Array, change: Array) -> None:
        """From a step, and the change that it made in the loss's gradient."""

    def forget(self) -> None:  # noqa: B027
        """Drop what was learnt of a loss that has since changed."""

    @abstractmethod
    def target(self, point: Point) -> tuple[Array, float]:
        """The minimum of the model, and any other estimate of what is left to gain."""


@final
class MatrixSteps(Steps):
    """For any penalty: BFGS on the whole matrix, and coordinate descent on the model."""

    def __init__(self, loss: Loss, charges: Charges) -> None:
        super().__init__(loss, charges)
        self.head = loss.features.width

    def refresh(self, point: Point, sharpness: float) -> None:
        self._matrix = self._hessian(point, sharpness)[0]

    def learn(self, step: Array, change: Array) -> None:
        self._matrix = updated(self._matrix, step.ravel(), change.ravel())

    def target(self, point: Point) -> tuple[Array, float]:
        tangent = self.charges.tangent(point.coef, self.loss.problem.alpha)
        spreads = np.append(self.loss.features.spreads, np.ones(self._n_free))
        pull = (self.charges.violations(point.coef, point.gradient, tangent) / spreads).max()
        allowed = (0.01 * pull + 1e-300) * spreads
        goal = Goal(self.charges, tangent, point.coef, point.gradient, allowed)
        return MatrixModel(goal, self._matrix).minimum(), 0.0


@final
class RidgeSteps(Steps):
    """For ½‖h‖², at any size: limited-memory BFGS.

    Beyond the head, features are taken to be uncorrelated, and all rows to bend alike.
    """

    def __init__(self, loss: Loss, charges: Charges, max_memory: int) -> None:
        super().__init__(loss, charges)
        self._most_unknowns = min(_MOST_UNKNOWNS, math.isqrt(max_memory // 2 // BYTES_PER_CELL))
        self._ridges = loss.problem.alpha * charges.factors[:, None]
        self._pairs: deque[tuple[Array, Array]] = deque(
            maxlen=min(_MEMORY, max(max_memory // (64 * self.q * loss.features.width), 3))
        )

    def refresh(self, point: Point, sharpness: float) -> None:
        # The more passes a problem has needed, the more of its Hessian is worth forming.
        budget = max(_PASSES_PER_HESSIAN, self.loss.n_passes / 2) * self.loss.pass_work
        self.head = min(self.loss.features.width, self._most_unknowns // self.q)
        while self.head * self.q > 200 and self.work > budget:
            self.head = 9 * self.head // 10
        matrix, mean = self._hessian(point, sharpness)
        self._lines = np.r_[: self.head, -self._n_free : 0]
        matrix.flat[:: len(matrix) + 1] += self._ridges[self._lines].repeat(self.q)
        self._factor, (bends, self._axes) = cholesky(matrix), np.linalg.eigh(mean)
        spreads = self.loss.features.spreads[self.head :, None]
        self._tail = spreads**2 * np.maximum(bends, 0) + self._ridges[0]
        self.forget()

    def forget(self) -> None:
        self._pairs.clear()

    def learn(self, step: Array, change: Array) -> None:
        change = change + self._ridges * step
        if np.vdot(step, change) > 0:
            self._pairs.append((step, change))

    def target(self, point: Point) -> tuple[Array, float]:
        pull, amounts = point.gradient + self._ridges * point.coef, []
        decrement = float(np.vdot(pull, self._solve(pull))) / 2
        for step, change in reversed(self._pairs):
            amounts.append(np.vdot(step, pull) / np.vdot(step, change))
            pull -= amounts[-1] * change
        move = self._solve(pull)
        if self._pairs:
            step, change = self._pairs[-1]
            move *= np.vdot(step, change) / np.vdot(change, self._solve(change))
        for (step, change), amount in zip(self._pairs, reversed(amounts), strict=True):
            move += (amount - np.vdot(change, move) / np.vdot(step, change)) * step
        return point.coef - move, decrement

    def _solve(self, pull: Array) -> Array:
        move, tail = np.empty_like(pull), slice(self.head, -self._n_free)
        move[self._lines] = solve_factored(self._factor, pull[self._lines].ravel()).reshape(
            -1, self.q
        )
        move[tail] = (pull[tail] @ self._axes / self._tail) @ self._axes.T
        return move
