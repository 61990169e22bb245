"""The Gaussian kernel, computed tile by tile on all cores."""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases import gaussian_tiles, symmetric
from polymargin.bases.base import FLOAT32_EPSILON, Basis, SparseCoef, aligned_empty, padded, tasks

_EXP_WORK = 16  # What the exponential costs, in multiply-adds.
# Past this, ‖z‖² − 2z·z′ + ‖z′‖² cancels so badly that even float64 keeps only four digits.
_LARGEST_NORM = 1e12


def lift(X: Array, gamma: Any, dtype: Any = np.float64) -> Array:
    """Rows in the form that the tiles take. X should be centred, or float32 loses its digits."""
    lifted = np.empty((len(X), X.shape[1] + 1), dtype)
    with np.errstate(over="ignore"):  # The tiles give a kernel of zero to such a row.
        scaled = np.multiply(X, np.sqrt(np.multiply(gamma, 2 / np.log(2))), out=lifted[:, :-1])
        lifted[:, -1] = -0.5 * np.einsum("ij,ij->i", scaled, scaled, dtype=np.float64)
    return lifted


def add_expansion(
    out: Array, lifted_rows: Array, rows: Array | None, lifted_centres: Array, coef: SparseCoef
) -> None:
    """out += K(lifted_rows[rows], centres) @ coef, in the precision of the lifted rows."""
    index = np.arange(len(lifted_rows)) if rows is None else rows
    dtype, width = lifted_rows.dtype, lifted_rows.shape[1]
    lanes = padded(1, dtype)

    def multiply(part: slice) -> None:
        scratch = aligned_empty((width + out.shape[1]) * lanes, dtype).reshape(-1, lanes)
        panel, sums = scratch[:width], scratch[width:]
        sums[:] = 0
        gaussian_tiles.multiply(
            lifted_rows, index[part], lifted_centres, coef, panel, sums, out[part]
        )

    work_per_row = len(coef.centres) * (width + _EXP_WORK) + 4 * len(coef.values)
    threads.run(multiply, tasks(len(index), work_per_row * dtype.itemsize // 4, dtype))


class GaussianBasis(Basis):
    """exp(−gamma·‖x − x′‖²) between the rows of X, computed whenever it is needed."""

    def __init__(self, X: Array, gamma: Any) -> None:
        lifted = lift(X, gamma)
        norms = -lifted[:, -1]
        if not norms.max() < _LARGEST_NORM:
            raise ValueError(
                f"gamma={np.max(gamma):g} is too large for the spread of X: the kernel would be "
                "lost to rounding. Use standardize=True or a smaller gamma."
            )
        self._lifted = {8: lifted, 4: lifted.astype(np.float32)}
        self.diagonal = np.ones(len(X))
        self.rounding = FLOAT32_EPSILON * (1 + norms)
        self.entry_work = lifted.shape[1] + _EXP_WORK

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        lifted = self._lifted[np.dtype(dtype).itemsize]
        add_expansion(out, lifted, rows, lifted, SparseCoef.of(centres, coef, dtype))

    def product(self, coef: Array, dtype: Any, rows: Array | None = None) -> Array:
        is_small = len(coef) < symmetric.LEAST_ROWS and len(coef) ** 2 * self.entry_work < 2e8
        is_sparse = coef.size > len(coef) * self.entry_work / 2 + 3 * np.count_nonzero(coef)
        if is_small or is_sparse:
            return super().product(coef, dtype, rows)
        lifted = self._lifted[np.dtype(dtype).itemsize]
        index = np.arange(len(coef)) if rows is None else rows
        return symmetric.product(lifted, index, coef, self.entry_work)

    def product_work(self, n_rows: int, n_outputs: int) -> float:
        return n_rows**2 * (self.entry_work / 2 + n_outputs)

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        lifted, lanes = self._lifted[out.itemsize], padded(1, out.dtype)
        width = lifted.shape[1]
        panels = aligned_empty(width * padded(len(rows), out.dtype), out.dtype)
        gaussian_tiles.fill_block(lifted, centres, rows, panels.reshape(-1, width, lanes), out)
