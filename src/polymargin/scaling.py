"""Choosing columns, filling their missing cells, centring and standardising."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix, dense, row_blocks, scale_columns, stays_sparse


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

    def on(self, chosen: Array) -> "Scaling":
        """For some of its results."""
        columns = chosen if self.columns is None else self.columns[chosen]
        return Scaling(
            self.mean[chosen], self.centre[chosen], self.factor[chosen], columns, self.is_sparse
        )

    def apply(self, X: Matrix, *, overwrite: bool = False) -> Matrix:
        X = X if self.columns is None else X[:, self.columns]
        if self.is_sparse:
            scaled = scale_columns(sparse.csr_array(X), self.factor)
            missing = np.isnan(scaled.data)
            scaled.data[missing] = (self.mean * self.factor)[scaled.indices[missing]]
            return scaled
        X = dense(X)
        scaled = X if overwrite and X.flags.c_contiguous else np.empty(X.shape)

        def fill(rows: slice) -> None:
            part = np.subtract(X[rows], self.centre, out=scaled[rows])
            with np.errstate(over="ignore"):
                part *= self.factor
            if (is_missing := np.isnan(part)).any():
                np.copyto(part, (self.mean - self.centre) * self.factor, where=is_missing)

        threads.run(fill, row_blocks(X))
        return scaled.sum(axis=1, keepdims=True) if self.is_summed else scaled


def side_by_side(scalings: tuple[Scaling, ...], X: Matrix) -> Matrix:
    """The columns that all these make of X. With none, X as it is."""
    if len(scalings) < 2:
        return scalings[0].apply(X) if scalings else X
    blocks = [scaling.apply(X) for scaling in scalings]
    is_sparse = any(scaling.is_sparse for scaling in scalings)
    return sparse.hstack(blocks, format="csr") if is_sparse else np.hstack(blocks)


def _moments(X: Array, weights: Array) -> tuple[Array, Array]:
    # Measuring from an observed value makes a constant column exactly zero, and loses few digits.
    origin = X[weights.argmax()].copy()
    for column in np.flatnonzero(np.isnan(origin)):
        origin[column] = np.nan_to_num(X[np.isnan(X[:, column]).argmin(), column])

    def sums(rows: slice) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            deviations, own = X[rows] - origin, weights[rows]
            totals, first = np.full(len(origin), own.sum()), own @ deviations
            if np.isnan(first).any():
                totals = own @ ~np.isnan(deviations)
                first = own @ np.nan_to_num(deviations, copy=False)
            return np.array([totals, first, own @ np.square(deviations, out=deviations)])

    totals, first, second = sum(threads.run(sums, row_blocks(X)), np.zeros((3, len(origin))))
    shift = first / (totals := np.maximum(totals, 1e-300))
    return origin + shift, np.sqrt(np.maximum(second / totals - shift**2, 0))


def _sparse_moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    def sums(terms: Array) -> Array:
        return np.asarray(weights @ sparse.csr_array((terms, X.indices, X.indptr), shape=X.shape))

    is_missing = np.isnan(X.data)
    values = np.where(is_missing, 0, X.data) if is_missing.any() else X.data
    totals = np.maximum(weights.sum() - (sums(is_missing) if is_missing.any() else 0), 1e-300)
    mean, zeros = sums(values) / totals, totals - sums(~is_missing)
    deviations = mean[X.indices]
    deviations -= values
    deviations[is_missing] = 0
    zeros[zeros < 1e-12 * totals] = 0
    spread = np.sqrt((sums(np.square(deviations, out=deviations)) + zeros * mean**2) / totals)
    return mean, np.where(
        spread > 1e-12 * np.abs(mean), spread, 0
    )  # The rest is the sums' rounding.
