"""What is learnt of the rows before a fit: from all of them or, if they are many, from a pool."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from polymargin import pool, sample
from polymargin.arrays import Array
from polymargin.blocks import Block, Blocks
from polymargin.scaling import Moments, Scaling

# Columns with up to this many values in the pool have all of theirs listed, up to four times that.
_FEW_VALUES = 1000


@dataclass(frozen=True)
class Survey:
    """Missing numbers have been filled in."""

    rows: Block  # All, or a pool in which each class has its share of the weight.
    keys: Array  # Of those: only equal rows share one.
    n_rows: int
    distinct: dict[int, Array]  # By column: sorted values, which include the least and greatest.
    fill: Array
    typical: float  # What one case weighs.
    copies: float
    moments: Moments | None = None  # Of all the rows, if `rows` are a pool.
    target_moments: Moments | None = None

    @classmethod
    def of_rows(cls, rows: Block, may_lack: Array) -> "Survey":
        """`may_lack` marks the columns whose missing cells become their mean."""
        fill = np.full(len(may_lack), np.nan)
        if may_lack.any():
            fill = _fill(Moments.of(rows.X, rows.weights), may_lack)
            rows = filled(fill, rows)
        distinct, keys = dict(enumerate(map(np.unique, rows.X.T))), sample.row_keys(rows.X)
        weight = sample.typical_weight(keys, rows.y, rows.weights)
        return cls(rows, keys, len(keys), distinct, fill, *weight)

    @classmethod
    def of_blocks(cls, blocks: Blocks, totals: Array, may_lack: Array, size: int) -> "Survey":
        """Ranges and moments are exact. `totals` is each class's weight."""
        sums = blocks.reduce(_Sums.of, _Sums.merged)
        blocks = blocks.map(partial(filled, fill := _fill(sums.moments, may_lack)))
        found, _ = pool.distinct(blocks, totals, size, 0)
        rows, keys = found.rows, sample.row_keys(found.rows.X)
        labels = np.zeros(len(keys), np.intp) if rows.y.dtype.kind == "f" else rows.y
        shares = np.bincount(labels, rows.weights, len(totals)) / rows.weights.sum()
        weights = rows.weights * (totals / totals.sum())[labels] / shares[labels]
        ends = np.where(np.isnan(sums.ends), fill, sums.ends)
        return cls(
            rows._replace(weights=weights, positions=range(len(keys))),
            keys,
            sums.n_rows,
            _distinct(blocks, rows.X, ends),
            fill,
            *_typical_weight(found, keys, sums, float(totals.sum())),
            sums.moments._replace(totals=np.full(len(fill), totals.sum())),
            sums.target_moments,
        )


def filled(fill: Array, block: Block) -> Block:
    if np.isnan(fill).all():
        return block
    return block._replace(X=np.where(np.isnan(block.X), fill, block.X))


def _fill(moments: Moments, may_lack: Array) -> Array:
    """It also refuses values that overflow."""
    no_rows = np.empty((0, len(may_lack)))
    means = Scaling.learn(no_rows, np.empty(0), None, False, False, moments).mean
    return np.where(may_lack, means, np.nan)


class _Sums(NamedTuple):
    n_rows: int
    squared_weights: float
    are_whole: bool  # The weights.
    ends: Array  # Each column's least value, and its greatest.
    moments: Moments
    target_moments: Moments | None

    @classmethod
    def of(cls, block: Block) -> "_Sums":
        X, y, weights = np.asfortranarray(block.X), block.y, block.weights
        return cls(
            len(y),
            float(weights @ weights),
            bool((weights == np.round(weights)).all()),
            np.array([np.fmin.reduce(X), np.fmax.reduce(X)]),
            Moments.of_block(X, weights),
            Moments.of_block(y[:, None], weights) if y.dtype.kind == "f" else None,
        )

    def merged(self, other: "_Sums") -> "_Sums":
        ends, targets = np.vstack([self.ends, other.ends]), other.target_moments
        return _Sums(
            self.n_rows + other.n_rows,
            self.squared_weights + other.squared_weights,
            self.are_whole and other.are_whole,
            np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)]),
            self.moments.merged(other.moments),
            self.target_moments and targets and self.target_moments.merged(targets),
        )


def _distinct(blocks: Blocks, pooled: Array, ends: Array) -> dict[int, Array]:
    """A column with few values is listed in full, for the pool may have missed a rare one."""
    found = dict(enumerate(map(np.union1d, pooled.T, ends.T)))
    few = [index for index, values in found.items() if 1 < len(values) <= _FEW_VALUES]
    return found | (blocks.reduce(partial(_values, few), _unions) if few else {})


def _values(columns: list[int], block: Block) -> dict[int, Array]:
    return _short({index: np.unique(block.X[:, index]) for index in columns})


def _unions(first: dict[int, Array], second: dict[int, Array]) -> dict[int, Array]:
    return _short({i: np.union1d(first[i], second[i]) for i in first.keys() & second.keys()})


def _short(lists: dict[int, Array]) -> dict[int, Array]:
    return {index: values for index, values in lists.items() if len(values) <= 4 * _FEW_VALUES}


def _typical_weight(
    found: pool.Distinct, keys: Array, sums: _Sums, total: float
) -> tuple[float, float]:
    """As `sample.typical_weight`, from a pool in which equal rows have been merged."""
    are_cells = sample.are_cells(keys, found.rows.y, found.counts.sum())
    if sums.are_whole and are_cells:
        return 1.0, 1.0
    if not sums.are_whole and (are_cells or found.counts.max() == 1):
        return sums.squared_weights / total, 1.0
    return sample.case_weight(found.rows.weights, sums.are_whole)
