"""Fitted functions h, ready to evaluate on new rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polymargin import kernels
from polymargin.arrays import Array, Matrix, squared_norms
from polymargin.bases import computed
from polymargin.bases.base import SparseCoef
from polymargin.bases.gaussian import add_expansion, lift

_PROBES = 64
# Below this many coordinates in the support, float32 would save too little to be worth a digit.
_SMALL = 10_000


@dataclass(frozen=True)
class LinearFunction:
    """X @ coef."""

    coef: Array

    def __call__(self, X: Matrix) -> Array:
        return X @ self.coef


@dataclass(frozen=True)
class PrecomputedFunction:
    """K[:, support] @ coef."""

    support: Array
    coef: Array

    def __call__(self, X: Matrix) -> Array:
        return X[:, self.support] @ self.coef


@dataclass(frozen=True)
class KernelFunction:
    """Σ_i coef[i]·kernel(x, vectors[i])."""

    kernel: kernels.Kernel
    vectors: Matrix
    coef: Array

    def __call__(self, X: Matrix) -> Array:
        return computed.expand(self.kernel, X, self.vectors, self.coef)


class GaussianFunction:
    """Σ_i coef[i]·exp(−gamma·‖x − vectors[i]‖²), with the kernel computed in `precision`."""

    def __init__(
        self, kernel: kernels.Gaussian, vectors: Array, coef: Array, precision: str
    ) -> None:
        self.kernel, self.vectors, self.coef, self.precision = kernel, vectors, coef, precision
        self._lifted = lift(vectors, kernel.gamma, precision)
        self._sparse = SparseCoef.of(np.arange(len(coef)), coef, precision)

    def __call__(self, X: Array) -> Array:
        values = np.zeros((len(X), self.coef.shape[1]))
        lifted = lift(X, self.kernel.gamma, self.precision)
        add_expansion(values, lifted, None, self._lifted, self._sparse)
        return values


Function = LinearFunction | PrecomputedFunction | KernelFunction | GaussianFunction


def of(kernel: kernels.Kernel, vectors: Matrix, coef: Array, error: float) -> Function:
    """The quickest form of a kernel expansion that is measured to be within `error`."""
    if not isinstance(kernel, kernels.Gaussian) or sparse.issparse(vectors):
        return KernelFunction(kernel, vectors, coef)
    exact = GaussianFunction(kernel, vectors, coef, "float64")
    if vectors.size < _SMALL:
        return exact
    quick = GaussianFunction(kernel, vectors, coef, "float32")
    # From the outermost row, whose rounding is largest, inwards; and so whatever the rows' order.
    probes = vectors[np.argsort(-squared_norms(vectors))[:: -(-len(vectors) // _PROBES)]]
    return quick if np.abs(quick(probes) - exact(probes)).max() <= error else exact
