"""Rows in Dask partitions: checked and counted in one pass, and then read as blocks."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polymargin import memory, tables
from polymargin.arrays import Array
from polymargin.blocks import Block, added
from polymargin.cluster import DaskBlocks, Part, Partitions
from polymargin.estimators.outcomes import encode_labels, read_targets
from polymargin.estimators.pooling import Source, in_float64
from polymargin.estimators.weights import check_class_count, class_weights, row_weights
from polymargin.scaling import Moments


def collected(rows: Partitions, max_memory: int) -> Part:
    """Rows that are few enough to be fitted as one array."""
    memory.require(8 * rows.n_rows * rows.width, max_memory, "X", "use fewer columns")
    return rows.collect()


def refuse(obstacle: str | None, rows: Partitions) -> None:
    """Say what cannot be done in passes, if anything."""
    obstacle = "A sparse array" if sparse.issparse(rows.template) else obstacle
    if obstacle is not None:
        raise ValueError(
            f"{obstacle} cannot be fitted in passes over a Dask collection of {rows.n_rows} rows. "
            "Change that, or fit on a sample, or call compute() on the data if they fit in memory."
        )


class _Census(NamedTuple):
    tally: tables.Tally
    flaws: Array  # Two rows with zeros, NaN for columns that lack cells, and infinity likewise.
    classes: Array
    totals: Array

    @classmethod
    def of(cls, factors: Collection[int], is_regression: bool, part: Part) -> "_Census":
        table, weights, y = _table(part, is_training=True), _weights(part), part.given["y"]
        if is_regression:
            read_targets(y, len(weights))
            classes, totals = np.zeros(1), weights.sum(keepdims=True)
        else:
            classes, codes = encode_labels(y, len(weights))
            totals = np.bincount(codes, weights)
        # Objects that are all numbers, or all missing, may be levels beside another partition's.
        loose = np.flatnonzero([kind == object for kind in getattr(part.X, "dtypes", ())])  # noqa: E721
        tally = tables.Tally.of(table, weights > 0, {*factors, *loose.tolist()})
        return cls(tally, tables.flaws(table), classes, totals)

    def merged(self, other: "_Census") -> "_Census":
        labels = [self.classes, other.classes]
        if object in (labels[0].dtype, labels[1].dtype):
            both = np.concatenate(labels, dtype=object)
            classes, codes = encode_labels(both, len(both))
        else:
            classes, codes = np.unique(np.concatenate(labels), return_inverse=True)
        totals = np.bincount(codes, np.concatenate([self.totals, other.totals]))
        check_class_count(int(np.count_nonzero(totals)))
        return _Census(self.tally.merged(other.tally), self.flaws + other.flaws, classes, totals)


def source(
    rows: Partitions,
    factors: Collection[int],
    *,
    allows_missing: bool,
    is_regression: bool,
    class_weight: Any,
) -> Source:
    """Its blocks have one column for each of X's, in which a level is its position."""
    found = rows.reduce(partial(_Census.of, factors, is_regression), _Census.merged)
    row_weights(found.totals, len(found.totals))
    columns = tables.Columns.of(found.tally, allows_missing, factors)
    columns.check(found.flaws, "this estimator")
    classes, by_class = found.classes, np.ones(1)
    if not is_regression:
        codes = np.arange(len(classes))
        by_class = class_weights(class_weight, classes, codes, found.totals)
    blocks = DaskBlocks(rows, _Reading(columns, None if is_regression else classes, by_class > 0))
    return Source(blocks.map(in_float64), columns, classes, found.totals * (by_class > 0), by_class)


@dataclass(frozen=True)
class _Reading:
    """From a partition that the census has checked."""

    columns: tables.Columns
    classes: Array | None
    is_present: Array

    def __call__(self, part: Part) -> Block:
        X, y = _table(part), part.given["y"]
        if isinstance(X, tables.Table) or self.columns.numeric_factors:
            with tables.expecting_unseen_levels():
                X = self.columns.codes(X, "this estimator")
        weights = _weights(part)
        if self.classes is None:
            y = np.asarray(y, np.float64).ravel()
        else:
            weights = weights * self.is_present[y := self._codes(y)]
        return Block(X, y, weights, range(part.start, part.start + len(y)))

    def _codes(self, y: Any) -> Array:
        if hasattr(y, "factorize"):  # Far quicker than comparing text.
            codes, labels = y.factorize()
            return np.asarray(self._codes(np.asarray(labels))[codes])
        return np.searchsorted(self.classes, np.asarray(y).ravel())  # type: ignore[arg-type]


def _table(part: Part, *, is_training: bool = False) -> tables.Table | Array:
    is_plain = isinstance(part.X, np.ndarray) and part.X.dtype.kind in "biuf" and part.X.size
    return np.asarray(part.X) if is_plain else tables.read(part.X, is_training=is_training)


def _weights(part: Part) -> Array:
    """Those of one partition may all be zero."""
    given, n_rows = part.given["sample_weight"], part.X.shape[0]
    if np.ndim(given) == 1 and (np.asarray(given) == 0).all():
        return np.zeros(n_rows)
    return row_weights(given, n_rows)


def accuracy(classifier: Any, rows: Partitions) -> float:
    def hits(part: Part) -> tuple[float, float]:
        total = (weights := _weights(part)).sum()
        return total and total * classifier.score(part.X, part.given["y"], weights), total

    right, total = rows.reduce(hits, added)
    return float(right / row_weights(total, 1)[0])


def r_squared(regressor: Any, rows: Partitions) -> float:
    """As scikit-learn has it: for constant targets, 1 if they are met and otherwise 0."""

    def moments(part: Part) -> Moments:
        y = read_targets(part.given["y"], part.X.shape[0])
        return Moments.of_block(np.column_stack([y, y - regressor.predict(part.X)]), _weights(part))

    totals, mean, squares = rows.reduce(moments, Moments.merged)
    unexplained = squares[1] + row_weights(totals[1], 1)[0] * mean[1] ** 2
    return float(1 - unexplained / squares[0] if squares[0] else not unexplained)
