"""CSV files, which DuckDB parses."""

import csv
import glob
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from polymargin.cli.cells import Cells
from polymargin.cli.sheets import BATCH_CELLS, Sheet
from polymargin.cli.sources import Source

_CLOSED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}
# Every row is kept, as text, so that nothing is skipped or converted on a guess. The cells that a
# short row lacks are null, and no others, since no cell without quotes can be a line end.
_EVERYTHING = (
    "header = false, comment = '', null_padding = true, parallel = false, nullstr = '\n', "
    "allow_quoted_nulls = false, max_line_size = 4000000, buffer_size = 8000000"
)


def grids(source: Source, copy: Path, n_lines: int) -> Iterator[Sheet]:
    """The cells of `copy`, which is the source in UTF-8, in batches and with no header."""
    if not copy.stat().st_size:
        return
    with duckdb.connect(config=_CLOSED) as database:
        database.execute("SET allowed_directories = ?", [[str(copy.parent)]])
        database.execute("SET enable_external_access = false; SET enable_progress_bar = false")
        delimiter, width, start = source.delimiter or ",", 0, 0
        try:
            delimiter, width = _dialect(database, source, copy)
            locate = partial(_line, source, copy, delimiter)
            for batch in _batches(database, copy, delimiter, width):
                columns = [Cells(column) for column in batch.columns]
                positions, start = start + np.arange(len(batch)), start + len(batch)
                yield Sheet(source, [], columns, positions, locate, n_lines, delimiter)
        except (duckdb.Error, OSError) as fault:
            raise ValueError(_cause(source, copy, delimiter, width, fault)) from fault


def _dialect(database: Any, source: Source, copy: Path) -> tuple[str, int]:
    """The delimiter, and a number of cells that no good row exceeds."""
    given = [source.delimiter] if source.delimiter else []
    delimiter, width = database.execute(
        f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_EVERYTHING}, all_varchar = true, "
        f"sample_size = 200{', delim = ?' if given else ''})",
        [glob.escape(str(copy)), *given],
    ).fetchall()[0]
    return delimiter, width + 1


def _batches(database: Any, copy: Path, delimiter: str, width: int) -> Any:
    # DuckDB keeps what it has read until it meets its limit.
    database.execute(f"SET memory_limit = '{48 + width // 4}MB'")
    return database.sql(
        f"FROM read_csv(?, {_EVERYTHING}, auto_detect = false, strict_mode = true, delim = ?, "
        """columns = ?, quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false)""",
        params=[glob.escape(str(copy)), delimiter, {f"c{i}": "VARCHAR" for i in range(width)}],
    ).to_arrow_reader(max(BATCH_CELLS // width, 512))


def _records(source: Source, copy: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line. DuckDB does not count lines, so a message rereads the file."""
    csv.field_size_limit(2**31 - 1)
    with copy.open(encoding="utf-8", newline="") as file:
        reader, line = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True), 1
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as fault:
            raise ValueError(f"{source}: check the quotes from line {line} ({fault}).") from fault


def _line(source: Source, copy: Path, delimiter: str, position: int) -> str:
    line, _ = next(islice(_records(source, copy, delimiter), position, None), (position + 1, None))
    return f"line {line}"


def _cause(source: Source, copy: Path, delimiter: str, width: int, fault: Exception) -> str:
    for line, cells in _records(source, copy, delimiter):
        if len(cells) > width > 0:
            return (
                f"{source}: line {line} has {len(cells)} cells, more than the header names. "
                f"Correct or remove it, or quote the cell with {delimiter!r}."
            )
    reason = str(fault).splitlines()[0].replace(str(copy), str(source))
    return f"Cannot read {source} as CSV ({reason}). Check its --format and --delimiter."
