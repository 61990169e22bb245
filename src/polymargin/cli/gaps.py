"""Counting the empty cells that a model fills."""

from collections import Counter
from typing import Any

import numpy as np

from polymargin.cli import terminal
from polymargin.tables import Table, listing


class Gaps:
    """Empty cells by column, over any number of batches."""

    def __init__(self) -> None:
        self._numbers, self._text = Counter[str](), Counter[str]()

    def add(self, features: Any) -> "Gaps":
        for name, cells in features.items() if isinstance(features, Table) else ():
            if cells.dtype == object:
                self._text[name] += cells.tolist().count(None)
            else:
                self._numbers[name] += int(np.isnan(cells).sum())
        return self

    def say(self) -> None:
        remedies = {"Used the training mean": self._numbers, "Used a level 'missing'": self._text}
        for remedy, counts in remedies.items():
            if counts.total():
                cells = terminal.count(counts.total(), "empty cell")
                terminal.say(f"{remedy} for {cells} in {listing(+counts)}.")
