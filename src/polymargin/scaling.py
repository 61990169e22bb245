"""Choosing columns, filling their missing cells, centring and standardising."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polymargin.arrays import Array, Matrix, dense, scale_columns, stays_sparse


@dataclass(frozen=True)
class Scaling:
    """(X[:, columns] − centre)·factor, where a missing cell is its column's `mean`."""

    mean: Array
    centre: Array
    factor: Array
    columns: Array | None = None  # None is all.
    is_sparse: bool = False  # The result stays sparse, so `centre` is zero.
    is_summed: bool = False  # The result is one column, the sum of these.

    @classmethod
    def learn(
        cls,
        X: Matrix,
        weights: Array,
        columns: Array | None,
        standardize: Array | bool,
        centre: bool,
    ) -> "Scaling":
        """Weighted means, and standard deviations for the columns marked in `standardize`."""
        X = X if columns is None else X[:, columns]
        is_sparse = stays_sparse(X)
        with np.errstate(over="ignore", invalid="ignore"):
            mean, spread = _sparse_moments(X, weights) if is_sparse else _moments(dense(X), weights)
        if not np.isfinite(spread).all():
            raise ValueError("X has values so large that their squares overflow. Rescale them.")
        varies = spread > 4 * np.finfo(float).eps * np.abs(mean)
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        factor = np.where(standardize, inverse, 1.0)
        return cls(mean, mean * (centre and not is_sparse), factor, columns, is_sparse)

    @property
    def width(self) -> int:
        return 1 if self.is_summed else len(self.factor)

    def apply(self, X: Matrix) -> Matrix:
        X = X if self.columns is None else X[:, self.columns]
        if self.is_sparse:
            scaled = scale_columns(sparse.csr_array(X), self.factor)
            missing = np.isnan(scaled.data)
            scaled.data[missing] = (self.mean * self.factor)[scaled.indices[missing]]
            return scaled
        scaled = np.subtract(dense(X), self.centre, order="C")
        with np.errstate(over="ignore"):
            scaled *= self.factor
        np.copyto(scaled, (self.mean - self.centre) * self.factor, where=np.isnan(scaled))
        return scaled.sum(axis=1, keepdims=True) if self.is_summed else scaled


def side_by_side(scalings: tuple[Scaling, ...], X: Matrix) -> Matrix:
    """The columns that all these make of X. With none, X as it is."""
    if len(scalings) < 2:
        return scalings[0].apply(X) if scalings else X
    blocks = [scaling.apply(X) for scaling in scalings]
    is_sparse = any(scaling.is_sparse for scaling in scalings)
    return sparse.hstack(blocks, format="csr") if is_sparse else np.hstack(blocks)


def _moments(X: Array, weights: Array) -> tuple[Array, Array]:
    missing = np.isnan(X)
    has_missing = missing.any()
    totals = np.maximum(weights @ ~missing, 1e-300) if has_missing else weights.sum()
    # Measuring from an observed value makes a constant column exactly zero.
    origin = (
        np.nan_to_num(X[missing.argmin(axis=0), np.arange(X.shape[1])]) if has_missing else X[0]
    )
    deviations = X - origin
    deviations[missing] = 0
    shift = weights @ deviations / totals
    deviations -= shift
    deviations[missing] = 0
    return origin + shift, np.sqrt(weights @ np.square(deviations, out=deviations) / totals)


def _sparse_moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    cells = X.tocoo()
    is_known, values = ~np.isnan(cells.data), np.nan_to_num(cells.data)

    def sums(terms: Array) -> Array:
        return np.bincount(cells.col, weights[cells.row] * terms, X.shape[1])

    totals = np.maximum(weights.sum() - sums(~is_known), 1e-300)
    mean = sums(values) / totals
    is_full = np.bincount(cells.col, minlength=X.shape[1]) == X.shape[0]
    zeros = np.where(is_full, 0, totals - sums(is_known))
    spread = np.sqrt((sums(is_known * (values - mean[cells.col]) ** 2) + zeros * mean**2) / totals)
    return mean, np.where(
        spread > 1e-12 * np.abs(mean), spread, 0
    )  # The rest is the sums' rounding.
