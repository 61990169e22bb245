"""The linear kernel, which works through the columns and never forms the kernel matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.base import FLOAT32_EPSILON, Basis

_BLOCK_CELLS = 2**20


class LinearBasis(Basis):
    """x·x′ between the rows of X."""

    def __init__(self, X: Array) -> None:
        self.X = X
        self.diagonal = np.einsum("ij,ij->i", X, X)
        if not np.isfinite(self.diagonal).all():
            raise ValueError("X is so large that its kernel overflows. Use standardize=True.")
        self.rounding = FLOAT32_EPSILON * self.diagonal
        self.entry_work = 2 * X.shape[1]

    def map_blocks(self, task: Callable[[Array, slice], Any]) -> list[Any]:
        """`task(X[rows], rows)` for each block of rows, on all threads."""
        step = max(_BLOCK_CELLS // self.X.shape[1], 256)
        blocks = [slice(start, start + step) for start in range(0, len(self.X), step)]
        return threads.run(lambda rows: task(self.X[rows], rows), blocks)

    def matvec(self, weights: Array) -> Array:
        """X @ weights."""
        return np.concatenate(self.map_blocks(lambda block, _: block @ weights))

    def rmatvec(self, coef: Array) -> Array:
        """X′ @ coef."""
        return np.sum(self.map_blocks(lambda block, rows: block.T @ coef[rows]), axis=0)

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        product = self.matvec(self.X[centres].T @ coef)
        out += product if rows is None else product[rows]

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        out[:, : len(rows)] = self.X[centres] @ self.X[rows].T
        out[:, len(rows) :] = 0
