"""Kernels for categories, whose functions sum to zero over the levels.

On several columns they are additive. A level that a kernel does not know has no effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, final

import numpy as np

from polymargin.arrays import Array, Matrix, dense
from polymargin.kernels.algebra import Kernel, On, Sum


class Factor(Kernel, ABC):
    """A kernel on a list of levels."""

    def __init__(self, levels: Sequence[Any] | None = None) -> None:
        self.levels = levels

    def check(self) -> None:
        levels = self.levels
        if levels is not None and (np.ndim(levels) != 1 or not 0 < len(set(levels)) == len(levels)):
            raise ValueError(f"levels must be a list of different values; got {levels!r}.")

    @abstractmethod
    def between(self, first: Array, second: Array, n_levels: int) -> Array:
        """K between levels at these positions, from 0."""

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        if self.levels is not None:
            return self
        kernels = [type(self)(np.unique(column).tolist()) for column in dense(X).T]
        return Sum([On(k, i) for i, k in enumerate(kernels)]) if kernels[1:] else kernels[0]

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        pairs = zip(dense(X).T, dense(Y).T, strict=True)
        return reduce(np.add, (self._one(s, t) for s, t in pairs))

    def _one(self, s: Array, t: Array) -> Array:
        first, second = self._positions(s), self._positions(t)
        seen, which = np.unique(second, return_inverse=True)
        table = self.between(first[:, None], seen, np.size(self.levels))  # type: ignore[arg-type]
        return np.take(table * (first[:, None] >= 0) * (seen >= 0), which, axis=1)

    def _positions(self, values: Array) -> Array:
        """Among the levels, or −1."""
        matches = values[:, None] == np.asarray(self.levels)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)


@final
class Nominal(Factor):
    """Unordered levels: I − 11′/N, whose squared norm is Σ f(j)²."""

    def between(self, first: Array, second: Array, n_levels: int) -> Array:
        return np.asarray((first == second) - 1 / n_levels)


@final
class Ordinal(Factor):
    """Ordered levels, whose squared norm is Σ (f(j + 1) − f(j))².

    Parameters
    ----------
    levels : list, optional
        In order. Numbers and ordered categorical columns bring their own.
    """

    def between(self, first: Array, second: Array, n_levels: int) -> Array:
        # The pseudo-inverse of a path's Laplacian is minus half its distances, centred both ways.
        n = n_levels
        means = (first * (first + 1 - n) + second * (second + 1 - n)) / n + n - 1
        return np.asarray((means - np.abs(first - second) - (n * n - 1) / (3 * n)) / 2)
