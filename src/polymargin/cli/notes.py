"""What the command line says on standard error about how it understood a file."""

import sys
from collections import defaultdict

import numpy as np

from polymargin.tables import Table, listing, value_of


def say(message: str) -> None:
    print(message, file=sys.stderr)


def imputed(table: Table) -> None:
    """Name the columns of numbers that have empty cells."""
    gaps = {name: np.isnan(cells).sum() for name, cells in table.items() if cells.dtype != object}
    if names := [name for name, count in gaps.items() if count]:
        say(f"Used the training mean for {sum(gaps.values())} empty cells in {listing(names)}.")


def lookalikes(table: Table) -> None:
    """Name categories that differ only in capitals, spaces, a full stop or zeros."""
    for name, cells in table.items():
        groups = defaultdict(list)
        for level in sorted(set(cells) - {None}) if cells.dtype == object else []:
            groups[value_of("".join(level.casefold().split()).rstrip("."))].append(level)
        if alike := [level for group in groups.values() if len(group) > 1 for level in group]:
            say(f"Warning: in column {name!r} these look alike but count apart: {listing(alike)}.")
