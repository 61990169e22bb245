"""A sample of very many rows, drawn by their hashes, and so whatever their order or their blocks.

Equal rows are taken or left together, and a class with few distinct rows is taken whole. A heavy
row, which has much of its class's weight, is not left to luck.
"""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from polymargin import fingerprints
from polymargin.arrays import Array, run_starts
from polymargin.blocks import Block, Blocks, joined

_HASH_BITS = 52
# Every class may have this share of what it would if all were equally common.
_LEAST_SHARE = 1 / 8
# A row is heavy if its weight is worth this many of its class's places.
_HEAVY = 16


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

    def where(self, is_kept: Array) -> "Distinct":
        rows = np.flatnonzero(is_kept)
        return Distinct(self.rows.take(rows), self.keys[rows], self.counts[rows])


def keys(block: Block, seed: int = 0) -> Array:
    """A number that only equal rows share. Its top bits are the class."""
    is_regression = block.y.dtype.kind == "f"
    cells = np.column_stack([block.X, block.y]) if is_regression else block.X
    hashes = fingerprints.of(cells, seed)
    if block.unpenalized is not None:
        hashes ^= fingerprints.of(block.unpenalized, seed + 1)
    return (hashes >> (62 - _HASH_BITS)) + (0 if is_regression else block.y << _HASH_BITS)


def draw(blocks: Blocks, totals: Array, size: int, seed: int) -> tuple[Block, bool]:
    """About `size` rows in the caller's order, and whether no distinct row was left out.

    `totals` is each class's weight, whose share the rows keep. Together they have the same share of
    all the weight as of the distinct rows.
    """
    found, is_lucky, is_heavy, rates = _select(blocks, totals, size, seed)
    weights, labels = found.rows.weights, found.keys >> _HASH_BITS
    light, heavy = (np.bincount(labels, weights * s, len(totals)) for s in (~is_heavy, is_heavy))
    growth = np.divide(totals - heavy, light, np.ones(len(totals)), where=(rates < 1) & (light > 0))
    weights = weights * np.where(is_heavy, 1, np.maximum(growth, 1)[labels])
    weights *= (
        min(len(weights) / np.sum(1 / rates[labels[is_lucky]]), 1) if (rates < 1).any() else 1
    )
    # Copies are kept, as far as they fit, for tuning tells copies from separate cases by counting.
    copies = np.ceil(found.counts * min(size / found.counts.sum(), 1)).astype(np.intp)
    order = np.argsort(found.rows.positions)
    rows = found.rows._replace(weights=weights / copies).take(np.repeat(order, copies[order]))
    return rows, bool((rates == 1).all())


def distinct(blocks: Blocks, totals: Array, size: int, seed: int) -> tuple[Distinct, bool]:
    """The rows that `draw` takes by luck, with the weights that they have in the data."""
    found, is_lucky, _, rates = _select(blocks, totals, size, seed)
    return found.where(is_lucky), bool((rates == 1).all())


def _select(
    blocks: Blocks, totals: Array, size: int, seed: int
) -> tuple[Distinct, Array, Array, Array]:
    """The rows, which of them are lucky and which heavy, and each class's chance of luck."""
    quotas = np.ceil(size * np.maximum(totals / totals.sum(), _LEAST_SHARE / len(totals)))
    thresholds = _HEAVY * totals / quotas
    least, suspects, _ = blocks.reduce(
        partial(_Sketch.of, seed, quotas, thresholds), partial(_Sketch.merged, quotas)
    )
    classes = least >> _HASH_BITS
    limits = np.zeros(len(totals), np.int64)
    limits[classes] = least  # The last of each class is its largest.
    is_cut = np.bincount(classes, minlength=len(totals)) >= quotas
    rates = np.where(is_cut, (limits % 2**_HASH_BITS + 1) / 2**_HASH_BITS, 1.0)
    suspects = suspects[suspects > limits[suspects >> _HASH_BITS]]
    found = Distinct.merged(blocks.reduce(partial(_chosen, seed, limits, suspects), add))
    labels = found.keys >> _HASH_BITS
    is_lucky, is_heavy = found.keys <= limits[labels], found.rows.weights > thresholds[labels]
    is_kept = is_lucky | is_heavy
    return (
        found if is_kept.all() else found.where(is_kept),
        is_lucky[is_kept],
        is_heavy[is_kept],
        rates,
    )


class _Sketch(NamedTuple):
    """Each class's least keys, and Misra and Gries's summary, which has every heavy row."""

    least: Array
    suspects: Array
    loads: Array  # Lower bounds on their weights, in units of what is heavy.

    @classmethod
    def of(cls, seed: int, quotas: Array, thresholds: Array, block: Block) -> "_Sketch":
        order = np.argsort(found := keys(block, seed))
        found = found[order]
        return cls._cut(
            quotas, found, found, block.weights[order] / thresholds[found >> _HASH_BITS]
        )

    @classmethod
    def merged(cls, quotas: Array, first: "_Sketch", second: "_Sketch") -> "_Sketch":
        least, suspects, loads = map(np.concatenate, zip(first, second, strict=True))
        order = np.argsort(suspects, kind="stable")  # A stable sort merges sorted runs.
        return cls._cut(quotas, np.sort(least, kind="stable"), suspects[order], loads[order])

    @classmethod
    def _cut(cls, quotas: Array, least: Array, suspects: Array, loads: Array) -> "_Sketch":
        least = least[np.diff(least, prepend=-1) > 0]
        starts = np.searchsorted(least, np.arange(len(quotas) + 1) << _HASH_BITS)
        ends = np.minimum(starts[1:], starts[:-1] + quotas.astype(np.intp))
        least = np.concatenate([least[start:end] for start, end in zip(starts, ends, strict=False)])
        firsts, most = run_starts(suspects)[:-1], int(quotas.sum() / _HEAVY) + 1
        loads = np.add.reduceat(loads, firsts)
        if len(loads) > most:
            loads -= np.sort(loads)[-most - 1]
        return cls(least, suspects[firsts[loads > 0]], loads[loads > 0])


def _chosen(seed: int, limits: Array, suspects: Array, block: Block) -> list[Distinct]:
    found = keys(block, seed)
    rows = np.flatnonzero((found <= limits[found >> _HASH_BITS]) | is_among(found, suspects))
    return [Distinct.of(block.take(rows), found[rows])]


def is_among(keys: Array, ascending: Array) -> Array:
    if not len(ascending):
        return np.zeros(len(keys), bool)
    return np.asarray(ascending.take(np.searchsorted(ascending, keys), mode="clip") == keys)
