"""Three forms of a working set's quadratic model, and the choice of the quickest."""

from abc import ABC, abstractmethod
from typing import final

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.column_sets import ColumnSet
from polymargin.risks import Risk
from polymargin.solvers import hessians
from polymargin.solvers.proximal.models import ColumnModel, Goal, MatrixModel
from polymargin.solvers.proximal.points import Visit
from polymargin.solvers.proximal.spectral import SpectralModel

_MOST_UNKNOWNS, _ROWS_PER_UNKNOWN = 2500, 15
# Rough times, in nanoseconds: of a step's overhead, of one cell and margin in a sweep, and of a
# Hessian too cheap to sample for.
_OVERHEAD, _SWEEP_CELL, _SLIGHT = 2e5, 1.5, 4e6
# Above float32's rounding, as a share of the diagonal, so that the matrix stays positive.
_ROUGH_DAMPING = 1e-6
_MOST_STALLS = 3


def quickest(X: ColumnSet, risk: Risk, code: Array, max_memory: int) -> "Modeller":
    """A matrix does not mind how the columns correlate, so it is worth many sweeps."""
    size, matrices = X.shape[1] * code.shape[1], Matrices(X, code, has_kink=risk.has_kink)
    fits = size <= _MOST_UNKNOWNS and 64 * size**2 <= max_memory
    sweep_time = _SWEEP_CELL * (X.size + X.shape[0]) * risk.n_margins
    worth = (300 if risk.has_kink else 15) * sweep_time + 15 * _OVERHEAD
    if fits and matrices.forming_time + size**3 / 25 <= worth:
        return matrices
    # Few rows lie on a kink, and whole products converge too slowly on so uneven a curvature.
    return Sweeps(X) if risk.has_kink else Products(X)


class Modeller(ABC):
    stride = 1  # It reads the curvature of one row in this many.

    def __init__(self, X: ColumnSet) -> None:
        self.X = X

    @abstractmethod
    def minimum(self, point: Visit, goal: Goal, damping: Array, *, is_rough: bool) -> Array:
        """Of the model at `point`. If `is_rough`, a matrix may come from a sample, in float32."""


class Sweeps(Modeller):
    def minimum(self, point: Visit, goal: Goal, damping: Array, *, is_rough: bool) -> Array:
        return ColumnModel(goal, self.X.compressed, point.curvature, damping).minimum()


@final
class Products(Sweeps):
    """Whole products crawl along nearly equal columns. If they keep stalling, it sweeps."""

    _n_stalls = 0

    def minimum(self, point: Visit, goal: Goal, damping: Array, *, is_rough: bool) -> Array:
        if self._n_stalls >= _MOST_STALLS:
            return super().minimum(point, goal, damping, is_rough=is_rough)
        model = SpectralModel(goal, self.X, point.curvature, damping)
        target = model.minimum()
        self._n_stalls = 0 if model.is_solved else self._n_stalls + 1
        return target


@final
class Matrices(Modeller):
    """A new matrix is formed once steps have cost as much. Until then BFGS updates the last."""

    def __init__(self, X: ColumnSet, code: Array, *, has_kink: bool) -> None:
        super().__init__(X)
        (n_rows, width), (k, q), self._code, self._has_kink = X.shape, code.shape, code, has_kink
        self._row_time = hessians.time_per_row(width, code)
        self._step_time = _OVERHEAD + X.size * (0.5 + k / 16) + 10 * n_rows * k + (width * q) ** 2
        # With many rows, some of them give a Hessian that points the way as well.
        enough = max(_ROWS_PER_UNKNOWN * width * q, int(_SLIGHT / self._row_time))
        self._n_sampled = min(enough, n_rows)
        self.stride = 1 if has_kink else n_rows // self._n_sampled
        self._last: tuple[Array, Visit, float] | None = None  # With where, and how stale, it is.

    @property
    def forming_time(self) -> float:
        return self._n_sampled * self._row_time

    def minimum(self, point: Visit, goal: Goal, damping: Array, *, is_rough: bool) -> Array:
        if self._last is None or self._has_kink or self._last[2] >= 1.5 * self.forming_time:
            matrix, age = self._formed(point, is_rough and not self._has_kink), 0.0
        else:
            matrix, before, age = self._last
            moves = point.coef - before.coef, point.gradient - before.gradient
            matrix = hessians.updated(matrix, *moves)
        if not (is_rough or self._has_kink):  # Later points keep every row's curvature.
            self.stride, self._n_sampled = 1, self.X.shape[0]
        self._last, damped = (matrix, point, age + self._step_time), matrix.copy()
        damped.reshape(-1)[:: len(damped) + 1] += damping.repeat(self._code.shape[1])
        return MatrixModel(goal, damped).minimum()

    def _formed(self, point: Visit, is_rough: bool) -> Array:
        curvature, dtype = point.curvature, self.X.basis.rough_dtype if is_rough else np.float64
        rows = np.flatnonzero(curvature.weights.any(axis=1))
        thinning = max(len(rows) // self._n_sampled, 1)

        def features(some: Array) -> Array:
            return self.X.at(some * point.stride, dtype)

        matrix = thinning * hessians.whole_hessian(
            features, len(point.coef), curvature, rows[::thinning], self._code
        )
        matrix.reshape(-1)[:: len(matrix) + 1] *= 1 + is_rough * _ROUGH_DAMPING
        return matrix
