"""The Hessian of a sum of rows' losses in a linear model's coefficients: Σ_i x_i x_i′ ⊗ D_i.

Products are made in the precision of the features, and summed in float64.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, as_run
from polymargin.compiling import compiled
from polymargin.risks import Curvature

_BLOCK_CELLS = 2**19
_WIDEST_PAIRED = 128
# Rough times, in nanoseconds: of a multiply-add in a matrix product, and of making a cell for it.
_PRODUCT, _CELL = 0.025, 0.5


def whole_hessian(
    features: Callable[[Array], Array], width: int, curvature: Curvature, rows: Array, code: Array
) -> Array:
    """What these rows add, by column and then by coordinate of `code`."""
    k, q = code.shape
    if not len(rows):
        return np.zeros((width * q, width * q))

    def summed(share: Callable[[Array, Curvature], Array], cells_per_row: int) -> Array:
        def task(part: Array) -> Array:
            X, some = features(part), curvature.take(as_run(part))
            return share(X, in_precision(some, X.dtype))

        parts, total = in_parts(rows, cells_per_row), np.zeros(1)
        for first in range(0, len(parts), 4):  # Four at a time bounds the memory.
            total = sum(threads.run(task, parts[first : first + 4]), total)
        return total

    if k == 1:
        return summed(_of_one_margin, width)
    whole = np.empty((width, q, width, q))
    if _time_by_pairs(width, k) < _time_by_outputs(width, q):
        by_margin = summed(_by_pairs, (width**2 + k**2) // 2).T[:, _pair_numbers(k)]
        whole.transpose(0, 2, 1, 3)[:] = (code.T @ by_margin @ code)[_pair_numbers(width)]
    else:
        grams = summed(lambda X, curvature: _by_outputs(X, curvature, code), q * max(width, q))
        for (a, b), number in np.ndenumerate(_pair_numbers(q)):
            whole[:, a, :, b] = grams[number]
    return whole.reshape(width * q, -1)


def time_per_row(width: int, code: Array) -> float:
    """Of `whole_hessian` in float32, in nanoseconds."""
    return min(_time_by_pairs(width, len(code)), _time_by_outputs(width, code.shape[1]))


def in_parts(rows: Array, cells_per_row: int) -> list[Array]:
    """Runs of rows whose cells fit in the cache."""
    count = len(rows) // max(_BLOCK_CELLS // cells_per_row, 256) + 1
    return np.array_split(rows, count) if count > 1 else [rows]


def in_precision(curvature: Curvature, dtype: Any) -> Curvature:
    weights, pivots = curvature
    pivots = None if pivots is None else pivots.astype(dtype, copy=False)
    return Curvature(weights.astype(dtype, copy=False), pivots)


def updated(matrix: Array, step: Array, change: Array) -> Array:
    """BFGS's Hessian after a step that changed the gradient, unless the two disagree wildly."""
    step, change = step.ravel(), change.ravel()
    modelled = matrix @ step
    if not 1e-3 * (step @ modelled) < step @ change < 1e3 * (step @ modelled):
        return matrix
    pair = np.array([change / np.sqrt(step @ change), modelled / np.sqrt(step @ modelled)])
    return np.asarray(matrix + pair.T @ (pair * [[1], [-1]]))


def _time_by_pairs(width: int, k: int) -> float:
    n_columns, n_margins = width * (width + 1) / 2, k * (k + 1) / 2
    time = _PRODUCT * n_columns * n_margins + _CELL * (n_columns + n_margins)
    return time if width <= _WIDEST_PAIRED else np.inf


def _time_by_outputs(width: int, q: int) -> float:
    return q * (q + 1) / 2 * (width * (_PRODUCT * width + 2 * _CELL) + 20 * _CELL)


def _of_one_margin(X: Array, curvature: Curvature) -> Array:
    rooted = X * np.sqrt(curvature.weights)
    return np.asarray(rooted.T @ rooted)


def _by_outputs(X: Array, curvature: Curvature, code: Array) -> Array:
    """A weighted Gram matrix of the columns for each pair of coordinates."""
    blocks, columns = curvature.blocks(code.astype(X.dtype)).T, np.ascontiguousarray(X.T)
    weighted = (line[: a + 1, None] * columns for a, line in enumerate(blocks))
    grams = [lines.reshape(-1, len(X)) @ X for lines in weighted]
    return np.concatenate(grams).reshape(-1, len(columns), len(columns))


def _by_pairs(X: Array, curvature: Curvature) -> Array:
    """By pair of margins and pair of columns. Using both symmetries quarters the work."""
    columns, weights = np.ascontiguousarray(X.T), np.ascontiguousarray(curvature.weights.T)
    squares, diagonal = _paired(columns, columns / 2), _pair_numbers(len(weights)).diagonal()
    if curvature.pivots is None:
        sums = np.zeros((diagonal[-1] + 1, len(squares)), X.dtype)
        sums[diagonal] = weights @ squares.T
        return sums
    pivots = np.ascontiguousarray(curvature.pivots.T)
    bends = _paired(pivots, pivots * (weights.sum(axis=0) / 2) - weights)
    bends[diagonal] += weights
    return np.asarray(bends @ squares.T)


@cache
def _pair_numbers(count: int) -> Array:
    """The place of each cell of a symmetric matrix, among those of its lower triangle."""
    places = np.arange(count)
    high, low = np.maximum.outer(places, places), np.minimum.outer(places, places)
    return np.asarray(high * (high + 1) // 2 + low)


def _paired(first: Array, second: Array) -> Array:
    """first_a·second_b + first_b·second_a, for each pair of lines."""
    out = np.empty((len(first) * (len(first) + 1) // 2, first.shape[1]), first.dtype)
    _fill_pairs(first, second, out)
    return out


@compiled
def _fill_pairs(first: Array, second: Array, out: Array) -> None:
    for a in range(len(first)):
        for b in range(a + 1):
            line = out[a * (a + 1) // 2 + b]
            for row in range(len(line)):
                line[row] = first[a, row] * second[b, row] + first[b, row] * second[a, row]
