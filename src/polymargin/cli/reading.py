"""A CSV file as columns of text."""

import csv
import gzip
import zlib
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from unicodedata import normalize

import numpy as np

from polymargin.arrays import Array
from polymargin.tables import listing

MISSING = "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "?"
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50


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
    lines: Array  # By row: where it ends in the file.

    def __getitem__(self, name: str) -> Array:
        return self.cells[:, self.names.index(name)]

    def require(self, names: list[str]) -> None:
        """Refuse names that are not those of exactly one column."""
        counts, path = Counter(self.names), self.source.path
        if absent := [name for name in names if name not in counts]:
            close = get_close_matches(absent[0], set(self.names) - set(names), n=1)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close
                else f"Its columns are {listing(self.names)}."
            )
            raise ValueError(f"{path} has no column {listing(absent)}. {hint}")
        if repeated := [name for name in dict.fromkeys(names) if counts[name] > 1]:
            raise ValueError(f"{path} has more than one column named {listing(repeated)}.")


def read(source: Source, expected: list[str]) -> Sheet:
    """The rows that are not blank, below the header that names the `expected` columns."""
    text = _lines(source)
    start, delimiter = _find_header(text, set(map(_plain, expected)))
    reader = csv.reader(text[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[start + reader.line_num] = cells
    except csv.Error as fault:
        line = max(rows, default=start) + 1
        raise ValueError(f"{source.path}: check the quotes from line {line} ({fault}).") from fault
    if len(rows) < 2:
        raise ValueError(f"{source.path} has no rows below its header.")

    header = rows.pop(min(rows))
    while not header[-1]:
        header.pop()
    for line, cells in rows.items():
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise ValueError(
                f"{source.path}: line {line} has {len(cells)} cells, but the header names "
                f"{len(header)}. Correct or remove it, or quote the cell with {delimiter!r}."
            )
    missing = frozenset(MISSING if source.missing is None else source.missing)
    kept = [i for i, name in enumerate(header) if name or any(cells[i] for cells in rows.values())]
    table = [["" if cells[i] in missing else cells[i] for i in kept] for cells in rows.values()]
    names = [header[i] or f"column {i + 1}" for i in kept]
    return Sheet(
        source, _respelled(names, expected), np.array(table, dtype=object), np.array(list(rows))
    )


def _plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())


def _respelled(names: list[str], expected: list[str]) -> list[str]:
    """The header, with expected names in place of ones that differ only in capitals or spacing."""
    unmatched = {_plain(name): name for name in set(expected) - set(names)}
    exact = set(expected)
    return [name if name in exact else unmatched.get(_plain(name), name) for name in names]


def _lines(source: Source) -> list[str]:
    opener = gzip.open if source.path.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if source.encoding.lower() in ("utf-8", "utf8") else source.encoding
    try:
        with opener(source.path, "rt", encoding=encoding) as file:
            return list(file)
    except UnicodeError as fault:
        raise ValueError(
            f"{source.path} is not {source.encoding} text. If it is a CSV file, give its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from fault
    except (LookupError, EOFError, gzip.BadGzipFile, zlib.error) as fault:
        raise ValueError(f"Cannot read {source.path}: {fault}.") from fault


def _find_header(text: list[str], expected: set[str]) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most expected names."""

    def merit(choice: tuple[int, str]) -> tuple[int, bool, bool, int, int]:
        start, delimiter = choice
        cells = next(
            csv.reader(text[start : start + 5], delimiter=delimiter, skipinitialspace=True), []
        )
        names = {_plain(cell) for cell in cells} - {""}
        return len(names & expected), len(names) > 1, bool(names), -start, len(names)

    csv.field_size_limit(2**31 - 1)  # Split by the wrong delimiter, a wide header is one cell.
    return max(
        ((start, mark) for start in range(_MOST_TITLE_LINES) for mark in _DELIMITERS), key=merit
    )
