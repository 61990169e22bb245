"""From checked data to a fitted `Model`. Importing this module is what imports Numba."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polymargin import kernels
from polymargin.arrays import Array
from polymargin.calibration import Calibration, by_class
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.model import Model
from polymargin.estimators.study import Study
from polymargin.kernels.radial import Radial
from polymargin.solvers import Solution
from polymargin.tuning import folds, judge, single_fit
from polymargin.tuning.cross_validation import CrossValidation, ScoredCrossValidation
from polymargin.tuning.judge import Axes, Judge, Outcome
from polymargin.tuning.task import Candidate

# Beyond this many unknowns, factorising for leave-one-out takes longer than five folds.
_MOST_UNKNOWNS = 1200
_FEW_COLUMNS = 2
_FIRST_STEPS = 16

# The user's score of a model on some of the caller's rows.
ModelScorer = Callable[[Model, Array], float]


def train(recipe: Recipe, data: Data, scorer: ModelScorer, report: Callable[[str], None]) -> Model:
    """Tune and calibrate if the recipe says so, then fit to all rows."""
    study = Study(recipe, data)
    task, calibrate, sizes = study.task, _calibrates(study), _basis_sizes(study)
    outcome, criterion = Outcome(_first_candidate(study, sizes[0])), None
    if recipe.is_tuned:
        criterion = _criterion(study, sizes[-1])
        is_open = recipe.alpha is None
        axes = Axes(is_open or recipe.early_stopping, is_open and task.binding.is_tunable, sizes)
        referee = _judge(study, criterion, scorer, calibrate)
        outcome = judge.tune(referee, outcome.candidate, axes, report, calibrate=calibrate)
    if calibrate and outcome.calibration is None:
        report("calibrating")
        calibrated = CrossValidation(task, _folds(study)).calibrate(outcome.candidate)
        outcome = replace(calibrated, results=outcome.results)
    report("fitting")
    starts = [outcome.start] if outcome.start else []
    (solution,) = task.solve(outcome.candidate, [task.weights], starts, task.settings)

    calibration = outcome.calibration
    if calibration is not None and outcome.shares is not None:
        # The final fit's margins can sit apart from the folds', which would bias every probability.
        calibration = calibration.matching(outcome.shares, by_class(solution.margins), task.weights)
    model = study.model(outcome.candidate, solution, calibration)
    in_units = {"loss", "alo", "gcv", "rangcv"}
    results = {k: v * study.unit**2 if k in in_units else v for k, v in outcome.results.items()}
    return replace(model, evidence=replace(model.evidence, criterion=criterion), tuning_results=results)


def _calibrates(study: Study) -> bool:
    recipe, risk = study.recipe, study.task.risk
    needs_probabilities = not (
        study.data.stakes.is_empty or recipe.method.takes_costs(len(study.task.costs))
    )
    if recipe.calibrate is None:
        return not risk.is_likelihood and (recipe.has_held_out_margins or needs_probabilities)
    if needs_probabilities and not (recipe.calibrate or risk.is_likelihood or risk.has_probabilities):
        raise ValueError(
            "In this form costs and priors act through probabilities, which calibrate=False leaves "
            "it without. Calibrate, or put them inside the loss with multiclass='lee_lin_wahba'."
        )
    return recipe.calibrate


def _basis_sizes(study: Study) -> list[int | None]:
    n_points = int(study.task.sample.points.max()) + 1
    sizes = study.recipe.basis_sizes
    if len(sizes) > 1:
        return list(dict.fromkeys(min(size, n_points) for size in sizes))
    return [sizes[0] if sizes and sizes[0] < n_points else None]


def _first_candidate(study: Study, n_basis: int | None) -> Candidate:
    """The recipe's own alpha, or one that the data's spread suggests."""
    recipe, task = study.recipe, study.task
    start = Candidate(1.0, 1.0, n_basis, _FIRST_STEPS if recipe.early_stopping else None)
    if recipe.alpha is not None:
        return start._replace(alpha=recipe.alpha)
    natural = _feature_variance(study, start) / len(task.weights) * np.mean(task.importance / task.class_weights)
    if recipe.early_stopping:
        return start._replace(alpha=natural / 2**14)  # So small that only the stop regularises.
    return start._replace(alpha=natural / 8 if task.risk.is_likelihood else natural)


def _feature_variance(study: Study, start: Candidate) -> float:
    """Roughly how far rows lie from their mean in feature space, squared: alpha's natural unit."""
    task = study.task
    kernel, X = task.binding.working(1.0), task.binding.X
    if isinstance(kernel, Radial):
        return 0.5
    if isinstance(kernel, kernels.Linear) and isinstance(X, np.ndarray):
        weights = task.problem(start, task.weights).weights
        variances = np.einsum("i,ij,ij->j", weights / weights.sum(), X, X)
        variances = variances[variances > 0]
        # The median, so that one column on a huge scale does not start the search far away.
        return float(np.median(variances)) * len(variances) if len(variances) else 1.0
    return float(np.mean(task.basis(start).centre.squared_distances)) or 1.0


def _criterion(study: Study, n_basis: int | None) -> str:
    """The name of what will score candidates."""
    recipe, task = study.recipe, study.task
    needs_folds = {
        "cv": recipe.cv is not None,
        "scoring": recipe.scoring is not None,
        "groups": study.data.groups is not None,
        "early_stopping": recipe.early_stopping,
    }
    if recipe.tuning not in ("auto", "cv"):
        single_fit.check(recipe.tuning, task.risk)
        if clashes := [name for name, is_given in needs_folds.items() if is_given]:
            raise ValueError(f"tuning={recipe.tuning!r} has no folds, so it cannot use {clashes[0]}.")
        return recipe.tuning
    n_rows, width = task.binding.X.shape
    is_linear = isinstance(task.binding.working(1.0), kernels.Linear)
    n_unknowns = min(n_rows, n_basis or n_rows, width if is_linear else n_rows) * task.risk.code.shape[1]
    if recipe.tuning == "cv" or any(needs_folds.values()) or task.risk.has_kink or n_unknowns > _MOST_UNKNOWNS:
        return "cv"
    return "gacv" if task.risk.is_likelihood and width <= _FEW_COLUMNS else "alo"


def _folds(study: Study) -> list[folds.Fold]:
    recipe, data = study.recipe, study.data
    y = data.codes if data.targets is None else data.targets
    return folds.make(study.task.sample, recipe.cv, data.X, y, data.groups, recipe.seed)


def _judge(study: Study, criterion: str, scorer: ModelScorer, calibrate: bool) -> Judge:
    if criterion != "cv":
        return single_fit.SingleFit(study.task, criterion)
    if study.recipe.scoring is None:
        return CrossValidation(study.task, _folds(study))

    def score(
        candidate: Candidate, fit: Solution, calibration: Calibration | None, fold: folds.Fold
    ) -> float:
        rows = fold.caller_rows[study.data.weights[fold.caller_rows] > 0]
        return scorer(study.model(candidate, fit, calibration), rows)

    return ScoredCrossValidation(study.task, _folds(study), score, calibrate=calibrate)
