"""Functions with few coefficients, for which Newton's matrix is formed and factorised.

That does not care how the columns are scaled or correlated.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.linear import LinearBasis
from polymargin.risks import Curvature
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.space import Function, Space, cholesky, inverse_root, solve_factored

_BLOCK_CELLS = 2**19


class ColumnSpace(Space):
    """h = X @ coef."""

    basis: LinearBasis

    def __init__(self, problem: Problem, basis: LinearBasis, settings: Settings) -> None:
        super().__init__(problem, basis, settings)
        self.n_coef = basis.X.shape[1]
        self._width = self.n_coef + self.null_space.shape[1]

    def _coef_of(self, start: Solution) -> Array | None:
        return start.coef if len(start.coef) == self.n_coef else None

    def expansion(self, coef: Array) -> tuple[None, Array]:
        return None, coef @ self.code.T

    def values(self, coef: Array, *, exact: bool = False) -> Array:
        return self.basis.matvec(coef)

    def inner(self, first: Function, second: Function) -> float:
        return float(np.vdot(first.coef, second.coef))

    def gradient(self, point: Function, slopes: Array, *, everywhere: bool = False) -> Function:
        coef = point.coef + self.basis.rmatvec(slopes) @ self.code
        h = self.values(coef) if everywhere else np.empty(0)
        return Function(coef, self.null_space.T @ slopes @ self.code, h)

    def step(
        self, gradient: Function, curvature: Curvature, ridge: float, accuracy: float
    ) -> Function:
        factor = cholesky(self._hessian(curvature, ridge))
        step = -solve_factored(factor, np.vstack(gradient[:2]).T.ravel())
        coef, free = np.split(step.reshape(-1, self._width).T, [self.n_coef])
        return Function(coef, free, self.values(coef))

    def leverages(self, curvature: Curvature, ridge: float, rows: Array) -> Array:
        self._check_factorisable(self._width * self.code.shape[1])
        root, q = inverse_root(self._hessian(curvature, ridge)), self.code.shape[1]
        root = root.T.reshape(q, self._width, -1)

        def blocks(part: Array) -> Array:
            whitened = (self._features(part) @ root).transpose(1, 0, 2)
            return np.asarray(whitened @ whitened.transpose(0, 2, 1))

        return np.concatenate(threads.run(blocks, _split(rows, q * q * self._width)))

    def _features(self, rows: Array) -> Array:
        return np.hstack([self.basis.features(rows), self.null_space[rows]])

    def _hessian(self, curvature: Curvature, ridge: float) -> Array:
        rows = np.flatnonzero(curvature.weights.any(axis=1))
        penalty = np.where(np.arange(self._width) < self.n_coef, 1.0, ridge)
        total = hessian(self._features, self._width, curvature, rows, self.code)
        return total + np.diag(np.tile(penalty, self.code.shape[1]))


def _split(rows: Array, cells_per_row: int) -> list[Array]:
    count = len(rows) // max(_BLOCK_CELLS // cells_per_row, 256) + 1
    return np.array_split(rows, count) if count > 1 else [rows]


def hessian(
    features: Callable[[Array], Array], width: int, curvature: Curvature, rows: Array, code: Array
) -> Array:
    """The upper blocks of what these rows add to H, by output and then by column."""
    q = code.shape[1]

    def upper_blocks(rows: Array) -> Array:
        X, blocks = features(rows), curvature.take(rows).blocks(code)
        blocks = blocks.astype(X.dtype, copy=False)
        total = np.zeros((q, width, q * width))
        for output in range(q):
            weighted = np.multiply(blocks[:, output, output:, None], X[:, None], order="C")
            total[output, :, output * width :] = X.T @ weighted.reshape(
                len(rows), (q - output) * width
            )
        return total.reshape(q * width, -1)

    def by_structure(rows: Array) -> Array:
        """A row's curvature is a diagonal, less a matrix of rank two, so one product does most."""
        X, (weights, pivots) = features(rows), curvature.take(rows)

        def lifted(lines: Array) -> Array:
            return np.multiply(lines[:, :, None], X[:, None], order="C").reshape(len(X), -1)

        grams = (lifted(weights).T @ X).reshape(len(code), -1)
        total = ((code.T[:, None] * code.T).reshape(q * q, -1) @ grams).reshape(q, q, width, width)
        total = total.transpose(0, 2, 1, 3).reshape(q * width, -1)
        if pivots is None:
            return total
        others = weights - pivots * weights.sum(axis=1, keepdims=True) / 2
        crossed = lifted(pivots @ code).T @ lifted(others @ code)
        return np.asarray(total - crossed - crossed.T)

    task = (
        by_structure
        if len(rows) and (q > 8 or (q > 1 and curvature.pivots is None)) and width < 100
        else upper_blocks
    )
    parts, total = _split(rows, q * max(width, q)), np.zeros((q * width, q * width))
    for first in range(0, len(parts), 4):  # Four at a time bounds the memory.
        for part in threads.run(task, parts[first : first + 4]):
            total += part
    return total


def whole_hessian(
    features: Callable[[Array], Array], width: int, curvature: Curvature, rows: Array, code: Array
) -> Array:
    """The same in full, by column and then by output."""
    q = code.shape[1]
    blocks = hessian(features, width, curvature, rows, code).reshape(q, width, q, width)
    whole = np.empty((width, q, width, q))
    for a, b in combinations_with_replacement(range(q), 2):
        whole[:, a, :, b] = whole[:, b, :, a] = blocks[a, :, b]
    return whole.reshape(q * width, -1)
