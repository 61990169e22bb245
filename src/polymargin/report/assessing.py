"""`assess`: from a fitted model and rows to an `Assessment`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from polymargin import tables
from polymargin.arrays import Array
from polymargin.estimators import validation
from polymargin.estimators.anova import AnovaEstimator
from polymargin.estimators.rejecting import RejectingClassifier
from polymargin.estimators.treatment import TreatmentRule
from polymargin.report import classification, explaining, outcomes, refitting, wording
from polymargin.report.answers import Answers
from polymargin.report.assessment import Assessment, Method
from polymargin.report.cases import Cases, inner
from polymargin.report.intervals import Weighting
from polymargin.report.refitting import Exam, Progress
from polymargin.stakes import Stakes

_RULES: dict[str, Any] = {
    "held_out": validation.BOOLEAN,
    "cv": ("a number of folds above 1", lambda v: validation.is_count(v) and v > 1),
    "enough_rows": ("None or a positive integer", lambda v: v is None or validation.is_count(v)),
}


def assess(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    held_out: bool,
    groups: Any = None,
    cv: int = 5,
    enough_rows: int | None = 5000,
    treatment: Any = None,
    propensity: Any = None,
    explain: bool = False,
    progress: Progress | None = None,
) -> Assessment:
    """Measure how well a fitted model does on rows that it has not seen. It is left as it was.

    Parameters
    ----------
    model : a fitted classifier, regressor or `TreatmentRule`
        Its own costs and priors apply.
    X, y, sample_weight : as for its `fit`
        For a treatment rule, y is the reward.
    held_out : bool
        True if the model never saw these rows. False if they are its training rows: copies of it
        are then tuned and fitted afresh, each without the fold that judges it.
    groups : array, optional
        Rows of one group stay in one fold, and the intervals allow for their likeness.
    cv : int
        The number of folds.
    enough_rows : int or None
        Once this many rows, or groups, have been held out, the remaining folds are skipped.
    treatment, propensity : for a treatment rule, as for its `value`
    explain : bool
        Also find what the predictions rest on, for which a kernel model's columns are shuffled.
    progress : function, optional
        It is called with a description, the steps done, and the steps in all.
    """
    options = {"held_out": held_out, "cv": cv, "enough_rows": enough_rows}
    validation.check_parameters(options, _RULES)
    check_is_fitted(model)
    if isinstance(model, TreatmentRule):
        if sample_weight is not None or groups is not None:
            raise ValueError("A treatment rule takes neither sample_weight nor groups.")
        return _treatment(model, X, treatment, y, propensity, held_out, explain)
    if not (is_classifier(model) or is_regressor(model)):
        raise TypeError(
            f"A {type(model).__name__} is not a classifier, regressor or treatment rule."
        )
    if treatment is not None or propensity is not None:
        raise ValueError("Only a treatment rule takes treatment and propensity.")
    cases = Cases.of(model, X, y, sample_weight, groups, is_training=not held_out)
    progress = progress or (lambda *_: None)
    if held_out:
        exams = [Exam(model, tables.take(cases.X, cases.rows), cases.rows)]
        return _assessment(model, cases, exams, None, explain, progress)
    _check_training_rows(model, cases)
    cases, tests = refitting.split(cases, cv)
    with tables.expecting_unseen_levels():  # A fold may lack a level that the model itself knows.
        exams = refitting.exams(model, cases, refitting.needed(cases, tests, enough_rows), progress)
        return _assessment(model, cases, exams, len(tests), explain, progress)


def _check_training_rows(model: Any, cases: Cases) -> None:
    """A refit would accept any columns and classes, and so be another model."""
    if cases.labels is not None and (new := cases.labels[len(model.classes_) :]):
        raise ValueError(
            f"These are not the model's training rows, for it has no class {tables.listing(new)}."
        )
    model.predict(tables.take(cases.X, cases.rows[:1]))


def _assessment(
    model: Any,
    cases: Cases,
    exams: list[Exam],
    n_folds: int | None,
    explain: bool,
    progress: Progress,
) -> Assessment:
    rows = np.concatenate([exam.rows for exam in exams])
    weighting, n_rows = cases.weighting[rows], int(cases.weighting.counts[cases.rows].sum())
    method = Method("held_out", n_rows, int(weighting.counts.sum()))
    if n_folds is not None:
        method = replace(method, name="cross_validation", n_folds=n_folds, n_refits=len(exams))
    method.notes.extend(wording.notes_on_rows(cases, is_refitted=n_folds is not None))
    if cases.labels is None:
        y, predicted = cases.y[rows], np.concatenate([exam.model.predict(exam.X) for exam in exams])
        scores = outcomes.regression_scores(y, predicted, weighting)
        found = Assessment("regression", method, scores, pairs=(y, predicted), model=model)
    else:
        found, weighting = _classification(model, cases, exams, weighting, method)
    found = replace(found, tuning=getattr(inner(model), "tuning_results_", {}))
    if not explain:
        return found
    if isinstance(inner(model), AnovaEstimator):
        # Its curve is drawn from refits, which only its training rows can give.
        progress("tracing the tuning curve", 0, 1)
        found = replace(found, tuning={} if n_folds is None else _profile(inner(model), cases))
    with tables.expecting_unseen_levels():  # The first predictions have warned of them.
        explanation = explaining.explain(model, cases, exams, weighting, progress)
    return replace(found, explanation=explanation)


def _profile(model: AnovaEstimator, cases: Cases) -> dict[str, Array]:
    from polymargin.plot import TuningDisplay  # It imports Matplotlib, which is slow.

    return TuningDisplay.profile(model, cases.X, cases.targets(model), cases.weighting.weights)


def _classification(
    model: Any, cases: Cases, exams: list[Exam], weighting: Weighting, method: Method
) -> tuple[Assessment, Weighting]:
    """The assessment, and the rows' weighting in the population."""
    assert cases.labels is not None
    answers, core, classes = Answers.of(model, cases, exams), inner(model), model.classes_.tolist()
    stakes = Stakes.of(getattr(core, "costs", None), getattr(core, "priors", None), model.classes_)
    may_reject = isinstance(model, RejectingClassifier)
    confusion = classification.confusion(answers, weighting.weights, cases.labels, may_reject)
    if stakes.priors is not None:
        weighting = classification.to_population(weighting, answers.truth, stakes.priors)
    scores = classification.decision_scores(answers, weighting)
    if may_reject:
        scores |= classification.rejection_scores(answers, weighting)
    if stakes.costs is not None:
        scores |= classification.cost_scores(answers, weighting, stakes.costs)
    scores |= classification.probability_scores(answers, weighting, len(classes))
    method.notes.extend(wording.notes_on_classes(answers, cases.labels, stakes, may_reject))
    by_class = classification.class_scores(answers, weighting, cases.labels)
    calibration = classification.calibration(answers, weighting, classes)
    found = Assessment("classification", method, scores, by_class, confusion, calibration)
    return replace(found, model=model), weighting


def _treatment(
    rule: TreatmentRule,
    X: Any,
    treatment: Any,
    reward: Any,
    propensity: Any,
    held_out: bool,
    explain: bool,
) -> Assessment:
    if held_out and treatment is None:
        raise ValueError(
            "A treatment rule is assessed on the arms that were given: pass treatment."
        )
    if not held_out and len(reward) != len(rule.propensities_):
        raise ValueError(
            f"The rule was cross-fitted on {len(rule.propensities_):,} rows, and its value holds "
            f"for those as a whole, not for these {len(reward):,}. Give all of them, or new ones."
        )
    value = rule.value(X, treatment, reward, propensity) if held_out else rule.value_
    n_rows, notes = len(reward), [wording.NO_HIDDEN_CAUSES]
    method = Method("held_out", n_rows, n_rows, notes=notes)
    if not held_out:
        method = replace(method, name="cross_fitting", n_folds=rule.cv, n_refits=rule.cv)
    explanation = None
    if explain and explaining.is_linear(rule.estimator_):
        explanation = explaining.coefficients(rule.estimator_, X, rule.arms_.tolist(), [])
    scores, arms = outcomes.treatment_scores(value), outcomes.arms(value)
    found = Assessment("treatment", method, scores, arms=arms, explanation=explanation)
    return replace(found, tuning=rule.estimator_.tuning_results_, model=rule)
