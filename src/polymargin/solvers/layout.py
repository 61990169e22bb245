"""Where a working set's kernel lies in memory. `ascent.Subproblem` explains slots and blocks."""

from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.base import Basis, aligned_empty, padded

# A block of more than this share of the rows takes longer to copy from a cache than it saves.
_LARGEST_COPY = 0.08


class Workspace:
    """Memory for blocks. Pages cost most when first touched, so solves on a basis pass it on."""

    def __init__(self, basis: Basis, capacity: int) -> None:
        self._idle, self.capacity, self._buffer = (
            basis.idle_buffers,
            capacity,
            np.empty(0, np.uint8),
        )

    def __enter__(self) -> Self:
        with suppress(IndexError):
            if len(buffer := self._idle.pop()) <= self.capacity:
                self._buffer = buffer
        return self

    def __exit__(self, *_: object) -> None:
        self._idle.append(self._buffer)

    def reserve(self, nbytes: int) -> Array:
        """At least so many bytes, and room to grow, which is free until it is touched."""
        if nbytes > len(self._buffer):
            self._buffer = np.empty(0, np.uint8)  # Free the old ones first.
            self._idle.clear()
            size = max(min(16 * nbytes, self.capacity), nbytes) // 8 * 8
            self._buffer = aligned_empty(size, np.uint8)
        return self._buffer


class Lines(NamedTuple):
    """The first fields of `ascent.Subproblem`, which describes them."""

    kernel: Array
    lines: Array
    offsets: Array
    widths: Array
    slots: Array


class Blocks:
    """A block for each margin, over the rows with a term that touches it."""

    def __init__(self, basis: Basis, dtype: np.dtype, touched: Array, cells: Array) -> None:
        """`touched` is by margin and row, and `cells` has each term's two flat indices into it."""
        self._basis, self._dtype, self._shape, self._cells = basis, dtype, touched.shape, cells
        self._touched = np.flatnonzero(touched)
        self._heights = np.bincount(self._touched // touched.shape[1], minlength=len(touched))
        self._widths = padded(self._heights, dtype)
        self.nbytes = int(self._heights @ self._widths) * dtype.itemsize

    def fill(self, buffer: Array) -> Lines:
        kernel, heights, widths = buffer.view(self._dtype), self._heights, self._widths
        sizes = heights * widths
        firsts, corners, offsets = (v.cumsum() - v for v in (heights, sizes, widths))
        margins, rows = np.divmod(self._touched, self._shape[1])
        self._basis.fill_blocks(
            [
                (rows[first:][:height], kernel[corner:][:size].reshape(height, -1))
                for first, height, corner, size in zip(firsts, heights, corners, sizes, strict=True)
                if size
            ]
        )
        places = np.arange(len(rows)) - firsts[margins]
        slots, lines = offsets[margins] + places, np.zeros(widths.sum() + 1, np.intp)
        lines[slots] = corners[margins] + places * widths[margins]
        slot_of = np.empty(self._shape, np.uint32)
        slot_of[-1] = len(lines) - 1  # A zero without a block has one slot for all rows.
        slot_of.ravel()[self._touched] = slots
        return Lines(kernel, lines, offsets, widths, slot_of.ravel()[self._cells])


class Whole:
    """The basis's cached matrix as every margin's block. Lines are longer, but cost no copy."""

    nbytes = 0

    def __init__(self, cache: Array, has_block: Array, rows: Array, margins: Array) -> None:
        self._cache, self._has_block, self._rows, self._margins = cache, has_block, rows, margins

    def fill(self, buffer: Array) -> Lines:
        width, margins = self._cache.shape[1], self._margins
        widths, offsets = width * self._has_block, width * np.arange(len(self._has_block))
        lines = np.append(np.tile(width * np.arange(width), self._has_block.sum()), 0)
        slots = offsets[margins] + self._rows[:, None] * self._has_block[margins]
        return Lines(self._cache.ravel(), lines, offsets, widths, slots.astype(np.uint32))


def of(
    basis: Basis, dtype: np.dtype, has_block: Array, rows: Array, margins: Array
) -> Blocks | Whole:
    """The quicker layout for terms on these rows and margins. Only the zero may lack a block."""
    touched = np.zeros((len(has_block), len(basis.diagonal)), bool)
    cells = margins * touched.shape[1] + rows[:, None]
    touched.ravel()[cells] = True
    touched[-1] &= has_block[-1]
    is_large = np.count_nonzero(touched) > _LARGEST_COPY * touched.shape[1] * has_block.sum()
    if is_large and basis.cache is not None and basis.cache.dtype == dtype:
        return Whole(basis.cache, has_block, rows, margins)
    return Blocks(basis, dtype, touched, cells)
