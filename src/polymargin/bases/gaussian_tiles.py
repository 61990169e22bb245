"""Compiled tiles of the Gaussian kernel.

A lifted row is [z, −‖z‖²/2], with z scaled so that K(x, x′) = 2^(z·z′ − ‖z‖²/2 − ‖z′‖²/2).
A tile is four centres against one panel: as many rows as a vector has lanes, stored column by
column. Each row has a lane to itself, so its result never depends on the rows beside it.
"""

from typing import Any, NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.base import SparseCoef
from polymargin.bases.simd import (
    LINE_BYTES,
    VECTOR_BYTES,
    add_products,
    add_scaled,
    exp2,
    load,
    load_line,
    shifted,
    store,
)
from polymargin.compiling import compiled, inlined

# Sums move to float64 after this many centres, which bounds the rounding of float32.
_RUN = 256
# A block is written in strips of this many rows, so that few memory pages are open at once.
_STRIP = 32


class Square(NamedTuple):
    """Some rows and their weights, both as centres and in panels."""

    lifted: Array
    rows: Array
    panels: Array
    weights: Array
    panel_weights: Array


@inlined
def _pack(lifted: Array, rows: Array, start: int, panel: Array) -> None:
    for lane in range(panel.shape[1]):
        row = rows[min(start + lane, rows.size - 1)]
        for column in range(panel.shape[0]):
            panel[column, lane] = lifted[row, column]


@inlined
def _tile(panel: Array, lifted: Array, centres: Array, start: int) -> tuple[Any, Any, Any, Any]:
    lanes, width, last = VECTOR_BYTES // panel.itemsize, panel.shape[0] - 1, centres.size - 1
    a, b = centres[start], centres[min(start + 1, last)]
    c, d = centres[min(start + 2, last)], centres[min(start + 3, last)]
    norms = load(panel, width * lanes)
    sum_a, sum_b = shifted(norms, lifted[a, width]), shifted(norms, lifted[b, width])
    sum_c, sum_d = shifted(norms, lifted[c, width]), shifted(norms, lifted[d, width])
    for column in range(width):
        values = load(panel, column * lanes)
        sum_a = add_scaled(sum_a, lifted[a, column], values)
        sum_b = add_scaled(sum_b, lifted[b, column], values)
        sum_c = add_scaled(sum_c, lifted[c, column], values)
        sum_d = add_scaled(sum_d, lifted[d, column], values)
    return exp2(sum_a), exp2(sum_b), exp2(sum_c), exp2(sum_d)


@inlined
def _add_dense(tile: tuple[Any, Any, Any, Any], weights: Array, first: int, sums: Array) -> None:
    """Four centres that all touch every output need one load and store of each sum, not four."""
    n_outputs, lanes = sums.shape
    for output in range(n_outputs):
        total = load(sums, output * lanes)
        for line in range(4):
            weight = weights[np.uintp(first + line * n_outputs + output)]
            total = add_scaled(total, weight, tile[line])
        store(sums, output * lanes, total)


@compiled
def fill_block(lifted: Array, centres: Array, rows: Array, panels: Array, out: Array) -> None:
    """out[c, r] = K(centres[c], rows[r]), as far along each line as the panels reach."""
    lanes = panels.shape[2]
    for index in range(len(panels)):
        _pack(lifted, rows, index * lanes, panels[index])
    for strip in range(0, centres.size, _STRIP):
        for index in range(len(panels)):
            panel = panels[index]
            for start in range(strip, min(strip + _STRIP, centres.size), 4):
                tile = _tile(panel, lifted, centres, start)
                for line in range(4):  # A fixed count keeps the tile in registers.
                    if start + line < centres.size:
                        store(out, (start + line) * out.shape[1] + index * lanes, tile[line])


@compiled
def multiply(
    lifted_rows: Array,
    rows: Array,
    lifted_centres: Array,
    coef: SparseCoef,
    panel: Array,
    sums: Array,
    out: Array,
) -> None:
    """out += K(rows, centres) @ coef. `panel` and the zeroed `sums` are scratch."""
    centres, starts, outputs, weights = coef
    lanes = panel.shape[1]
    for first in range(0, rows.size, lanes):
        _pack(lifted_rows, rows, first, panel)
        for run in range(0, centres.size, _RUN):
            for start in range(run, min(run + _RUN, centres.size), 4):
                tile = _tile(panel, lifted_centres, centres, start)
                if starts[min(start + 4, centres.size)] - starts[start] == 4 * len(sums):
                    _add_dense(tile, weights, starts[start], sums)
                    continue
                for line in range(min(4, centres.size - start)):
                    values = tile[line]
                    for entry in range(starts[start + line], starts[start + line + 1]):
                        offset = outputs[entry] * lanes
                        store(sums, offset, add_scaled(load(sums, offset), weights[entry], values))
            for output in range(len(sums)):
                for lane in range(lanes):
                    if first + lane < rows.size:
                        out[first + lane, output] += sums[output, lane]
                    sums[output, lane] = 0


@inlined
def _add_mirrored(
    tile: tuple[Any, Any, Any, Any], weights: Array, first: int, mirrored: Array
) -> None:
    """What a panel, with these weights, adds to four centres. Their lanes are summed later."""
    (n_outputs, lanes), short = weights.shape, LINE_BYTES // weights.itemsize
    for output in range(n_outputs):
        weight = load(weights, output * lanes)
        for line in range(4):
            offset = ((first + line) * n_outputs + output) * short
            store(mirrored, offset, add_products(load_line(mirrored, offset), weight, tile[line]))


@compiled
def multiply_symmetric(
    square: Square, strips: Array, sums: Array, mirror: Array, out: Array
) -> None:
    """Add what the strips of K that begin at `strips` give, up to the diagonal, and their mirrors.

    `out` is by panel, output and lane. The zeroed `sums` and `mirror` are scratch.
    """
    lifted, rows, panels, weights, panel_weights = square
    n_outputs, lanes = sums.shape
    for strip in strips:
        for index in range((strip + len(mirror)) // lanes):
            for start in range(strip, strip + len(mirror), 4):
                tile = _tile(panels[index], lifted, rows, start)
                _add_dense(tile, weights, start * n_outputs, sums)
                if index * lanes < strip:
                    _add_mirrored(tile, panel_weights[index], start - strip, mirror)
            for output in range(n_outputs):
                for lane in range(lanes):
                    out[index, output, lane] += sums[output, lane]
                    sums[output, lane] = 0
        for line in range(len(mirror)):
            index, place = divmod(strip + line, lanes)
            for output in range(n_outputs):
                total = 0.0
                for lane in range(mirror.shape[2]):
                    total += mirror[line, output, lane]
                    mirror[line, output, lane] = 0
                out[index, output, place] += total
