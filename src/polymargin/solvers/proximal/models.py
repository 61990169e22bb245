"""The quadratic model of one proximal Newton step, and its minimum under the penalty's tangent.

Coordinate descent finds which coefficients are zero. It is slow along correlated columns, so it
alternates with a leap: Newton's, if the Hessian is a matrix, and otherwise Anderson's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, final

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix
from polymargin.charges import Charges, Tangent
from polymargin.risks import Curvature
from polymargin.solvers.proximal.sweeps import Blocks, Columns, sweep
from polymargin.solvers.space import cholesky, solve_factored

_MEMORY = 5  # Sweeps between Anderson's leaps.


class Goal(NamedTuple):
    """All that a model needs but its Hessian."""

    charges: Charges
    tangent: Tangent
    coef: Array
    gradient: Array
    allowed: Array  # By column: the violation that counts as none.


class Model(ABC):
    def __init__(self, goal: Goal, metric: Array) -> None:
        """`metric` is about the Hessian's diagonal."""
        charges, tangent, coef, gradient, allowed = goal
        self.charges, self.tangent, self.coef = charges, tangent, coef.copy()
        tops = metric.max(axis=1) + 1e-200
        floors = charges.group_maxima(tops) if charges.is_grouped else 1e-9 * tops
        metric = np.maximum(metric, floors[:, None], order="C")
        shape = charges.starts, charges.is_grouped, charges.is_zero_sum
        self._blocks = Blocks(
            self.coef, gradient.copy(), metric, tangent.kink, tangent.ridge, allowed, *shape
        )
        self._scratch = np.empty((2, coef.size))

    @abstractmethod
    def minimum(self) -> Array: ...


class SweptModel(Model):
    _n_rounds: int

    def minimum(self) -> Array:
        for number in range(self._n_rounds):
            threads.stop_if_abandoned()
            if self._descend(number):
                break
            self._leap()
        return self.coef

    @abstractmethod
    def _descend(self, number: int) -> bool:
        """Take a round of sweeps. Says whether they reached the minimum."""

    @abstractmethod
    def _leap(self) -> None: ...

    @abstractmethod
    def _weigh(self, step: Array) -> tuple[float, Callable[[], None]]:
        """The quadratic's change over a step, and what brings the gradient along."""

    def _try(self, direction: Array, lengths: tuple[float, ...]) -> None:
        """Take the first step that descends. What would change sign on the way stops at zero."""
        coef, charges = self.coef, self.charges
        for length in lengths:
            target = charges.stopped(coef, coef + length * direction, self.tangent.kink == 0)
            change, commit = self._weigh(target - coef)
            if change + charges.rise(self.tangent, coef, target) < 0:
                commit()
                coef[:] = target
                return


@final
class MatrixModel(SweptModel):
    """The Hessian is by column and then by coordinate."""

    _n_rounds = 30

    def __init__(self, goal: Goal, matrix: Array) -> None:
        super().__init__(goal, matrix.diagonal().reshape(goal.coef.shape))
        self._matrix = matrix

    def minimum(self) -> Array:
        kink, ridge = self.tangent
        if kink.any() or self.charges.is_zero_sum:
            return super().minimum()
        matrix = self._matrix + np.diag(ridge.ravel() + 1e-200)
        slopes = self._blocks.gradient + ridge * self.coef
        return self.coef - solve_factored(cholesky(matrix), slopes.ravel()).reshape(slopes.shape)

    def _descend(self, number: int) -> bool:
        # About as many sweeps as a leap costs.
        count = 12 + min(100_000 // self.coef.size**2, 100)
        return sweep(self._blocks, self._matrix, None, self._scratch, 0, count) <= 1

    def _weigh(self, step: Array) -> tuple[float, Callable[[], None]]:
        gradient, change = self._blocks.gradient, (self._matrix @ step.ravel()).reshape(step.shape)

        def commit() -> None:
            gradient[:] += change

        return float(np.vdot(step, gradient + change / 2)), commit

    def _leap(self) -> None:
        """Newton's step on the coefficients that are not at a kink."""
        coef, charges, (kink, ridge) = self.coef, self.charges, self.tangent
        sizes = charges.sizes(coef) + 0 * coef
        if not len(free := np.flatnonzero((sizes > 0) | (kink == 0))):
            return
        values, sizes, kink, ridge = (a.ravel()[free] for a in (coef, sizes, kink, ridge))
        units, owners = values / (sizes + (sizes == 0)), charges.owners[free // coef.shape[1]]
        matrix = self._matrix.copy() if len(free) == coef.size else self._matrix[free][:, free]
        diagonal = matrix.diagonal() + ridge
        is_together = (charges.is_grouped or charges.is_zero_sum) and owners[:, None] == owners
        if charges.is_grouped:
            bends = kink / (sizes + (sizes == 0))
            matrix -= is_together * np.outer(bends * units, units)
            diagonal = diagonal + bends * (1 - units**2)
        matrix.flat[:: len(free) + 1] = diagonal * (1 + 1e-11) + 1e-200
        slopes = self._blocks.gradient.ravel()[free] + kink * units + ridge * values
        if charges.is_zero_sum:  # A stiff spring holds each line's sum, once its load is taken off.
            lines = free // coef.shape[1]
            matrix += is_together * (1e4 * np.bincount(lines, diagonal)[lines])
            slopes -= np.bincount(lines, slopes)[lines] / np.bincount(lines)[lines]
        direction = np.zeros_like(coef)
        direction.flat[free] = step = -solve_factored(cholesky(matrix), slopes)
        is_turning = (kink > 0) & (values * step < 0)
        turns = -values[is_turning] / step[is_turning]
        first = 1.0 if charges.is_grouped else turns.min(initial=1)
        lengths = [length for length in (1, 0.3, 0.1) if length > first]
        self._try(direction, (*lengths, first * (1 + 1e-9), first / 4, first / 30))


@final
class ColumnModel(SweptModel):
    """X is in CSC form, and has the unpenalised columns too. Sweeps read its cells in float32.

    Their rounding only bends the model, for each step starts from the true gradient.
    """

    _n_rounds = 40

    def __init__(self, goal: Goal, X: Matrix, curvature: Curvature, damping: Array) -> None:
        code, (weights, pivots) = np.ascontiguousarray(goal.charges.coordinates), curvature
        diagonals, k, cells = curvature.diagonals(code), len(code), X.data.astype(np.float32)
        squares = sparse.csr_array((cells**2, X.indices, X.indptr), shape=X.shape[::-1])
        super().__init__(goal, squares @ diagonals.astype(np.float32) + damping[:, None])
        rows = np.zeros((len(weights), 3 * k if k > 1 else 2), np.float32)
        rows[:, k : 2 * k], rows[:, 2 * k :] = weights, 0 if pivots is None else pivots
        indptr, indices = (a.astype(np.int32, copy=False) for a in (X.indptr, X.indices))
        spare = np.empty(k, np.float32)
        self._columns = Columns(indptr, indices, cells, rows, code, damping, spare)
        self._X, self._curvature = X, curvature
        self._trail = np.empty((_MEMORY + 1, self.coef.size))

    def _descend(self, number: int) -> bool:
        self._trail[0], worst = self.coef.ravel(), np.inf
        for index in range(_MEMORY):
            threads.stop_if_abandoned()
            # Only a round's first sweep visits the groups that are zero.
            turn = 4 * number if index == 0 else 1
            worst = sweep(self._blocks, None, self._columns, self._scratch, turn, 1)
            self._trail[index + 1] = self.coef.ravel()
            if worst <= 1.01 and (index == 0 or number == 0):
                break
        return worst <= 1.01

    def _weigh(self, step: Array) -> tuple[float, Callable[[], None]]:
        columns, gradient = self._columns, self._blocks.gradient
        moves = self._X @ (step @ columns.coordinates.T)
        slopes, pushes = columns.rows[:, : moves.shape[1]], self._curvature.times(moves)
        damped = columns.damping[:, None] * step

        def commit() -> None:
            slopes[:] += pushes
            gradient[:] += damped

        change = np.vdot(step, gradient + damped / 2) + np.sum(moves * (slopes + pushes / 2))
        return float(change), commit

    def _leap(self) -> None:
        """The mixture of recent points whose steps most nearly cancel."""
        steps = np.diff(self._trail, axis=0)
        products = steps @ steps.T
        products.flat[:: _MEMORY + 1] += 1e-12 * products.trace() + 1e-300
        shares = np.linalg.solve(products / products.trace(), np.ones(_MEMORY))
        mixture = shares / shares.sum() @ self._trail[1:]
        self._try(mixture.reshape(self.coef.shape) - self.coef, (1, 0.4))
