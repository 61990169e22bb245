"""A model's answers for the rows of a Dask collection, as a Dask array."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from polymargin.arrays import Array
from polymargin.cluster import graphs
from polymargin.cluster.partitions import one_thread


def lazily(
    answer: Callable[[Any], Array], X: Any, wanted: Collection[str] | None, example: Array
) -> da.Array:
    """With a chunk for each partition of X. `example` is the answer for any row."""
    rows = graphs.pieces({"X": graphs.table(X, wanted)})["X"]
    job, name = graphs.fresh("model"), graphs.fresh("answer")
    graph = rows.graph | {job: DataNode(job, _Answering(answer, example[:0]))}
    for index, source in enumerate(rows.keys):
        key = (name, index, *[0] * (example.ndim - 1))
        graph[key] = Task(key, _Answering.__call__, TaskRef(job), TaskRef(source))
    lengths = tuple(rows.lengths or [np.nan] * len(rows.keys))
    return da.Array(graph, name, (lengths, *((n,) for n in example.shape[1:])), meta=example[:0])


@dataclass(frozen=True)
class _Answering:
    answer: Callable[[Any], Array]
    empty: Array

    def __call__(self, partition: Any) -> Array:
        with one_thread():
            return self.answer(partition) if partition.shape[0] else self.empty
