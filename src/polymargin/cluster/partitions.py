"""X's partitions, each with its stretch of y and the weights, and passes over them."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, NamedTuple, final

import dask
import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from scipy import sparse

from polymargin import tables, threads
from polymargin.arrays import Array
from polymargin.blocks import Block, Blocks, LocalBlocks, Result, added
from polymargin.cluster import graphs


class Part(NamedTuple):
    """Some rows, as the caller gave them."""

    X: Any
    given: dict[str, Any]  # By the argument's name: a value for each row, or one for all.
    start: int


@dataclass(frozen=True)
class _Recipe:
    """How to make one `Part`."""

    start: int
    length: int
    X: Hashable
    cuts: dict[str, list[tuple[Hashable, slice]]]
    constants: dict[str, Any]

    @property
    def keys(self) -> list[Hashable]:
        return list(
            dict.fromkeys([self.X, *(key for cuts in self.cuts.values() for key, _ in cuts)])
        )

    def part(self, values: dict[Hashable, Any]) -> Part:
        if values[self.X].shape[0] != self.length:
            raise ValueError("X's partitions change length from pass to pass. Persist or store X.")
        given = {
            name: stacked([getattr(values[key], "iloc", values[key])[rows] for key, rows in cuts])
            for name, cuts in self.cuts.items()
        }
        return Part(values[self.X], self.constants | given, self.start)


class Partitions:
    """Rows are paired by position, however each argument is partitioned."""

    def __init__(self, X: Any, wanted: Collection[str] | None = None, **given: Any) -> None:
        self._given = given
        lazy = {"X": graphs.table(X, wanted)}
        lazy |= {name: values for name, values in given.items() if tables.is_dask(values)}
        self.template = lazy["X"]._meta  # X's columns, with no rows.
        self.width = lazy["X"].shape[1]
        self._lazy = graphs.pieces(lazy)
        self._lengths = graphs.lengths(self._lazy)
        self.n_rows = int(sum(self._lengths["X"]))
        if not self.n_rows * self.width:
            raise ValueError(f"X is empty: it has {self.n_rows} rows and {self.width} columns.")
        for name, values in given.items():
            if name in lazy:
                self._check_length(name, sum(self._lengths[name]))
            elif np.ndim(values) > 0:
                self._check_length(name, len(values))

    def _check_length(self, name: str, length: int) -> None:
        if length != self.n_rows:
            raise ValueError(
                f"{name} must have one value for each of the {self.n_rows} rows of X; it has "
                f"{length}."
            )

    def collect(self) -> Part:
        """All the rows, in this process."""
        whole = _joined(self.reduce(_alone, add))
        lazy = {name: whole.given[name] for name in self._lazy if name != "X"}
        return whole._replace(given=self._given | lazy)

    def take(self, positions: Array) -> Part:
        """The rows at these positions, which ascend."""
        return _joined(self.reduce(partial(_taken, positions), add))

    def reduce(
        self, task: Callable[[Part], Result | None], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """`task` of every partition that has rows, combined in a tree. None is no result."""
        shared, recipes = self._plan
        # Being one node of the graph, the task goes once to each worker.
        job, name = graphs.fresh("job"), graphs.fresh("pass")
        graph = shared | {job: DataNode(job, _Job(task, combine))}
        keys = [(name, index) for index in range(len(recipes))]
        for key, (recipe, own) in zip(keys, recipes, strict=True):
            inputs = (TaskRef(source) for source in recipe.keys if source not in own.graph)
            graph[key] = Task(key, _Job.visit, TaskRef(job), recipe, own, *inputs)
        return graphs.value(graph, graphs.tree(graph, keys, _Job.merge, TaskRef(job)))

    @cached_property
    def _plan(self) -> "tuple[graphs.Graph, list[tuple[_Recipe, _Reading]]]":
        """Where it can, a task reads its own rows. They then neither travel nor wait in memory."""
        lazy, lengths, constants = dict(self._lazy), dict(self._lengths), {}
        for name, values in self._given.items():
            if name not in lazy and np.ndim(values) > 0:
                chunks = (tuple(lengths["X"]), *np.shape(values)[1:])
                lazy |= graphs.pieces({name: da.from_array(np.asarray(values), chunks, name=False)})
                lengths[name] = lengths["X"]
            elif name not in lazy:
                constants[name] = values
        lazy = graphs.settled(lazy, self.n_rows)
        recipes = list(_recipes(lazy, lengths, constants))
        held: graphs.Graph = {}
        unread: graphs.Graph = {}
        for rows in lazy.values():
            (held if rows.is_held else unread).update(rows.graph)
        if (own := graphs.separated(unread, [recipe.keys for recipe in recipes])) is None:
            held, own = held | unread, [{}] * len(recipes)
        return held, list(zip(recipes, map(_Reading, own), strict=True))


def _recipes(
    lazy: dict[str, graphs.Pieces], lengths: dict[str, list[int]], constants: dict[str, Any]
) -> Iterator[_Recipe]:
    keys = {name: rows.keys for name, rows in lazy.items()}
    edges = {name: np.cumsum([0, *lengths[name]]) for name in lazy}

    def cuts(name: str, start: int, stop: int) -> list[tuple[Hashable, slice]]:
        own = edges[name]
        return [
            (keys[name][index], slice(max(start - own[index], 0), stop - own[index]))
            for index in range(own.searchsorted(start, "right") - 1, own.searchsorted(stop))
            if lengths[name][index]
        ]

    for key, start, length in zip(keys["X"], edges["X"].tolist(), lengths["X"], strict=False):
        if length:
            others = {name: cuts(name, start, start + length) for name in lazy if name != "X"}
            yield _Recipe(start, length, key, others, constants)


@dataclass(frozen=True)
class _Reading:
    """A graph that runs inside one task, and which the scheduler does not look into."""

    graph: graphs.Graph

    def values(self, keys: list[Hashable], inputs: tuple[Any, ...]) -> dict[Hashable, Any]:
        own = [key for key in keys if key in self.graph]
        others = [key for key in keys if key not in self.graph]
        values = dask.core.get(self.graph, own) if own else ()
        return dict(zip([*own, *others], [*values, *inputs], strict=True))


@dataclass(frozen=True)
class _Job:
    task: Callable[[Part], Any]
    combine: Callable[[Any, Any], Any]

    def visit(self, recipe: _Recipe, reading: _Reading, *inputs: Any) -> Any:
        part = recipe.part(reading.values(recipe.keys, inputs))
        try:
            with one_thread():
                return self.task(part)
        except ValueError as fault:
            fault.add_note(f"This is in the partition that starts at row {part.start}.")
            raise

    def merge(self, *results: Any) -> Any:
        found = [result for result in results if result is not None]
        return reduce(self.combine, found) if found else None


@contextmanager
def one_thread() -> Iterator[None]:
    """Dask already runs a task on every core."""
    with threads.limit(1), threads.serial_blas:
        yield


def stacked(pieces: list[Any]) -> Any:
    """Arrays, frames or series, end to end."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    if sparse.issparse(pieces[0]):
        return sparse.vstack(pieces, "csr")
    from dask.dataframe.dispatch import concat  # It needs pandas, which arrays do without.

    return concat(pieces)


def _joined(parts: list[Part]) -> Part:
    given = {
        name: stacked([part.given[name] for part in parts]) if np.ndim(values) else values
        for name, values in parts[0].given.items()
    }
    return Part(stacked([part.X for part in parts]), given, 0)


def _alone(part: Part) -> list[Part]:
    return [part]


def _taken(positions: Array, part: Part) -> list[Part] | None:
    first, last = positions.searchsorted([part.start, part.start + len(part.X)])
    if first == last:
        return None
    rows = positions[first:last] - part.start
    given = {name: tables.take(v, rows) if np.ndim(v) else v for name, v in part.given.items()}
    return [Part(tables.take(part.X, rows), given, 0)]


@final
class DaskBlocks(Blocks):
    """A worker `read`s a partition as one large block, and visits that as it would any array."""

    def __init__(self, partitions: Partitions, read: Callable[[Part], Block]) -> None:
        self._partitions, self._read = partitions, read

    def reduce(
        self, task: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = added
    ) -> Result:
        return self._partitions.reduce(partial(_in_blocks, self._read, task, combine), combine)


def _in_blocks(
    read: Callable[[Part], Block],
    task: Callable[[Block], Result],
    combine: Callable[[Result, Result], Result],
    part: Part,
) -> Result | None:
    rows = read(part)
    return LocalBlocks(rows).reduce(task, combine) if rows.weights.any() else None
