"""From arrays and data frames to a matrix of numbers, the same way in fitting and predicting."""

from polymargin.tables.columns import Columns, default_names, expecting_unseen_levels
from polymargin.tables.frames import (
    Table,
    by_rows,
    flaws,
    from_mapping,
    is_dask,
    names_of,
    read,
    refuse_lazy,
    take,
)
from polymargin.tables.tally import MOST_LEVELS, Tally
from polymargin.tables.text import Text, listing, spell, value_of

__all__ = [
    "MOST_LEVELS",
    "Columns",
    "Table",
    "Tally",
    "Text",
    "by_rows",
    "default_names",
    "expecting_unseen_levels",
    "flaws",
    "from_mapping",
    "is_dask",
    "listing",
    "names_of",
    "read",
    "refuse_lazy",
    "spell",
    "take",
    "value_of",
]
