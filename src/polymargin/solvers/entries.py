"""The squares that make up the loss's part of Newton's matrix. `row_space.py` defines them."""

from functools import cached_property
from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.base import Basis
from polymargin.risks import Curvature

_CALL_WORK = 2 * 10**7  # What Python adds to a product, in multiply-adds.


class Entries:
    """Each row's and margin's term of the curvature, less the smallest.

    Those left out hold a share `negligible` of the trace, and each is below the penalty's 1.
    """

    def __init__(self, curvature: Curvature, basis: Basis, code: Array, negligible: float) -> None:
        self.basis, self.code = basis, code
        sizes = curvature.traces().T * basis.diagonal  # By margin, then row.
        is_kept = sizes >= _threshold(sizes.ravel(), negligible)
        self.rows = np.flatnonzero(is_kept.any(axis=0))
        self._curvature = curvature.take(self.rows)
        self._cells = np.flatnonzero(is_kept[:, self.rows])
        self._margins, self._lines = np.divmod(self._cells, max(len(self.rows), 1))
        self._roots = np.sqrt(self._curvature.weights.T.ravel()[self._cells])
        self.sizes = sizes[self._margins, self.rows[self._lines]]

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def noise(self) -> float:
        """About how far float32 can move an eigenvalue of the entries' Gram matrix."""
        relative = self.basis.rounding[self.rows] / self.basis.diagonal[self.rows]
        return float(np.linalg.norm(self.sizes * relative[self._lines]))

    @property
    def product_work(self) -> float:
        n_rows, q = len(self.rows), self.code.shape[1]
        return self.basis.product_work(n_rows, q) + 600 * n_rows * q + _CALL_WORK

    def row_of(self, which: Array) -> Array:
        return self.rows[self._lines[which]]

    def spread(self, amounts: Array) -> Array:
        """The coefficients that Σ amounts·φ gives to `rows`."""
        cells = np.zeros((len(self.code), len(self.rows)))
        cells.ravel()[self._cells] = self._roots * amounts
        return np.asarray(self._curvature.combine(cells.T) @ self.code)

    def gather(self, values: Array) -> Array:
        """Each entry's inner product with the function that has these values at `rows`."""
        moves = self._curvature.relative((self.code @ values.T).T)
        return np.asarray(self._roots * moves.T.ravel()[self._cells])

    def product(self, amounts: Array, dtype: Any) -> Array:
        """The Gram matrix times `amounts`."""
        return self.gather(self.basis.product(self.spread(amounts), dtype, self.rows))

    @cached_property
    def _pivots(self) -> Array | None:
        pivots = self._curvature.pivots
        return None if pivots is None else np.ascontiguousarray(pivots @ self.code)

    def directions(self, which: Array) -> Array:
        directions = self.code.take(self._margins[which], axis=0)
        if self._pivots is not None:
            directions -= self._pivots.take(self._lines[which], axis=0)
        directions *= self._roots[which, None]
        return directions

    def gram(self, first: Array, second: Array, dtype: Any = np.float64) -> Array:
        """Inner products between two sets of entries."""
        gram = self.directions(first).astype(dtype) @ self.directions(second).astype(dtype).T
        gram *= self.basis.block(self.row_of(first), self.row_of(second), dtype)
        return np.asarray(gram)

    def against(self, functions: Array, which: Array) -> Array:
        """Entries' inner products with each column of `functions` in each output."""
        products = functions[self.row_of(which), :, None] * self.directions(which)[:, None]
        return products.reshape(len(which), functions.shape[1] * self.code.shape[1])


def _threshold(sizes: Array, negligible: float) -> float:
    """The largest power of two, up to ½, below which the sizes sum to a negligible share."""
    octaves = np.clip(np.frexp(sizes)[1], -40, 0) + 40
    below = np.cumsum(np.bincount(octaves, sizes, minlength=41))
    return float(2.0 ** (np.searchsorted(below[:-1], negligible * below[-1], side="right") - 41))
