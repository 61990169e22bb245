"""From arrays and data frames to a matrix of numbers, the same way in fitting and predicting."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from polymargin.arrays import Array, Matrix, dense

MOST_LEVELS = 1000
_PLAIN_NUMERAL = re.compile(r"[-+]?\d+(\.\d*)?")
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


class Table(dict[str, Array]):
    """Named columns. Numbers are floats, missing as NaN; text is objects, missing as None."""

    def __init__(self, *columns: Any) -> None:
        super().__init__(*columns)
        self.orders: dict[str, list[str | None]] = {}  # The levels of ordered categories.

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.values()))), len(self)


@dataclass(frozen=True)
class CsvStyle:
    """How the training file spelled things, where that was not the default."""

    decimal: str | None = None
    missing: list[str] | None = None


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def value_of(level: str | None) -> Decimal | str | None:
    """The number that a level spells, or else the level."""
    return Decimal(level) if level and _PLAIN_NUMERAL.fullmatch(level) else level


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def names_of(X: Any) -> list[str] | None:
    """The columns' names, if they have any."""
    if isinstance(X, Table):
        return list(X)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_named = isinstance(frame, nw.DataFrame) and all(isinstance(n, str) for n in frame.columns)
    return frame.columns if is_named else None


def from_mapping(values: Mapping[str, Any]) -> Table:
    """Columns that are given as single values or lists, broadcast against each other."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(value) for value in values.values()))
    columns = (_text(a) if a.dtype.kind not in "biuf" else a.astype(np.float64) for a in arrays)
    return Table(zip(values, columns, strict=True))


def read(
    X: Any, names: Collection[str] | None = None, *, is_training: bool = False
) -> Table | Matrix:
    """X as a table if its columns have names, keeping only `names`, and otherwise as a matrix."""
    if isinstance(X, np.ndarray) and X.dtype == np.float64 and X.ndim == 2 and X.size:
        return np.asarray(X)
    if isinstance(X, Table):
        table = Table({name: X[name] for name in X if names is None or name in names})
        table.orders = X.orders
        return table
    if sparse.issparse(X):
        matrix = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        matrix = sparse.csr_array(matrix, copy=not matrix.has_canonical_format)
        matrix.sum_duplicates()
        return matrix
    if names_of(X) is None:
        matrix = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
        return np.asarray(matrix)
    if 0 in (frame := nw.from_native(X, eager_only=True)).shape:
        raise ValueError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    wanted = set(frame.columns if names is None else names)
    table = Table({name: _column(frame[name]) for name in frame.columns if name in wanted})
    for name, column in table.items() if is_training else ():
        if frame[name].dtype in (nw.String, nw.Object) and column.dtype == object:
            _refuse_numerals(name, column)
        if nw.is_ordered_categorical(frame[name]):
            table.orders[name] = [spell(level) for level in frame[name].cat.get_categories()]
    return table


def take(X: Any, rows: Array | slice) -> Any:
    """These rows of a table, or of anything that scikit-learn can index."""
    if not isinstance(X, Table):
        return _safe_indexing(X, rows)
    table = Table({name: column[rows] for name, column in X.items()})
    table.orders = X.orders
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


def spell(value: Any) -> str | None:
    """A level as text, so that 2, 2.0 and "2" are one level."""
    if value is None or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _text(values: Array) -> Array:
    cells = values.tolist()
    spellings = {value: spell(value) for value in set(cells)}
    return np.array(list(map(spellings.get, cells)), dtype=object)


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on.

    A text column becomes an indicator for each level. What is unknown becomes NaN, which
    `Scaling` turns into the training mean, so that it has no effect.
    """

    names: tuple[str, ...] | None
    levels: tuple[tuple[str | None, ...] | None, ...]  # None for a column of numbers.
    allows_missing: bool
    numeric_factors: frozenset[int] = frozenset()  # Columns of numbers that are read as levels.
    ordered: frozenset[int] = frozenset()  # Columns whose levels have an order, and are in it.

    @classmethod
    def learn(
        cls, data: Table | Matrix, rows: Array, allows_missing: bool, factors: Collection[int] = ()
    ) -> "Columns":
        """The columns of `data`, with the levels that occur in `rows`."""
        names, orders = (tuple(data), data.orders) if isinstance(data, Table) else (None, {})
        columns = _split(data) if names or factors else []
        levels: list[Any] = [None] * data.shape[1]
        numeric, ordered = {i for i in factors if columns[i].dtype != object}, set()
        for index, column in enumerate(columns):
            name = names[index] if names else index
            order = list(_text(np.unique(column[rows]))) if index in numeric else orders.get(name)  # type: ignore[arg-type]
            if column.dtype == object or index in numeric:
                values = _text(column[rows]) if index in numeric else column[rows]
                levels[index] = _levels(name, values, order)
                ordered |= {index} if order else set()
        return cls(names, tuple(levels), allows_missing, frozenset(numeric), frozenset(ordered))

    @cached_property
    def widths(self) -> Array:
        """How many columns of the matrix each becomes."""
        if not any(self.levels):
            return np.ones(len(self.levels), np.intp)
        return np.array([1 if levels is None else len(levels) for levels in self.levels])

    @cached_property
    def is_indicator(self) -> Array:
        """For each column of the matrix, whether it stands for a level."""
        return np.repeat([levels is not None for levels in self.levels], self.widths)

    @property
    def cell_names(self) -> list[str]:
        """For each column of the matrix."""
        pairs = zip(self.names or default_names(len(self.levels)), self.levels, strict=True)
        return [
            name if levels is None else f"{name}={level}"
            for name, levels in pairs
            for level in levels or [0]
        ]

    def behind(self, is_chosen: Array) -> Array:
        """The names, or else positions, of the columns that these of the matrix stand for."""
        positions = np.flatnonzero(
            np.logical_or.reduceat(is_chosen, np.cumsum(self.widths) - self.widths)
        )
        return positions if self.names is None else np.array(self.names, dtype=object)[positions]

    def cells(self, positions: Iterable[int]) -> Array:
        """The columns of the matrix that stand for these."""
        ends = np.cumsum(self.widths)
        return np.concatenate([np.arange(ends[p] - self.widths[p], ends[p]) for p in positions])

    def matrix(self, X: Any, owner: str) -> Matrix:
        """The matrix for new rows."""
        if self._has_text and not (isinstance(X, Table) or hasattr(X, "columns")):
            raise ValueError("This model has text columns, so X must be a data frame.")
        return self.encode(read(X, self.names), owner)

    @cached_property
    def _has_text(self) -> bool:
        return sum(map(bool, self.levels)) > len(self.numeric_factors)

    def encode(self, data: Table | Matrix, owner: str) -> Matrix:
        """The matrix for `data`, whose columns are matched by name if both sides have names."""
        if not (isinstance(data, Table) or self._has_text or self.numeric_factors):
            if self.names is None or data.shape[1] == len(self.names):  # Or no column has a name.
                self._check_finite(data)
            self._check_width(data.shape[1], owner)
            return data
        pairs = zip(self._coded(data, owner), self.levels, strict=True)
        return np.column_stack(
            [c if levels is None else _indicators(c, levels) for c, levels in pairs]
        )

    def codes(self, data: Table | Array, owner: str, rows: Array | slice = slice(None)) -> Array:
        """These rows with one column each: a level is its position, or NaN if it is unknown."""
        if self._has_text and not isinstance(data, Table):
            raise ValueError("This model has text columns, so X must be a data frame.")
        return np.array(self._coded(data, owner, rows)).T

    def subset(self, positions: Sequence[int], names: Sequence[str]) -> "Columns":
        """Some of these columns, which have these `names`."""
        kept = tuple(names[p] for p in positions), tuple(self.levels[p] for p in positions)
        return Columns(*kept, self.allows_missing)

    def _coded(self, data: Table | Matrix, owner: str, rows: Any = slice(None)) -> list[Array]:
        if isinstance(data, Table) and self.names is not None:
            if absent := [name for name in self.names if name not in data]:
                raise ValueError(f"The data lack columns that the model needs: {listing(absent)}.")
            columns = [data[name] for name in self.names]
        else:
            columns = _split(data)
        if self.names is None or len(columns) == len(self.names):  # Or no column has a name.
            self._check_finite(np.array([_numbers(column) for column in columns]).T)
        self._check_width(len(columns), owner)
        return [self._code(index, column[rows]) for index, column in enumerate(columns)]

    def _check_width(self, width: int, owner: str) -> None:
        if width != len(self.levels):
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {len(self.levels)} "
                "features as input."
            )

    def name(self, index: int) -> str | int:
        return index if self.names is None else self.names[index]

    def _code(self, index: int, column: Array) -> Array:
        levels, name = self.levels[index], self.name(index)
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
        codes = np.fromiter(map(code_of.get, values), np.float64, len(values))
        return np.where(codes < 0, np.nan, codes)

    def _check_finite(self, matrix: Matrix) -> None:
        values = matrix.data if sparse.issparse(matrix) else matrix
        with np.errstate(all="ignore"):
            if np.isfinite(values.sum()):
                return
        faults: list[tuple[Any, str, str]] = [(np.isinf, "infinity", "")]
        if not self.allows_missing:
            faults.append(
                (np.isnan, "missing values (NaN)", " Fill them, or use missing='impute'.")
            )
        for test, fault, remedy in faults:
            places = np.nonzero(test(values))[-1]
            places = matrix.indices[places] if sparse.issparse(matrix) else places
            if names := [self.name(int(index)) for index in np.unique(places)]:
                raise ValueError(f"X contains {fault} in these columns: {listing(names)}.{remedy}")


def _indicators(codes: Array, levels: tuple[str | None, ...]) -> Array:
    lines = np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])
    return np.asarray(lines[np.nan_to_num(codes, nan=-1).astype(np.intp)])


def _split(data: Table | Matrix) -> list[Array]:
    return list(data.values() if isinstance(data, Table) else dense(data).T)


def _numbers(column: Array) -> Array:
    """The column if it holds numbers, and otherwise a zero for each cell that is not missing."""
    return (
        np.where(np.equal(column, np.array(None)), np.nan, 0) if column.dtype == object else column
    )


def _levels(name: str | int, values: Array, order: list[Any] | None) -> tuple[str | None, ...]:
    distinct = set(values)
    if len(distinct) > MOST_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(distinct)} different levels; the limit is {MOST_LEVELS}. "
            "Leave it out if it is an identifier, or convert it if it holds numbers."
        )
    if order is not None:
        return tuple(level for level in dict.fromkeys([*order, None]) if level in distinct)
    return tuple(sorted(distinct, key=lambda level: (level is None, level)))
