"""A compressed sparse matrix times a few dense columns, on all threads.

Each line of the result gathers from the dense side, which is cut into strips one cache line wide,
so a stored cell costs one load. A transposed product takes the other compressed form, and so needs
no partial sums.
"""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, Matrix
from polymargin.bases.base import aligned_empty
from polymargin.bases.simd import LINE_BYTES, add_scaled, load_line, store
from polymargin.compiling import compiled, reordered

_TASK_CELLS = 2**19


class Compressed:
    """The lines of a CSR matrix, or the columns of a CSC one."""

    def __init__(self, matrix: Matrix) -> None:
        self._starts = matrix.indptr.astype(np.int64)
        self._indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        self._cells = {8: matrix.data}
        marks = np.searchsorted(self._starts[:-1], np.arange(0, matrix.nnz + 1, _TASK_CELLS))
        marks = np.union1d(marks, [len(self._starts) - 1])
        self._parts = list(map(slice, marks[:-1], marks[1:]))

    def times(self, dense: Array, dtype: Any = np.float64) -> Array:
        itemsize, (length, width) = np.dtype(dtype).itemsize, dense.shape
        if itemsize not in self._cells:
            self._cells[itemsize] = self._cells[8].astype(dtype)
        lanes = 1 if width == 1 else LINE_BYTES // itemsize
        strip = aligned_empty(length * lanes, dtype).reshape(length, lanes)
        sums = aligned_empty((len(self._starts) - 1) * lanes, dtype).reshape(-1, lanes)
        out, loop = np.empty((len(sums), width), dtype), _by_one if width == 1 else _by_strip

        def multiply(lines: slice) -> None:
            sums[lines] = 0
            loop(
                self._starts[lines.start :],
                self._indices,
                self._cells[itemsize],
                strip,
                sums[lines],
            )

        for first in range(0, width, lanes):
            count = min(lanes, width - first)
            strip[:, :count], strip[:, count:] = dense[:, first : first + count], 0
            threads.run(multiply, self._parts)
            out[:, first : first + count] = sums[:, :count]
        return out


@compiled
def _by_strip(starts: Array, indices: Array, cells: Array, strip: Array, sums: Array) -> None:
    lanes = sums.shape[1]
    for line in range(len(sums)):
        total = load_line(sums, line * lanes)
        for cell in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            total = add_scaled(total, cells[cell], load_line(strip, np.intp(indices[cell]) * lanes))
        store(sums, line * lanes, total)


@compiled
def _by_one(starts: Array, indices: Array, cells: Array, strip: Array, sums: Array) -> None:
    for line in range(len(sums)):
        sums[line, 0] = _dot(
            starts[line], starts[line + 1], indices, cells, strip.reshape(-1), sums[line, 0]
        )


@reordered
def _dot(first: int, last: int, indices: Array, cells: Array, column: Array, total: float) -> float:
    for cell in range(np.uint64(first), np.uint64(last)):
        total += cells[cell] * column[indices[cell]]
    return total
