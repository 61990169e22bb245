"""The minimum of a convex objective along a line, by Newton's method within a bracket."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from polymargin.arrays import Array

Found = TypeVar("Found")

_LONGEST_MOVE = 100.0  # Of any margin, at the first try.


def minimise(
    probe: Callable[[float], tuple[float, Found]],
    bend: Callable[[Found], float],
    slope: float,
    moves: Array,
) -> tuple[float, Found]:
    """The last length tried, at which a tenth of the first `slope` is left, and what it found.

    `probe` gives the derivative at a length, and what `bend` needs to give the second derivative.
    `moves` are the margins' over a length of 1.
    """
    low, high = 0.0, np.inf
    guess = min(1.0, _LONGEST_MOVE / np.abs(moves).max(initial=1e-300))
    for _ in range(50):
        length = guess
        derivative, found = probe(length)
        if abs(derivative) <= -0.1 * slope:
            break
        low, high = (length, high) if derivative < 0 else (low, length)
        guess = length - derivative / max(bend(found), 1e-300)
        # Down an exponential wall Newton's steps are short, so they must at least shrink fast.
        if not (low < guess < min(high, 10 * length) and derivative < -10 * slope):
            guess = (3 * low + high) / 4 if high < np.inf else 10 * length
    return length, found
