"""A saved model, and new rows read as its training rows were."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from polymargin import model_file
from polymargin.cli import libsvm
from polymargin.cli.cells import Cells
from polymargin.cli.gaps import Gaps
from polymargin.cli.reading import Reader
from polymargin.cli.sheets import Sheet
from polymargin.cli.sources import Source


class Saved:
    """It settles how the file writes numbers once, so that no row depends on its batch."""

    def __init__(self, path: Path, source: Source) -> None:
        self.model = model = model_file.load(path)
        if not hasattr(model, "n_features_in_") or type(model).__name__ == "InverseProblem":
            raise ValueError(f"{path} holds an {type(model).__name__}, which takes no table.")
        self.memory: dict[str, Any] = getattr(model, "source_", None) or {}
        self._columns = getattr(model, "estimator_", model)._fitted().columns
        self.names = list(self._columns.names or [])
        usual = "libsvm" if self.memory.get("format") == "libsvm" else "csv"
        self.source = replace(
            source,
            format=source.named_format or usual,
            missing=self.memory.get("missing") if source.missing is None else source.missing,
        )
        if self.source.format == "libsvm" and self.names:
            raise ValueError(f"{path} finds its columns by name, and a LIBSVM file has no names.")
        self.gaps, self.decimal = Gaps(), source.decimal
        self._first_index = self.memory.get("first_index")

    def prepare(self, reader: Reader) -> None:
        """Whether a LIBSVM file counts from 0 takes a pass of its own, if the model cannot say."""
        if self.source.format == "libsvm" and self._first_index is None:
            batches = reader.batches("reading")
            self._first_index = min(libsvm.first_index(sheet.matrix) for sheet in batches)

    def features(
        self, sheet: Sheet, others: Sequence[str] = (), numeric: Sequence[str] = ()
    ) -> Any:
        """X. `others` are columns that are not features, and those in `numeric` hold numbers."""
        if sheet.matrix is not None:
            self.decimal = "."
            return libsvm.features(sheet, self._first_index or 0, len(self._columns.levels))
        names = self.names or self._in_order(sheet, others)
        sheet.require(names)
        pairs = zip(names, self._columns.levels, strict=False)
        known = {name: levels for name, levels in pairs if levels}
        if self.decimal is None:
            is_alike = sheet.delimiter == self.memory.get("delimiter")
            numbers = [name for name in names if name not in known] + list(numeric)
            self.decimal = sheet.decimal(numbers, self.memory.get("decimal") if is_alike else None)
        table = sheet.table(names, known, self.decimal)
        if self._columns.allows_missing:
            self.gaps.add(table, {name for name in known if None in known[name]})
        return table

    def _in_order(self, sheet: Sheet, others: Sequence[str]) -> list[str]:
        """A model that was fitted on an array takes its columns by position."""
        is_counted = sheet.names == [str(index) for index in range(len(sheet.names))]
        if not (is_counted or Cells(pa.array(sheet.names)).is_text()):
            raise ValueError(f"{sheet.source} starts with numbers. It needs a header row.")
        return [name for name in sheet.names if name not in others]
