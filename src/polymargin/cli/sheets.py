"""Named columns of a file's rows, which can say where each row came from."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from polymargin.arrays import Array, Matrix
from polymargin.cli.cells import Cells, decimal_mark
from polymargin.cli.sources import Source
from polymargin.tables import Table, listing

BATCH_CELLS = 2**19


@dataclass(frozen=True)
class Sheet:
    """Some or all of a file's rows."""

    source: Source
    names: list[str]
    columns: list[Cells]
    positions: Array  # By row: its place among the file's records.
    locate: Callable[[int], str]  # From a position to "line 8".
    n_records: int  # In the whole file, roughly.
    delimiter: str | None = None
    matrix: Matrix | None = None  # A LIBSVM file's features.

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, name: str) -> Cells:
        return self.columns[self._index[name]]

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def where(self, row: int) -> str:
        return self.locate(int(self.positions[row]))

    def take(self, is_kept: Array) -> "Sheet":
        if is_kept.all():
            return self
        rows = np.flatnonzero(is_kept)
        return replace(
            self,
            columns=[column.take(rows) for column in self.columns],
            positions=self.positions[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
        )

    @classmethod
    def joined(cls, parts: Sequence["Sheet"]) -> "Sheet":
        if len(parts) == 1:
            return parts[0]
        matrices = [part.matrix for part in parts if part.matrix is not None]
        for matrix in matrices:
            matrix.resize(matrix.shape[0], max(other.shape[1] for other in matrices))
        return replace(
            parts[0],
            columns=list(map(Cells.joined, zip(*(part.columns for part in parts), strict=True))),
            positions=np.concatenate([part.positions for part in parts]),
            matrix=sparse.vstack(matrices, format="csr") if matrices else None,
        )

    def require(self, names: Iterable[str]) -> None:
        """Refuse names that are not those of exactly one column, of numbers or text."""
        counts, names = Counter(self.names), list(dict.fromkeys(names))
        if absent := [name for name in names if name not in counts]:
            close = get_close_matches(absent[0], set(self.names) - set(names), n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listing(counts)}."
            if self.delimiter and any(set(name) & set(",;\t|") for name in counts):
                hint += f" If {self.delimiter!r} does not separate the columns, give --delimiter."
            raise ValueError(f"{self.source} has no column {listing(absent)}. {hint}")
        if repeated := [name for name in names if counts[name] > 1]:
            raise ValueError(f"{self.source} has more than one column named {listing(repeated)}.")
        for name in (name for name in names if self[name].stored.type != pa.string()):
            try:
                self[name].first_few().stored.cast(pa.string())
            except pa.ArrowException:
                kind = self[name].stored.type
                raise ValueError(
                    f"Column {name!r} of {self.source} holds {kind}, not numbers or text."
                ) from None

    def decimal(self, names: Iterable[str], usual: str | None = None) -> str | None:
        """The decimal mark of these columns of numbers."""
        columns = [self[name] for name in names]
        return self.source.decimal or decimal_mark(columns, usual, self.delimiter == ";")

    def numbers(self, name: str, decimal: str | None, remedies: str = "") -> Array:
        values = self[name].numbers(decimal)
        if not np.isinf(values).any():
            return values
        row = int(np.isinf(values).argmax())
        cell = self[name].take(np.array([row]))
        text = cell.text[0].as_py()
        remedy = f"Correct it, or use --na {text!r} if it means missing. {remedies}".strip()
        if any(np.isfinite(cell.numbers(mark)).all() for mark in ".,"):
            remedy = "Say which mark is the decimal one, with --decimal ',' or --decimal '.'."
        raise ValueError(
            f"Column {name!r} of {self.source} holds numbers, but {self.where(row)} has "
            f"{text!r}. {remedy}"
        )

    def table(
        self,
        names: Iterable[str],
        levels: Mapping[str, Sequence[str | None]],
        decimal: str | None,
        remedies: str = "",
    ) -> Table:
        """The named columns: categories if they are in `levels`, and otherwise numbers."""
        table = Table()
        for name in names:
            if name in levels:
                table[name] = self.categories(name, levels[name])
            else:
                table[name] = self.numbers(name, decimal, remedies)
        return table

    def categories(self, name: str, known: Sequence[str | None] = ()) -> Array:
        """A `known` level is never missing, even if it is spelled NA."""
        cells = self[name]
        if set(cells.missing) & set(known):
            cells = replace(cells, missing=[mark for mark in cells.missing if mark not in known])
        return cells.categories(known)


def is_blank(columns: Sequence[Cells], n_rows: int) -> Array:
    """Which rows have nothing but spaces in these columns."""
    rows = np.arange(n_rows)
    for column in columns:
        if len(rows):
            cells = column.typed if len(rows) == n_rows else column.take(rows).typed
            rows = rows[pc.utf8_length(pc.utf8_trim_whitespace(cells)).fill_null(0).to_numpy() == 0]
    flags = np.zeros(n_rows, bool)
    flags[rows] = True
    return flags


def plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())


def respelled(names: list[str], expected: Sequence[str]) -> list[str]:
    """The names, with expected ones in place of those that differ only in capitals or spacing."""
    exact = set(expected)
    unmatched = {plain(name): name for name in exact - set(names)}
    return [name if name in exact else unmatched.get(plain(name), name) for name in names]
