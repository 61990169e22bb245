"""Fits on two worker processes, to rows that are larger than their memory.

    python -m benchmarks.cluster [ROWS] [MODEL ...]

Each is compared with the same fit to a memory map of the same file. One worker is killed in the
middle of the last. Bytes are all that cross the loopback interface, so run it on an idle machine.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from sklearn.base import clone

from polymargin import AnovaClassifier, LikelihoodClassifier
from polymargin.cluster import Partitions

WIDTH, PARTITION_ROWS, WORKER_BYTES = 20, 250_000, 700 * 10**6
MODELS = {
    "linear": LikelihoodClassifier(kernel="linear"),
    "kernel": LikelihoodClassifier(n_basis=200, alpha=1e-5),
    "anova": AnovaClassifier("x0 + x1 + x2 + x3"),
    "killed": LikelihoodClassifier(kernel="linear"),
}


def write(path: Path, n_rows: int) -> np.ndarray:
    """Rows of normal columns, followed by one of three classes. Gives a map of the file."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(n_rows // PARTITION_ROWS):
            rows = rng.standard_normal((PARTITION_ROWS, WIDTH + 1))
            score = rows[:, 0] + np.sin(2 * rows[:, 1]) + rows[:, 2] ** 2 / 2 + rows[:, -1]
            rows[:, -1] = np.digitize(score, [-0.2, 1.2])
            rows.tofile(file)
    return np.memmap(path, np.float64, "r").reshape(-1, WIDTH + 1)


def _read(path: Path, block_id: tuple[int, ...]) -> np.ndarray:
    count = PARTITION_ROWS * (WIDTH + 1)
    return np.fromfile(path, count=count, offset=8 * count * block_id[0]).reshape(-1, WIDTH + 1)


def _sent() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return int(next(found for name, found in counters.items() if name.startswith("lo")).bytes_sent)


@contextmanager
def watched(victim: int | None) -> Iterator[list[tuple[float, int]]]:
    """The seconds and bytes of each pass. The process `victim` is killed during the sixth."""
    passes: list[tuple[float, int]] = []
    reduce = Partitions.reduce

    def measured(*arguments: Any) -> Any:
        if victim is not None and len(passes) == 5:
            threading.Timer(passes[-1][0] / 2, psutil.Process(victim).kill).start()
        start, sent = time.perf_counter(), _sent()
        result = reduce(*arguments)
        passes.append((time.perf_counter() - start, _sent() - sent))
        return result

    with patch.object(Partitions, "reduce", measured):
        yield passes


def contest(name: str, client: Client, lazy: da.Array, mapped: np.ndarray) -> list[str]:
    workers, start = set(client.run(os.getpid).values()), time.perf_counter()
    with watched(min(workers) if name == "killed" else None) as passes:
        model = clone(MODELS[name]).fit(lazy[:, :-1], lazy[:, -1].astype(int))
    middle = time.perf_counter()
    expected = clone(model).fit(mapped[:, :-1], mapped[:, -1].astype(int))
    end, some = time.perf_counter(), np.array(mapped[:10_000, :-1])
    gap = np.abs(model.predict_proba(some) - expected.predict_proba(some)).max()
    seconds, sizes = zip(*passes, strict=True)
    return [
        name,
        f"{middle - start:.1f} s",
        f"{middle - start - sum(seconds):.1f} s",
        str(len(passes)),
        f"{sum(seconds) / len(passes):.2f} s",
        f"{median(sizes) / 1e6:.2f} MB",
        f"{sum(sizes) / 1e6:.0f} MB",
        f"{end - middle:.1f} s",
        f"{gap:.0e}",
        str(len(workers - set(client.run(os.getpid).values()))),
    ]


def main(n_rows: int, names: list[str]) -> None:
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_BYTES}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port.
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        mapped = write(path := Path(folder, "rows"), n_rows)
        chunks = (PARTITION_ROWS,) * (len(mapped) // PARTITION_ROWS), (WIDTH + 1,)
        lazy = da.map_blocks(partial(_read, path), chunks=chunks, meta=np.empty((0, 0)))
        print(
            f"{mapped.nbytes / 1e9:.2f} GB of rows; {2 * WORKER_BYTES / 1e9} GB for the workers\n"
        )
        titles = "model, fit, outside passes, passes, mean pass, median sent, all sent, memory map"
        print("| " + titles.replace(",", " |") + " | difference | workers lost |")
        print("| --- " * 10 + "|")
        for name in names:
            print("| " + " | ".join(contest(name, client, lazy, mapped)) + " |", flush=True)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 10**7, sys.argv[2:] or list(MODELS))
