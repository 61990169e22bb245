"""Choosing columns, filling their missing cells, centring and standardising."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymargin import outliers, threads
from polymargin.arrays import Array, Matrix, dense, row_blocks, scale_columns, stays_sparse

_KNEE = 10.0


class Moments(NamedTuple):
    """By column: the weight of its known cells, their mean, and their weighted squares about it."""

    totals: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Moments":
        parts = threads.run(lambda rows: cls.of_block(X[rows], weights[rows]), row_blocks(X))
        return reduce(cls.merged, parts)

    @classmethod
    def of_block(cls, X: Array, weights: Array) -> "Moments":
        # From an observed value a constant column is exactly zero, and few digits are lost.
        origin = X[weights.argmax()].copy()
        for column in np.flatnonzero(np.isnan(origin)):
            origin[column] = np.nan_to_num(X[np.isnan(X[:, column]).argmin(), column])
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = X - origin
            totals, first = np.full(len(origin), weights.sum()), weights @ deviations
            if np.isnan(first).any():
                totals = weights @ ~np.isnan(deviations)
                first = weights @ np.nan_to_num(deviations, copy=False)
            shift, second = (
                first / np.maximum(totals, 1e-300),
                weights @ np.square(deviations, out=deviations),
            )
            return cls(
                totals, (origin + shift) * (totals > 0), np.maximum(second - first * shift, 0)
            )

    def merged(self, other: "Moments") -> "Moments":
        totals = self.totals + other.totals
        share = other.totals / np.maximum(totals, 1e-300)
        with np.errstate(over="ignore", invalid="ignore"):
            shift = other.mean - self.mean
            between = (shift * self.totals) * (shift * share)
            return Moments(
                totals, self.mean + shift * share, self.squares + other.squares + between
            )

    @property
    def spread(self) -> Array:
        return np.sqrt(self.squares / np.maximum(self.totals, 1e-300))


@dataclass(frozen=True)
class Scaling:
    """(X[:, columns] − centre)·factor, where a missing cell is its column's `mean`.

    Beyond ±10, the `tamed` results grow only as a logarithm.
    """

    mean: Array
    centre: Array
    factor: Array
    columns: Array | None = None  # None is all.
    is_sparse: bool = False  # The result stays sparse, so `centre` is zero.
    is_summed: bool = False  # The result is one column, the sum of these.
    tamed: tuple[int, ...] = ()

    @classmethod
    def learn(
        cls,
        X: Matrix,
        weights: Array,
        columns: Array | None,
        standardize: Array | bool,
        centre: bool,
        moments: Moments | None = None,
    ) -> "Scaling":
        """Weighted means, and standard deviations for the columns marked in `standardize`.

        `moments` are those of all the columns in all the rows, if X is only a sample.
        """
        X, chosen = (X, slice(None)) if columns is None else (X[:, columns], columns)
        if is_sparse := stays_sparse(X):
            with np.errstate(over="ignore", invalid="ignore"):
                mean, spread = _sparse_moments(X, weights)
        elif moments is not None:
            mean, spread = moments.mean[chosen], moments.spread[chosen]
        else:
            own = Moments.of(dense(X), weights)
            mean, spread = own.mean, own.spread
        if not np.isfinite(spread).all():
            raise ValueError("X has values so large that their squares overflow. Rescale them.")
        varies = spread > 4 * np.finfo(float).eps * np.abs(mean)
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        factor = np.where(standardize, inverse, 1.0)
        return cls(mean, mean * (centre and not is_sparse), factor, columns, is_sparse)

    def resistant(self, X: Matrix, weights: Array, is_number: Array) -> "tuple[Scaling, Array]":
        """This, measured without the gross outliers that would squash their columns; and the rows'
        weights, with none for those."""
        X = X if self.columns is None else X[:, self.columns]
        X = X if self.is_sparse else dense(X)
        if not (bulks := list(outliers.find(X, weights, self.mean, self.factor * is_number))):
            return self, weights
        mean, factor, kept = self.mean.copy(), self.factor.copy(), weights.copy()
        for bulk in bulks:
            mean[bulk.column], factor[bulk.column] = bulk.mean, 1 / bulk.spread
            kept[bulk.is_outlier] = 0
        tamed = tuple(bulk.column for bulk in bulks)
        centre = self.centre if self.is_sparse else mean
        scaling = replace(self, mean=mean, centre=centre, factor=factor, tamed=tamed)
        return scaling, kept if kept.any() else weights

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
            if self.tamed:
                cells = np.isin(scaled.indices, self.tamed)
                scaled.data[cells] = _tamed(scaled.data[cells])
            return scaled
        X = dense(X)
        scaled = X if overwrite and X.flags.c_contiguous else np.empty(X.shape)

        def fill(rows: slice) -> None:
            part = np.subtract(X[rows], self.centre, out=scaled[rows])
            with np.errstate(over="ignore"):
                part *= self.factor
            if (is_missing := np.isnan(part)).any():
                np.copyto(part, (self.mean - self.centre) * self.factor, where=is_missing)
            for column in self.tamed:
                part[:, column] = _tamed(part[:, column])

        threads.run(fill, row_blocks(X))
        return scaled.sum(axis=1, keepdims=True) if self.is_summed else scaled


@dataclass(frozen=True)
class Fences:
    """The range that each column's training cells are held to: the bulk's, or else none.

    A convex loss of a linear function would sooner give up a column than misplace one gross
    outlier, so it is not enough to scale without them.
    """

    low: Array
    high: Array

    @classmethod
    def learn(
        cls, X: Matrix, y: Array, weights: Array, is_number: Array, moments: Moments | None
    ) -> "Fences | None":
        """None if no column has gross outliers that look like mistakes.

        `y` holds the classes' codes, or else floats. `moments` are as in `Scaling.learn`.
        """
        plain = Scaling.learn(X, weights, None, standardize=True, centre=True, moments=moments)
        low, high = np.full((2, X.shape[1]), [[-np.inf], [np.inf]])
        for bulk in outliers.find(X, weights, plain.mean, plain.factor * is_number):
            if outliers.are_mistakes(bulk.is_outlier, y):
                low[bulk.column], high[bulk.column] = bulk.limits
        return cls(low, high) if np.isfinite(low).any() else None

    def apply(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return np.clip(X, self.low, self.high)
        cells = np.clip(X.data, self.low[X.indices], self.high[X.indices])
        return sparse.csr_array((cells, X.indices, X.indptr), shape=X.shape)

    def corrected(self, moments: Moments, X: Array, weights: Array) -> Moments:
        """All rows' moments, with those of the sample X, once held in, for the fenced columns."""
        return Moments(*np.where(np.isfinite(self.low), Moments.of(X, weights), moments))


def side_by_side(scalings: tuple[Scaling, ...], X: Matrix) -> Matrix:
    """The columns that all these make of X. With none, X as it is."""
    if len(scalings) < 2:
        return scalings[0].apply(X) if scalings else X
    blocks = [scaling.apply(X) for scaling in scalings]
    is_sparse = any(scaling.is_sparse for scaling in scalings)
    return sparse.hstack(blocks, format="csr") if is_sparse else np.hstack(blocks)


def _tamed(values: Array) -> Array:
    excess = np.maximum(np.abs(values) / _KNEE, 1)
    return np.asarray(np.clip(values, -_KNEE, _KNEE) * (1 + np.log(excess)))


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
    spread[spread <= 1e-12 * np.abs(mean)] = 0  # That much is the sums' rounding.
    return mean, spread
