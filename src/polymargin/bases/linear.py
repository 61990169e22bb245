"""The linear kernel, which works through the columns and never forms the kernel matrix."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, final

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix, dense, squared_norms
from polymargin.bases.base import FLOAT32_EPSILON, Basis
from polymargin.bases.sparse_products import Compressed

_BLOCK_CELLS, _FEW_CELLS = 2**20, 2**16


def of(X: Matrix) -> "LinearBasis":
    return SparseBasis(X) if sparse.issparse(X) else DenseBasis(X)


class LinearBasis(Basis):
    """x·x′ between the rows of X. In products, `dtype` is the least precision that will do."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.diagonal = squared_norms(X)
        if not np.isfinite(self.diagonal).all():
            raise ValueError("X is so large that its kernel overflows. Use standardize=True.")
        self.rounding = FLOAT32_EPSILON * self.diagonal
        self.entry_work = 2 * max(X.size // X.shape[0], 1)

    @abstractmethod
    def matvec(self, weights: Array, dtype: Any = np.float64) -> Array:
        """X @ weights."""

    @abstractmethod
    def rmatvec(self, coef: Array, dtype: Any = np.float64) -> Array:
        """X′ @ coef."""

    @abstractmethod
    def matrix(self) -> Array:
        """X @ X′."""

    @abstractmethod
    def _column_squares(self) -> Array: ...

    @cached_property
    def spreads(self) -> Array:
        """Each column's root mean square, or 1 if it is zero."""
        spreads = np.sqrt(self._column_squares() / self.X.shape[0])
        return np.where(spreads > 0, spreads, 1.0)

    @cached_property
    def rough_dtype(self) -> Any:
        """float32, unless the columns' squares would leave its range."""
        is_safe = self.spreads.min() > 1e-12 and self.spreads.max() < 1e12
        return np.float32 if is_safe else np.float64

    def _precision(self, least: Any) -> Any:
        is_worthwhile = least == np.float32 and self.X.size >= _FEW_CELLS
        return self.rough_dtype if is_worthwhile else np.float64

    def weights(self, centres: Array, coef: Array, dtype: Any = np.float64) -> Array:
        """X[centres]′ @ coef, for distinct centres."""
        if 8 * len(centres) < len(self.diagonal):
            return np.asarray(self.X[centres].T @ coef)
        by_row = np.zeros((len(self.diagonal), coef.shape[1]), coef.dtype)
        by_row[centres] = coef
        return self.rmatvec(by_row, dtype)

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        out[:, : len(rows)] = dense(self.X[centres] @ self.X[rows].T)
        out[:, len(rows) :] = 0


class DenseBasis(LinearBasis):
    def __init__(self, X: Array) -> None:
        super().__init__(X)
        step = max(_BLOCK_CELLS // X.shape[1], 256)
        self._blocks = [slice(start, start + step) for start in range(0, len(X), step)]

    def _map(self, task: Callable[[slice], Array]) -> list[Array]:
        return threads.run(task, self._blocks)

    def matvec(self, weights: Array, dtype: Any = np.float64) -> Array:
        return np.concatenate(self._map(lambda rows: self.X[rows] @ weights))

    def rmatvec(self, coef: Array, dtype: Any = np.float64) -> Array:
        """For a large, wide X, float32 halves what is read."""
        if self.X.shape[1] < len(self.X) or self._precision(dtype) == np.float64:
            return reduce(np.add, self._map(lambda rows: coef[rows].T @ self.X[rows])).T
        rough, out = coef.T.astype(dtype), np.empty((coef.shape[1], self.X.shape[1]), dtype)
        threads.run(lambda part: np.matmul(rough, part[1], out=out[:, part[0]]), self._rough)
        return out.T

    @cached_property
    def _rough(self) -> list[tuple[slice, Array]]:
        step = max(_BLOCK_CELLS // len(self.X), 256)
        parts = [slice(start, start + step) for start in range(0, self.X.shape[1], step)]
        return threads.run(lambda part: (part, self.X[:, part].astype(np.float32)), parts)

    def _column_squares(self) -> Array:
        return np.sum(self._map(lambda rows: squared_norms(self.X[rows].T)), axis=0)

    def matrix(self) -> Array:
        halves = np.array_split(self.X, 2, axis=1)
        return np.asarray(np.add(*threads.run(lambda part: part @ part.T, halves)))

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        product = self.matvec(self.weights(centres, coef))
        out += product if rows is None else product[rows]

    def product_work(self, n_rows: int, n_outputs: int) -> float:
        return float(self.X.size * (40 + 8 * n_outputs))


@final
class SparseBasis(LinearBasis):
    def __init__(self, X: Matrix) -> None:
        super().__init__(X)
        self.entry_work *= 20  # Matching two rows' cells is that much slower than multiplying.

    @cached_property
    def by_column(self) -> Matrix:
        return self.X.tocsc()

    @cached_property
    def _rows(self) -> Compressed:
        return Compressed.of(self.X)

    @cached_property
    def columns(self) -> Compressed:
        return Compressed.of(self.by_column)

    def matvec(self, weights: Array, dtype: Any = np.float64) -> Array:
        return self._rows.times(weights, self._precision(dtype))

    def rmatvec(self, coef: Array, dtype: Any = np.float64) -> Array:
        return self.columns.times(coef, self._precision(dtype))

    def _column_squares(self) -> Array:
        return squared_norms(self.by_column.T)

    def matrix(self) -> Array:
        return dense(self.X @ self.X.T)

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        product = self.matvec(self.weights(centres, coef, dtype), dtype)
        out += product if rows is None else product[rows]

    def product_work(self, n_rows: int, n_outputs: int) -> float:
        return float(self.X.size * (10 + n_outputs))
