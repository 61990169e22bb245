"""From checked data to a fitted `Model`. Importing this module is what imports Numba."""

from collections.abc import Callable
from dataclasses import replace

from polymargin.estimators import planning
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.model import Model
from polymargin.estimators.study import Study
from polymargin.tuning import path
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.judge import Axes, Outcome, tune

_IN_SQUARED_UNITS = "loss", "alo", "gcv", "rangcv"


def train(
    recipe: Recipe, data: Data, scorer: planning.ModelScorer | None, report: Callable[[str], None]
) -> Model:
    """Tune and calibrate if the recipe says so, then fit to all rows."""
    study = Study(recipe, data)
    task, calibrate, sizes = study.task, planning.calibrates(study), planning.basis_sizes(study)
    criterion = planning.criterion(study, sizes[-1]) if recipe.is_scored else None
    outcome = Outcome(planning.first_candidate(study, sizes[0]))
    if criterion is not None:
        is_open = recipe.alpha is None
        axes = Axes(
            is_open and not recipe.early_stopping, is_open and task.binding.is_tunable, sizes
        )
        judge = planning.judge(study, criterion, scorer, calibrate)
        if recipe.is_by_column and is_open:
            assert isinstance(judge, CrossValidation)
            outcome = path.tune(
                judge, report, one_se=recipe.tuning == "one_se", calibrate=calibrate
            )
        else:
            outcome = tune(judge, outcome.candidate, axes, report, calibrate=calibrate)
    if calibrate and outcome.calibration is None:
        report("calibrating")
        validation = CrossValidation(task, planning.make_folds(study))
        outcome = replace(validation.calibrate(outcome.candidate), results=outcome.results)
    report("fitting")
    starts = [outcome.start] if outcome.start else []
    (solution,) = task.solve(outcome.candidate, [task.weights], starts, task.settings)

    calibration = outcome.calibration_for(solution, task.weights)
    model = study.model(outcome.candidate, solution, calibration)
    results = {
        name: values * study.unit**2 if name in _IN_SQUARED_UNITS else values
        for name, values in outcome.results.items()
    }
    evidence = replace(model.evidence, criterion=criterion)
    return replace(model, evidence=evidence, tuning_results=results)
