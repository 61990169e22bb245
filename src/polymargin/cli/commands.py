"""What `polymargin fit` and `polymargin predict` do."""

import csv
import io
import re
import sys
import zipfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from polymargin import files, kernels, model_file
from polymargin.cli import cells, reading
from polymargin.estimators.margin import MarginClassifier
from polymargin.tables import Table, listing

# A sign alone, as in -1 or +ve, starts no formula that can do anything.
_FORMULA = re.compile(r"=.|[-+@].*[(|!]", re.DOTALL)


@dataclass(frozen=True)
class Roles:
    """What the user said about the file's columns."""

    target: str
    weight: str | None
    drop: list[str]
    keep: list[str]
    categorical: list[str]


def fit(model: MarginClassifier, source: reading.Source, roles: Roles, out: Path) -> None:
    """Fit `model` to the file, save it, and describe it."""
    model._checked_parameters()
    files.check_destination(out)
    if out.exists() and out.stat().st_size and not _is_model(out):
        raise ValueError(f"{out} exists and is not a model, so it will not be overwritten.")
    set_aside = [roles.target, *([roles.weight] if roles.weight else [])]
    sheet = reading.read(source, set_aside)
    sheet.require(
        set_aside + roles.keep + roles.categorical + [n for n in roles.drop if n not in sheet.names]
    )
    labelled = sheet[roles.target] != ""
    _check_labels(sheet, roles.target)
    features = _features(sheet, roles, [n for n in sheet.names if n not in set_aside + roles.drop])
    weights = (
        cells.table(sheet, [roles.weight], set())[roles.weight][labelled] if roles.weight else None
    )
    labels = sheet[roles.target][labelled]
    features = Table({name: column[labelled] for name, column in features.items()})

    model.set_params(verbose=sys.stderr.isatty()).fit(features, labels, weights)
    model_file.save(model.set_params(verbose=False), out)
    print(_summary(model, Counter(labels), out))


def predict(path: Path, source: reading.Source, probabilities: bool, raw: bool) -> None:
    """Write the predictions of the model at `path` to standard output."""
    model = model_file.load(path)
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(
            f"{path} has no probabilities. Fit it with --calibrate, or without --alpha."
        )
    columns = model._fitted().columns
    sheet = reading.read(source, list(columns.names or []))
    if columns.names is None:  # Fitted on an array, so columns go by position.
        sheet = replace(sheet, names=[f"column {index + 1}" for index in range(len(sheet.names))])
    names = list(columns.names or sheet.names)
    sheet.require(names)
    features = cells.table(
        sheet, names, {n for n, levels in zip(names, columns.levels, strict=False) if levels}
    )
    _note_missing(features)

    spelling = {label: str(label) for label in model.classes_}
    if not raw and (risky := [label for label, text in spelling.items() if _FORMULA.match(text)]):
        spelling |= {label: f"'{label}" for label in risky}
        _note(
            f"An apostrophe keeps {listing(risky)} from running in a spreadsheet; --raw omits it."
        )
    output = {"prediction": [spelling[label] for label in model.predict(features)]}
    if probabilities:
        for label, chances in zip(model.classes_, model.predict_proba(features).T, strict=True):
            output[f"probability_{label}"] = [f"{chance:.9g}" for chance in chances]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(output)
    writer.writerows(zip(*output.values(), strict=True))


def _note(message: str) -> None:
    print(message, file=sys.stderr)


def _is_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return model_file.HEADER in archive.namelist()


def _check_labels(sheet: reading.Sheet, target: str) -> None:
    counts = Counter(sheet[target])
    if n_unlabelled := counts.pop("", 0):
        _note(f"Left out {n_unlabelled} rows whose {target!r} is empty or missing.")
    if not counts:
        raise ValueError(f"Column {target!r} has no labels.")
    if len(counts) > max(counts.total() / 2, 20):
        raise ValueError(
            f"Column {target!r} has {len(counts)} different values in {counts.total()} rows, so it "
            "holds measurements or identifiers, not classes."
        )


def _features(sheet: reading.Sheet, roles: Roles, names: list[str]) -> Table:
    sheet.require(names)
    categories = {name for name in names if name in roles.categorical or cells.is_text(sheet[name])}
    features = cells.table(sheet, names, categories)
    vouched = roles.keep + roles.categorical
    if unfit := [n for n in names if n not in vouched and cells.is_identifier(n, features[n])]:
        _note(f"Left out as identifiers (--keep uses one): {listing(unfit)}.")
        features = Table({name: features[name] for name in names if name not in unfit})
    if not features:
        raise ValueError(f"{sheet.source.path} has no column left to learn from.")
    if text := [name for name in features if name in categories]:
        _note(f"Read as categories: {listing(text)}.")
    _note_missing(features)
    return features


def _note_missing(features: Table) -> None:
    counts = {
        n: int(np.isnan(column).sum()) for n, column in features.items() if column.dtype != object
    }
    if gaps := [name for name, count in counts.items() if count]:
        _note(f"Used the training mean for {sum(counts.values())} empty cells in {listing(gaps)}.")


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
