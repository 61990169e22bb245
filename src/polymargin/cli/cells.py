"""What a column's text means: numbers, categories, or identifiers."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

from polymargin.arrays import Array
from polymargin.cli.reading import Sheet
from polymargin.tables import MOST_LEVELS, Table

_TRUTH = {"true": 1.0, "false": 0.0}
# Digits with any marks, perhaps between a sign or currency and a unit: 1,5 or $3 or 12 kg.
_NUMBER_LIKE = re.compile(r"[^\w<>]*\d[\d.,'\s]*([eE][-+]?\d+)?\s*(%|€|\s[^\W\d]{1,3})?\)?")
_ONLY_A_DECIMAL_COMMA = re.compile(r"[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})([eE][-+]?\d+)?")
_IDENTIFIER_NAME = re.compile(
    r"(.*[\W_])?(id|index|no|number|row|key)|column 1|unnamed.*", re.IGNORECASE
)


def table(sheet: Sheet, names: list[str], categories: set[str]) -> Table:
    """The named columns, as text if they are among `categories` and otherwise as numbers."""
    decimal = sheet.source.decimal or _decimal_mark(
        sheet, [n for n in names if n not in categories]
    )
    return Table(
        {
            name: np.array([cell or None for cell in sheet[name]], dtype=object)
            if name in categories
            else _numbers(sheet, name, decimal)
            for name in names
        }
    )


def is_text(cells: Array) -> bool:
    """Whether most cells are plainly not numbers. One stray word does not make categories."""
    if _plain_numbers(cells) is not None:
        return False
    counts = Counter(cells[cells != ""])
    n_numbers = sum(
        n for cell, n in counts.items() if _NUMBER_LIKE.fullmatch(cell) or cell.lower() in _TRUTH
    )
    return 2 * n_numbers < counts.total()


def is_identifier(name: str, column: Array) -> bool:
    """Whether a column seems to name or count the rows, and so can only leak or mislead."""
    if column.dtype == object:
        present = [cell for cell in column if cell is not None]
        return len(set(present)) > min(max(len(present) / 2, 20), MOST_LEVELS - 1)
    if (
        len(column) < 10
        or (column != np.round(column)).any()
        or len(np.unique(column)) < len(column)
    ):
        return False
    return bool(
        _IDENTIFIER_NAME.fullmatch(name)
        or name.endswith(("Id", "ID"))
        or np.ptp(column) == len(column) - 1
    )


def _plain_numbers(cells: Array) -> Array | None:
    with suppress(ValueError):
        numbers = np.where(cells == "", "nan", cells).astype(np.float64)
        if "_" not in "".join(cells):  # Python alone reads 1_2 as twelve.
            return np.asarray(numbers)
    return None


def _decimal_mark(sheet: Sheet, names: list[str]) -> str | None:
    """A comma if some cell can mean nothing else and none has a point; otherwise undecided."""
    texts = ["\n".join(sheet[name]) for name in names]
    if any("." in text for text in texts):
        return None
    cells = (cell for text in texts if "," in text for cell in text.split("\n"))
    return "," if any(map(_ONLY_A_DECIMAL_COMMA.fullmatch, cells)) else None


def _numbers(sheet: Sheet, name: str, decimal: str | None) -> Array:
    cells = sheet[name]
    if decimal != "," and (numbers := _plain_numbers(cells)) is not None:
        return numbers
    values = {cell: _number(cell, decimal) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is None:
            remedy = (
                f"Correct it, use --na {cell!r} if it means missing, "
                f"or fit with --categorical {name!r}."
            )
            if decimal is None and any(_number(cell, mark) is not None for mark in ".,"):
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
        return float(cell.replace(decimal or ".", "."))
    return None
