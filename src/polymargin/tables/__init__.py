"""From arrays and data frames to a matrix of numbers, the same way in fitting and predicting."""

from polymargin.tables.columns import MOST_LEVELS, Columns, default_names, expecting_unseen_levels
from polymargin.tables.frames import Table, by_rows, from_mapping, names_of, read, take
from polymargin.tables.text import Text, listing, spell, value_of

__all__ = [
    "MOST_LEVELS",
    "Columns",
    "Table",
    "Text",
    "by_rows",
    "default_names",
    "expecting_unseen_levels",
    "from_mapping",
    "listing",
    "names_of",
    "read",
    "spell",
    "take",
    "value_of",
]
