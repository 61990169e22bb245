"""Training rows that are visited a block at a time, wherever they are kept.

A task sees one block and returns something small, so arrays, memory maps and Dask collections all
serve the same solvers. Tasks may be pickled: they must hold only what they use.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar, final

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix

Result = TypeVar("Result")

_BLOCK_CELLS, _LEAST_ROWS, _MOST_ROWS = 2**18, 256, 2**13
# Runs of blocks are combined in order, so the number of threads cannot change a sum.
_RUNS = 16


class Block(NamedTuple):
    """Some rows. `y` holds labels or targets."""

    X: Matrix
    y: Array
    weights: Array
    positions: Any  # In the caller's data: an array, or a range.
    unpenalized: Array | None = None

    def take(self, rows: Array | slice) -> "Block":
        X, y, weights, positions, unpenalized = self
        if isinstance(positions, range) and not isinstance(rows, slice):
            positions = positions.start + rows
        else:
            positions = positions[rows]
        extra = None if unpenalized is None else unpenalized[rows]
        return Block(X[rows], y[rows], weights[rows], positions, extra)

    def weighed(self) -> "Block":
        """Without the rows of no weight."""
        return self if self.weights.all() else self.take(self.weights.nonzero()[0])


def joined(blocks: list[Block]) -> Block:
    X, y, weights, positions, extra = zip(*blocks, strict=True)
    return Block(
        sparse.vstack(X, "csr") if sparse.issparse(X[0]) else np.concatenate(X),
        np.concatenate(y),
        np.concatenate(weights),
        np.concatenate(positions),
        None if extra[0] is None else np.concatenate(extra),
    )


def added(first: Any, second: Any) -> Any:
    """Two tuples, summed part by part."""
    return tuple(mine + other for mine, other in zip(first, second, strict=True))


class Blocks(ABC):
    @abstractmethod
    def reduce(
        self, task: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = added
    ) -> Result:
        """`task` of every block, combined. Blocks have only rows of positive weight."""

    def map(self, convert: Callable[[Block], Block]) -> "Blocks":
        """These blocks, converted each time that they are visited."""
        return _Converted(self, convert)


@final
class LocalBlocks(Blocks):
    """Slices of arrays in this process, which are never copied whole."""

    def __init__(self, rows: Block, step: int | None = None) -> None:
        self._rows = rows
        width = rows.X.size // max(len(rows.y), 1)
        self._step = step or min(max(_BLOCK_CELLS // max(width, 1), _LEAST_ROWS), _MOST_ROWS)

    def reduce(
        self, task: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = added
    ) -> Result:
        def results(starts: range) -> Iterator[Result]:
            for start in starts:
                threads.stop_if_abandoned()
                yield task(self._rows.take(slice(start, start + self._step)).weighed())

        weights, step = self._rows.weights, self._step
        starts: Any = [at for at in range(0, len(weights), step) if weights[at : at + step].any()]
        length = -(-len(starts) // _RUNS)
        runs = [starts[first : first + length] for first in range(0, len(starts), length)]
        each: Any = threads.run if threads.count() > 1 else map  # Which holds one result at a time.
        return reduce(combine, each(lambda run: reduce(combine, results(run)), runs))


@final
class _Converted(Blocks):
    def __init__(self, source: Blocks, convert: Callable[[Block], Block]) -> None:
        self._source, self._convert = source, convert

    def reduce(
        self, task: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = added
    ) -> Result:
        return self._source.reduce(partial(_composed, task, self._convert), combine)


def _composed(
    task: Callable[[Block], Result], convert: Callable[[Block], Block], block: Block
) -> Result:
    return task(convert(block))
