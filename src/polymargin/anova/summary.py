"""What a model says, as tables for a terminal, a notebook or a data frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from polymargin.anova.estimates import Estimate
from polymargin.anova.model import AnovaModel
from polymargin.anova.variables import Levels, Line, Spline, Variable
from polymargin.labels import printable

_MOST_LEVELS = 20
Table = dict[str, list[Any]]


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or pass `terms` or `effects` to a data frame.

    `effects` are odds ratios, or differences in regression: for one unit of a linear term, and for
    each level of a factor against its first.
    """

    title: str
    facts: dict[str, str]
    terms: Table
    effects: Table
    notes: list[str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        parts = [[self.title], [f"{key:<{width}}  {value}" for key, value in self.facts.items()]]
        for table in filter(None, (self.terms, self.effects)):
            columns = []
            for name, values in table.items():
                cells = [name, *map(_show, values)]
                pad = str.ljust if _is_text(values) else str.rjust
                columns.append([pad(cell, max(map(len, cells))) for cell in cells])
            parts.append(["  ".join(line).rstrip() for line in zip(*columns, strict=True)])
        return "\n\n".join(
            "\n".join(lines) for lines in [*parts, list(map(printable, self.notes))] if lines
        )

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Any, sides: list[str]) -> str:
            pairs = zip(sides, map(_show, cells), strict=True)
            cells = (
                f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>' for side, text in pairs
            )
            return f"<tr>{''.join(cells)}</tr>"

        bodies = ["".join(line("td", fact, ["left"] * 2) for fact in self.facts.items())]
        for table in filter(None, (self.terms, self.effects)):
            sides = ["left" if _is_text(values) else "right" for values in table.values()]
            lines = (line("td", cells, sides) for cells in zip(*table.values(), strict=True))
            bodies.append(
                f"<thead>{line('th', table, sides)}</thead><tbody>{''.join(lines)}</tbody>"
            )
        tables = "".join(f"<table>{body}</table>" for body in bodies)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<div><p><strong>{escape(self.title)}</strong></p>{tables}{notes}</div>"


def _is_text(values: list[Any]) -> bool:
    return isinstance(values[0], str)


def _show(value: Any) -> str:
    if isinstance(value, str):
        return printable(value)
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e5 else f"{value:.3g}"


def summarise(model: AnovaModel, level: float) -> Summary:
    names, design = list(model.terms), model.surface.design
    kinds = {term.name: " × ".join(map(_kind, term.variables)) for term in design.terms}
    terms: Table = {
        "term": names,
        "kind": [kinds.get(name, "dropped") for name in names],
        "edf": [round(model.edf[name], 3) + 0.0 for name in names],
        "importance": [round(model.importances[name], 3) for name in names],
    }
    lines = list(_effects(model, level))
    effects = {key: [line[key] for line in lines] for key in lines[0]} if lines else {}
    notes = ["Importance is the share of what the model explains that is lost without a term."]
    if lines:
        notes.append(f"Intervals are {100 * level:g}% Bayesian ones.")
    if model.evidence.held:
        notes.append(
            "The data leave these slopes open, by collinearity or by separating the classes, so a "
            f"weak prior holds them: {', '.join(model.evidence.held)}."
        )
    if model.fenced:
        notes.append(
            "Gross outliers were fitted as the nearest ordinary value in these columns: "
            f"{', '.join(model.fenced)}."
        )
    return Summary(_title(model), _facts(model), terms, effects, notes)


def _title(model: AnovaModel) -> str:
    if model.rule is None:
        return "Smoothing-spline ANOVA regression"
    classes = model.rule.classes.tolist()
    subject = repr(classes[1]) if len(classes) == 2 else "each class"
    return f"Smoothing-spline ANOVA: log-odds of {subject} against {classes[model.reference]!r}"


def _facts(model: AnovaModel) -> dict[str, str]:
    evidence = model.evidence
    facts = {"rows used": f"{model.n_rows:,}", "total edf": f"{evidence.edf.sum():.2f}"}
    if evidence.noise is None:
        facts["log-loss"] = f"{evidence.mean_loss:.4f}"
    else:
        facts["residual sd"] = f"{np.sqrt(model.loss_unit * evidence.noise):.4g}"
    facts[evidence.criterion.upper().replace("RAN", "ran")] = f"{model.scores.min():.6g}"
    facts["converged"] = f"{'yes' if evidence.converged else 'NO'}, in {evidence.n_passes} passes"
    return facts


def _kind(variable: Variable) -> str:
    if isinstance(variable, Spline):
        return "periodic" if variable.is_periodic else "cubic"
    if isinstance(variable, Levels):
        return "ordinal" if variable.is_ordered else "nominal"
    return "linear"


def _contrasts(
    model: AnovaModel, variables: tuple[Variable, ...]
) -> Iterator[tuple[str, Any, Any]]:
    """What is compared, and the variables' values before and after."""
    first = variables[0]
    if all(isinstance(variable, Line) for variable in variables):
        means = np.array([variable.mean for variable in variables if isinstance(variable, Line)])
        yield "+1", means, means + 1
    elif len(variables) == 1 and isinstance(first, Levels) and first.n_levels <= _MOST_LEVELS:
        base, *levels = (level or "(missing)" for level in model.columns.levels[first.column] or ())
        for position, level in enumerate(levels, 1):
            yield f"{level} vs {base}", 0, position


def _effects(model: AnovaModel, level: float) -> Iterator[dict[str, Any]]:
    for name, index in model.kept.items():
        term = model.surface.design.terms[index]
        for change, *values in _contrasts(model, term.variables):
            surface, X = model.component(name), model.coverage.rows[[0, 0]]
            X[0, term.columns], X[1, term.columns] = values
            contrast = np.kron(model.readout, np.diff(surface.design.features(X), axis=0))
            variances = np.sum(contrast @ surface.covariance * contrast, axis=1)
            found = Estimate.normal(
                (contrast @ surface.coef.ravel())[None], variances[None], level, np.empty(0)
            )
            for output, numbers in enumerate(
                np.reshape([found.value, found.lower, found.upper], (3, -1)).T
            ):
                line = {"term": name, "change": change}
                if model.rule is not None and len(model.readout) > 1:
                    if output == model.reference or not model.rule.class_weights[output]:
                        continue
                    line["class"] = str(model.rule.classes[output])
                keys = "difference" if model.rule is None else "odds ratio", "lower", "upper"
                shown = numbers if model.rule is None else np.exp(np.minimum(numbers, 700))
                yield line | dict(zip(keys, shown.tolist(), strict=True))
