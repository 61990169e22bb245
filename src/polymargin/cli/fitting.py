"""What `polymargin fit` does."""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from polymargin import files, kernels, model_file
from polymargin.arrays import Array
from polymargin.cli import cells, notes, reading
from polymargin.estimators.margin import MarginClassifier
from polymargin.tables import CsvStyle, Table, listing


@dataclass(frozen=True)
class Roles:
    """What the user said about the file's columns."""

    target: str
    weight: str | None
    drop: list[str]
    keep: list[str]
    categorical: list[str]


def run(model: MarginClassifier, source: reading.Source, roles: Roles, out: Path) -> None:
    """Fit `model` to the file, save it, and describe it."""
    files.check_destination(out)
    if out.exists() and out.stat().st_size and not model_file.is_model(out):
        raise ValueError(f"{out} exists and is not a model, so it will not be overwritten.")
    set_aside = [roles.target, *filter(None, [roles.weight])]
    named = set_aside + roles.keep + roles.categorical
    sheet = reading.read(source, named + roles.drop)
    sheet.require(named + [name for name in roles.drop if name not in sheet.names])
    sheet = _labelled_rows(sheet, roles.target)
    labels = _labels(sheet, roles.target)
    names = _usable(sheet, roles, [n for n in sheet.names if n not in set_aside + roles.drop])
    text = [name for name in names if name in roles.categorical or cells.is_text(sheet[name])]
    decimal = cells.decimal_mark(sheet, [n for n in names + set_aside[1:] if n not in text])
    features = _features(cells.table(sheet, names, dict.fromkeys(text, ()), decimal), roles)
    weights = _weights(sheet, roles.weight, decimal) if roles.weight else None

    model.set_params(verbose=sys.stderr.isatty()).fit(features, labels, weights)
    model._adopt(replace(model._fitted(), csv=CsvStyle(decimal, source.missing)))
    model_file.save(model.set_params(verbose=False), out)
    print(_summary(model, Counter(labels), out))


def _labelled_rows(sheet: reading.Sheet, target: str) -> reading.Sheet:
    has_label = sheet[target] != ""
    if not has_label.any():
        raise ValueError(f"Column {target!r} has no labels.")
    if not has_label.all():
        notes.say(
            f"Left out rows whose {target!r} is empty or NA: {(~has_label).sum()}. If NA is a "
            "class, use --na ''."
        )
    return reading.Sheet(sheet.source, sheet.names, sheet.cells[has_label], sheet.lines[has_label])


def _labels(sheet: reading.Sheet, target: str) -> Array:
    labels = cells.categories(sheet[target])
    counts = Counter(labels)
    if len(counts) > max(len(labels) / 2, 20):
        raise ValueError(
            f"Column {target!r} has {len(counts)} different values in {len(labels)} rows, so "
            "it holds measurements or identifiers, not classes."
        )
    notes.lookalikes(Table({target: labels}))
    if lone := [label for label, count in counts.items() if count == 1]:
        notes.say(f"Warning: these classes have one row each, perhaps a slip: {listing(lone)}.")
    return labels


def _weights(sheet: reading.Sheet, name: str, decimal: str | None) -> Array:
    weights = cells.table(sheet, [name], {}, decimal)[name]
    if not (weights >= 0).all():
        line = sheet.lines[(weights >= 0).argmin()]
        raise ValueError(f"The weight in column {name!r} is empty or negative on line {line}.")
    return weights


def _usable(sheet: reading.Sheet, roles: Roles, names: list[str]) -> list[str]:
    sheet.require(names)
    if empty := [name for name in names if not any(sheet[name])]:
        notes.say(f"Left out as empty: {listing(empty)}.")
    settled = empty + roles.keep + roles.categorical
    if dates := [name for name in names if name not in settled and cells.is_dates(sheet[name])]:
        notes.say(f"Left out as dates (make one a number of days to use it): {listing(dates)}.")
    return [name for name in names if name not in empty + dates]


def _features(table: Table, roles: Roles) -> Table:
    vouched = roles.keep + roles.categorical
    if unfit := [n for n in table if n not in vouched and cells.is_identifier(n, table[n])]:
        notes.say(f"Left out as identifiers (--keep uses one): {listing(unfit)}.")
    features = Table({name: column for name, column in table.items() if name not in unfit})
    if not features:
        raise ValueError("The file has no column left to learn from.")
    if text := [name for name, column in features.items() if column.dtype == object]:
        notes.say(f"Read as categories: {listing(text)}.")
    notes.lookalikes(features)
    notes.imputed(features)
    return features


def _summary(model: MarginClassifier, counts: Counter[str], out: Path) -> str:
    shown = ", ".join(f"{label} ({counts[label]})" for label in model.classes_[:12])
    settings = f"alpha {model.alpha_:.4g}"
    if isinstance(model.kernel_, kernels.Gaussian):
        settings += f", gamma {model.kernel_.gamma:.4g}, {len(model.support_)} support rows"
    lines = {
        "Data": f"{counts.total()} rows, {model.n_features_in_} columns",
        "Classes": shown + (f" and {len(counts) - 12} more" if len(counts) > 12 else ""),
        "Model": settings,
        "Objective": f"{model.objective_:.6g}, within {model.duality_gap_:.2g} of the optimum",
    }
    if results := model.tuning_results_:
        name = "accuracy" if model.class_weight is None else "balanced accuracy"
        accuracy = results["accuracy"][results["chosen"]][0]
        lines["Tuning"] = (
            f"{len(results['alpha'])} candidates, cross-validated {name} {accuracy:.3f}"
        )
    lines["Saved"] = str(out)
    return "\n".join(f"{name:<10} {text}" for name, text in lines.items())
