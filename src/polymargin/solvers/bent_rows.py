"""The rows at which the loss has curvature enough to matter. They lie near a class boundary."""

from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.risks import Curvature
from polymargin.solvers.space import Space

_CALL_WORK = 2 * 10**7  # What Python adds to a product, in multiply-adds.


class BentRows:
    """Those left out hold a share `negligible` of the trace, and each is below the penalty's 1."""

    def __init__(self, space: Space, curvature: Curvature, negligible: float) -> None:
        self.basis, self.code = space.basis, space.code
        sizes = curvature.traces().sum(axis=1) * self.basis.diagonal
        self.rows = np.flatnonzero(sizes >= threshold(sizes, negligible))
        self.sizes, self.null_space = sizes[self.rows], space.null_space[self.rows]
        self.curvature = curvature.take(self.rows)

    @property
    def noise(self) -> float:
        """About how far float32 can move an eigenvalue of Newton's matrix."""
        relative = self.basis.rounding[self.rows] / self.basis.diagonal[self.rows]
        return float(np.linalg.norm(self.sizes * relative))

    @property
    def iteration_work(self) -> float:
        n_rows, q = len(self.rows), self.code.shape[1]
        return self.basis.product_work(n_rows, q) + 600 * n_rows * q + _CALL_WORK

    def times(self, values: Array) -> Array:
        """D·values, at each of them."""
        return np.asarray(self.curvature.times((self.code @ values.T).T) @ self.code)

    def values(self, coef: Array, dtype: Any) -> Array:
        """At each of them, of the function that weighs their sections."""
        return self.basis.product(coef, dtype, self.rows)


def threshold(sizes: Array, negligible: float) -> float:
    """The largest power of two, up to ½, below which the sizes sum to a negligible share."""
    octaves = np.clip(np.frexp(sizes)[1], -40, 0) + 40
    below = np.cumsum(np.bincount(octaves, sizes, minlength=41))
    return float(2.0 ** (np.searchsorted(below[:-1], negligible * below[-1], side="right") - 41))
