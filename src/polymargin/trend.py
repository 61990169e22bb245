"""The unpenalised functions φ that join the intercept."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from polymargin import binding, tables
from polymargin.arrays import Array, Matrix, dense
from polymargin.blocks import Block, Blocks
from polymargin.scaling import Moments, Scaling

_MOST_FUNCTIONS = 1000


@dataclass(frozen=True)
class Trend:
    """Chosen columns in their own units, or the user's function of all columns."""

    scaling: Scaling
    function: Callable[[Any], Any] | None

    @classmethod
    def learn(
        cls,
        unpenalized: Any,
        X: Matrix,
        weights: Array,
        columns: tables.Columns,
        moments: Moments | None = None,
    ) -> "Trend":
        """`unpenalized` is "linear" for all columns, a list of some, or a function."""
        function, cells = unpenalized if callable(unpenalized) else None, None
        if function is None and not isinstance(unpenalized, str):
            cells = columns.cells(
                binding.chosen((unpenalized,), columns.names, len(columns.levels))
            )
        if function is None:
            _check_count(X.shape[1] if cells is None else len(cells))
        return cls(
            Scaling.learn(X, weights, cells, standardize=False, centre=False, moments=moments),
            function,
        )

    def __call__(self, X: Matrix) -> Array:
        X = self.scaling.apply(X)
        if self.function is None:
            return dense(X)
        values = np.asarray(dense(self.function(X)), dtype=np.float64)
        if values.shape[:1] != X.shape[:1] or values.ndim > 2 or not np.isfinite(values).all():
            raise ValueError(
                "unpenalized must return finite numbers, a line for each row and a column for each "
                f"function; for {X.shape[0]} rows it returned shape {values.shape}."
            )
        _check_count(values[0].size)
        return values.reshape(len(values), -1)


def _check_count(count: int) -> None:
    if count > _MOST_FUNCTIONS:
        raise ValueError(f"unpenalized has {count} functions, and the limit is {_MOST_FUNCTIONS}.")


@dataclass(frozen=True)
class Whitening:
    """(values − mean) @ mixing has orthonormal columns, with any redundant ones left out."""

    mean: Array
    mixing: Array

    @classmethod
    def learn(cls, values: Array, weights: Array) -> "Whitening":
        scaling = Scaling.learn(values, weights, None, standardize=True, centre=True)
        rooted = np.sqrt(weights / weights.sum())[:, None] * scaling.apply(values)
        _, sizes, axes = np.linalg.svd(rooted, full_matrices=False)
        is_kept = sizes > 1e-7
        if np.count_nonzero(is_kept) + 1 >= len(values):
            raise ValueError(
                "unpenalized has as many functions as there are rows, so fits them all."
            )
        return cls(scaling.mean, scaling.factor[:, None] * axes[is_kept].T / sizes[is_kept])

    def completed(self, trend: Trend, blocks: Blocks) -> "Whitening":
        """This, or that of all rows if a sample left functions out: it can miss a rare level."""
        if self.mixing.shape[1] == len(self.mean):
            return self
        root = blocks.reduce(partial(_root, trend, self.mean), _stacked_root)
        root = root / root[0, 0]
        # A few rows with the mean and covariance of all.
        moves = np.vstack([root[1:, 1:], -root[1:, 1:], np.zeros((2, len(self.mean)))])
        values = self.mean + root[0, 1:] + np.sqrt(len(moves) / 2) * moves
        return Whitening.learn(values, np.ones(len(values)))

    def apply(self, values: Array) -> Array:
        return np.asarray((values - self.mean) @ self.mixing)


def _root(trend: Trend, origin: Array, block: Block) -> Array:
    """A triangle with the weighted products of the constant and the functions."""
    values = np.column_stack([np.ones(len(block.y)), trend(block.X) - origin])
    return _stacked_root(np.sqrt(block.weights)[:, None] * values)


def _stacked_root(*parts: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))
