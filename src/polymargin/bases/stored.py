"""Kernel matrices held in memory: the user's own, or a copy of one that is slow to compute."""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.base import FLOAT32_EPSILON, Basis, SparseCoef, aligned_empty, padded, tasks
from polymargin.compiling import compiled

_RUN = 1024  # Rows whose sums stay in the fastest cache together.


class StoredBasis(Basis):
    """A symmetric matrix, which may have spare columns on its right."""

    entry_work = 40

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.ascontiguousarray(matrix)
        self.diagonal = matrix.diagonal().astype(np.float64)
        self.rounding = FLOAT32_EPSILON * np.abs(self.diagonal)

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        sparse = SparseCoef.of(centres, coef, np.float64)
        product = np.empty((len(self.matrix), coef.shape[1]))

        def multiply(part: slice) -> None:
            sums = np.empty((coef.shape[1], _RUN))
            _multiply(self.matrix, part.start, sparse, sums, product[part])

        threads.run(multiply, tasks(len(product), 10 * len(sparse.values), np.float32))
        out += product if rows is None else product[rows]

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        _gather(self.matrix, centres, rows, out)


class CachedBasis(StoredBasis):
    """Another basis, with a float32 copy of its matrix for the work that float32 can do."""

    float32_pays = True

    def __init__(self, source: Basis) -> None:
        rows = np.arange(len(source.diagonal))
        matrix = aligned_empty(len(rows) * padded(len(rows), np.float32), np.float32)
        self.matrix = matrix.reshape(len(rows), -1)
        source.fill_blocks([(rows, self.matrix)])
        self.source, self.diagonal, self.rounding = source, source.diagonal, source.rounding

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        add = super().add_product if dtype == np.float32 else self.source.add_product
        add(centres, coef, out, dtype, rows)

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        fill = super().fill if out.dtype == np.float32 else self.source.fill
        fill(centres, rows, out)


@compiled
def _multiply(matrix: Array, first: int, coef: SparseCoef, sums: Array, out: Array) -> None:
    for start in range(0, len(out), _RUN):
        length, offset = np.uintp(min(_RUN, len(out) - start)), np.uintp(first + start)
        for output in range(len(sums)):
            for row in range(length):
                sums[output, row] = 0
        for index, centre in enumerate(coef.centres):
            for entry in range(coef.starts[index], coef.starts[index + 1]):
                output, value = coef.outputs[entry], coef.values[entry]
                for row in range(length):
                    sums[output, row] += value * matrix[centre, offset + row]
        for output in range(len(sums)):
            for row in range(length):
                out[np.uintp(start) + row, output] = sums[output, row]


@compiled
def _gather(matrix: Array, centres: Array, rows: Array, out: Array) -> None:
    for line, centre in enumerate(centres):
        for column in range(len(rows)):
            out[line, column] = matrix[centre, np.uintp(rows[column])]
        for column in range(len(rows), out.shape[1]):
            out[line, column] = 0
