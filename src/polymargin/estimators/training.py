"""From checked data to a fitted `Model`. Importing this module is what imports Numba."""

from collections.abc import Callable
from dataclasses import replace

from polymargin.estimators import budget, planning
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.model import Model
from polymargin.estimators.pooling import Source, pooled
from polymargin.estimators.study import Study
from polymargin.tuning import growing, path
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.judge import Axes, Judge, Outcome, tune
from polymargin.tuning.stages import Stages
from polymargin.tuning.task import Candidate

_IN_SQUARED_UNITS = "loss", "alo", "gcv", "rangcv"


def train(
    recipe: Recipe,
    data: Data | Source,
    scorer: planning.ModelScorer | None,
    report: Callable[[str], None],
) -> Model:
    """Tune and calibrate if the recipe says so, then fit to all rows."""
    if isinstance(data, Source):
        data = pooled(recipe, data)
    elif data.needs_pool(recipe):
        data = pooled(recipe, Source.of(data))
    study = Study(recipe, data)
    task, (outcome, criterion) = study.task, _choose(study, scorer, report)
    report("fitting")
    solution = task.finish(outcome.candidate, outcome.start)
    calibration = outcome.calibration_for(solution, task)
    model = study.model(outcome.candidate, solution, calibration)
    results = {
        name: values * study.unit**2 if name in _IN_SQUARED_UNITS else values
        for name, values in outcome.results.items()
    }
    evidence = replace(model.evidence, criterion=criterion)
    return replace(model, evidence=evidence, tuning_results=results)


def _choose(
    study: Study, scorer: planning.ModelScorer | None, report: Callable[[str], None]
) -> tuple[Outcome, str | None]:
    """The candidate to fit, with its calibration, and the name of the criterion that chose it."""
    recipe, task = study.recipe, study.task
    calibrate, sizes = planning.calibrates(study), planning.basis_sizes(study)
    outcome, criterion = Outcome(planning.first_candidate(study, sizes[0])), None
    if planning.grows(study):
        outcome, criterion = _grown(study, outcome.candidate, sizes, report, calibrate), "holdout"
        sizes = [outcome.candidate.n_basis]
    if recipe.alpha is not None and (recipe.is_scored or calibrate):
        task.total = None  # Folds stand in for the last fit only at the alpha that it has.
    grown, is_settled = outcome.candidate, criterion and recipe.leaves_criterion_open
    if recipe.is_scored and not is_settled:
        criterion = planning.criterion(study, sizes[-1])
        judge = planning.judge(study, criterion, scorer, calibrate)
        # Representers that the labels have picked would flatter other folds, so those go without.
        # A single fit's criterion also knows only functions within the basis.
        blind = grown._replace(pursued=(), steps_beyond=grown.steps_beyond and criterion == "cv")
        outcome = search(study, judge, blind, sizes, report, calibrate=calibrate)
    if calibrate and outcome.calibration is None:
        report("calibrating")
        validation = CrossValidation(task, planning.make_folds(study))
        outcome = replace(validation.calibrate(outcome.candidate), results=outcome.results)
    chosen = outcome.candidate._replace(pursued=grown.pursued, steps_beyond=grown.steps_beyond)
    return replace(outcome, candidate=chosen), criterion


def _grown(
    study: Study,
    start: Candidate,
    sizes: list[int | None],
    report: Callable[[str], None],
    calibrate: bool,
) -> Outcome:
    recipe, task = study.recipe, study.task
    task.total = task.total or task.own_total
    stages = Stages(task, planning.make_folds(study, 5)[0], axes(study, sizes), report)
    outcome, negligible = growing.tune(stages, start, may_thin=recipe.may_thin, calibrate=calibrate)
    if recipe.may_thin and outcome.candidate.n_basis:
        taken = budget.basis_bytes(outcome.candidate.n_basis, is_grown=False)
        task.settings = replace(task.settings, max_memory=task.settings.max_memory - taken)
    if recipe.may_loosen and task.risk.has_kink:
        # The last digits take most of a kink's passes.
        task.settings = replace(task.settings, tol=max(recipe.tol, negligible))
    return outcome


def axes(study: Study, sizes: list[int | None]) -> Axes:
    is_open = study.recipe.alpha is None
    return Axes(
        is_open and not study.recipe.early_stopping,
        is_open and study.task.binding.is_tunable,
        sizes,
    )


def search(
    study: Study,
    judge: Judge,
    start: Candidate,
    sizes: list[int | None],
    report: Callable[[str], None],
    *,
    calibrate: bool,
) -> Outcome:
    """Along a path for a penalty on the columns, and otherwise by the pattern search."""
    recipe = study.recipe
    if recipe.is_by_column and recipe.alpha is None:
        assert isinstance(judge, CrossValidation)
        return path.tune(judge, report, one_se=recipe.tuning == "one_se", calibrate=calibrate)
    return tune(judge, start, axes(study, sizes), report, calibrate=calibrate)
