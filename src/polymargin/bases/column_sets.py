"""Some columns of a linear basis, and after them the null space, as one matrix."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, final

import numpy as np
from scipy import sparse

from polymargin.arrays import Array, Matrix, as_run
from polymargin.bases.linear import LinearBasis, SparseBasis

_BLOCK_CELLS = 2**19
_ALL = slice(None)


def of(basis: LinearBasis, chosen: Array, null_space: Array) -> "ColumnSet":
    if isinstance(basis, SparseBasis):
        return _SparseSet(basis, chosen, null_space)
    return _DenseSet(basis, chosen, null_space)


class ColumnSet(ABC):
    """A product is made in the precision of its argument: float64, or the basis's `rough_dtype`.

    `rows` is all of them, or one of `blocks`.
    """

    size: int  # The chosen columns' stored cells.

    def __init__(self, basis: LinearBasis, chosen: Array, null_space: Array) -> None:
        self.basis, self.chosen, self._null = basis, chosen, null_space
        self.shape = len(null_space), len(chosen) + null_space.shape[1]
        self._is_whole = len(chosen) == basis.X.shape[1] and bool((chosen[1:] > chosen[:-1]).all())

    @cached_property
    def spreads(self) -> Array:
        return np.concatenate([self.basis.spreads[self.chosen], np.ones(self._null.shape[1])])

    def blocks(self, n_margins: int, multiple: int) -> list[slice]:
        """Runs of rows, for threads to share. Each starts at a multiple of `multiple`."""
        return [_ALL]

    def times(self, coef: Array, rows: slice = _ALL) -> Array:
        """Column-major."""
        n_own = len(self.chosen)
        values = np.asfortranarray(self._times(coef[:n_own], rows))
        if self._null.shape[1] == 1:  # Only the constant.
            values += coef[n_own]
        else:
            values += self._null[rows] @ coef[n_own:]
        return values

    def transposed_times(self, by_row: Array, rows: slice = _ALL) -> Array:
        free = self._null[rows].T.astype(by_row.dtype, copy=False) @ by_row
        return np.concatenate([self._transposed_times(by_row, rows), free])

    def squares_times(self, by_row: Array) -> Array:
        """As `transposed_times`, with each cell squared."""
        return np.concatenate([self._squares_times(by_row), self._null.T**2 @ by_row])

    def at(self, rows: Array, dtype: Any = np.float64) -> Array:
        """These rows, dense."""
        some = as_run(rows)
        return np.concatenate([self._at(some), self._null[some]], axis=1, dtype=dtype)

    @cached_property
    def compressed(self) -> Matrix:
        """In CSC form."""
        parts = [sparse.csc_array(self.own), sparse.csc_array(self._null)]
        return sparse.hstack(parts, format="csc")

    @property
    @abstractmethod
    def own(self) -> Matrix:
        """The chosen columns alone."""

    @abstractmethod
    def _at(self, rows: Array | slice) -> Array: ...

    @abstractmethod
    def _times(self, coef: Array, rows: slice) -> Array: ...

    @abstractmethod
    def _transposed_times(self, by_row: Array, rows: slice) -> Array: ...

    @abstractmethod
    def _squares_times(self, by_row: Array) -> Array: ...


@final
class _DenseSet(ColumnSet):
    def __init__(self, basis: LinearBasis, chosen: Array, null_space: Array) -> None:
        super().__init__(basis, chosen, null_space)
        self.size = len(null_space) * len(chosen)

    @cached_property
    def own(self) -> Array:
        return self.basis.X if self._is_whole else self.basis.X.take(self.chosen, axis=1)

    @cached_property
    def _rough(self) -> Array:
        return self.own.astype(np.float32)

    def _cells(self, dtype: Any) -> Array:
        return self.own if dtype == np.float64 else self._rough

    def blocks(self, n_margins: int, multiple: int) -> list[slice]:
        n_rows, width = self.shape
        count = n_rows // max(_BLOCK_CELLS // (width + 6 * n_margins), 1024) + 1
        step = -(-n_rows // (count * multiple)) * multiple
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def _at(self, rows: Array | slice) -> Array:
        return np.asarray(self.own[rows])

    def _times(self, coef: Array, rows: slice) -> Array:
        return np.asarray((coef.T @ self._cells(coef.dtype)[rows].T).T)

    def _transposed_times(self, by_row: Array, rows: slice) -> Array:
        return np.asarray(self._cells(by_row.dtype)[rows].T @ by_row)

    def _squares_times(self, by_row: Array) -> Array:
        return np.asarray(self._cells(by_row.dtype).T ** 2 @ by_row)


@final
class _SparseSet(ColumnSet):
    """Its products read the basis's cells where they lie, and share out their own work."""

    basis: SparseBasis

    def __init__(self, basis: SparseBasis, chosen: Array, null_space: Array) -> None:
        super().__init__(basis, chosen, null_space)
        self._lines = basis.columns.some(chosen)
        self.size = self._lines.size

    @property
    def own(self) -> Matrix:
        return self.basis.by_column if self._is_whole else self.basis.by_column[:, self.chosen]

    @cached_property
    def _by_row(self) -> Matrix:
        return self.basis.X if self._is_whole else self.own.tocsr()

    def _at(self, rows: Array | slice) -> Array:
        return np.asarray(self._by_row[rows].toarray())

    def _times(self, coef: Array, rows: slice) -> Array:
        return self._lines.combined(coef, coef.dtype)

    def _transposed_times(self, by_row: Array, rows: slice) -> Array:
        return self._lines.times(by_row, by_row.dtype)

    def _squares_times(self, by_row: Array) -> Array:
        return self._lines.times(by_row, by_row.dtype, squared=True)
