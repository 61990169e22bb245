"""A sample of very many rows, drawn by their hashes, and so whatever their order or their blocks.

Equal rows are taken or left together, and a class with few distinct rows is taken whole.
"""

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from polymargin import fingerprints
from polymargin.arrays import Array
from polymargin.blocks import Block, Blocks, joined

_HASH_BITS = 52
# Every class may have this share of what it would if all were equally common.
_LEAST_SHARE = 1 / 8


@dataclass(frozen=True)
class Distinct:
    """Rows in the order of their keys. Each has the weight of its copies, and their first place."""

    rows: Block
    keys: Array
    counts: Array

    @classmethod
    def of(cls, rows: Block, keys: Array, counts: Array | None = None) -> "Distinct":
        order = np.argsort(np.asarray(rows.positions))
        distinct, firsts, owners = np.unique(keys[order], return_index=True, return_inverse=True)
        weights = np.bincount(owners, rows.weights[order])
        counts = np.bincount(owners, None if counts is None else counts[order])
        return cls(rows.take(order[firsts])._replace(weights=weights), distinct, counts)

    @classmethod
    def merged(cls, parts: "list[Distinct]") -> "Distinct":
        keys, counts = (
            np.concatenate(column)
            for column in zip(*((p.keys, p.counts) for p in parts), strict=True)
        )
        return cls.of(joined([part.rows for part in parts]), keys, counts)


def keys(block: Block, seed: int = 0) -> Array:
    """A number that only equal rows share. Its top bits are the class."""
    is_regression = block.y.dtype.kind == "f"
    hashes = fingerprints.of(
        np.column_stack([block.X, block.y]) if is_regression else block.X, seed
    )
    return (hashes >> (62 - _HASH_BITS)) + (0 if is_regression else block.y << _HASH_BITS)


def draw(blocks: Blocks, totals: Array, size: int, seed: int) -> tuple[Block, bool]:
    """About `size` rows in the caller's order, and whether no distinct row was left out.

    `totals` is each class's weight, whose share the rows keep.
    """
    found, is_whole = distinct(blocks, totals, size, seed)
    # Copies are kept, as far as they fit, for tuning tells copies from separate cases by counting.
    copies = np.ceil(found.counts * min(size / found.counts.sum(), 1)).astype(np.intp)
    order = np.argsort(found.rows.positions)
    order = np.repeat(order, copies[order])
    weights, labels = found.rows.weights / copies, found.keys >> _HASH_BITS
    growth = totals / np.maximum(np.bincount(labels, found.rows.weights, len(totals)), 1e-300)
    weights *= growth[labels] * found.rows.weights.sum() / totals.sum()
    return found.rows._replace(weights=weights).take(order), is_whole


def distinct(blocks: Blocks, totals: Array, size: int, seed: int) -> tuple[Distinct, bool]:
    """The rows that `draw` takes, with the weights that they have in the data."""
    quotas = np.ceil(size * np.maximum(totals / totals.sum(), _LEAST_SHARE / len(totals)))
    least = blocks.reduce(partial(_least_keys, seed, quotas), partial(_least_of_both, quotas))
    classes = least >> _HASH_BITS
    limits = np.zeros(len(totals), np.int64)
    limits[classes] = least  # The last of each class is its largest.
    found = Distinct.merged(blocks.reduce(partial(_below, seed, limits), add))
    is_whole = bool((np.bincount(classes, minlength=len(totals)) < quotas).all())
    return found, is_whole


def _least_keys(seed: int, quotas: Array, block: Block) -> Array:
    return _least_of_both(quotas, np.sort(keys(block, seed)), np.empty(0, np.int64))


def _least_of_both(quotas: Array, first: Array, second: Array) -> Array:
    both = np.sort(np.concatenate([first, second]), kind="stable")  # It merges sorted runs.
    both = both[np.diff(both, prepend=-1) > 0]
    starts = np.searchsorted(both, np.arange(len(quotas) + 1) << _HASH_BITS)
    ends = np.minimum(starts[1:], starts[:-1] + quotas.astype(np.intp))
    return np.concatenate([both[start:end] for start, end in zip(starts, ends, strict=False)])


def _below(seed: int, limits: Array, block: Block) -> list[Distinct]:
    found = keys(block, seed)
    rows = np.flatnonzero(found <= limits[found >> _HASH_BITS])
    return [Distinct.of(block.take(rows), found[rows])]
