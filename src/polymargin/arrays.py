"""The array type that annotations use, and runs of equal values."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def run_starts(values: Array) -> Array:
    """Where each run of equal values starts, followed by the length of `values`."""
    is_start = np.ones(len(values) + 1, dtype=bool)
    is_start[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_start)


def run_numbers(starts: Array) -> Array:
    """For each element, which of the runs that begin at `starts` it is in."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
