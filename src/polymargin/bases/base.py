"""What a solver may ask of the training rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, run_starts
from polymargin.bases.simd import LINE_BYTES, VECTOR_BYTES

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_CENTRE_ROWS = 64
_FEW_ROWS = 1000
# Multiply-adds in one task: enough to repay waking a thread, few enough to answer Ctrl-C.
_LEAST_WORK, MOST_WORK = 15 * 10**6, 2 * 10**9


class Centre(NamedTuple):
    """The mean, in feature space, of rows spread evenly through the data."""

    kernel: Array  # With each row.
    squared_norm: float
    squared_distances: Array  # From each row.


class SparseCoef(NamedTuple):
    """Coefficients without their zeros: with many classes, a row touches few margins."""

    centres: Array
    starts: Array  # By centre: its first entry.
    outputs: Array
    values: Array

    @classmethod
    def of(cls, centres: Array, coef: Array, dtype: Any) -> "SparseCoef":
        entries = np.flatnonzero(coef.ravel() != 0)
        lines, outputs = np.divmod(entries, coef.shape[1])
        starts = run_starts(lines)
        return cls(
            centres[lines[starts[:-1]]], starts, outputs, coef.ravel()[entries].astype(dtype)
        )


class Basis(ABC):
    """The kernel matrix K of the training rows, which need not be stored."""

    diagonal: Array
    rounding: Array  # By row: the error of its entries in float32.
    entry_work: int  # What one entry costs, in multiply-adds.
    cache: Array | None = None  # All of K in float32, with `padded` lines, if it is kept.

    @abstractmethod
    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        """out += K[rows, centres] @ coef, where `dtype` is the least precision that will do."""

    @abstractmethod
    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        """Start the lines of `out` with K[centres, rows], `padded` with finite values."""

    def product(self, coef: Array, dtype: Any, rows: Array | None = None) -> Array:
        """K[rows, rows] @ coef."""
        out = np.zeros(coef.shape)
        self.add_product(np.arange(len(coef)) if rows is None else rows, coef, out, dtype, rows)
        return out

    def block(self, centres: Array, rows: Array, dtype: Any = np.float64) -> Array:
        """K[centres, rows]."""
        width = padded(len(rows), dtype)
        out = aligned_empty(len(centres) * width, dtype).reshape(len(centres), width)
        if out.size:
            self.fill(centres, rows, out)
        return out[:, : len(rows)]

    def fill_blocks(self, blocks: Sequence[tuple[Array, Array]]) -> None:
        """For each (rows, out), write K[rows, rows] into `out`, on all threads."""
        sizes = [len(rows) ** 2 for rows, _ in blocks]
        total = sum(sizes) or 1
        n_tasks = _n_tasks(total * self.entry_work)
        pieces = [
            (rows[part], rows, out[part])
            for (rows, out), size in zip(blocks, sizes, strict=True)
            for part in _runs(len(rows), math.ceil(n_tasks * size / total), out.dtype)
        ]
        # Many small blocks are still too little work to repay waking a thread.
        batches = [[piece] for piece in pieces] if n_tasks > 1 else [pieces]
        threads.run(lambda batch: [self.fill(*piece) for piece in batch], batches)

    @property
    def float32_pays(self) -> bool:
        """On few rows it saves little, and a second precision is a second compilation."""
        return len(self.diagonal) > _FEW_ROWS

    @cached_property
    def float32_is_safe(self) -> bool:
        """A kernel that is nearly constant, or huge, has no digits left in float32 once centred."""
        spread = self.centre.squared_distances.mean()
        return bool(np.median(self.rounding) < 1e-4 * spread and 1e-20 < spread < 1e20)

    def product_work(self, n_rows: int, n_outputs: int) -> float:
        """What `product` costs, in multiply-adds."""
        return n_rows**2 * (self.entry_work + n_outputs)

    @cached_property
    def idle_buffers(self) -> list[Array]:
        """Memory that solvers have finished with, for the next fold or alpha."""
        return []

    @cached_property
    def centre(self) -> Centre:
        n_rows = len(self.diagonal)
        sample = np.arange(0, n_rows, -(-n_rows // _CENTRE_ROWS))
        kernel = np.zeros(n_rows)
        mean = np.full((len(sample), 1), 1 / len(sample))
        self.add_product(sample, mean, kernel.reshape(-1, 1), np.float64)
        norm = float(kernel[sample].mean())
        return Centre(kernel, norm, np.maximum(self.diagonal - 2 * kernel + norm, 0))


def padded(length: Any, dtype: Any) -> Any:
    """`length` rounded up to whole vectors."""
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    return -(-length // lanes) * lanes


def aligned_empty(size: int, dtype: Any) -> Array:
    """An array that starts on a cache line, without which each vector load costs two."""
    itemsize = np.dtype(dtype).itemsize
    array = np.empty(size + LINE_BYTES // itemsize, dtype)
    start = -array.__array_interface__["data"][0] % LINE_BYTES // itemsize
    return array[start : start + size]


def tasks(n_lines: int, work_per_line: int, dtype: Any) -> list[slice]:
    """Split lines into runs of whole vectors, to share between threads."""
    return _runs(n_lines, _n_tasks(n_lines * work_per_line), dtype)


def _n_tasks(work: int) -> int:
    """A multiple of the threads, so that they end together."""
    n_threads = min(threads.count(), work // _LEAST_WORK) or 1
    # Long work is cut finer, so that a thread that joins late still gets a share.
    n_turns = 4 if n_threads > 1 and work > 16 * n_threads * _LEAST_WORK else 1
    return int(n_threads * max(n_turns, -(-work // (n_threads * MOST_WORK))))


def _runs(n_lines: int, n_tasks: int, dtype: Any) -> list[slice]:
    step = padded(max(-(-n_lines // max(n_tasks, 1)), 1), dtype)
    return [slice(start, start + step) for start in range(0, n_lines, step)]
