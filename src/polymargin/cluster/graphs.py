"""Collections as one graph of tasks, with a key for each run of rows."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import dask
import numpy as np
from dask.base import collections_to_expr, get_scheduler
from dask.core import flatten
from dask.delayed import Delayed
from dask.optimization import cull
from dask.task_spec import Task, TaskRef

Graph = dict[Hashable, Any]

_FAN_IN = 8
_BYTES_PER_RECIPE = 4096  # More than it takes to say where a partition is read from.


def fresh(purpose: str) -> str:
    """A name that no other task has. Hashing the arguments would cost more than it saved."""
    return f"polymargin-{purpose}-{uuid4().hex}"


def is_frame(collection: Any) -> bool:
    return hasattr(collection, "divisions")


def table(X: Any, wanted: Collection[str] | None) -> Any:
    """X, if it is one. A frame keeps only the `wanted` columns that it has."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError("X must be a Dask frame, or a Dask array with two axes.")
    if is_frame(X):
        kept = [name for name in X.columns if wanted is None or str(name) in wanted]
        return X[kept] if 0 < len(kept) < len(X.columns) else X
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: call compute_chunk_sizes() on it.")
    return X


class Pieces(NamedTuple):
    """A collection's partitions, each of whole rows."""

    graph: Graph
    keys: list[Hashable]
    lengths: list[int] | None

    @property
    def is_held(self) -> bool:
        """Whether it starts from results that workers hold."""
        needed = (key for node in self.graph.values() for key in getattr(node, "dependencies", ()))
        has_futures = any(isinstance(node, TaskRef) for node in self.graph.values())
        return has_futures or not all(key in self.graph for key in needed)


def pieces(collections: Mapping[str, Any]) -> dict[str, Pieces]:
    """Optimised together, or X and y would each be read, and shuffled, on their own."""
    frames = {name: rows for name, rows in collections.items() if is_frame(rows)}
    arrays = {
        name: rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
        for name, rows in collections.items()
        if name not in frames
    }
    found = {}
    for kind in filter(None, (frames, arrays)):
        # Tuning would merge partitions, though their size was chosen to fit the workers.
        with dask.config.set({"optimization.tune.active": False}):
            together = collections_to_expr(list(kind.values())).optimize()
        graph = dict(together.__dask_graph__())
        for (name, rows), nested in zip(kind.items(), together.__dask_keys__(), strict=True):
            keys, is_known = list(flatten(nested)), name in arrays and not np.isnan(rows.shape[0])
            known = list(rows.chunks[0]) if is_known else None
            found[name] = Pieces(cull(graph, keys)[0], keys, known)
    return found


def value(graph: Graph, key: Hashable) -> Any:
    return Delayed(key, graph).compute(optimize_graph=False)


def lengths(collections: Mapping[str, Pieces]) -> dict[str, list[int]]:
    """Of each one's partitions. Those that Dask does not know are counted, in one pass."""
    found = {name: list(rows.lengths or ()) for name, rows in collections.items()}
    graph: Graph = {}
    keys: list[Hashable] = []
    prefix = fresh("length")
    for name, rows in collections.items():
        if rows.lengths is None:
            graph |= rows.graph
            for source in rows.keys:
                keys.append(key := (prefix, len(keys)))
                graph[key] = Task(key, _length, name, TaskRef(source))
    for name, length in value(graph, tree(graph, keys, _listed)) if keys else ():
        found[name].append(length)
    return found


def _length(name: str, partition: Any) -> list[tuple[str, int]]:
    return [(name, partition.shape[0])]


def _listed(*lists: list[Any]) -> list[Any]:
    return reduce(list.__add__, lists)


def tree(graph: Graph, keys: Sequence[Hashable], merge: Callable[..., Any], *shared: Any) -> Any:
    """Add tasks that merge these keys' values in order, a few at a time. Gives the last's key."""
    while len(keys) > 1:
        groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
        name = fresh("combine")
        keys = [(name, index) for index in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            graph[key] = Task(key, merge, *shared, *map(TaskRef, group))
    return keys[0]


def settled(collections: Mapping[str, Pieces], n_rows: int) -> dict[str, Pieces]:
    """Those whose graphs carry the rows themselves are sent to the workers now, and only once.

    They go as tasks, which the scheduler can run again if a worker is lost.
    """
    found, client = dict(collections), getattr(get_scheduler(), "__self__", None)
    for name, rows in collections.items() if hasattr(client, "scatter") else ():
        most = max(n_rows, _BYTES_PER_RECIPE * len(rows.keys))
        if not rows.is_held and _size(rows.graph) > most:
            futures = client.get(rows.graph, rows.keys, sync=False)  # type: ignore[union-attr]
            found[name] = rows._replace(graph=dict(zip(rows.keys, futures, strict=True)))
    return found


def _size(graph: Graph) -> int:
    buffers: list[Any] = []
    pickled = cloudpickle.dumps(graph, protocol=5, buffer_callback=buffers.append)
    return len(pickled) + sum(memoryview(buffer).nbytes for buffer in buffers)


def separated(graph: Graph, needs: Sequence[list[Hashable]]) -> list[Graph] | None:
    """For each list of keys, the part of the graph that makes those it has, if no parts overlap."""
    parts: list[Graph] = []
    seen: set[Hashable] = set()
    for keys in needs:
        parts.append(cull(graph, [key for key in keys if key in graph])[0])
        if not seen.isdisjoint(parts[-1]):
            return None
        seen.update(parts[-1])
    return parts
