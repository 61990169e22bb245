"""The linear kernel, which works through the columns and never forms the kernel matrix."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix, dense, squared_norms
from polymargin.bases.base import FLOAT32_EPSILON, Basis

_BLOCK_CELLS = 2**20


class LinearBasis(Basis):
    """x·x′ between the rows of X."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.diagonal = squared_norms(X)
        if not np.isfinite(self.diagonal).all():
            raise ValueError("X is so large that its kernel overflows. Use standardize=True.")
        self.rounding = FLOAT32_EPSILON * self.diagonal
        n_rows, stored_width = X.shape[0], max(X.size // X.shape[0], 1)
        self.entry_work = 2 * stored_width
        step = max(_BLOCK_CELLS // stored_width, 256)
        parts = [slice(start, start + step) for start in range(0, n_rows, step)]
        self._blocks = [(X[rows] if len(parts) > 1 else X, rows) for rows in parts]

    def map_blocks(self, task: Callable[[Matrix, slice], Any]) -> list[Any]:
        """`task(X[rows], rows)` for each block of rows, on all threads."""
        return threads.run(lambda block: task(*block), self._blocks)

    def matvec(self, weights: Array) -> Array:
        """X @ weights."""
        return np.concatenate(self.map_blocks(lambda block, _: block @ weights))

    def rmatvec(self, coef: Array) -> Array:
        """X′ @ coef."""
        return np.sum(self.map_blocks(lambda block, rows: block.T @ coef[rows]), axis=0)

    def rough_rmatvec(self, coef: Array) -> Array:
        """The same to about six digits, which for a large, wide X halves what is read."""
        if not self._rough:
            return self.rmatvec(coef)
        scale = np.abs(coef).max() or 1.0
        small, out = (
            (coef / scale).astype(np.float32),
            np.empty((coef.shape[1], self.X.shape[1]), np.float32),
        )
        threads.run(lambda part: np.matmul(small.T, part[1], out=out[:, part[0]]), self._rough)
        return np.multiply(out, scale, dtype=np.float64).T

    @cached_property
    def _rough(self) -> list[tuple[slice, Array]]:
        n_rows, width = self.X.shape
        is_safe = self.spreads.min() > 1e-12 and self.spreads.max() < 1e12
        if sparse.issparse(self.X) or width < n_rows or self.X.size < _BLOCK_CELLS or not is_safe:
            return []
        step = max(_BLOCK_CELLS // n_rows, 256)
        parts = [slice(start, start + step) for start in range(0, width, step)]
        return threads.run(lambda part: (part, self.X[:, part].astype(np.float32)), parts)

    @cached_property
    def spreads(self) -> Array:
        """Each column's root mean square, or 1 if it is zero."""
        spreads = np.sqrt(
            np.sum(self.map_blocks(lambda X, _: squared_norms(X.T)), axis=0) / self.X.shape[0]
        )
        return np.where(spreads > 0, spreads, 1.0)

    @cached_property
    def _by_column(self) -> Matrix:
        return self.X.tocsc() if sparse.issparse(self.X) else self.X

    def take(self, columns: Array) -> Matrix:
        """X[:, columns]; in CSC form, if it is sparse."""
        is_whole = len(columns) == self.X.shape[1] and (np.diff(columns) > 0).all()
        return (
            self._by_column
            if is_whole
            else self._by_column[:, columns]
            if sparse.issparse(self.X)
            else self.X.take(columns, axis=1)
        )

    def matrix(self) -> Array:
        """X @ X′."""
        if sparse.issparse(self.X):
            return dense(self.X @ self.X.T)
        halves = np.array_split(self.X, 2, axis=1)
        return np.asarray(np.add(*threads.run(lambda part: part @ part.T, halves)))

    def features(self, rows: Array) -> Array:
        return dense(self.X[rows])

    def weights(self, centres: Array, coef: Array) -> Array:
        """X[centres]′ @ coef, for distinct centres."""
        if 4 * len(centres) < len(self.diagonal):
            return np.asarray(self.X[centres].T @ coef)
        by_row = np.zeros((len(self.diagonal), coef.shape[1]))
        by_row[centres] = coef
        return self.rmatvec(by_row)

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        product = self.matvec(self.weights(centres, coef))
        out += product if rows is None else product[rows]

    def product_work(self, n_rows: int, n_outputs: int) -> float:
        return float(self.X.size * (40 + 8 * n_outputs))

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        out[:, : len(rows)] = dense(self.X[centres] @ self.X[rows].T)
        out[:, len(rows) :] = 0
