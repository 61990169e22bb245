"""The columns that a model was fitted on, and the matrix that they make of new rows."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from polymargin import memory, threads
from polymargin.arrays import Array, Matrix, row_blocks
from polymargin.tables.frames import Table, read, split
from polymargin.tables.tally import Tally
from polymargin.tables.text import Text, listing, value_of

_TRUTHS = {"True": "1", "False": "0"}  # A column of booleans arrives as numbers.
_MANY_CELLS = 2**24
_EXPECTS_UNSEEN = ContextVar("expects_unseen", default=False)


@contextmanager
def expecting_unseen_levels() -> Iterator[None]:
    """No warning for a level that only a fold, or only rows with no weight, have.

    A filter of warnings would act on other threads too.
    """
    token = _EXPECTS_UNSEEN.set(True)
    try:
        yield
    finally:
        _EXPECTS_UNSEEN.reset(token)


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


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
        return cls.of(Tally.of(data, rows, factors), allows_missing, factors)

    @classmethod
    def of(cls, tally: Tally, allows_missing: bool, factors: Collection[int] = ()) -> "Columns":
        found = {index: tally.levels(index) for index in sorted({*tally.texts, *factors})}
        levels = tuple(found[i][0] if i in found else None for i in range(tally.width))
        ordered = frozenset(index for index, (_, is_ordered) in found.items() if is_ordered)
        return cls(tally.names, levels, allows_missing, frozenset(factors) - tally.texts, ordered)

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
        if not hasattr(X, "columns"):  # Or reading would fail first, on the text in an array.
            self._check_named(X)
        return self.encode(read(X, self.names), owner)

    @cached_property
    def _factors(self) -> list[int]:
        return [index for index, levels in enumerate(self.levels) if levels is not None]

    def _check_named(self, data: Any) -> None:
        if len(self._factors) > len(self.numeric_factors) and not isinstance(data, Table):
            raise ValueError("This model has text columns, so X must be a data frame.")

    def encode(self, data: Table | Matrix, owner: str) -> Matrix:
        """The matrix for `data`, whose columns are matched by name if both sides have names."""
        if not (isinstance(data, Table) or self._factors):
            self.check(data, owner)
            return data
        return self.expanded(self.codes(data, owner))

    def expanded(self, codes: Array) -> Array:
        """The matrix for rows that have one column each."""
        if (n_cells := len(codes) * len(self.is_indicator)) > _MANY_CELLS:
            self._check_memory(8 * n_cells)
        matrix, factors = np.zeros((len(codes), len(self.is_indicator))), self._factors
        starts = np.cumsum(self.widths) - self.widths

        def fill(rows: slice) -> None:
            block, own = matrix[rows], codes[rows, factors]
            block[:, starts if factors else slice(None)] = codes[rows]
            block[:, starts[factors]] = 0
            cells = starts[factors] + np.fmax(own, 0).astype(np.intp)
            block[np.arange(len(block))[:, None], cells] = 1
            for index in np.flatnonzero(np.isnan(own).any(axis=0)):
                start, width = starts[factors[index]], self.widths[factors[index]]
                block[np.isnan(own[:, index]), start : start + width] = np.nan

        threads.run(fill, row_blocks(matrix))
        return matrix

    def _check_memory(self, size: int) -> None:
        if size > (allowed := memory.allowance(None)):
            raise MemoryError(
                f"With a column for each level, X would take {size // 10**6} MB, and only "
                f"{allowed // 10**6} MB may be used. Give fewer rows, or leave out or merge levels "
                f"of {self.name(int(self.widths.argmax()))!r}, which has {self.widths.max()}."
            )

    def codes(self, data: Table | Array, owner: str, rows: Array | slice = slice(None)) -> Array:
        """These rows with one column each: a level is its position, or NaN if it is unknown."""
        self._check_named(data)
        if isinstance(data, Table) and self.names is not None:
            if absent := [name for name in self.names if name not in data]:
                raise ValueError(f"The data lack columns that the model needs: {listing(absent)}.")
            columns = [data[name] for name in self.names]
        else:
            columns = split(data)
        texts = {i: Text.of(column) for i, column in enumerate(columns) if column.dtype == object}
        for index, text in texts.items():
            columns[index] = text.numbers(np.nan if s is None else 0 for s in text.spellings)
        self.check((lines := np.array(columns, dtype=np.float64)).T, owner)
        lines = lines[:, rows]
        for index in sorted({*texts, *self._factors}):
            text = texts[index][rows] if index in texts else Text.of(lines[index])
            lines[index] = self._positions(index, text)
        return lines.T

    def subset(self, positions: Sequence[int], names: Sequence[str]) -> "Columns":
        """Some of these columns, which have these `names`."""
        kept = tuple(names[p] for p in positions), tuple(self.levels[p] for p in positions)
        return Columns(*kept, self.allows_missing)

    def check(self, matrix: Matrix, owner: str) -> None:
        """Refuse a matrix of another width, or with cells that are not allowed."""
        width = matrix.shape[1]
        if self.names is None or width == len(self.names):  # Or no column has a name.
            self._check_finite(matrix)
        if width != len(self.levels):
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {len(self.levels)} "
                "features as input."
            )

    def name(self, index: int) -> str | int:
        return index if self.names is None else self.names[index]

    def _positions(self, index: int, text: Text) -> Array:
        levels, name = self.levels[index], self.name(index)
        code_of = {level: code for code, level in enumerate(levels or ())}
        if strangers := [spelling for spelling in text.distinct() if spelling not in code_of]:
            if levels is None and (words := [word for word in strangers if word is not None]):
                raise ValueError(
                    f"Column {name!r} must hold numbers, but has the text {words[0]!r}."
                )
            # One reader keeps the code 01 as text, and another makes it 1 or 1.0.
            by_value = {_value(level): code for level, code in code_of.items()}
            code_of |= {s: by_value[_value(s)] for s in strangers if _value(s) in by_value}
        unseen = ["(missing)" if s is None else s for s in strangers if s not in code_of]
        if unseen and levels is not None and not _EXPECTS_UNSEEN.get():
            message = f"Column {name!r} has levels unseen in training, and is ignored in those rows"
            warnings.warn(f"{message}: {listing(unseen)}.", UserWarning, stacklevel=2)
        return text.numbers(code_of.get(spelling, np.nan) for spelling in text.spellings)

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


def _value(level: str | None) -> Any:
    return value_of(level and _TRUTHS.get(level, level))
