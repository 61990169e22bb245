"""Kernel matrices held in memory: the user's own, or a copy of one that is slow to compute."""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, slices
from polymargin.bases.base import FLOAT32_EPSILON, MOST_WORK, Basis, aligned_empty, padded, tasks
from polymargin.compiling import compiled

_MIRRORED_ROWS = 256  # So few that turning them over stays in the cache.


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
        sums = np.zeros((coef.shape[1], len(self.matrix)))
        n_spare = -len(centres) % 4
        centres = np.append(centres, np.zeros(n_spare, np.intp))
        coef = np.ascontiguousarray(np.vstack([coef, np.zeros((n_spare, coef.shape[1]))]))

        def multiply(part: slice) -> None:
            _multiply(self.matrix, centres, coef, part.start, min(part.stop, len(sums.T)), sums)

        threads.run(multiply, tasks(len(sums.T), 8 * int(np.count_nonzero(coef)), np.float32))
        out += sums.T if rows is None else sums.T[rows]

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        _gather(self.matrix, centres, rows, out)


class CachedBasis(StoredBasis):
    """Another basis, with a float32 copy of its matrix for the work that float32 can do."""

    float32_pays = True

    def __init__(self, source: Basis) -> None:
        self.matrix = self.cache = _in_float32(source)
        self.source, self.diagonal, self.rounding = source, source.diagonal, source.rounding

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        add = super().add_product if dtype == np.float32 else self.source.add_product
        add(centres, coef, out, dtype, rows)

    def product(self, coef: Array, dtype: Any, rows: Array | None = None) -> Array:
        product = super().product if dtype == np.float32 else self.source.product
        return product(coef, dtype, rows)

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        fill = super().fill if out.dtype == np.float32 else self.source.fill
        fill(centres, rows, out)


def _in_float32(source: Basis) -> Array:
    """All of K: strips up to the diagonal, the longest first, and then their mirror images."""
    n_rows, rows = len(source.diagonal), np.arange(len(source.diagonal))
    matrix = aligned_empty(n_rows * padded(n_rows, np.float32), np.float32).reshape(n_rows, -1)
    height = padded(min(n_rows // 8, MOST_WORK // (n_rows * source.entry_work)) or 1, np.float32)
    strips = slices(n_rows, height)

    def mirror(strip: slice) -> None:
        for start in range(strip.stop, n_rows, _MIRRORED_ROWS):
            part = slice(start, min(start + _MIRRORED_ROWS, n_rows))
            matrix[strip, part] = matrix[part, strip].T
        matrix[strip, n_rows:] = 0

    threads.run(lambda part: source.fill(rows[part], rows[: part.stop], matrix[part]), strips[::-1])
    threads.run(mirror, strips)
    return matrix


@compiled
def _multiply(
    matrix: Array, centres: Array, coef: Array, start: int, stop: int, sums: Array
) -> None:
    """Four centres at a time: memory delivers their lines twice as fast side by side."""
    for i in range(0, len(centres), 4):
        a, b, c, d = centres[i], centres[i + 1], centres[i + 2], centres[i + 3]
        for j in range(len(sums)):
            p, q, r, s = coef[i, j], coef[i + 1, j], coef[i + 2, j], coef[i + 3, j]
            if abs(p) + abs(q) + abs(r) + abs(s) != 0:
                for row in range(np.uintp(start), np.uintp(stop)):
                    pair = p * matrix[a, row] + q * matrix[b, row]
                    sums[j, row] += pair + r * matrix[c, row] + s * matrix[d, row]


@compiled
def _gather(matrix: Array, centres: Array, rows: Array, out: Array) -> None:
    for line, centre in enumerate(centres):
        for column in range(len(rows)):
            out[line, column] = matrix[centre, np.uintp(rows[column])]
        for column in range(len(rows), out.shape[1]):
            out[line, column] = 0
