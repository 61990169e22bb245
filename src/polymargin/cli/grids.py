"""A grid of cells, from a CSV file or a spreadsheet, as a header and the rows below it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polymargin.cli import terminal
from polymargin.cli.cells import Cells
from polymargin.cli.sheets import Sheet, is_blank, plain, respelled

MOST_TITLE_ROWS = 50


def first_rows(grid: Sheet) -> list[list[str]]:
    columns = (column.typed[:MOST_TITLE_ROWS].to_pylist() for column in grid.columns)
    return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]


def matches(row: list[str], expected: Sequence[str]) -> int:
    return len(set(map(plain, row)) & set(map(plain, expected)))


def below_header(grids: Iterator[Sheet], expected: Sequence[str]) -> Iterator[Sheet]:
    """The rows under the one that names the `expected` columns. A grid's absent cell is null."""
    if (first := next(grids, None)) is None or not any(map(any, rows := first_rows(first))):
        return
    start = _header(rows, expected)
    header = rows[start]
    while not header[-1]:
        header.pop()
    if any(map(any, rows[:start])):
        terminal.say(f"Skipped what is above the header, which is {first.where(start)}.")
    names = respelled([name or f"column {i + 1}" for i, name in enumerate(header)], expected)
    grids = chain([first.take(np.arange(len(first)) > start)], grids)
    yield from _without_blank_end(_once(header, _named(grid, names)) for grid in grids)


def _once(header: list[str], sheet: Sheet) -> Sheet:
    """Files that were joined end to end have a header each, which would pass for a row of text."""
    rows = sheet
    for place, name in enumerate(header):
        is_name = pc.equal(rows.columns[place].typed, name).fill_null(False)
        if not is_name.true_count:
            return sheet
        rows = rows.take(is_name.to_numpy(zero_copy_only=False))
    if len(header) > 1 and Cells(pa.array(header)).is_text():  # Columns may be named 0 and 1.
        raise ValueError(f"{sheet.source}: {rows.where(0)} repeats the header. Remove it.")
    return sheet


def _header(rows: list[list[str]], expected: Sequence[str]) -> int:
    sizes = [sum(map(bool, row)) for row in rows]
    if 2 * sizes[0] > max(sizes) and set(expected) <= set(rows[0]):
        return 0
    merits = [
        (matches(row, expected), 2 * size > max(sizes))
        for row, size in zip(rows, sizes, strict=True)
    ]
    best = merits.index(max(merits))
    if merits[best][0] == 1 and sizes[best] > 2:  # It may be a row of data, with that word in it.
        return next(row for row, size in enumerate(sizes) if size >= sizes[best])
    return best


def _named(grid: Sheet, names: list[str]) -> Sheet:
    width = len(names)
    is_short = grid.columns[width - 1].stored.is_null().to_numpy(zero_copy_only=False)
    if is_short.any():
        grid = grid.take(~(is_short & is_blank(grid.columns, len(grid))))
        is_short = grid.columns[width - 1].stored.is_null().to_numpy(zero_copy_only=False)
    is_ragged = is_short.copy()
    for spare in grid.columns[width:]:
        if spare.stored.null_count < len(grid):
            is_ragged |= ~is_blank([spare], len(grid))
    if is_ragged.any():
        row = int(is_ragged.argmax())
        cells = [column.typed[row].as_py() for column in grid.columns]
        size = sum(cell is not None for cell in cells)
        size = size if is_short[row] else max(i + 1 for i, cell in enumerate(cells) if cell)
        raise ValueError(
            f"{grid.source}: {grid.where(row)} has {terminal.count(size, 'cell')}, but the header "
            f"names {width}. Correct or remove it"
            + (f", or quote the cell with {grid.delimiter!r}." if grid.delimiter else ".")
        )
    return replace(grid, names=names, columns=grid.columns[:width])


def _without_blank_end(sheets: Iterator[Sheet]) -> Iterator[Sheet]:
    """Spreadsheets leave rows of bare delimiters at the end. Elsewhere, such a row is a row."""
    held: list[Sheet] = []
    for sheet in sheets:
        filled = np.flatnonzero(~is_blank(sheet.columns, len(sheet)))
        is_last = np.arange(len(sheet)) > filled.max(initial=-1)
        if len(filled):
            yield from held
            yield sheet.take(~is_last)
            held = []
        if is_last.any():
            held.append(sheet.take(is_last))
    if held:
        terminal.say(f"Skipped {terminal.count(sum(map(len, held)), 'blank row')} at the end.")
