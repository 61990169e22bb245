"""Writing batches of rows as CSV, JSON, Parquet or a spreadsheet: all of them, or nothing."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from polymargin import files, model_file
from polymargin.cli import sources, terminal
from polymargin.cli.sources import Source

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_HARMLESS = r"^\s*([-+]?[\d.,]+([eE][-+]?\d+)?%?|[-+]+)\s*$"  # Numbers, and grades such as ++.


def check_output(path: Path, source: Source) -> None:
    """Refuse at once an output that cannot be written, or would replace the data or a model."""
    files.check_destination(path)
    if source.is_at(path):
        raise ValueError(f"{path} is the input, so it will not be overwritten.")
    if path.exists() and model_file.is_model(path):
        raise ValueError(f"{path} is a model, so it will not be overwritten.")


@dataclass(frozen=True)
class Destination:
    """A file, whose name gives its format, or else standard output."""

    path: Path | None
    as_json: bool
    raw: bool

    def write(self, batches: Iterator[Any]) -> None:
        name = "" if self.path is None else self.path.name.lower()
        if name.endswith((".xls", ".xlsm", ".ods")):
            raise terminal.UsageError("--out writes a spreadsheet only as .xlsx.")
        kind = sources.format_of(Path(name))
        if self.as_json and kind is not None:
            raise terminal.UsageError(f"--json does not go with a file named {self.path}.")
        packer = sources.PACKERS.get(Path(name).suffix, lambda file, _: nullcontext(file))
        with (
            _standard_output() if self.path is None else files.replacing(self.path) as draft,
            packer(draft, "wb") as file,
        ):
            if kind == "parquet":
                _parquet(batches, file)
            elif kind == "xlsx":
                _spreadsheet(batches, file)
            elif self.as_json or ".json" in Path(name).suffixes[-2:]:
                _json(batches, file)
            else:
                _csv(batches, file, "\t" if ".tsv" in Path(name).suffixes[-2:] else ",", self.raw)


@contextmanager
def _standard_output() -> Iterator[Any]:
    """Rows wait on disk, so that a fault in the last leaves no output that looks whole."""
    with SpooledTemporaryFile(2**22) as draft:
        yield draft
        draft.seek(0)
        with terminal.printing():
            shutil.copyfileobj(draft, sys.stdout.buffer)


def _csv(batches: Iterator[Any], file: Any, delimiter: str, raw: bool) -> None:
    def lines(columns: list[Any]) -> Any:
        cells = [_cells(column, delimiter, raw) for column in columns]
        rows = pc.binary_join_element_wise(*cells, delimiter)
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
        return text[0].as_buffer()

    first = next(batches)
    header = [pa.array([name]) for name in first.schema.names]
    for columns in chain([header], (batch.columns for batch in chain([first], batches))):
        file.writelines([lines(columns), b"\n"])


def _cells(column: Any, delimiter: str, raw: bool) -> Any:
    cells = column.cast(pa.string()).fill_null("")
    if pa.types.is_primitive(column.type):
        return cells
    if not raw and (is_risky := pc.match_substring_regex(cells, _FORMULA)).true_count:
        is_risky = pc.and_not(is_risky, pc.match_substring_regex(cells, _HARMLESS))
        if is_risky.true_count:
            terminal.say(
                "An apostrophe keeps text that starts with =, +, - or @ from running in a "
                "spreadsheet; --raw omits it."
            )
            cells = pc.if_else(is_risky, pc.binary_join_element_wise("'", cells, ""), cells)
    # Semicolons and tabs too, since a spreadsheet may split on those and find a formula after one.
    needs_quotes = pc.match_substring_regex(cells, f'[{delimiter};\t"\r\n]')
    if not needs_quotes.true_count:
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _values(batch: Any) -> Iterator[tuple[Any, ...]]:
    """Rows of text, finite numbers, truth values and None."""
    columns = []
    for column in batch.columns:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_finite(column), column, None)
        elif not (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            column = column.cast(pa.string())
        columns.append(column.to_pylist())
    return zip(*columns, strict=True)


def _json(batches: Iterator[Any], file: Any) -> None:
    opening = "[\n"
    for batch in batches:
        names = batch.schema.names
        rows = (json.dumps(dict(zip(names, row, strict=True))) for row in _values(batch))
        file.write((opening + ",\n".join(rows)).encode())
        opening = ",\n"
    file.write(b"\n]\n")


def _parquet(batches: Iterator[Any], file: Any) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(batches)
    with ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def _spreadsheet(batches: Iterator[Any], file: Any) -> None:
    from xlsxwriter import Workbook

    first = next(batches)
    rows = chain([first.schema.names], chain.from_iterable(map(_values, chain([first], batches))))
    with (
        TemporaryDirectory(prefix="polymargin-") as folder,
        Workbook(file, {"constant_memory": True, "tmpdir": folder}) as book,
    ):
        sheet = book.add_worksheet("predictions")
        for index, row in enumerate(rows):
            for place, value in enumerate(row):
                # A spreadsheet's numbers have 15 digits, and an identifier may have more.
                is_text = isinstance(value, str) or (type(value) is int and abs(value) >= 10**15)
                if is_text:
                    fault = sheet.write_string(index, place, str(value))
                else:
                    fault = sheet.write(index, place, value)
                if fault:
                    raise ValueError(
                        f"Row {index + 1} does not fit a spreadsheet, which holds 1,048,576 rows, "
                        "16,384 columns and 32,767 characters in a cell. Write CSV or Parquet."
                    )
