"""Columns that name or count the rows, and so can only leak or mislead."""

import re

import numpy as np
import pyarrow.compute as pc

from polymargin.cli.cells import Cells
from polymargin.tables import MOST_LEVELS

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(p?id|uid|p?idnum|u?subjid|mrn))|.*[a-z]I[dD]")
_ID_SUFFIX = r"[\W_]*(id|no|nr|num|number|code|key)"
_PERSON_NAME = re.compile(
    rf"(?i)(patient|subject|participant|person|individual|customer|user|donor|animal)({_ID_SUFFIX})?"
    r"[\W_]*|(case|sample|record|study)id|seqn|u?subjid|mrn"
)
_COUNTER_NAME = re.compile(
    r"(?i)(.*[\W_])?(index|no|nr|num|number|row|key|code|subject|patient|record|case|sample)"
    r"|column 1|unnamed: 0|__index_level_0__|(?-i:[A-Z]+ID)"
)


def is_identifier(name: str, cells: Cells) -> bool:
    if n_named(name, cells):
        return True
    if cells.is_text():
        _, counts = cells.tally
        most = min(max(counts.sum() / 2, 20), MOST_LEVELS - 1)
        return bool(len(counts) > most or len(counts) == counts.sum() > 9)
    if cells.plain is None or _has_fractions(cells):
        return False
    if len(values := cells.plain[~np.isnan(cells.plain)]) < 10:
        return False
    is_dense = np.ptp(values) < (1.25 if len(values) > 20 else 1) * len(values)
    is_likely = is_dense or _ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)
    return bool(is_likely) and len(pc.unique(values)) == len(values)


def n_named(name: str, cells: Cells) -> int:
    """How many people or things the column names, or 0 if it seems to do something else.

    A `site_id` with a few values is a category, but a `patient` with as few is not.
    """
    most = 5 if _PERSON_NAME.fullmatch(name) else 20 if _ID_NAME.fullmatch(name) else None
    if most is None or _has_fractions(cells):
        return 0
    return size if (size := len(cells.tally[1])) > most else 0


def _has_fractions(cells: Cells) -> bool:
    return cells.plain is not None and bool((cells.plain % 1 > 0).any())
