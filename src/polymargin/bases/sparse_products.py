"""Some or all lines of a compressed sparse matrix times a few dense columns, on all threads.

The dense side is cut into strips at most one cache line wide, so a stored cell costs one load. Each
thread writes lines of the result that are its own, so there are no partial sums.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, Matrix
from polymargin.bases.base import aligned_empty
from polymargin.bases.simd import LINE_BYTES, add_scaled, load_four, load_line, store
from polymargin.compiling import compiled, inlined, reordered

_TASK_CELLS = 2**19
_MOST_SPANS = 8


@dataclass(frozen=True)
class _Cells:
    """A matrix's stored cells, and what has been made of them."""

    matrix: Matrix
    _values: dict[Any, Array] = field(default_factory=dict)

    @cached_property
    def indices(self) -> Array:
        return np.asarray(self.matrix.indices.astype(np.int32, copy=False).view(np.uint32))

    @property
    def length(self) -> int:
        """Of a line."""
        return int(self.matrix.shape[self.matrix.format == "csr"])

    def values(self, dtype: Any, *, squared: bool = False) -> Array:
        if (key := (np.dtype(dtype), squared)) not in self._values:
            values = self.matrix.data.astype(dtype, copy=False)
            self._values[key] = values**2 if squared else values
        return self._values[key]

    @cached_property
    def cuts(self) -> Array:
        """Where each line's sorted cells cross into each of a few equal spans of the indices."""
        starts = self.matrix.indptr.astype(np.int64)
        count = min(threads.count(), self.matrix.nnz // _TASK_CELLS + 1, _MOST_SPANS)
        cuts = [starts[:-1]]
        for span in range(1, count):
            before = np.flatnonzero(self.indices < self.length * span // count)
            cuts.append(starts[:-1] + np.diff(np.searchsorted(before, starts)))
        return np.array([*cuts, starts[1:]])


class Compressed:
    """Lines of a CSR matrix, or columns of a CSC one."""

    def __init__(self, cells: _Cells, lines: Array | slice) -> None:
        self._cells, self._lines, starts = cells, lines, cells.matrix.indptr.astype(np.int64)
        self._starts, self._ends = starts[:-1][lines], starts[1:][lines]
        totals = np.cumsum(self._ends - self._starts)
        self.size = int(totals[-1]) if len(totals) else 0
        marks = np.searchsorted(totals, np.arange(0, self.size + 1, _TASK_CELLS))
        marks = np.union1d(marks, [len(totals)])
        self._parts = list(map(slice, marks[:-1], marks[1:]))

    @classmethod
    def of(cls, matrix: Matrix) -> "Compressed":
        return cls(_Cells(matrix), slice(None))

    def some(self, lines: Array) -> "Compressed":
        """These lines of the whole matrix, without a copy."""
        return Compressed(self._cells, lines)

    def times(self, dense: Array, dtype: Any = np.float64, *, squared: bool = False) -> Array:
        """Each line's products with the dense columns."""
        cells = self._cells.indices, self._cells.values(dtype, squared=squared)

        def gather(strip: Array, sums: Array) -> None:
            loop = _gather_one if strip.shape[1] == 1 else _gather_strip

            def task(part: slice) -> None:
                loop(self._starts[part], self._ends[part], *cells, strip, sums[part])

            threads.run(task, self._parts)

        return _by_strips(gather, dense, len(self._starts), dtype)

    def combined(self, dense: Array, dtype: Any = np.float64) -> Array:
        """The sums of the lines, each weighted by its line of the dense columns."""
        cells, cuts = (self._cells.indices, self._cells.values(dtype)), self._cuts

        def scatter(strip: Array, sums: Array) -> None:
            loop = _scatter_one if strip.shape[1] == 1 else _scatter_strip

            def task(span: int) -> None:
                loop(cuts[span], cuts[span + 1], *cells, strip, sums)

            threads.run(task, range(len(cuts) - 1))

        return _by_strips(scatter, dense, self._cells.length, dtype)

    @cached_property
    def _cuts(self) -> Array:
        return np.ascontiguousarray(self._cells.cuts[:, self._lines])


def _by_strips(add: Callable[[Array, Array], None], dense: Array, n_sums: int, dtype: Any) -> Array:
    (length, width), most = dense.shape, LINE_BYTES // np.dtype(dtype).itemsize
    out = np.empty((n_sums, width), dtype)
    for first in range(0, width, most):
        count = min(most, width - first)
        lanes = 1 if count == 1 else 4 if count <= 4 else most  # A narrow strip stays in cache.
        strip, sums = (aligned_empty(n * lanes, dtype).reshape(n, lanes) for n in (length, n_sums))
        strip[:, :count], strip[:, count:], sums[:] = dense[:, first : first + count], 0, 0
        add(strip, sums)
        out[:, first : first + count] = sums[:, :count]
    return out


@compiled
def _gather_strip(
    starts: Array, ends: Array, indices: Array, cells: Array, strip: Array, sums: Array
) -> None:
    for line in range(len(starts)):
        run = slice(starts[line], ends[line])
        if sums.shape[1] == 4:
            _gather_line(load_four, indices[run], cells[run], strip, sums[line])
        else:
            _gather_line(load_line, indices[run], cells[run], strip, sums[line])


@inlined
def _gather_line(load: Any, indices: Array, cells: Array, strip: Array, sums: Array) -> None:
    total = load(sums, 0)
    for cell in range(len(cells)):
        total = add_scaled(total, cells[cell], load(strip, np.intp(indices[cell]) * len(sums)))
    store(sums, 0, total)


@compiled
def _gather_one(
    starts: Array, ends: Array, indices: Array, cells: Array, strip: Array, sums: Array
) -> None:
    column = strip.reshape(-1)
    for line in range(len(starts)):
        sums[line, 0] = _dot(starts[line], ends[line], indices, cells, column, sums[line, 0])


@reordered
def _dot(first: int, last: int, indices: Array, cells: Array, column: Array, total: float) -> float:
    for cell in range(np.uint64(first), np.uint64(last)):
        total += cells[cell] * column[indices[cell]]
    return total


@compiled
def _scatter_strip(
    starts: Array, ends: Array, indices: Array, cells: Array, strip: Array, sums: Array
) -> None:
    for line in range(len(starts)):
        run = slice(starts[line], ends[line])
        if sums.shape[1] == 4:
            _scatter_line(load_four, indices[run], cells[run], strip[line], sums)
        else:
            _scatter_line(load_line, indices[run], cells[run], strip[line], sums)


@inlined
def _scatter_line(load: Any, indices: Array, cells: Array, weights: Array, sums: Array) -> None:
    vector = load(weights, 0)
    for cell in range(len(cells)):
        place = np.intp(indices[cell]) * len(weights)
        store(sums, place, add_scaled(load(sums, place), cells[cell], vector))


@compiled
def _scatter_one(
    starts: Array, ends: Array, indices: Array, cells: Array, strip: Array, sums: Array
) -> None:
    for line in range(len(starts)):
        weight = strip[line, 0]
        if weight != 0:
            for cell in range(np.uint64(starts[line]), np.uint64(ends[line])):
                sums[indices[cell], 0] += weight * cells[cell]
