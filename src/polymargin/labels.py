"""Names and labels from the data, made fit to show."""

import re
from typing import Any

# These would steer a terminal, turn the rest of a line round, or make a drawing invalid XML.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(label: Any, most: int | None = None) -> str:
    """The label on one line. If it has over `most` characters, its middle is left out."""
    text = "(missing)" if label is None else _UNPRINTABLE.sub(" ", str(label))
    if most is not None and len(text) > most:
        return f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
    return text if text.strip() else "(blank)"
