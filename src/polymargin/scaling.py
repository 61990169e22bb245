"""Centring and standardising."""

from dataclasses import dataclass

import numpy as np

from polymargin.arrays import Array


@dataclass(frozen=True)
class Scaling:
    """(X − centre)·factor, with missing cells at zero.

    X is always centred: neither kernel notices, and rounding does much less harm.
    """

    centre: Array
    factor: Array

    @classmethod
    def learn(cls, X: Array, weights: Array, standardize: Array) -> "Scaling":
        """Weighted means, and standard deviations for the columns marked in `standardize`."""
        missing = np.isnan(X)
        has_missing = missing.any()
        totals = np.maximum(weights @ ~missing, 1e-300) if has_missing else weights.sum()
        # Measuring from an observed value makes a constant column exactly zero.
        origin = (
            np.nan_to_num(X[missing.argmin(axis=0), np.arange(X.shape[1])]) if has_missing else X[0]
        )
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = X - origin
            deviations[missing] = 0
            shift = weights @ deviations / totals
            deviations -= shift
            deviations[missing] = 0
            spread = np.sqrt(weights @ np.square(deviations, out=deviations) / totals)
        if not np.isfinite(spread).all():
            raise ValueError("X has values so large that their squares overflow. Rescale them.")
        varies = spread > 4 * np.finfo(float).eps * np.abs(origin)
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        return cls(origin + shift, np.where(standardize, inverse, 1.0))

    def apply(self, X: Array) -> Array:
        scaled = np.subtract(X, self.centre, order="C")
        with np.errstate(over="ignore"):
            scaled *= self.factor
        scaled[np.isnan(scaled)] = 0
        return scaled
