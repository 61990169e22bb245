"""CSV files, which DuckDB parses."""

import csv
import glob
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, pairwise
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
_LONGEST_LINE = 4_000_000
# Every row is kept, as text, so that nothing is skipped or converted on a guess. The cells that a
# short row lacks are null, and no others, since no cell without quotes can be a line end.
_EVERYTHING = (
    "header = false, comment = '', null_padding = true, parallel = false, nullstr = '\n', "
    f"allow_quoted_nulls = false, max_line_size = {_LONGEST_LINE}, buffer_size = 8000000"
)
_END = "end of the copy"


def grids(source: Source, copy: Path, n_lines: int) -> Iterator[Sheet]:
    """The cells of `copy`, which is the source in UTF-8, in batches and with no header."""
    if not copy.stat().st_size:
        return
    with duckdb.connect(config=_CLOSED) as database:
        database.execute("SET allowed_directories = ?", [[str(copy.parent)]])
        database.execute("SET enable_external_access = false; SET enable_progress_bar = false")
        delimiter, width, start = source.delimiter or ",", 0, 0
        try:
            delimiter, width = _dialect(database, source, copy, n_lines)
            locate = partial(_line, copy, delimiter)
            for batch in _checked(_batches(database, copy, delimiter, width)):
                columns = [Cells(column) for column in batch.columns]
                positions, start = start + np.arange(len(batch)), start + len(batch)
                yield Sheet(source, [], columns, positions, locate, n_lines, delimiter)
        except (duckdb.Error, OSError, EOFError) as fault:
            raise ValueError(_cause(source, copy, delimiter, width, fault)) from fault
        except RuntimeError as fault:
            if str(fault) == "Query interrupted":  # This is how DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise


def _dialect(database: Any, source: Source, copy: Path, n_lines: int) -> tuple[str, int]:
    """The delimiter, and a number of cells that no good row exceeds."""
    n_sampled = min(max(2**20 * n_lines // copy.stat().st_size, 12), 200)  # About a megabyte.
    given = [source.delimiter] if source.delimiter else []
    delimiter, width = database.execute(
        f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_EVERYTHING}, all_varchar = true, "
        f"sample_size = {n_sampled}{', delim = ?' if given else ''})",
        [glob.escape(str(copy)), *given],
    ).fetchall()[0]
    return delimiter, width + 1


def _batches(database: Any, copy: Path, delimiter: str, width: int) -> Any:
    with copy.open("a", newline="") as file:
        file.write(f"\n{_END}\n")
    # DuckDB keeps what it has read until it meets its limit.
    database.execute(f"SET memory_limit = '{48 + width // 4}MB'")
    return database.sql(
        f"FROM read_csv(?, {_EVERYTHING}, auto_detect = false, strict_mode = true, delim = ?, "
        """columns = ?, quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false)""",
        params=[glob.escape(str(copy)), delimiter, {f"c{i}": "VARCHAR" for i in range(width)}],
    ).to_arrow_reader(max(BATCH_CELLS // width, 512))


def _checked(batches: Any) -> Iterator[Any]:
    """A quote left open can swallow the rest of a file without a word, so a last line is added."""
    for batch, following in pairwise(chain((batch for batch in batches if len(batch)), [None])):
        assert batch is not None
        if following is None and batch[0][-1].as_py() != _END:
            raise EOFError("a quote is left open")
        if len(rows := batch[:-1] if following is None else batch):
            yield rows


def _records(copy: Path, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str] | None]]:
    """Each row with its first line, and None for one with faulty quotes.

    DuckDB does not count lines, so a message rereads the file.
    """
    csv.field_size_limit(2**31 - 1)
    with copy.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            yield line, None


def _line(copy: Path, delimiter: str, position: int) -> str:
    records = islice(_records(copy, delimiter, strict=False), position, None)
    return f"line {next(records, [position + 1])[0]}"


def _cause(source: Source, copy: Path, delimiter: str, width: int, fault: Exception) -> str:
    for line, cells in _records(copy, delimiter, strict=True):
        if cells is None:
            return f"{source}: check the quotes from line {line}."
        if sum(map(len, cells)) + len(cells) > _LONGEST_LINE:
            return f"{source}: line {line} is longer than {_LONGEST_LINE:,} characters."
        if len(cells) > width > 0:
            return (
                f"{source}: line {line} has {len(cells)} cells, more than the header names. "
                f"Correct or remove it, or quote the cell with {delimiter!r}."
            )
    reason = str(fault).splitlines()[0].replace(str(copy), str(source))
    return f"Cannot read {source} as CSV ({reason}). Check its --format and --delimiter."
