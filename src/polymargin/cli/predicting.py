"""What `polymargin predict` does."""

import csv
import io
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from polymargin import model_file
from polymargin.arrays import Array
from polymargin.cli import cells, notes, reading
from polymargin.estimators.classifier import Classifier
from polymargin.estimators.model import Model
from polymargin.tables import Table, listing

# A sign alone, as in -1 or +ve, starts no formula that can do anything.
_FORMULA = re.compile(r"=.|[-+@].*[(|!]", re.DOTALL)


def run(path: Path, source: reading.Source, probabilities: bool, raw: bool) -> None:
    """Write the predictions of the model at `path` to standard output."""
    model = model_file.load(path)
    if not isinstance(model, Classifier):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, and the command line only classifies."
        )
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"{path} has no probabilities: fit it with --calibrate, or no --alpha.")
    features = _features(source, model._fitted())
    spelling = _spelling(model.classes_, raw)
    margins = model.margins(features)
    output = {"prediction": [spelling[label] for label in model._predictions(margins)]}
    if probabilities:
        for label, chances in zip(model.classes_, model._probabilities(margins).T, strict=True):
            output[f"probability_{label}"] = [f"{chance:.9g}" for chance in chances]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(output)
    writer.writerows(zip(*output.values(), strict=True))


def _features(source: reading.Source, model: Model) -> Table:
    columns = model.columns
    if source.missing is None:  # As in training, where a level may have been spelled like one.
        marks = set(reading.MISSING if model.csv.missing is None else model.csv.missing)
        source = replace(source, missing=list(marks.difference(*filter(None, columns.levels))))
    sheet = reading.read(source, list(columns.names or []))
    if columns.names is None:  # Fitted on an array, so columns go by position.
        positions = [str(index) for index in range(len(sheet.names))]
        if sheet.names != positions and not cells.is_text(np.array(sheet.names, dtype=object)):
            raise ValueError(f"{source.path} starts with numbers. It needs a header row.")
        sheet = replace(sheet, names=positions)
    names = list(columns.names or sheet.names)
    sheet.require(names)
    known = {name: levels for name, levels in zip(names, columns.levels, strict=False) if levels}
    decimal = cells.decimal_mark(sheet, [n for n in names if n not in known], model.csv.decimal)
    features = cells.table(sheet, names, known, decimal)
    if columns.allows_missing:
        notes.imputed(features)
    return features


def _spelling(classes: Array, raw: bool) -> dict[Any, str]:
    risky = [] if raw else [label for label in classes if _FORMULA.match(str(label))]
    if risky:
        notes.say(f"An apostrophe keeps {listing(risky)} text in a spreadsheet; --raw omits it.")
    return {label: f"'{label}" if label in risky else str(label) for label in classes}
