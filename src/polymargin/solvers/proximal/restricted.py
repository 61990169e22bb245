"""The mean loss as a function of a few columns' coefficients, and quadratic models of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix, dense
from polymargin.bases.linear import LinearBasis
from polymargin.bases.sparse_products import Compressed
from polymargin.charges import Charges, Tangent
from polymargin.risks import Curvature, Rounding
from polymargin.solvers.column_space import whole_hessian
from polymargin.solvers.problem import Problem
from polymargin.solvers.proximal.models import ColumnModel, MatrixModel, Model
from polymargin.solvers.proximal.spectral import SpectralModel

_BLOCK_CELLS = 2**20
_MOST_UNKNOWNS, _MANY_CELLS = 2500, 10**6
# Rough times, in nanoseconds: of a step's overhead, and of one cell and margin in a sweep.
_OVERHEAD, _SWEEP_CELL = 3e5, 1.5
_FLOPS_PER_NANOSECOND = 25


class Point(NamedTuple):
    """The loss at some coefficients. Slopes and curvatures carry the rows' shares."""

    coef: Array
    value: float
    slack: float
    travel: float
    gradient: Array
    slopes: list[Array]  # By block, if the working set lacks any column.
    curvatures: list[Curvature]  # By block, on every `stride`-th row.
    multipliers: list[tuple[Array, ...]]

    @property
    def rounded(self) -> float:
        return self.value - self.slack - self.travel


class Restricted:
    """Coefficients are those of `columns`, and then of the problem's null space."""

    def __init__(
        self,
        problem: Problem,
        basis: LinearBasis,
        charges: Charges,
        columns: Array,
        max_memory: int,
    ) -> None:
        self.problem, self.columns, self._null = problem, columns, problem.null_space
        self.charges, self.is_whole = (
            charges.on(columns, self._null.shape[1]),
            len(columns) == basis.X.shape[1],
        )
        self.X, self._shares = basis.take(columns), problem.shares[:, None]
        self.spreads = np.append(basis.spreads[columns], np.ones(self._null.shape[1]))
        (n_rows, width), (k, q) = self.X.shape, charges.coordinates.shape
        size, has_kink = len(self.spreads) * q, problem.risk.has_kink
        # With many rows, some of them give a Hessian that points the way as well.
        self._n_sampled = min(max(30 * size, 10**8 // size**2), n_rows)
        self._matrix_time = size**2 * (self._n_sampled + size) / _FLOPS_PER_NANOSECOND
        sweep_time = _SWEEP_CELL * (self.X.size + n_rows) * k
        self._pass_time = _OVERHEAD + self.X.size * (1 + k / 8) + 20 * n_rows * k
        fits = size <= _MOST_UNKNOWNS and 64 * size**2 <= max_memory
        self.has_matrix = (
            fits and self._matrix_time <= (300 if has_kink else 30) * sweep_time + 10 * _OVERHEAD
        )
        is_slow = sparse.issparse(self.X) and self.X.size * k > _MANY_CELLS and k > 2
        self._is_spectral = is_slow and not (self.has_matrix or has_kink)
        self._stride = n_rows // self._n_sampled if self.has_matrix and not has_kink else 1
        step = n_rows if sparse.issparse(self.X) else max(_BLOCK_CELLS // (width + 6 * k), 1024)
        step = -(-step // self._stride) * self._stride
        self._blocks = [slice(start, start + step) for start in range(0, n_rows, step)]
        self._matrix: tuple[Array, Point, float] | None = None  # With where, and how stale, it is.

    def at(self, coef: Array, rounding: Rounding) -> Point:
        risk, code = self.problem.risk, self.charges.coordinates
        by_margin = coef @ code.T

        def expand(rows: slice) -> tuple:
            shares = self._shares[rows]
            margins = self._margins(rows, by_margin)
            anchored = Rounding(rounding.sharpness, tuple(a[rows] for a in rounding.anchors))
            found = risk.expand(margins, self.problem.labels[rows], anchored)
            slopes, (weights, pivots) = shares * found.gradient, found.curvature
            sums = [
                shares[:, 0] @ part if np.ndim(part) else 0.0
                for part in (found.values, found.slack, found.travel)
            ]
            some = slice(None, None, self._stride)
            pivots = pivots if pivots is None or self._stride == 1 else pivots[some].copy(order="F")
            curvature = Curvature(self._stride * shares[some] * weights[some], pivots)
            gradient = self._gradient(rows, slopes)
            return (
                *sums,
                gradient,
                None if self.is_whole else slopes,
                curvature,
                found.multipliers if risk.has_kink else (),
            )

        value, slack, travel, gradient, *by_block = zip(
            *threads.run(expand, self._blocks), strict=True
        )
        return Point(
            coef, sum(value), sum(slack), sum(travel), sum(gradient) @ code, *map(list, by_block)
        )

    def _block(self, rows: slice) -> Matrix:
        return self.X if len(self._blocks) == 1 else self.X[rows]

    def _margins(self, rows: slice, coef: Array) -> Array:
        """Column-major."""
        if self._is_spectral:
            return np.asfortranarray(self._products[0].times(coef))
        X, own, free = self._block(rows), coef[: len(self.columns)], coef[len(self.columns) :]
        margins = np.dot(free.T, self._null[rows].T).T
        margins += X @ own if sparse.issparse(X) else (own.T @ X.T).T
        return np.asarray(margins)

    def _gradient(self, rows: slice, slopes: Array) -> Array:
        if self._is_spectral:
            return self._products[1].times(slopes)
        return np.concatenate([self._block(rows).T @ slopes, self._null[rows].T @ slopes])

    def model(self, point: Point, tangent: Tangent, damping: float, allowed: Array) -> Model:
        """`damping` is for a column of unit spread."""
        common = self.charges, tangent, point.coef, point.gradient, allowed
        dampings = damping * self.spreads**2
        if self._is_spectral:
            return SpectralModel(
                *common, self._products, len(self.columns), _joined(point.curvatures), dampings
            )
        if not self.has_matrix:
            return ColumnModel(*common, *self._compressed, _joined(point.curvatures), dampings)
        matrix = self._hessian(point).copy()
        matrix.flat[:: len(matrix) + 1] += dampings.repeat(point.coef.shape[1])
        return MatrixModel(*common, matrix)

    @cached_property
    def _compressed(self) -> tuple[Matrix, Matrix]:
        """All the columns, and their cells in float32."""
        X = sparse.hstack([sparse.csc_array(self.X), sparse.csc_array(self._null)], format="csc")
        return X, X.data.astype(np.float32)

    @cached_property
    def _products(self) -> tuple[Compressed, Compressed, Compressed]:
        """All the columns by row, by column, and squared."""
        X = self._compressed[0]
        return Compressed(X.tocsr()), Compressed(X), Compressed(X.power(2))

    def _hessian(self, point: Point) -> Array:
        """A new one is made once passes have cost as much. Until then BFGS updates the last."""
        if (
            self._matrix is None
            or self.problem.risk.has_kink
            or self._matrix[2] >= 3 * self._matrix_time
        ):
            matrix, age = self._new_hessian(point), 0.0
        else:
            matrix, before, age = self._matrix
            matrix = updated(matrix, point.coef - before.coef, point.gradient - before.gradient)
        self._matrix = matrix, point, age + self._pass_time
        return matrix

    def _new_hessian(self, point: Point) -> Array:
        curvature = _joined(point.curvatures)
        rows = np.flatnonzero(curvature.weights.any(axis=1))
        thinning = max(len(rows) // self._n_sampled, 1)

        def features(some: Array) -> Array:
            some = some * self._stride
            return np.hstack([dense(self._by_row[some]), self._null[some]])

        code = self.charges.coordinates
        return thinning * whole_hessian(
            features, len(point.coef), curvature, rows[::thinning], code
        )

    @cached_property
    def _by_row(self) -> Matrix:
        return self.X.tocsr() if sparse.issparse(self.X) else self.X


def updated(matrix: Array, step: Array, change: Array) -> Array:
    """BFGS's Hessian after a step that changed the gradient, unless the two disagree wildly."""
    step, change = step.ravel(), change.ravel()
    modelled = matrix @ step
    if not 1e-3 * (step @ modelled) < step @ change < 1e3 * (step @ modelled):
        return matrix
    pair = np.array([change / np.sqrt(step @ change), modelled / np.sqrt(step @ modelled)])
    return np.asarray(matrix + pair.T @ (pair * [[1], [-1]]))


def _joined(curvatures: list[Curvature]) -> Curvature:
    if len(curvatures) == 1:
        return curvatures[0]
    weights, pivots = zip(*curvatures, strict=True)
    return Curvature(np.concatenate(weights), None if pivots[0] is None else np.concatenate(pivots))
