"""What `polymargin fit` does."""

import sys
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from polymargin import files, model_file
from polymargin.arrays import Array
from polymargin.cli import libsvm, roles, summary, terminal, training_rows
from polymargin.cli.gaps import Gaps
from polymargin.cli.models import Plan
from polymargin.cli.reading import Reader
from polymargin.cli.roles import Roles, Wishes
from polymargin.cli.sheets import Sheet
from polymargin.cli.sources import Source
from polymargin.cli.terminal import UsageError
from polymargin.tables import listing


@dataclass(frozen=True)
class _Training:
    X: Any
    y: Array
    arguments: dict[str, Any]
    memory: dict[str, Any]  # What its columns are for, and how the file was written.


def run(plan: Plan, source: Source, named: Roles, wishes: Wishes, out: Path, as_json: bool) -> None:
    """Fit the model to the file, save it, and describe it."""
    # LIBSVM files often have no suffix, and are the only ones that need no target.
    source = replace(source, format=source.named_format or ("csv" if named.target else "libsvm"))
    _check_roles(source, named, wishes)
    named = replace(named, target=named.target or libsvm.LABEL)
    files.check_destination(out)
    if out.exists() and out.stat().st_size and not model_file.is_model(out):
        raise ValueError(f"{out} exists and is not a model, so it will not be overwritten.")

    data = _read(plan, source, named, wishes)
    model = _fit(plan, data)
    model.source_ = data.memory | {"rows": training_rows.encode(data.X, data.y)}
    model_file.save(model, out)
    if "reject" in plan.given:
        terminal.say(f"To reject by distance, {out} holds every training row and its label.")
    labels = data.y if is_classifier(model) else data.arguments.get("treatment", [])
    terminal.show(*summary.describe(model, len(data.y), Counter(labels), out), as_json)


def _check_roles(source: Source, named: Roles, wishes: Wishes) -> None:
    if source.format != "libsvm" and not named.target:
        raise UsageError("Say which column to predict, with --target.")
    columns = asdict(replace(named, target=None)) | asdict(wishes)
    if source.format == "libsvm" and (given := [name for name in columns if columns[name]]):
        raise UsageError(f"--{given[0]} names a column, and a LIBSVM file has no names.")
    counts = Counter([*named.names, *set(wishes.vouched), *set(wishes.drop) - set(named.names)])
    if twice := [name for name, count in counts.items() if count > 1]:
        raise UsageError(f"The options give two different jobs to the column {listing(twice)}.")


def _read(plan: Plan, source: Source, named: Roles, wishes: Wishes) -> _Training:
    has_labels, target = is_classifier(plan.model), str(named.target)
    with Reader(source, named.names + wishes.vouched + wishes.drop) as reader:
        sheet = reader.whole()
        absent = [name for name in wishes.drop if name not in sheet.names]
        sheet.require(named.names + wishes.vouched + absent)
        sheet = named.known_rows(sheet, has_labels)
        labels = _labels(sheet, target) if has_labels else None
        if named.group is None and plan.kind != "treatment":
            n_classes = 0 if labels is None else len(set(labels))
            named = replace(named, group=roles.implied_group(sheet, named, wishes, n_classes))
        style: dict[str, Any] = {"format": source.format, "missing": source.missing}
        if sheet.matrix is None:
            X, decimal = _table(sheet, plan, named, wishes)
            style |= {"decimal": decimal, "delimiter": sheet.delimiter}
        else:
            style["first_index"], decimal = libsvm.first_index(sheet.matrix), "."
            X = libsvm.features(sheet, style["first_index"])
        y = sheet.numbers(target, decimal) if labels is None else labels
        return _Training(X, y, named.arguments(sheet, decimal), asdict(named) | style)


def _labels(sheet: Sheet, target: str) -> Array:
    labels = sheet.categories(target)
    counts = Counter(labels)
    if len(counts) > max(len(labels) / 2, 20):
        raise ValueError(
            f"Column {target!r} has {len(counts)} different values in {len(labels)} rows, so it "
            "holds measurements or identifiers, not classes. Measurements need --model regression."
        )
    roles.note_lookalikes(target, list(counts))
    if lone := [label for label, count in counts.items() if count == 1]:
        terminal.warn(f"these classes have one row each, perhaps a slip: {listing(lone)}.")
    return labels


def _table(sheet: Sheet, plan: Plan, named: Roles, wishes: Wishes) -> tuple[Any, str | None]:
    names = roles.features(sheet, named, wishes, getattr(plan.core, "formula", None))
    text = {name: () for name in names if name in wishes.categorical or sheet[name].is_text()}
    numeric = [name for name in names if name not in text]
    decimal = sheet.decimal(numeric + named.numeric(is_classifier(plan.model)))
    table = sheet.table(names, text, decimal, "If the column holds codes, use --categorical.")
    if text:
        terminal.say(f"Read as categories: {listing(text)}.")
    for name in text:
        roles.note_lookalikes(name, table[name])
    Gaps().add(table, text).say()
    return table, decimal if decimal in (".", ",") else None


def _fit(plan: Plan, data: _Training) -> Any:
    model, arguments = plan.model, dict(data.arguments)
    if is_classifier(model):
        plan.learn_classes(sorted(set(data.y)))
    if not has_fit_parameter(model, "groups"):  # They still shape the folds of `evaluate`.
        arguments.pop("groups", None)
    outcome = [arguments.pop("treatment"), data.y] if "treatment" in arguments else [data.y]
    if plan.kind == "treatment" or "reject" in plan.given:  # These make many fits of their own.
        with terminal.progress("fitting"):
            return model.fit(data.X, *outcome, **arguments)
    plan.core.set_params(verbose=sys.stderr.isatty())
    model.fit(data.X, *outcome, **arguments)
    plan.core.set_params(verbose=False)
    return model
