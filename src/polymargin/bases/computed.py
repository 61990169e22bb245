"""Any kernel, evaluated a block at a time by its own `gram`."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix, slices
from polymargin.bases.base import FLOAT32_EPSILON, Basis
from polymargin.kernels import Kernel


def _block_shape(X: Matrix) -> tuple[int, int]:
    """So small that a formula's temporary arrays stay in cache, unless slicing X is slow."""
    return (256, 512) if sparse.issparse(X) else (128, 256)


def finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            "The kernel has values that are not finite. Are the columns on a huge scale?"
        )
    return values


def expand(kernel: Kernel, X: Matrix, centres: Matrix, coef: Array) -> Array:
    """K(X, centres) @ coef."""
    out = np.zeros((X.shape[0], coef.shape[1]))
    height, width = _block_shape(X)
    step = width * max(height // max(len(out), 1), 1)
    blocks = [(centres[part], coef[part]) for part in slices(len(coef), step)]

    def multiply(rows: slice) -> None:
        block = X[rows]
        for vectors, weights in blocks:
            out[rows] += finite(kernel.gram(block, vectors)) @ weights

    runs = slices(len(out), height)
    with threads.serial_blas if len(runs) > 1 else nullcontext():
        threads.run(multiply, runs)
    return out


class ComputedBasis(Basis):
    """A kernel between the rows of X, computed whenever it is needed."""

    float32_pays = False

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X = kernel, X
        self.diagonal = finite(kernel.diagonal(X))
        check_laws(kernel, X)
        self.rounding = FLOAT32_EPSILON * self.diagonal
        self.entry_work = 1000

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        out += expand(self.kernel, self.X if rows is None else self.X[rows], self.X[centres], coef)

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        height, width = _block_shape(self.X)
        blocks = [(part, self.X[rows[part]]) for part in slices(len(rows), width)]
        for lines in slices(len(centres), height):
            threads.stop_if_abandoned()
            block = self.X[centres[lines]]
            for part, vectors in blocks:
                out[lines, part] = finite(self.kernel.gram(block, vectors))
        out[:, len(rows) :] = 0

    def matrix(self) -> Array:
        """All of K, by computing half."""
        matrix = np.empty((len(self.diagonal),) * 2)
        rows = np.arange(len(matrix))

        def fill_upper(part: slice) -> None:
            self.fill(rows[part], rows[part.start :], matrix[part, part.start :])
            matrix[part.stop :, part] = matrix[part, part.stop :].T

        threads.run(fill_upper, slices(len(matrix), _block_shape(self.X)[1]))
        return matrix


def check_laws(kernel: Kernel, X: Matrix) -> None:
    """Refuse a kernel that a few of these rows show not to be one."""
    probes = X[:: X.shape[0] // 64 + 1]
    gram = finite(kernel.gram(probes, probes))
    rounding = 1e-5 * np.abs(gram).max()
    if np.abs(gram - gram.T).max() > rounding:
        raise ValueError("The kernel must be symmetric.")
    if np.linalg.eigvalsh(gram)[0] < -rounding * len(gram):
        raise ValueError(
            "The kernel is not positive semidefinite, so the fit would have no optimum."
        )
