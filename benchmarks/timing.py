"""Timing, in Python and in R, and tables of the results."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HAS_R = shutil.which("Rscript") is not None
_R_INPUTS = """
suppressMessages(library({package}))
for (file in Sys.glob("*.csv")) assign(sub(".csv", "", file), read.csv(file))
for (file in Sys.glob("*.bin"))
    assign(sub(".bin", "", file), readBin(file, "double", file.size(file) / 8))
"""
_R_TIMING = """
{setup}
times <- c()
while (length(times) < 4 && sum(times) < 5)
    times <- c(times, system.time(model <- suppressWarnings({fit}))[["elapsed"]])
cat(if (length(times) > 1) median(times[-1]) else times, "\\n")
write.table({answer}, row.names = FALSE, col.names = FALSE)
"""


class Entry(NamedTuple):
    """One contestant's time, and the quality of its answer."""

    seconds: float
    quality: str


class Contest(NamedTuple):
    """Ours, and each peer's."""

    job: str
    ours: Entry
    peers: dict[str, Entry]


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    """The median of runs that fill a second, at least three, after a warm-up.

    A first run of over five seconds stands alone: warming up would not change it.
    """
    time.sleep(0.3)  # Let the previous contestant's threads stop spinning.
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 1:
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
        if len(times) == 1 and times[0] > 5:
            return times[0], result
    return median(times[1:]), result


def timed_in_r(
    package: str, fit: str, answer: str, inputs: dict[str, Any], setup: str = ""
) -> tuple[float, np.ndarray]:
    """The time of `model <- fit` alone, and the numbers that `answer` then gives."""
    return run_r(package, _R_TIMING.format(setup=setup, fit=fit, answer=answer), inputs)


def run_r(package: str, code: str, inputs: dict[str, Any]) -> tuple[float, np.ndarray]:
    """The number on the first line that the code prints, and those below it."""
    script = _R_INPUTS.format(package=package) + code
    with tempfile.TemporaryDirectory() as folder:
        for name, value in inputs.items():
            if isinstance(value, pd.DataFrame):
                value.to_csv(Path(folder, f"{name}.csv"), index=False)
            else:
                np.ascontiguousarray(value, float).tofile(Path(folder, f"{name}.bin"))
        # A job with threads of its own is slowed down by those of BLAS.
        limits = os.environ | ({"OPENBLAS_NUM_THREADS": "1"} if "nthreads" in code else {})
        Path(folder, "job.R").write_text(script)
        first, *lines = subprocess.check_output(
            ["Rscript", "job.R"], cwd=folder, env=limits, text=True
        ).splitlines()
    return float(first), np.loadtxt(lines)


def in_child(action: Callable[[], Any], limit: float | None = None) -> Any:
    """The result of `action` in a process of its own, or None if it takes longer than `limit`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        os.setpgrp()  # So that R is stopped with it.
        sender.send(action())

    (child := context.Process(target=work)).start()
    sender.close()
    if receiver.poll(limit):
        return receiver.recv()
    os.killpg(child.pid, signal.SIGKILL)
    return None


def within_limit(action: Callable[[], tuple[float, Any]], ours: float) -> tuple[float, Any]:
    """A peer's timed result, or a time limit and None. The limit is over twice our own time."""
    limit = max(20.0, np.ceil(2.2 * ours))
    return in_child(action, limit + 8) or (limit, None)  # The rest is for handing over the data.


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def show(suite: str, target: str, contests: Iterable[tuple[str, Contest]]) -> None:
    print(f"\n### {suite} (target: {target})\n")
    print("| data | job | ours | peers | speed-up | our quality | fastest peer's |")
    print("| --- " * 7 + "|")
    for name, (title, ours, peers) in contests:
        fastest = min(peers.values(), default=Entry(np.nan, ""))
        times = ", ".join(
            f"{peer} {'over ' * (entry.quality == 'stopped')}{duration(entry.seconds)}"
            for peer, entry in peers.items()
        )
        speed_up = fastest.seconds / ours.seconds
        ratio = f"**{speed_up:.{2 if speed_up < 1 else 1}f}×**" if peers else ""
        cells = name, title, duration(ours.seconds), times, ratio, ours.quality, fastest.quality
        print("| " + " | ".join(cells) + " |", flush=True)
