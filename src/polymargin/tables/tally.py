"""The levels that some rows have, in a form that adds up over partitions."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np

from polymargin.arrays import Array, Matrix
from polymargin.tables.frames import Table, split
from polymargin.tables.text import Text

MOST_LEVELS = 1000

Level = str | None


@dataclass(frozen=True)
class Tally:
    names: tuple[str, ...] | None
    width: int
    found: dict[int, list[Level]]  # By column.
    texts: frozenset[int]  # The columns that hold text.
    orders: dict[str, list[Level]]  # Of ordered categories.

    @classmethod
    def of(cls, data: Table | Matrix, rows: Array, numbers: Collection[int] = ()) -> "Tally":
        """The levels in these rows of the columns of text, and of some columns of `numbers`."""
        names, orders = (tuple(data), data.orders) if isinstance(data, Table) else (None, {})
        found, texts = {}, set()
        for index, column in enumerate(split(data) if names or numbers else []):
            if column.dtype == object:
                found[index] = Text.of(column[rows]).distinct()
                texts.add(index)
            elif index in numbers:
                found[index] = Text.of(np.unique(column[rows]).astype(np.float64)).distinct()
        return cls(names, data.shape[1], found, frozenset(texts), orders)

    def merged(self, other: "Tally") -> "Tally":
        """It keeps one level more than is allowed, so that an identifier cannot fill the memory."""
        found = {
            index: list(islice(dict.fromkeys(levels), MOST_LEVELS + 1))
            for index in self.found.keys() | other.found.keys()
            for levels in [self.found.get(index, []) + other.found.get(index, [])]
        }
        orders = {
            name: list(dict.fromkeys(self.orders.get(name, []) + order))
            for name, order in other.orders.items()
        }
        return Tally(self.names, self.width, found, self.texts | other.texts, self.orders | orders)

    def levels(self, index: int) -> tuple[tuple[Level, ...], bool]:
        """A column's levels, and whether their order means something."""
        name, distinct = self.names[index] if self.names else index, set(self.found[index])
        if len(distinct) > MOST_LEVELS:
            count = f"over {MOST_LEVELS}" if len(distinct) == MOST_LEVELS + 1 else len(distinct)
            raise ValueError(
                f"Column {name!r} has {count} different levels; the limit is {MOST_LEVELS}. "
                "Leave it out if it is an identifier, or convert it if it holds numbers."
            )
        known = [level for level in distinct if level is not None]
        if index not in self.texts:
            order, is_ordered = sorted(known, key=float), True
        else:
            given = self.orders.get(str(name))
            order, is_ordered = given or sorted(known), bool(given)  # type: ignore[assignment]
        present = (level for level in dict.fromkeys([*order, None]) if level in distinct)
        return tuple(present), is_ordered
