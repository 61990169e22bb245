"""Sums over the columns of a function of d = |x − x′|, for all pairs of rows.

This imports Numba, which is slow, so kernels import it when they first need it.
"""

import numpy as np

from polymargin.arrays import Array
from polymargin.compiling import compiled

_GAP, _SQUARE, _BUMP = range(3)


def absolute(X: Array, Y: Array) -> Array:
    """Σ d."""
    return _summed(_GAP, X, Y)


def squared(X: Array, Y: Array) -> Array:
    """Σ d²."""
    return _summed(_SQUARE, X, Y)


def bumps(X: Array, Y: Array) -> Array:
    """Σ d²·(1 − d)²."""
    return _summed(_BUMP, X, Y)


def _summed(term: int, X: Array, Y: Array) -> Array:
    sums = np.zeros((len(X), len(Y)))
    # Copies, so that read-only and strided arrays need no loop of their own.
    _add(term, np.array(X, float, order="C"), np.array(Y.T, float, order="C"), sums)
    return sums


@compiled
def _add(term: int, rows: Array, columns: Array, sums: Array) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            value = rows[row, column]
            for other in range(columns.shape[1]):
                gap = abs(value - columns[column, other])
                root = gap - gap * gap if term == _BUMP else gap
                sums[row, other] += root if term == _GAP else root * root
