"""An assessment as text for a terminal."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from polymargin.labels import printable
from polymargin.report import wording
from polymargin.report.classification import Confusion
from polymargin.report.intervals import Score
from polymargin.report.wording import count, number, percent, span

if TYPE_CHECKING:
    from polymargin.report.assessment import Assessment

_WIDTH, _LABEL_WIDTH, _MOST_LINES, _MOST_COLUMNS = 80, 28, 30, 6


def render(found: "Assessment") -> str:
    scores = [
        [term.name, *numbers, wording.VERDICTS[verdict]]
        for term, *numbers, verdict in wording.score_lines(found.scores)
    ]
    parts = [_wrap(found.finding), _table(["", "model", "95% interval", "baseline", ""], scores)]
    if found.classes is not None:
        lines = [
            [_short(own.label), count(own.n_rows), _share(own.recall), _share(own.precision)]
            for own in found.classes
        ]
        parts.append(_table(["class", "rows", "recall", "precision"], lines))
    if found.confusion is not None and len(found.confusion.labels) <= _MOST_COLUMNS:
        parts.append(_confusion(found.confusion))
    if found.arms is not None:
        lines = [
            [_short(arm.label), number(arm.value.value), span(arm.value, False), percent(arm.share)]
            for arm in found.arms
        ]
        parts.append(_table(["everyone on", "value", "95% interval", "rule gives it to"], lines))
    if found.calibration is not None:
        parts.append(_wrap(wording.calibration(found.calibration)))
    parts.append(_wrap(" ".join([wording.method(found), *found.method.notes])))
    return "\n\n".join(parts)


def _confusion(confusion: Confusion) -> str:
    header = ["true \\ predicted", *(printable(label, 12) for label in confusion.labels)]
    lines = [
        [_short(label), *map(count, counts)]
        for label, counts in zip(confusion.labels, confusion.counts, strict=True)
    ]
    if confusion.rejected is not None:
        header.append("(rejected)")
        lines = [[*line, count(n)] for line, n in zip(lines, confusion.rejected, strict=True)]
    return _table(header, lines)


def _short(label: object) -> str:
    return printable(label, _LABEL_WIDTH)


def _share(score: Score | None) -> str:
    return "-" if score is None else f"{percent(score.value)} ({span(score)})"


def _wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH)


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right. A sign may be two cells wide."""
    shown = [header, *lines[:_MOST_LINES]]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]
    text = []
    for first, *others in shown:
        gaps = [" " * (w - cell_len(c)) for c, w in zip([first, *others], widths, strict=True)]
        cells = [first + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], others, strict=True))]
        text.append("  ".join(cells).rstrip())
    more = [f"and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return "\n".join(text + more)
