"""Any file as sheets: batches of rows, in named columns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from polymargin.cli import grids, sources, terminal
from polymargin.cli.cells import Cells
from polymargin.cli.sheets import BATCH_CELLS, Sheet, is_blank, respelled
from polymargin.cli.sources import Source
from polymargin.tables import listing, spell


class Reader:
    """A file whose rows can be read, more than once, while the `with` block lasts."""

    def __init__(self, source: Source, expected: Sequence[str]) -> None:
        """The header is the row that names the `expected` columns."""
        for option, kind in ("sheet", "xlsx"), ("delimiter", "csv"):
            if getattr(source, option) and source.format != kind:
                raise terminal.UsageError(f"--{option} does not apply to a {source.format} file.")
        self.source, self._expected, self._stack = source, expected, ExitStack()

    def __enter__(self) -> "Reader":
        if self.source.format in ("csv", "libsvm"):
            self._path, self._n_lines = self._stack.enter_context(sources.as_text(self.source))
        else:
            self._path = self._stack.enter_context(sources.as_bytes(self.source))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def batches(self, description: str) -> Iterator[Sheet]:
        """The rows in bounded memory, but for a spreadsheet, which comes whole."""
        return self._stack.enter_context(closing(self._batches(description)))

    def whole(self) -> Sheet:
        return Sheet.joined(list(self.batches("reading")))

    def _batches(self, description: str) -> Any:
        source, n_rows = self.source, 0
        missing = source.marks
        with terminal.progress(description) as report, closing(self._sheets()) as sheets:
            for sheet in sheets:
                yield replace(sheet, columns=[replace(c, missing=missing) for c in sheet.columns])
                n_rows += len(sheet)
                report(f"{description}: {n_rows:,} rows", n_rows, sheet.n_records)
        if not n_rows:
            raise ValueError(f"{source} has no rows below its header.")

    def _sheets(self) -> Any:
        source, path, expected = self.source, self._path, self._expected
        if source.format == "parquet":
            yield from _parquet(source, path, expected)
        elif source.format == "xlsx":
            yield from grids.below_header(iter(_worksheet(source, path, expected)), expected)
        elif source.format == "libsvm":
            from polymargin.cli import libsvm

            for sheet in libsvm.sheets(source, path, self._n_lines):
                yield replace(sheet, names=list(expected[:1]) or sheet.names)
        else:
            from polymargin.cli import delimited

            with closing(delimited.grids(source, path, self._n_lines)) as cells:  # type: ignore[type-var]
                yield from grids.below_header(cells, expected)


def _row(position: int) -> str:
    return f"row {position + 1}"


@contextmanager
def _faults(source: Source, kind: str, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except faults as fault:
        raise ValueError(f"Cannot read {source} as {kind}: {str(fault).rstrip('.')}.") from fault


def _parquet(source: Source, path: Path, expected: Sequence[str]) -> Iterator[Sheet]:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream, _faults(source, "Parquet", pa.ArrowException, OSError):
        file, start = ParquetFile(stream, pre_buffer=False, buffer_size=2**16), 0
        names = respelled([name.strip() for name in file.schema_arrow.names], expected)
        for batch in file.iter_batches(max(BATCH_CELLS // max(len(names), 1), 512)):
            columns = [Cells(_decoded(column)) for column in batch.columns]
            positions, start = start + np.arange(len(batch)), start + len(batch)
            yield Sheet(source, names, columns, positions, _row, file.metadata.num_rows)


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _worksheet(source: Source, path: Path, expected: Sequence[str]) -> list[Sheet]:
    """The grid of the sheet that was asked for, or of the first to name the most columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    with path.open("rb") as stream, _faults(source, "a spreadsheet", CalamineError):
        book = CalamineWorkbook.from_filelike(stream)
        if source.sheet is not None and source.sheet not in book.sheet_names:
            known = listing(book.sheet_names)
            raise ValueError(f"{source} has no sheet {source.sheet!r}. Its sheets are {known}.")
        best: list[list[Any]] = []
        most = -1
        for name in book.sheet_names if source.sheet is None else [source.sheet]:
            page = book.get_sheet_by_name(name, load_merged_cells=False)
            if rows := page.to_python(skip_empty_area=False, preserve_errors=True):
                top = rows[: grids.MOST_TITLE_ROWS]
                found = max(grids.matches(list(map(_shown, row)), expected) for row in top)
                if found > most:
                    best, most, chosen = rows, found, name
            if most >= len(set(expected)):
                break
    if best and source.sheet is None and len(book.sheet_names) > 1:
        terminal.say(f"Read the sheet {chosen!r}; --sheet chooses another.")
    return [_grid(source, best)] if best else []


def _grid(source: Source, rows: list[list[Any]]) -> Sheet:
    columns = [
        Cells(
            pa.array(map(_shown, cells), pa.string()),
            numeric=np.array([cell if type(cell) in (int, float) else np.nan for cell in cells]),
        )
        for cells in zip(*rows, strict=True)
    ]
    while len(columns) > 1 and is_blank(columns[:1], len(rows)).all():
        del columns[0]
    grid = Sheet(source, [], columns, np.arange(len(rows)), _row, len(rows))
    return grid.take(~is_blank(columns, len(rows)))


def _shown(cell: Any) -> str:
    """An error, such as #DIV/0!, has its text as its `value`."""
    cell = getattr(cell, "value", cell)
    return str(cell).upper() if isinstance(cell, bool) else spell(cell) or ""
