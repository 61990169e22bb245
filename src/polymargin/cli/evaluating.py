"""What `polymargin evaluate` and `polymargin report` do."""

from dataclasses import dataclass, fields, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from polymargin import report, tables
from polymargin.arrays import Array
from polymargin.cli import libsvm, terminal, training_rows, writing
from polymargin.cli.matching import Saved
from polymargin.cli.reading import Reader
from polymargin.cli.roles import Roles
from polymargin.cli.sources import Source
from polymargin.cli.terminal import UsageError

_FEWEST_NEW_ROWS = 30


@dataclass(frozen=True)
class Request:
    target: str | None
    cv: int | None
    held_out: bool
    as_json: bool
    page: Path | None = None


def run(path: Path, source: Source, request: Request) -> None:
    """Assess the model on rows that it has not seen, or else by refitting it in folds."""
    if request.cv and request.held_out:
        raise UsageError("--cv refits the model and --held-out does not: give one of them.")
    if (page := request.page) is not None:
        writing.check_output(page, source)
        if page.exists() and page.stat().st_size and page.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"{page} exists and is not a page, so it will not be overwritten.")
    saved = Saved(path, source)
    if request.cv and hasattr(saved.model, "arms_"):
        raise UsageError("--cv does not apply to a treatment rule, which is cross-fitted in fit.")
    roles = _roles(saved, request.target)
    X, y, arguments = _read(saved, roles)
    rows = None if request.cv else _new_rows(saved, X, y, arguments.get("groups"), request)
    if rows is not None and "groups" in arguments:
        terminal.say(f"The figures suppose that no scored row's {roles.group!r} was in training.")
    if rows is not None and len(rows) < len(y):
        X, y = tables.take(X, rows), y[rows]
        arguments = {name: v[rows] if np.ndim(v) else v for name, v in arguments.items()}
    with terminal.progress("evaluating") as progress:
        found = report.assess(
            saved.model,
            X,
            _as_in_training(y, getattr(saved.model, "classes_", None)),
            held_out=rows is not None,
            cv=request.cv or 5,
            explain=page is not None,
            progress=progress,
            **arguments,
        )
        if page is not None:
            name = str(source) if source.is_piped else source.path.name
            notes = [note.replace(str(source), name) for note in terminal.said]
            found.write_html(page, target=roles.target, data_name=name, notes=notes)
    facts = found.to_dict() | ({} if page is None else {"saved": str(page)})
    terminal.show(f"{found}\n\nSaved {page}" if page else str(found), facts, request.as_json)


def _roles(saved: Saved, target: str | None) -> Roles:
    roles = Roles(*(saved.memory.get(field.name) for field in fields(Roles)))
    target = target or roles.target or (libsvm.LABEL if saved.source.format == "libsvm" else None)
    if target is None:
        raise UsageError("This model was fitted in Python, so name its outcome with --target.")
    if hasattr(saved.model, "arms_") and roles.treatment is None:
        raise ValueError("This treatment rule was fitted in Python: use its `value` method there.")
    return replace(roles, target=target)


def _read(saved: Saved, roles: Roles) -> tuple[Any, Array, dict[str, Any]]:
    model, target = saved.model, str(roles.target)
    has_labels = is_classifier(model)
    with Reader(saved.source, roles.names + saved.names) as reader:
        saved.prepare(reader)
        sheet = reader.whole()
        for role in "weight", "group":
            if (name := getattr(roles, role)) and name not in sheet.names:
                terminal.say(f"{saved.source} has no {name!r}, so its rows have no {role}s.")
                roles = replace(roles, **{role: None})
        sheet.require(roles.names)
        classes = [str(label) for label in model.classes_] if has_labels else []
        sheet = roles.known_rows(sheet, has_labels)
        X = saved.features(sheet, roles.names, roles.numeric(has_labels))
        saved.gaps.say()
        y = (
            sheet.categories(target, classes)
            if has_labels
            else sheet.numbers(target, saved.decimal)
        )
        return X, y, roles.arguments(sheet, saved.decimal, list(getattr(model, "arms_", [])))


def _as_in_training(y: Array, classes: Array | None) -> Array:
    """A model from Python may have labels that are not text."""
    if classes is None or isinstance(classes[0], str):
        return y
    labels = {str(label): label for label in classes.tolist()}
    for text in set(y) - set(labels):
        value = tables.value_of(text)
        if not isinstance(value, Decimal) or classes.dtype.type(value) != float(value):
            raise ValueError(f"The classes are {tables.listing(classes)}, and {text!r} is none.")
        labels[text] = value
    return np.array([labels[text] for text in y], classes.dtype)


def _new_rows(saved: Saved, X: Any, y: Array, groups: Any, request: Request) -> Array | None:
    """The rows on which to score the model as it is, or None if it must be refitted in folds."""
    every, is_vouched = np.arange(len(y)), request.held_out
    if "rows" not in saved.memory:
        if not is_vouched:
            _say_refitted(saved, "This model does not record its training rows", may_be_new=True)
        return every if is_vouched else None
    overlap = training_rows.compare(saved.memory["rows"], X, y)
    n_seen = int(overlap.is_seen.sum())
    is_minority = 2 * n_seen <= len(y)
    if overlap.is_lookalike and is_minority and not is_vouched:
        _check_same_outcome(saved, request.target)
        reason = "These look like the training rows, rounded or edited"
        _say_refitted(saved, reason, may_be_new=True)
        return None
    if n_seen and overlap.is_chance and (is_vouched or (overlap.is_coarse and is_minority)):
        terminal.say(
            f"{_some(n_seen, len(y))} equal to a training row. That is about as often as training "
            f"rows repeat each other ({overlap.repeat_rate:.1%}), so they count as new."
        )
        return every
    return _unseen_rows(saved, overlap, groups) if n_seen else every


def _unseen_rows(saved: Saved, overlap: training_rows.Overlap, groups: Any) -> Array | None:
    """Those that are no training rows, nor in a group with one, if they are enough."""
    is_seen = overlap.is_seen
    is_known = is_seen if groups is None else np.isin(groups, groups[is_seen])
    new, n_rows, n_known = np.flatnonzero(~is_known), len(is_seen), int(is_known.sum())
    reason = f"{_some(n_known, n_rows)} in the training data"
    reason += " or in a group with a training row" * bool(n_known > is_seen.sum())
    # A copy of the training file may have had some of its cells rounded or corrected.
    is_copy = n_rows == overlap.n_training and n_known > len(new)
    is_doubtful = overlap.is_chance and overlap.is_coarse
    if is_copy or is_doubtful or len(new) < min(_FEWEST_NEW_ROWS, n_known):
        _say_refitted(saved, reason, may_be_new=overlap.is_chance)
        if n_rows < overlap.n_training and not hasattr(saved.model, "arms_"):
            terminal.say(
                f"The refits have only {n_rows:,} of the model's {overlap.n_training:,} rows, "
                "so it may be better than they are."
            )
        return None
    terminal.say(f"{reason}, so only the other {len(new):,} are scored.")
    return new


def _some(number: int, n_rows: int) -> str:
    verb = "is" if number == 1 else "are"
    return "Every row is" if number == n_rows else f"{number:,} of the {n_rows:,} rows {verb}"


def _say_refitted(saved: Saved, reason: str, *, may_be_new: bool) -> None:
    source = "the rule's own cross-fitting" if hasattr(saved.model, "arms_") else "refits in folds"
    hint = " If these rows are new to it, use --held-out." * may_be_new
    terminal.say(f"{reason}, so the figures come from {source}.{hint}")


def _check_same_outcome(saved: Saved, target: str | None) -> None:
    """The model has seen these rows, and a refit to another outcome would be another model."""
    if target not in (None, trained := saved.memory.get("target")):
        raise ValueError(
            f"These look like the rows on which the model learnt {trained!r}, so they cannot test "
            f"it on {target!r}. Fit a model to {target!r} or, if they are new, use --held-out."
        )
