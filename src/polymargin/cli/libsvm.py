"""LIBSVM files, which scikit-learn parses. They stay sparse."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from polymargin.arrays import Matrix
from polymargin.cli import terminal
from polymargin.cli.cells import Cells
from polymargin.cli.sheets import Sheet
from polymargin.cli.sources import Source

LABEL = "label"
_LARGEST_INDEX = 2**26  # Every column up to the last costs memory, whether or not it occurs.


def sheets(source: Source, copy: Path, n_lines: int) -> Iterator[Sheet]:
    """The labels as they were typed, and a matrix whose columns are the file's own indices."""
    with copy.open(encoding="utf-8") as file:
        start = 1
        while block := file.readlines(2**22):
            words = (line.partition("#")[0].split(maxsplit=1) for line in block)
            rows = {start + offset: row for offset, row in enumerate(words) if row}
            start += len(block)
            if rows:
                labels = Cells(pa.array(["" if ":" in row[0] else row[0] for row in rows.values()]))
                lines, matrix = np.array(list(rows)), _matrix(source, rows)
                yield Sheet(source, [LABEL], [labels], lines, _line, n_lines, matrix=matrix)


def first_index(matrix: Matrix) -> int:
    """LIBSVM counts from 1, and scikit-learn's writer from 0."""
    return int(matrix.indices.min(initial=1) > 0)


def features(sheet: Sheet, first: int, width: int | None = None) -> Matrix:
    """The `width` columns from the index `first`."""
    assert sheet.matrix is not None
    if first_index(sheet.matrix) < first:
        raise ValueError(f"{sheet.source} has the index 0, but the training file counted from 1.")
    if width is None and (last := sheet.matrix.shape[1] - 1) > _LARGEST_INDEX:
        raise ValueError(
            f"{sheet.source} has the index {last}; the limit is {_LARGEST_INDEX}. Renumber them."
        )
    matrix = sheet.matrix[:, first:]
    if width is not None:
        if matrix.shape[1] > width:
            terminal.say(f"Ignored indices above {first + width - 1}, which training never saw.")
        matrix.resize(len(sheet), width)
    return matrix


def _line(number: int) -> str:
    return f"line {number}"


def _matrix(source: Source, rows: dict[int, list[str]]) -> Matrix:
    try:
        return _parsed(list(rows.values()))
    except (ValueError, OverflowError):
        for line, row in rows.items():
            try:
                _parsed([row])
            except (ValueError, OverflowError) as fault:
                raise ValueError(
                    f"{source}: line {line} is not LIBSVM's 'label index:value ...' "
                    f"({str(fault)[:100]}). A table needs --format csv and a --target."
                ) from fault
        raise


def _parsed(rows: list[list[str]]) -> Matrix:
    """The loader takes only numbers as labels, so it gets a 0 in place of each."""
    from sklearn.datasets import load_svmlight_file

    if any("," in row[0] for row in rows):
        raise ValueError("a row has one label, with no comma")
    text = "\n".join(" ".join(["0", *(row if ":" in row[0] else row[1:])]) for row in rows)
    return sparse.csr_array(load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0])
