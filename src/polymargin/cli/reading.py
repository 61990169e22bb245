"""A CSV file as columns of text. DuckDB finds the delimiter and the header's line."""

import gzip
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import duckdb
import numpy as np

from polymargin.arrays import Array
from polymargin.tables import listing

_MISSING = "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "?"
_QUERY = """
    from read_csv(?, header = false, all_varchar = true, quote = '"', escape = '"', comment = '',
                  sample_size = -1)
"""


@dataclass(frozen=True)
class Source:
    """A file, and how its text is to be understood."""

    path: Path
    encoding: str
    decimal: str | None
    missing: list[str] | None


@dataclass(frozen=True)
class Sheet:
    """Cells without their outer spaces; a missing one is the empty string."""

    source: Source
    names: list[str]
    cells: Array

    def __getitem__(self, name: str) -> Array:
        self.require([name])
        return self.cells[:, self.names.index(name)]

    def require(self, names: list[str]) -> None:
        """Refuse names that are not those of exactly one column."""
        counts = Counter(self.names)
        if absent := [name for name in names if name not in counts]:
            close = get_close_matches(absent[0], self.names, n=1)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close
                else f"Its columns are {listing(self.names)}."
            )
            raise ValueError(f"{self.source.path} has no column {listing(absent)}. {hint}")
        if repeated := [name for name in dict.fromkeys(names) if counts[name] > 1]:
            raise ValueError(
                f"{self.source.path} has more than one column named {listing(repeated)}."
            )


def read(source: Source) -> Sheet:
    """The file's rows, without those that are blank."""
    cells = np.frompyfunc(lambda cell: cell.strip() if cell else "", 1, 1)(_parse(source))
    cells = cells[(cells != "").any(axis=1)]
    if len(cells) < 2:
        raise ValueError(f"{source.path} has no rows below its header.")
    is_used = (cells != "").any(axis=0)
    names = [name or f"column {index + 1}" for index, name in enumerate(cells[0]) if is_used[index]]
    cells = cells[1:, is_used]
    missing = frozenset(_MISSING if source.missing is None else source.missing)
    cells[np.frompyfunc(missing.__contains__, 1, 1)(cells).astype(bool)] = ""
    return Sheet(source, names, cells)


def _parse(source: Source) -> Array:
    opener = gzip.open if source.path.suffix.lower() == ".gz" else open
    # A UTF-8 copy lets DuckDB read any encoding, and a path that it would take for a pattern.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "data.csv")
        try:
            with (
                opener(source.path, "rt", encoding=source.encoding) as text,
                copy.open("w", encoding="utf-8") as out,
            ):
                shutil.copyfileobj(text, out)
            database.execute("set enable_progress_bar = false")
            return np.array(database.execute(_QUERY, [str(copy)]).fetchall(), dtype=object, ndmin=2)
        except UnicodeError as fault:
            raise ValueError(
                f"{source.path} is not {source.encoding} text. If it is a CSV file, give its "
                "encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from fault
        except (LookupError, EOFError, duckdb.Error) as fault:
            reason = str(fault).replace(str(copy), str(source.path)).split("\n\n")[0]
            raise ValueError(f"Cannot read {source.path} as CSV. {reason}") from fault
