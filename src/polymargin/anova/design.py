"""The terms side by side: raw columns, which are sparse, and features, which carry the penalty.

Coefficients have a line for each of the q functions. A matrix over them is flattened by function
and then by feature.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from polymargin import threads
from polymargin.anova.runs import RUN, Runs
from polymargin.anova.terms import CONSTANT, Piece, Term
from polymargin.arrays import Array
from polymargin.blocks import Block, Blocks, LocalBlocks, added

_BLOCK_RUNS, _MOST_BLOCK_ROWS = 2**19, 2**14


def _slices(lengths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


class Design:
    """The constant, and then the given terms."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = [CONSTANT, *terms]
        self.spans = _slices([sum(term.ranks) for term in self.terms])  # Of features, by term.
        self._raw_spans = _slices([len(term.mixing) for term in self.terms])
        self._run_spans = _slices([term.n_runs for term in self.terms])
        self.n_features, self.n_runs = self.spans[-1].stop, self._run_spans[-1].stop
        self.width = self._raw_spans[-1].stop + RUN - 1

    @cached_property
    def pieces(self) -> list[tuple[Piece, slice]]:
        """Each piece that has features, but for the constant, with its span of them."""
        pieces = [piece for term in self.terms for piece in term.pieces]
        spans = _slices([rank for term in self.terms for rank in term.ranks])
        pairs = zip(pieces[1:], spans[1:], strict=True)
        return [(piece, span) for piece, span in pairs if span.stop > span.start]

    def blocks(self, n_rows: int, *, is_shared: bool = True) -> list[slice]:
        step = min(max(_BLOCK_RUNS // self.n_runs, 256), _MOST_BLOCK_ROWS)
        n_blocks = max(-(-n_rows // step), 1 + (is_shared and n_rows * self.n_runs**2 > 2**18))
        return _slices([(n_rows + index) // n_blocks for index in range(n_blocks)])

    def runs(self, X: Array) -> Runs:
        starts = np.empty((len(X), self.n_runs), np.int32)
        values = np.empty((len(X), self.n_runs, RUN))
        for term, span, raw in zip(self.terms, self._run_spans, self._raw_spans, strict=True):
            term.fill(X, starts[:, span], values[:, span])
            starts[:, span] += raw.start
        return Runs(starts, values, self.width)

    def features(self, X: Array) -> Array:
        """Dense."""
        runs, raw = self.runs(X), np.zeros((len(X), self.width))
        cells = np.arange(len(X))[:, None, None], runs.starts[:, :, None] + np.arange(RUN)
        np.add.at(raw, cells, runs.values)
        return self.from_raw(raw)

    def values(self, X: Array, coef: Array) -> Array:
        """features(X) @ coef′."""
        raw = self.to_raw(coef)
        parts = threads.run(lambda rows: self.runs(X[rows]).matvec(raw), self.blocks(len(X)))
        return np.concatenate(parts)

    def to_raw(self, coef: Array) -> Array:
        """Coefficients, along the last axis, of the raw columns."""
        raw = np.zeros((*coef.shape[:-1], self.width))
        for term, span, raw_span in zip(self.terms, self.spans, self._raw_spans, strict=True):
            raw[..., raw_span] = coef[..., span] @ term.mixing.T
        return raw

    def from_raw(self, raw: Array) -> Array:
        """The transpose of `to_raw`."""
        pairs = zip(self.terms, self._raw_spans, strict=True)
        return np.concatenate([raw[..., span] @ term.mixing for term, span in pairs], axis=-1)

    def matrix(self, half_grams: Array, q: int) -> Array:
        """The matrix over coefficients, from `Runs.half_grams` for each pair of functions."""
        halves = self.from_raw(self.from_raw(np.ascontiguousarray(half_grams)).mT)
        matrix = np.empty((q, self.n_features, q, self.n_features))
        for a, b, block in zip(*np.triu_indices(q), halves + halves.mT, strict=True):
            matrix[a, :, b] = matrix[b, :, a] = block
        return matrix.reshape(q * self.n_features, -1)

    def raw_matrices(self, matrix: Array) -> Array:
        """What `Runs.forms` needs of a symmetric matrix over coefficients."""
        q = len(matrix) // self.n_features
        first, second = np.triu_indices(q)
        blocks = matrix.reshape(q, self.n_features, q, -1)[first, :, second]
        return self.to_raw(self.to_raw((blocks + blocks.mT) / 2).mT)


def in_blocks(rows: Block) -> Blocks:
    """Larger ones than a solver's, for each has Python's overhead once for every term."""
    return LocalBlocks(rows, min(max(_BLOCK_RUNS // rows.X.shape[1], 256), _MOST_BLOCK_ROWS))


class Rows:
    """Training rows in blocks, of which the first keep their runs, within `max_memory`."""

    def __init__(self, design: Design, blocks: Blocks, n_rows: int, max_memory: int) -> None:
        self.design, self._blocks = design, blocks
        n_kept = max_memory // ((8 * RUN + 4) * design.n_runs)
        self._reader = _Reader(design, n_rows <= _MOST_BLOCK_ROWS, n_kept, {})

    def total(self, task: Callable[[Runs, Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sums over blocks of what `task` gives. It may be pickled, so must not hold rows."""
        return self._blocks.reduce(partial(self._reader.total, task))


@dataclass(frozen=True)
class _Reader:
    design: Design
    is_alone: bool  # Whether there is only one block, which threads must then share.
    n_kept: int
    kept: dict[int, Runs]  # By the position of the first row.

    def total(self, task: Callable[[Runs, Block], tuple[Any, ...]], block: Block) -> Any:
        def sums(rows: slice) -> tuple[Any, ...]:
            threads.stop_if_abandoned()
            return task(self._runs(part := block.take(rows)), part)

        def add_up(slices: list[slice]) -> Any:
            return reduce(added, map(sums, slices))

        slices = self.design.blocks(len(block.y), is_shared=self.is_alone)
        count = min(threads.count(), len(slices)) if self.is_alone else 1
        return reduce(added, threads.run(add_up, [slices[first::count] for first in range(count)]))

    def _runs(self, block: Block) -> Runs:
        runs = self.kept.get(block.positions[0]) or self.design.runs(block.X)
        if block.positions[-1] < self.n_kept:
            self.kept[block.positions[0]] = runs
        return runs
