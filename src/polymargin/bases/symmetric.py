"""A square block of the Gaussian kernel times dense coefficients, from half of its entries."""

import math

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases import gaussian_tiles
from polymargin.bases.base import MOST_WORK, aligned_empty, padded
from polymargin.bases.simd import LINE_BYTES

LEAST_ROWS = 1500  # Fewer do not repay compiling another loop.
_STRIP = 64  # Centres whose mirrored sums stay in the cache. It is a whole number of panels.
# Each share of the strips has its own sums. Threads do not set their number, or the rounding.
_MOST_SHARES, _SHARE_ROWS = 16, 1000


def product(lifted: Array, rows: Array, coef: Array, entry_work: int) -> Array:
    """K[rows, rows] @ coef, in the precision of the lifted rows."""
    (n_rows, n_outputs), dtype = coef.shape, lifted.dtype
    strips = np.arange(0, n_rows, _STRIP)
    index = np.zeros(len(strips) * _STRIP, np.intp)
    weights = np.zeros((len(index), n_outputs), dtype)
    index[:n_rows], weights[:n_rows] = rows, coef
    square = gaussian_tiles.Square(
        lifted, index, _panels(lifted[index]), weights.ravel(), _panels(weights)
    )
    work = n_rows**2 * (entry_work // 2 + n_outputs)
    n_shares = min(2 * math.ceil(n_rows / (2 * _SHARE_ROWS)), _MOST_SHARES)
    step = n_shares * (work // (n_shares * MOST_WORK) + 1)

    def multiply(share: int) -> Array:
        out = np.zeros(square.panel_weights.shape)
        sums = _zeros(out.shape[1:], dtype)
        mirror = _zeros((_STRIP, n_outputs, LINE_BYTES // dtype.itemsize), dtype)
        for first in range(share, step, n_shares):
            threads.stop_if_abandoned()
            gaussian_tiles.multiply_symmetric(square, strips[first::step].copy(), sums, mirror, out)
        return out

    total = sum(threads.run(multiply, range(n_shares)))
    return np.reshape(np.swapaxes(total, 1, 2), (-1, n_outputs))[:n_rows]


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    array = aligned_empty(math.prod(shape), dtype).reshape(shape)
    array[:] = 0
    return array


def _panels(lines: Array) -> Array:
    """By panel, column and lane."""
    lanes = padded(1, lines.dtype)
    panels = aligned_empty(lines.size, lines.dtype).reshape(-1, lines.shape[1], lanes)
    panels[:] = lines.reshape(-1, lanes, lines.shape[1]).mT
    return panels
