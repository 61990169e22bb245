"""From arrays and data frames to a matrix of numbers, the same way in fitting and predicting."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from polymargin.arrays import Array

MOST_LEVELS = 1000
_PLAIN_NUMERAL = re.compile(r"[-+]?\d+(\.\d*)?")
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


class Table(dict[str, Array]):
    """Named columns. Numbers are floats, missing as NaN; text is objects, missing as None."""


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def value_of(level: str | None) -> Decimal | str | None:
    """The number that a level spells, or else the level."""
    return Decimal(level) if level and _PLAIN_NUMERAL.fullmatch(level) else level


def read(X: Any, names: Iterable[str] | None = None) -> Table | Array:
    """X as a table if its columns have names, keeping only `names`, and otherwise as a matrix."""
    if isinstance(X, np.ndarray) and X.dtype == np.float64 and X.ndim == 2 and X.size:
        return np.asarray(X)
    if isinstance(X, Table):
        return X
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or not all(isinstance(n, str) for n in frame.columns):
        matrix = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
        return np.asarray(matrix)
    if 0 in frame.shape:
        raise ValueError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    wanted = set(frame.columns if names is None else names)
    table = Table({name: _column(frame[name]) for name in frame.columns if name in wanted})
    for name, column in table.items():
        if names is None and frame[name].dtype in (nw.String, nw.Object) and column.dtype == object:
            _refuse_numerals(name, column)
    return table


def _refuse_numerals(name: str, column: Array) -> None:
    """One stray word makes a reader load numbers as text, which must not become categories."""
    distinct = set(column) - {None}
    words = sorted(text for text in distinct if not _NUMERAL.fullmatch(text))
    if len(distinct) - len(words) > max(len(words), 10):
        cause = f", perhaps because of {listing(words)}" if words else ""
        raise ValueError(
            f"Column {name!r} holds numbers as text{cause}. Convert it to numbers or, if they are "
            "codes, to a categorical type."
        )


def _column(series: Any) -> Array:
    kind = series.dtype
    if kind.is_numeric() or kind == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy(), dtype=np.float64)
    if kind.is_temporal() or kind.is_nested():
        raise ValueError(f"Column {series.name!r} is of type {kind}: make it numbers or text.")
    values = np.array(series.to_list(), dtype=object)
    values[series.is_null().to_numpy()] = None
    if kind == nw.Object and not any(isinstance(value, str) for value in values):
        return values.astype(np.float64)
    return _text(values)


def _text(values: Array) -> Array:
    """Levels as text, so that 2, 2.0 and "2" are one level."""

    def spell(value: Any) -> str | None:
        if value is None or value != value:
            return None
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    return np.array([spell(value) for value in values.tolist()], dtype=object)


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on.

    A text column becomes an indicator for each level. What is unknown becomes NaN, which
    `Scaling` turns into the training mean, so that it has no effect.
    """

    names: tuple[str, ...] | None
    levels: tuple[tuple[str | None, ...] | None, ...]  # None for a column of numbers.
    allows_missing: bool

    @classmethod
    def learn(cls, data: Table | Array, rows: Array, allows_missing: bool) -> "Columns":
        """The columns of `data`, with the levels that occur in `rows`."""
        if not isinstance(data, Table):
            return cls(None, (None,) * data.shape[1], allows_missing)
        levels = tuple(
            _levels(name, column[rows]) if column.dtype == object else None
            for name, column in data.items()
        )
        return cls(tuple(data), levels, allows_missing)

    @property
    def is_indicator(self) -> Array:
        """For each column of the matrix, whether it stands for a level."""
        widths = [1 if levels is None else len(levels) for levels in self.levels]
        return np.repeat([levels is not None for levels in self.levels], widths)

    def encode(self, data: Table | Array, owner: str) -> Array:
        """The matrix for `data`, whose columns are matched by name if both sides have names."""
        if not isinstance(data, Table) and self.names is None:
            self._check_finite(data)
            self._check_width(data.shape[1], owner)
            return data
        if isinstance(data, Table) and self.names is not None:
            if absent := [name for name in self.names if name not in data]:
                raise ValueError(f"The data lack columns that the model needs: {listing(absent)}.")
            columns = [data[name] for name in self.names]
        else:
            columns = list(data.values() if isinstance(data, Table) else data.T)
            self._check_width(len(columns), owner)
        self._check_finite(np.column_stack([_numbers(c) for c in columns]))
        return np.column_stack([self._encode(index, c) for index, c in enumerate(columns)])

    def _check_width(self, width: int, owner: str) -> None:
        if width != len(self.levels):
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {len(self.levels)} "
                "features as input."
            )

    def _name(self, index: int) -> str | int:
        return index if self.names is None else self.names[index]

    def _encode(self, index: int, column: Array) -> Array:
        levels, name = self.levels[index], self._name(index)
        if levels is None:
            if column.dtype == object and (text := [cell for cell in column if cell is not None]):
                raise ValueError(
                    f"Column {name!r} must hold numbers, but has the text {text[0]!r}."
                )
            return column.astype(np.float64, copy=False)
        values = column if column.dtype == object else _text(column)
        position = {level: code for code, level in enumerate(levels)}
        # One reader keeps the code 01 as text, and another makes it 1 or 1.0.
        by_value = {value_of(level): code for level, code in position.items()}
        code_of = {v: position.get(v, by_value.get(value_of(v), -1)) for v in dict.fromkeys(values)}
        if unseen := ["(missing)" if v is None else v for v, code in code_of.items() if code < 0]:
            message = f"Column {name!r} has levels unseen in training, and is ignored in those rows"
            warnings.warn(f"{message}: {listing(unseen)}.", UserWarning, stacklevel=2)
        codes = [code_of[value] for value in values]
        return np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])[codes]

    def _check_finite(self, matrix: Array) -> None:
        if np.isfinite(matrix).all():
            return
        faults: list[tuple[Any, str, str]] = [(np.isinf, "infinity", "")]
        if not self.allows_missing:
            faults.append(
                (np.isnan, "missing values (NaN)", " Fill them, or use missing='impute'.")
            )
        for test, fault, remedy in faults:
            if names := [self._name(int(i)) for i in np.flatnonzero(test(matrix).any(axis=0))]:
                raise ValueError(f"X contains {fault} in these columns: {listing(names)}.{remedy}")


def _numbers(column: Array) -> Array:
    """The column if it holds numbers, and otherwise a zero for each cell that is not missing."""
    return (
        np.where(np.equal(column, np.array(None)), np.nan, 0) if column.dtype == object else column
    )


def _levels(name: str, values: Array) -> tuple[str | None, ...]:
    distinct = set(values)
    if len(distinct) > MOST_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(distinct)} different texts, and the limit is {MOST_LEVELS}. "
            "Leave it out if it is an identifier, or convert it if it holds numbers."
        )
    return tuple(sorted(distinct, key=lambda level: (level is None, level)))
