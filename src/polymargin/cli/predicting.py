"""What `polymargin predict` does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from polymargin.arrays import Array
from polymargin.cli import libsvm, stakes, writing
from polymargin.cli.matching import Saved
from polymargin.cli.reading import Reader
from polymargin.cli.sources import Source
from polymargin.cli.terminal import UsageError
from polymargin.estimators.classifier import Classifier
from polymargin.tables import listing


@dataclass(frozen=True)
class Request:
    """What to write beside the predictions, and how to decide."""

    probabilities: bool
    level: float | None  # Of the intervals, if there are any.
    passed: list[str]
    costs: list[str]
    priors: list[str]


def run(path: Path, source: Source, request: Request, destination: writing.Destination) -> None:
    """Write the predictions of the model at `path`, a batch at a time."""
    if destination.path is not None:
        writing.check_output(destination.path, source)
    saved = Saved(path, source)
    _configure(saved.model, path, request)
    expected = saved.names + request.passed
    if saved.source.format == "libsvm":
        expected = [saved.memory.get("target", libsvm.LABEL)]
    with Reader(saved.source, expected) as reader:
        saved.prepare(reader)
        destination.write(_batches(saved, reader, request))


def _configure(model: Any, path: Path, request: Request) -> None:
    kind = f"{path}, which holds a {type(model).__name__}".replace(" a A", " an A")
    if request.level is not None:
        if not hasattr(model, "predict_interval"):
            raise UsageError(f"--intervals needs an ANOVA model, and does not apply to {kind}.")
        if not 0 < request.level < 1:
            raise UsageError("--level must be between 0 and 1, such as 0.95.")
    if request.probabilities and not hasattr(model, "classes_"):
        raise UsageError(f"--probabilities does not apply to {kind}.")
    has_stakes = request.costs or request.priors
    if has_stakes and not isinstance(model, Classifier):
        raise UsageError(f"--cost and --prior do not apply to {kind}.")
    if (request.probabilities or has_stakes) and not hasattr(model, "predict_proba"):
        raise ValueError(f"{path} has no probabilities: fit it with --calibrate, or no --alpha.")
    if has_stakes:
        given = stakes.parse(request.costs, request.priors, model.classes_.tolist())
        for name, value in given.items():
            setattr(model, name, value)


def _batches(saved: Saved, reader: Reader, request: Request) -> Iterator[Any]:
    for sheet in reader.batches("predicting"):
        sheet.require(request.passed)
        # A copied column is one of the features too, if the model has no others.
        others = request.passed if len(sheet.names) > saved.model.n_features_in_ else []
        outputs = _outputs(saved.model, saved.features(sheet, others), request)
        if taken := [name for name in request.passed if name in outputs]:
            raise UsageError(f"--keep cannot copy {listing(taken)}: the output has that column.")
        passed = {name: sheet[name].stored for name in request.passed}
        yield pa.record_batch(passed | outputs)
    saved.gaps.say()


def _outputs(model: Any, X: Any, request: Request) -> dict[str, Any]:
    outputs = {}
    wants_chances = request.probabilities or request.level is not None
    if isinstance(model, Classifier):  # The margins are the costly part, and serve both.
        margins = model.margins(X)
        predictions = model._predictions(margins)
        chances = model._probabilities(margins) if wants_chances else None
    else:
        predictions = model.predict(X)
        chances = model.predict_proba(X) if request.probabilities else None
    is_label = hasattr(model, "classes_") or hasattr(model, "arms_")
    outputs["prediction"] = _labels(predictions) if is_label else predictions
    if chances is not None:
        outputs |= _by_class("probability", model, chances)
    if request.level is not None:
        outputs |= _intervals(model, X, request.level)
    return outputs


def _labels(predictions: Array) -> Any:
    """A model from Python may have labels of any type, or of several."""
    if predictions.dtype.kind in "iu":
        return predictions
    return pa.array(map(str, predictions.tolist()), pa.string())


def _by_class(prefix: str, model: Any, values: Array) -> dict[str, Array]:
    return {f"{prefix}_{label}": v for label, v in zip(model.classes_, values.T, strict=True)}


def _intervals(model: Any, X: Any, level: float) -> dict[str, Array]:
    found = model.predict_interval(X, level)
    lower, upper, flags = found.lower, found.upper, {"extrapolated": found.is_extrapolated}
    if not isinstance(model, Classifier):
        return {"lower": lower, "upper": upper} | flags
    if lower.ndim == 1:  # They are the second class's.
        lower, upper = np.column_stack([1 - upper, lower]), np.column_stack([1 - lower, upper])
    return _by_class("lower", model, lower) | _by_class("upper", model, upper) | flags
