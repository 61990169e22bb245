"""The command line's time and peak memory on a long file: `python -m benchmarks.command_line`."""

import os
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

FIT = "--target kind --model likelihood --kernel linear --alpha 1e-4 --out model"
PREDICT = "--probabilities --keep id --out predictions.csv"


def write(path: Path, n_rows: int) -> None:
    """An identifier, ten columns of numbers, one of text, and three classes."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)
    y, X = rng.integers(3, size=n_rows), rng.normal(size=(10, n_rows))
    X[0] += 2 * y
    columns = {"id": np.arange(n_rows)} | {f"x{i}": x.round(4) for i, x in enumerate(X)}
    columns["site"] = pa.array(["north", "south", "east", "west"]).take(
        rng.integers(4, size=n_rows)
    )
    columns["kind"] = pa.array(["a", "b", "c"]).take(y)
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def measure(command: str, folder: str) -> str:
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    arguments = [sys.executable, "-m", "polymargin", *command.split()]
    process = subprocess.Popen(arguments, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"polymargin {command} failed.")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main(sizes: list[int]) -> None:
    with TemporaryDirectory() as folder:
        print("help", measure("fit --help", folder))
        for n_rows in sizes:
            # In a process of its own, since a child's peak memory starts at its parent's.
            with get_context("spawn").Pool(1) as pool:
                pool.apply(write, (Path(folder, "data.csv"), n_rows))
            if n_rows <= 1_000_000:
                print(n_rows, "fit", measure(f"fit data.csv {FIT}", folder))
            print(n_rows, "predict", measure(f"predict model data.csv {PREDICT}", folder))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 1_000_000, 4_000_000])
