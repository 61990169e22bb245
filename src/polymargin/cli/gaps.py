"""Counting the empty cells that a model fills."""

from collections import Counter
from collections.abc import Container

import numpy as np

from polymargin.cli import terminal
from polymargin.tables import Table, listing


class Gaps:
    """Empty cells by column, over any number of batches."""

    def __init__(self) -> None:
        self._numbers, self._text = Counter[str](), Counter[str]()

    def add(self, features: Table, with_level: Container[str]) -> "Gaps":
        """The text columns `with_level` have a level for an empty cell."""
        for name, cells in features.items():
            if cells.dtype != object:
                self._numbers[name] += int(np.isnan(cells).sum())
            elif name in with_level:
                self._text[name] += cells.tolist().count(None)
        return self

    def say(self) -> None:
        remedies = {
            "Used the training mean": self._numbers,
            "Used a level of their own": self._text,
        }
        for remedy, counts in remedies.items():
            if counts.total():
                cells = terminal.count(counts.total(), "empty cell")
                terminal.say(f"{remedy} for {cells} in {listing(+counts)}.")
