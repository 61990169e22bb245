"""The two-class likelihood on dense rows, in one pass that reads each row once.

With one margin, whole-array steps spend their time on memory and on the interpreter's lock.
"""

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.simd import VECTOR_BYTES, exp2, load, store
from polymargin.compiling import compiled, reordered

_LANES = VECTOR_BYTES // 8


def expand(X: Array, coef: Array, shares: Array) -> tuple[float, Array, Array, Array]:
    """The sum of the rows' losses, its gradient, and each row's slope and curvature, as columns.

    The intercept is the last of `coef`. The rows' `shares` are signed by their class.
    """
    gradient, (odds, slopes, bends) = np.zeros(len(coef)), np.empty((3, len(X)))
    scratch = np.zeros((2, _LANES))
    straight = _pass(X, coef[:, 0], shares, scratch, gradient, odds, slopes, bends)
    value = straight + np.abs(shares) @ np.log1p(odds)
    return value, gradient[:, None], slopes[:, None], bends[:, None]


@compiled
def _pass(
    X: Array,
    coef: Array,
    shares: Array,
    scratch: Array,
    gradient: Array,
    odds: Array,
    slopes: Array,
    bends: Array,
) -> float:
    """A loss is log(1 + odds), of the rarer class, plus a straight part, whose sum is returned."""
    margins, powers, straight = scratch[0], scratch[1], 0.0
    for first in range(0, len(X), _LANES):
        count = min(_LANES, len(X) - first)
        for lane in range(count):
            margins[lane] = _dot(X[first + lane], coef) + coef[-1]
            powers[lane] = -abs(margins[lane]) * np.log2(np.e)
        store(powers, 0, exp2(load(powers, 0)))
        for lane in range(count):
            row = np.uintp(first + lane)
            share, likelier = shares[row], 1 / (1 + powers[lane])
            rarer, excess = powers[lane] * likelier, -share * margins[lane]
            straight += max(excess, 0.0)
            odds[row], bends[row] = powers[lane], abs(share) * rarer * likelier
            slopes[row] = -share * (likelier if excess > 0 else rarer)
        for lane in range(count):
            slope, cells = slopes[first + lane], X[first + lane]
            for column in range(len(cells)):
                gradient[column] += slope * cells[column]
            gradient[-1] += slope
    return straight


@reordered
def _dot(cells: Array, coef: Array) -> float:
    total = 0.0
    for column in range(len(cells)):
        total += cells[column] * coef[column]
    return total
