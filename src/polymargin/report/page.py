"""An assessment as one HTML page. The template escapes everything that it is given."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from polymargin import __version__, kernels
from polymargin.estimators.anova import AnovaEstimator
from polymargin.labels import printable
from polymargin.report import figures, wording
from polymargin.report.cases import inner
from polymargin.report.classification import Confusion
from polymargin.report.explaining import Explanation

if TYPE_CHECKING:
    from polymargin.report.assessment import Assessment

_MOST_IN_MATRIX, _MOST_MISTAKES, _MOST_BARS = 30, 8, 15
_MOST_TERMS, _MOST_CURVES, _MOST_EFFECTS = 6, 6, 40
_LETTERS_ACROSS = 30  # More would not fit the matrix's header on a phone.
_SETTINGS = "formula", "loss", "multiclass", "penalty", "along", "class_weight", "costs", "priors"

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("polymargin.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "count": wording.count,
    "number": wording.number,
    "percent": wording.percent,
    "printable": printable,
    "span": wording.span,
}


class Cell(NamedTuple):
    total: float
    share: float  # Of its line.
    is_right: bool


class Matrix(NamedTuple):
    """Columns are numbered if their labels would not fit."""

    labels: list[Any]
    n_classes: int
    lines: list[list[Cell]]
    is_numbered: bool
    has_rejections: bool


def render(found: "Assessment", target: str | None, data_name: str | None, notes: list[str]) -> str:
    core, (headline, *findings) = inner(found.model), wording.finding(found)
    return _TEMPLATES.get_template("page.html").render(
        found=found,
        target=target,
        data_name=data_name,
        headline=headline,
        findings=findings,
        scores=list(wording.score_lines(found.scores)),
        verdicts=wording.VERDICTS,
        matrix=found.confusion and _matrix(found.confusion, len(found.model.classes_)),
        mistakes=found.confusion and _mistakes(found.confusion),
        calibration=found.calibration and wording.calibration(found.calibration),
        calibration_image=found.calibration and figures.calibration(found.calibration),
        agreement_image=found.pairs and figures.agreement(*found.pairs),
        bars=found.explanation and _bars(found.explanation),
        components=list(_components(core, found.explanation)),
        effects=_effects(core),
        tuning=found.tuning,
        tuning_image=figures.tuning(found.tuning),
        method=wording.method(found),
        notes=[*found.method.notes, *notes],
        settings=_settings(found.model, core),
        version=__version__,
    )


def _matrix(confusion: Confusion, n_classes: int) -> Matrix | None:
    """Labels that are new to the model have a line, but no column."""
    if len(labels := confusion.labels) > _MOST_IN_MATRIX:
        return None
    counts = np.array(confusion.counts)[:, :n_classes]
    is_right = np.eye(len(labels), n_classes, dtype=bool)
    if confusion.rejected is not None:
        counts = np.column_stack([counts, confusion.rejected])
        is_right = np.column_stack([is_right, ~is_right.any(axis=1)])
    totals = counts.sum(axis=1, keepdims=True)
    arrays = counts, counts / np.where(totals > 0, totals, 1), is_right
    lines = [list(map(Cell, *line)) for line in zip(*(a.tolist() for a in arrays), strict=True)]
    longest = max(len(printable(label)) for label in labels[:n_classes])
    is_numbered = longest > 2 and n_classes * longest > _LETTERS_ACROSS
    return Matrix(labels, n_classes, lines, is_numbered, confusion.rejected is not None)


def _mistakes(confusion: Confusion) -> list[tuple[Any, Any, float]]:
    """The commonest, as the true class, the predicted one, and the count."""
    labels, counts = confusion.labels, np.array(confusion.counts)
    np.fill_diagonal(counts, 0)
    order = np.argsort(-counts, axis=None, kind="stable")[:_MOST_MISTAKES]
    cells = zip(*np.unravel_index(order, counts.shape), strict=True)
    return [(labels[i], labels[j], counts[i, j].item()) for i, j in cells if counts[i, j]]


def _bars(explanation: Explanation) -> list[tuple[Any, float]]:
    """The largest importances, and their lengths from 0 to 1."""
    shown = explanation.importances[:_MOST_BARS]
    longest = max((item.size for item in shown), default=0)
    return [(item, max(item.size, 0) / longest if longest > 0 else 0.0) for item in shown]


def _components(core: Any, explanation: Explanation | None) -> Iterator[tuple[str, str]]:
    if explanation is None or explanation.kind != "terms":
        return
    if len(getattr(core, "classes_", ())) <= _MOST_CURVES:
        terms = [item.name for item in explanation.importances if item.name in core.terms_]
        for term in terms[:_MOST_TERMS]:
            yield from ((term, image) for image in figures.component(core, term))


def _effects(core: Any) -> list[dict[str, Any]]:
    """An ANOVA model's odds ratios or differences, if they are few enough to read."""
    table = core.summary().effects if isinstance(core, AnovaEstimator) else {}
    lines = [dict(zip(table, line, strict=True)) for line in zip(*table.values(), strict=True)]
    return lines if len(lines) <= _MOST_EFFECTS else []


def _settings(model: Any, core: Any) -> dict[str, str]:
    names = dict.fromkeys(type(part).__name__ for part in (model, core))
    settings: dict[str, Any] = {"model": " around ".join(names)}
    settings["columns"] = getattr(core, "n_features_in_", None)
    given = {name.split("__")[-1]: value for name, value in core.get_params().items()}
    settings |= {name: given.get(name) for name in _SETTINGS}
    if isinstance(kernel := getattr(core, "kernel_", None), kernels.Kernel):
        settings["kernel"] = type(kernel).__name__
    for name, owner in ("alpha_", core), ("gamma", kernel), ("bandwidth_", core):
        if isinstance(value := getattr(owner, name, None), float):
            settings[name.rstrip("_")] = f"{value:.3g}"
    if not getattr(core, "converged_", True) and not given.get("early_stopping"):
        settings["converged"] = "no: the fit stopped short of its optimum"
    return {
        name.replace("_", " "): printable(value, 300)
        for name, value in settings.items()
        if value is not None and str(value) != "auto"
    }
