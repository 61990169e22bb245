"""An assessment's figures in plain words, which the text form and the page share."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polymargin import parts
from polymargin.labels import printable
from polymargin.report.answers import Answers
from polymargin.report.cases import Cases, inner
from polymargin.report.classification import Calibration
from polymargin.report.explaining import Importance
from polymargin.report.intervals import Score
from polymargin.stakes import Stakes

if TYPE_CHECKING:
    from polymargin.report.assessment import Assessment

_WEAK_RECALL, _FEW_ROWS = 0.6, 5
# So high an accuracy or R² more often comes from a leak than from a good model.
_TOO_GOOD, _MANY_ROWS = 0.9995, 100

NO_HIDDEN_CAUSES = (
    "The figures hold if the arms were given at random, or if the columns include everything that "
    "swayed both the choice of arm and the reward."
)
VERDICTS = {"better": "better", "worse": "worse", "unclear": "no clear difference", None: ""}


class Term(NamedTuple):
    name: str
    meaning: str
    is_share: bool = False


TERMS = {
    "accuracy": Term("Accuracy", "The share of rows that it gets right.", True),
    "balanced_accuracy": Term(
        "Balanced accuracy", "The same, if all classes were as common.", True
    ),
    "rejected": Term("Rejected", "The share of rows on which it declines to answer.", True),
    "accepted_error": Term("Error when it answers", "Among rows that it does not reject.", True),
    "expected_cost": Term("Expected cost", "For each row, by the costs given. Lower is better."),
    "auc": Term("AUC", "How often it ranks one row of each class the right way round. 1 is best."),
    "log_loss": Term("Log-loss", "How much the truth surprises it. Lower is better."),
    "brier": Term("Brier score", "The squared error of its probabilities. Lower is better."),
    "rmse": Term("RMSE", "The root of the mean squared error, which stresses large misses."),
    "mae": Term("Mean error", "How far out a prediction is on average, in either direction."),
    "r2": Term("R²", "The share of the variation that it explains. 1 is best."),
    "value": Term("Value", "The mean reward if everyone followed the rule (doubly robust)."),
    "gain": Term("Gain", "What the rule adds to giving everyone the best single arm."),
    "value_ipw": Term("Value, by weighting", "A noisier check, from those who followed the rule."),
}


def percent(share: float) -> str:
    """Nothing short of all is rounded to 100%, nor anything above nothing to 0%."""
    if min(share, 1 - share) < 1e-12:
        return f"{abs(share):.0%}"
    if min(share, 1 - share) < 5e-5:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.{1 if 0.001 <= share <= 0.999 else 2}%}"


def number(value: float) -> str:
    """Three significant digits or more, without an exponent where that is readable."""
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


def count(value: float, noun: str = "") -> str:
    shown = f"{value:,.0f}" if value == round(value) else number(value)
    return f"{shown} {noun}{'' if value == 1 else 's'}" if noun else shown


def span(score: Score, is_share: bool = True) -> str:
    show = percent if is_share else number
    return f"{show(score.lower)} to {show(score.upper)}"


def quoted(label: Any) -> str:
    return f"'{printable(label, 60)}'"


def several(labels: list[Any], most: int = 5) -> str:
    more = [f"{len(labels) - most} more"] if len(labels) > most else []
    *others, last = *map(quoted, labels[:most]), *more
    return f"{', '.join(others)} and {last}" if others else last


def score_lines(scores: dict[str, Score]) -> Iterator[tuple[Term, str, str, str, str | None]]:
    """Each score's term, value, interval, baseline and verdict."""
    for key, score in scores.items():
        term = TERMS[key]
        show = percent if term.is_share else number
        baseline = "" if score.baseline is None else show(score.baseline)
        yield term, show(score.value), span(score, term.is_share), baseline, score.verdict


def finding(found: "Assessment") -> list[str]:
    """The headline, and then what qualifies it."""
    tell = {"classification": _classifier, "regression": _regressor, "treatment": _rule}
    sentences = list(tell[found.kind](found))
    if found.explanation and any(score.verdict == "better" for score in found.scores.values()):
        sentences.extend(_reliance(found.explanation.importances))
    main = found.scores.get("accuracy") or found.scores.get("r2")
    is_sure = main is not None and main.value >= _TOO_GOOD and main.verdict == "better"
    if is_sure and found.method.n_scored >= _MANY_ROWS:
        sentences.append("That is nearly perfect: check that no column gives the answer away.")
    return sentences


def _reliance(importances: list[Importance]) -> Iterator[str]:
    """Up to three that are clearly above nothing, and not dwarfed by the first."""
    leaders = (item for item in importances[:3] if item.size > importances[0].size / 4)
    if names := [item.name for item in leaders if item.lower is None or item.lower > 0]:
        yield f"It relies most on {several(names)}."


def _comparison(score: Score, rival: str) -> str:
    judged = {"better": "better than", "worse": "worse than", "unclear": "not clearly better than"}
    return f"That is {judged[score.verdict or 'unclear']} {rival}."


def _classifier(found: "Assessment") -> Iterator[str]:
    scores, accuracy = found.scores, found.scores["accuracy"]
    yield (
        f"The model is right for {percent(accuracy.value)} of rows that it has not seen "
        f"(95% interval {span(accuracy)})."
    )
    rival = (
        f"always naming the commonest class, which is right for {percent(accuracy.baseline or 0)}"
    )
    yield _comparison(accuracy, rival)
    if (cost := scores.get("expected_cost")) is not None:
        yield f"It aims at low cost, and costs {number(cost.value)} a row ({span(cost, False)})."
        yield _comparison(cost, f"the cheapest fixed answer, at {number(cost.baseline or 0)}")
    elif accuracy.verdict != "better":
        for key in "auc", "log_loss", "balanced_accuracy":
            if key in scores and scores[key].verdict == "better":
                yield f"Still, it has learnt something: see its {_in_sentence(TERMS[key].name)}."
                break
    if "rejected" in scores:
        errors = scores.get("accepted_error")
        rest = f", and is wrong for {percent(errors.value)} of the rest" if errors else ""
        yield f"It declines to answer for {percent(scores['rejected'].value)} of rows{rest}."
    recalls = [
        (c.recall.value, c) for c in found.classes or () if c.recall and c.n_rows >= _FEW_ROWS
    ]
    if recalls and (weakest := min(recalls, key=lambda pair: pair[0]))[0] < _WEAK_RECALL:
        share = f"only {percent(weakest[0])}" if weakest[0] else "none"
        yield f"It finds {share} of the {quoted(weakest[1].label)} rows."


def _in_sentence(name: str) -> str:
    return name if name.isupper() else name.lower()


def _regressor(found: "Assessment") -> Iterator[str]:
    error = found.scores["mae"]
    yield (
        f"On rows that it has not seen, the model is out by {number(error.value)} on average "
        f"(95% interval {span(error, False)})."
    )
    rival = f"always naming the median, which is out by {number(error.baseline or 0)}"
    yield _comparison(error, rival)
    if (r2 := found.scores.get("r2")) is not None and r2.value > 0:
        yield f"It explains {percent(r2.value)} of the variation."


def _rule(found: "Assessment") -> Iterator[str]:
    value, gain = found.scores["value"], found.scores["gain"]
    best = max(found.arms or (), key=lambda arm: arm.value.value)
    yield (
        f"Following the rule would earn a mean reward of {number(value.value)} "
        f"(95% interval {span(value, False)})."
    )
    yield _comparison(gain, f"giving everyone {quoted(best.label)}, the best single arm")
    yield f"The gain is {number(gain.value)} ({span(gain, False)})."


def calibration(found: Calibration) -> str:
    gap = f"on average they are {100 * found.error:.1f} percentage points from what happened"
    if found.is_off:
        return f"The probabilities are off by more than chance explains: {gap}."
    return f"The probabilities agree with the outcomes, as far as these rows can tell: {gap}."


def method(found: "Assessment") -> str:
    own = found.method
    if own.name == "held_out":
        return f"The model was tested on {count(own.n_rows, 'row')}, given as new to it."
    start = f"The {own.n_rows:,} rows were split into {own.n_folds} parts."
    verb = "tuned and fitted" if _is_tuned(inner(found.model)) else "fitted"
    if own.n_refits == own.n_folds:
        tested = f"Each part was predicted by a model {verb} afresh on the other parts alone."
    else:
        which = "One part" if own.n_refits == 1 else f"Each of {own.n_refits} parts"
        tested = (
            f"{which} was predicted by a model {verb} afresh on the other parts alone. That "
            f"tested {own.n_scored:,} rows, so the other parts were skipped to save time."
        )
    return f"{start} {tested} The final model learnt from all rows, and may do slightly better."


def _is_tuned(model: Any) -> bool:
    results = getattr(model, "tuning_results_", None) or getattr(model, "cv_results_", {})
    return parts.is_auto(getattr(model, "alpha", None)) or any(len(c) > 1 for c in results.values())


def notes_on_rows(cases: Cases, *, is_refitted: bool) -> Iterator[str]:
    kept = "stayed in one part, and " if is_refitted else ""
    if cases.weighting.is_grouped:
        yield f"The rows of each group {kept}are not taken to be independent in the intervals."
    elif cases.has_copies:
        yield f"Equal rows {kept}count as one case in the intervals."
    elif is_refitted and cases.sample.repeats_are_natural:
        yield "Equal rows look like separate cases, not copies, and were dealt out singly."
    if cases.has_counts:
        yield "The weights were read as numbers of cases."
    elif cases.is_weighted:
        yield "The figures are weighted, and the intervals allow for unequal weights."


def notes_on_classes(
    answers: Answers, labels: list[Any], stakes: Stakes, may_reject: bool
) -> Iterator[str]:
    if n_unknown := int(np.count_nonzero(~answers.is_known)):
        unknown = [labels[code] for code in np.unique(answers.truth[~answers.is_known])]
        yield (
            f"For {count(n_unknown, 'row')} the model had seen no example of the class "
            f"({several(unknown)}). Such a row counts as an error"
            f"{' unless it is rejected' if may_reject else ''}, and is left out of the scores of "
            "probabilities."
        )
    if absent := [labels[code] for code in np.setdiff1d(range(len(labels)), answers.truth)]:
        yield f"The figures leave out these classes, of which no row was tested: {several(absent)}."
    if stakes.priors is not None:
        yield "Classes are weighted to the model's priors, except in the confusion matrix."
    if may_reject:
        priced = " The expected cost leaves it out." if stakes.costs is not None else ""
        yield f"A rejected row of a known class counts against accuracy and recall.{priced}"
    if answers.chances is None:
        yield "The model gives no probabilities, so there are none to score."
