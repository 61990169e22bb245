"""Gross outliers: a few cells so far out that standardising would flatten their column."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from polymargin import threads
from polymargin.arrays import Array, Matrix, dense, row_blocks

# An outlier lies this many interquartile ranges from the median. A column's are gross if they are
# few, and yet multiply its standard deviation by so much.
_FAR, _FEW, _GROSS = 30, 0.1, 20
_USUAL_DEVIATIONS, _CHANCE = 3, 0.01


class Bulk(NamedTuple):
    """What is left of a column without its gross outliers."""

    column: int
    is_outlier: Array  # By row.
    mean: float
    spread: float
    limits: tuple[float, float]


def find(X: Matrix, weights: Array, mean: Array, factor: Array) -> Iterator[Bulk]:
    """Of each column that has any, given what standardises it. A factor of 0 is passed over."""
    shares = weights / weights.sum()
    suspects = (_sparse_suspects if sparse.issparse(X) else _suspects)(X, shares, mean, factor)
    if not len(suspects):
        return
    by_column = X[:, suspects].tocsc() if sparse.issparse(X) else X[:, suspects]
    for place, column in enumerate(suspects):
        values = dense(by_column[:, [place]])[:, 0]
        is_near = np.abs(values - mean[column]) * factor[column] <= 0.5
        if not is_near.any() or not np.ptp(values[is_near]):  # Such as a rare flag.
            continue
        is_outlier = _is_far(values, shares)
        is_usual = ~(is_outlier | np.isnan(values))
        centre = np.average(usual := values[is_usual], weights=shares[is_usual])
        spread = np.sqrt(np.average((usual - centre) ** 2, weights=shares[is_usual]))
        is_flattened = 1e-12 * abs(centre) < spread < 1 / (_GROSS * factor[column])
        if is_flattened and shares @ is_outlier <= _FEW:
            yield Bulk(int(column), is_outlier, centre, spread, (usual.min(), usual.max()))


def are_mistakes(is_outlier: Array, y: Array) -> bool:
    """Whether a line should be fitted without these cells. It will meet new ones as they are.

    Not if they say something about y. Nor, for a number y, if they recur: one new row that far
    along the others' slope would outweigh every other error.
    """
    if y.dtype.kind == "f":
        others = y[~is_outlier]
        is_usual = np.abs(y[is_outlier] - others.mean()) <= _USUAL_DEVIATIONS * others.std()
        return bool(len(is_usual) == 1 and is_usual[0])
    shares = np.bincount(y) / len(y)
    counts = np.bincount(y[is_outlier], minlength=len(shares))
    deviance = 2 * special.rel_entr(counts, counts.sum() * shares).sum()
    return bool(deviance <= special.chdtri(len(shares) - 1, _CHANCE))


def _suspects(X: Array, shares: Array, mean: Array, factor: Array) -> Array:
    """The columns in which most rows crowd about the mean."""

    def share_away(rows: slice) -> Array:
        return np.asarray(shares[rows] @ (np.abs(X[rows] - mean) * factor > 0.5))

    return np.flatnonzero((factor > 0) & (sum(threads.run(share_away, row_blocks(X))) < 2 * _FEW))


def _sparse_suspects(X: Matrix, shares: Array, mean: Array, factor: Array) -> Array:
    """Zeros crowd every column, so these are the ones whose stored cells mostly do too."""
    is_near = np.abs(X.data - mean[X.indices]) * factor[X.indices] <= 0.5
    votes = sparse.csr_array((np.where(is_near, 1.0, -1.0), X.indices, X.indptr), shape=X.shape)
    return np.flatnonzero((factor > 0) & (shares @ votes > 0))


def _is_far(values: Array, shares: Array) -> Array:
    def quantiles(cells: Array, is_counted: Array, levels: list[float]) -> Array:
        weights = shares[is_counted]
        return np.quantile(cells[is_counted], levels, weights=weights, method="inverted_cdf")

    low, middle, high = quantiles(values, ~np.isnan(values), [0.25, 0.5, 0.75])
    distances = np.abs(values - middle)
    # Where most cells are equal, the distance that holds all but a few others stands in.
    reach = high - low or quantiles(distances, distances > 0, [1 - _FEW])[0]
    return np.asarray(distances > _FAR * reach)
