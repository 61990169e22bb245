"""Fitted functions h, ready to evaluate on new rows."""

from dataclasses import dataclass

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.base import SparseCoef
from polymargin.bases.gaussian import add_expansion, lift

_PROBES = 64
# Below this many coordinates in the support, float32 would save too little to be worth a digit.
_SMALL = 10_000


@dataclass(frozen=True)
class LinearFunction:
    """X @ coef."""

    coef: Array

    def __call__(self, X: Array) -> Array:
        return X @ self.coef


@dataclass(frozen=True)
class PrecomputedFunction:
    """K[:, support] @ coef."""

    support: Array
    coef: Array

    def __call__(self, X: Array) -> Array:
        return X[:, self.support] @ self.coef


class GaussianFunction:
    """Σ_i coef[i]·exp(−gamma·‖x − vectors[i]‖²), with the kernel computed in `precision`."""

    def __init__(self, vectors: Array, coef: Array, gamma: float, precision: str) -> None:
        self.vectors, self.coef, self.gamma, self.precision = vectors, coef, gamma, precision
        self._lifted = lift(vectors, gamma, precision)
        self._sparse = SparseCoef.of(np.arange(len(coef)), coef, precision)

    @classmethod
    def within(cls, error: float, vectors: Array, coef: Array, gamma: float) -> "GaussianFunction":
        """The function in float32 if that is measured to be within `error`, else in float64."""
        exact = cls(vectors, coef, gamma, "float64")
        if vectors.size < _SMALL:
            return exact
        quick = cls(vectors, coef, gamma, "float32")
        probes = vectors[:: -(-len(vectors) // _PROBES)]
        return quick if np.abs(quick(probes) - exact(probes)).max() <= error else exact

    def __call__(self, X: Array) -> Array:
        values = np.zeros((len(X), self.coef.shape[1]))
        add_expansion(values, lift(X, self.gamma, self.precision), None, self._lifted, self._sparse)
        return values


Function = LinearFunction | PrecomputedFunction | GaussianFunction
