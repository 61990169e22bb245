"""A column of text, held as codes, and how values are spelled."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from polymargin.arrays import Array

_PLAIN_NUMERAL = re.compile(r"[-+]?\d+(\.\d*)?")


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def value_of(level: str | None) -> Decimal | str | None:
    """The number that a level spells, or else the level."""
    return Decimal(level) if level and _PLAIN_NUMERAL.fullmatch(level) else level


def spell(value: Any) -> str | None:
    """A level as text, so that 2, 2.0 and "2" are one level."""
    # pandas' NA does not even say that it differs from itself.
    if value is None or not isinstance(is_same := value == value, bool | np.bool_) or not is_same:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def factorised(cells: list[Any]) -> tuple[Array, list[Any]]:
    """Each cell's position among the distinct ones, and those."""
    positions = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(positions.get, cells), np.intp, len(cells)), list(positions)


@dataclass(frozen=True, eq=False)
class Text:
    """Each row's position among a few `spellings`, of which None is a missing cell."""

    codes: Array
    spellings: list[str | None]

    dtype = np.dtype(object)  # As an array it holds the spellings.

    @classmethod
    def of(cls, column: "Array | Text") -> "Text":
        """Numbers are put in order."""
        if isinstance(column, Text):
            return column
        if column.dtype.kind == "f":
            values, codes = np.unique(column, return_inverse=True)
            return cls(codes, list(map(spell, values.tolist())))
        codes, cells = factorised(column.tolist())
        return cls(codes, list(map(spell, cells)))

    def distinct(self) -> list[str | None]:
        """The spellings that occur."""
        occurs = np.zeros(len(self.spellings), bool)
        occurs[self.codes] = True
        return list(dict.fromkeys(self.spellings[code] for code in np.flatnonzero(occurs)))

    def numbers(self, values: Iterable[float]) -> Array:
        """The column, given a number for each spelling."""
        return np.fromiter(values, np.float64).take(self.codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str | None]:
        return iter(np.asarray(self))

    def __getitem__(self, rows: Array | slice) -> "Text":
        return Text(self.codes[rows], self.spellings)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.spellings, dtype=dtype or object)[self.codes]
