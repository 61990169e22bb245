"""What a column's text means: numbers, categories, or identifiers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from polymargin.arrays import Array
from polymargin.cli.reading import Sheet
from polymargin.tables import MOST_LEVELS, Table

_TRUTH = {"true": 1.0, "false": 0.0}
# Digits with any marks, perhaps between a sign or currency and a unit: 1,5 or $3 or 12 kg.
_NUMBER_LIKE = re.compile(r"[^\w<>]*\d[\d.,'\s]*([eE][-+]?\d+)?\s*(%|€|\s[^\W\d]{1,3})?\)?")
_DATE = re.compile(r"\d{1,4}([-./])\d{1,2}\1\d{1,4}(?!\d)")
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|no|number|row|key)|column 1)|.*I[dD]")

Levels = Mapping[str, Iterable[str | None]]


def table(sheet: Sheet, names: list[str], levels: Levels, decimal: str | None) -> Table:
    """The named columns: categories if they are in `levels`, and otherwise numbers."""
    return Table(
        (n, categories(sheet[n], levels[n]) if n in levels else _numbers(sheet, n, decimal))
        for n in names
    )


def categories(cells: Array, known: Iterable[str | None] = ()) -> Array:
    """The cells, with one spelling for what Unicode can write in several ways.

    That spelling is the `known` one if there is one, and otherwise the commonest.
    """
    counts, spellings = Counter(cells), dict[str, str]()
    for text in [*known, *(cell for cell, _ in counts.most_common())]:
        if text:
            spellings.setdefault(normalize("NFKC", text.strip()), text)
    respelled = {cell: spellings.get(normalize("NFKC", cell)) for cell in counts}
    return np.array([respelled[cell] for cell in cells], dtype=object)


def is_text(cells: Array) -> bool:
    """Whether most cells are plainly not numbers. One stray word does not make categories."""
    if _plain_numbers(cells) is not None:
        return False
    counts = Counter(cells[cells != ""])
    if all(cell.lower() in _TRUTH for cell in counts):
        return False
    numeric = [cell for cell in counts if _NUMBER_LIKE.fullmatch(cell) and not _DATE.match(cell)]
    return 2 * sum(counts[cell] for cell in numeric) < counts.total()


def is_dates(cells: Array) -> bool:
    """Whether every cell starts with a date. As categories, dates say nothing of a new day."""
    return all(_DATE.match(cell) for cell in cells if cell)


def is_identifier(name: str, column: Array) -> bool:
    """Whether a column seems to name or count the rows, and so can only leak or mislead."""
    if column.dtype == object:
        present = [cell for cell in column if cell is not None]
        return len(set(present)) > min(max(len(present) / 2, 20), MOST_LEVELS - 1)
    if len(column) < 10 or (column != column.round()).any() or len(set(column)) < len(column):
        return False
    return bool(_IDENTIFIER_NAME.fullmatch(name) or np.ptp(column) == len(column) - 1)


def _plain_numbers(cells: Array) -> Array | None:
    with suppress(ValueError):
        numbers = np.where(cells == "", "nan", cells).astype(np.float64)
        # Python alone reads 1_2 as twelve, and inf as a number.
        if "_" not in "".join(cells) and not np.isinf(numbers).any():
            return np.asarray(numbers)
    return None


def decimal_mark(sheet: Sheet, names: list[str], usual: str | None = None) -> str | None:
    """The user's mark, or the only one that fits every number, or else the `usual` one."""
    if sheet.source.decimal or not (usual or any("," in "".join(sheet[name]) for name in names)):
        return sheet.source.decimal
    possible = {".", ","}
    for cell in {cell for name in names for cell in sheet[name]}:
        possible &= {mark for mark in ".," if _number(cell, mark) is not None} or possible
    return possible.pop() if len(possible) == 1 else usual


def _numbers(sheet: Sheet, name: str, decimal: str | None) -> Array:
    cells = sheet[name]
    if decimal != "," and (numbers := _plain_numbers(cells)) is not None:
        return numbers
    values = {cell: _number(cell, decimal) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is not None:
            continue
        remedy = f"Correct it, or use --na {cell!r} if it means missing, --categorical or --drop."
        if any(_number(cell, mark) is not None for mark in ".,"):
            remedy = "Say which mark is the decimal one, with --decimal ',' or --decimal '.'."
        raise ValueError(
            f"Column {name!r} of {sheet.source.path} holds numbers, but line "
            f"{sheet.lines[list(cells).index(cell)]} has {cell!r}. {remedy}"
        )
    return np.array([values[cell] for cell in cells])


def _number(cell: str, decimal: str | None) -> float | None:
    if not cell or cell.lower() in _TRUTH:
        return _TRUTH.get(cell.lower(), np.nan)
    cell, grouping = cell.replace("−", "-"), {".": ",", ",": ".", None: ""}[decimal]
    if grouped := re.match(rf"[-+]?[1-9]\d{{0,2}}([{grouping}'\s]\d{{3}})+(?!\d)", cell):
        cell = re.sub(r"[^-+\d]", "", grouped[0]) + cell[grouped.end() :]
    if "_" in cell or (grouping and grouping in cell):
        return None
    with suppress(ValueError):
        number = float(cell.replace(decimal or ".", "."))
        return None if np.isinf(number) else number
    return None
