"""What a recipe's "auto" parameters come to, once the data are known."""

from collections.abc import Callable

import numpy as np

from polymargin import kernels
from polymargin.arrays import Array
from polymargin.calibration import Calibration
from polymargin.estimators import inputs
from polymargin.estimators.model import Model
from polymargin.estimators.study import Study
from polymargin.kernels.radial import Radial
from polymargin.solvers import Solution
from polymargin.tuning import folds, growing, single_fit
from polymargin.tuning.cross_validation import CrossValidation, ScoredCrossValidation
from polymargin.tuning.early_stopping import EarlyStopping
from polymargin.tuning.judge import Judge
from polymargin.tuning.task import Candidate

# On few rows in few columns ALO undersmooths a likelihood. On more, GACV oversmooths it.
_FEW_COLUMNS, _FEW_ROWS = 3, 200
# From this many rows, two halves choose about as well as five folds, in two fifths of the time.
_MANY_ROWS = 1000

# The user's score of a model on some of the caller's rows.
ModelScorer = Callable[[Model, Array], float]


def calibrates(study: Study) -> bool:
    """Whether probabilities are to be fitted to held-out margins."""
    recipe, data, risk = study.recipe, study.data, study.task.risk
    if risk.is_likelihood or recipe.calibrate:
        return bool(recipe.calibrate)
    needs_probabilities = not (data.stakes.is_empty or recipe.method.takes_costs(data.n_classes))
    if recipe.calibrate is None:
        return recipe.has_held_out_margins or needs_probabilities
    if needs_probabilities and not risk.has_probabilities:
        raise ValueError(
            "In this form costs and priors act through probabilities, which calibrate=False leaves "
            "it without. Calibrate, or put them inside the loss with multiclass='lee_lin_wahba'."
        )
    return False


def basis_sizes(study: Study) -> list[int | None]:
    """Those to try, ascending. None is the exact problem."""
    n_points, sizes = int(study.task.sample.points.max()) + 1, study.recipe.basis_sizes
    if len(sizes) > 1:
        return list(dict.fromkeys(min(size, n_points) for size in sizes))
    return [sizes[0] if sizes and sizes[0] < n_points else None]


def grows(study: Study) -> bool:
    """Whether rows are so many that candidates are scored on growing samples of them."""
    recipe, task = study.recipe, study.task
    if recipe.is_precomputed or recipe.is_by_column or recipe.early_stopping:
        return False
    is_default = recipe.is_scored and recipe.leaves_criterion_open
    if task.is_linear:
        return is_default and task.population is not None
    is_many = task.n_represented > inputs.EXACT_ROWS
    return (is_default and len(task.weights) > growing.MANY_ROWS) or (recipe.may_thin and is_many)


def first_candidate(study: Study, n_basis: int | None) -> Candidate:
    """The recipe's own alpha, or one that the data's spread suggests."""
    recipe, task = study.recipe, study.task
    start = Candidate(1.0, 1.0, n_basis)
    if recipe.alpha is not None:
        return start._replace(alpha=recipe.alpha)
    typical_cost = np.average(task.mean_costs[task.sample.labels], weights=task.weights)
    alpha = float(typical_cost) * _feature_variance(study, start) / task.n_represented
    if recipe.early_stopping:
        return start._replace(alpha=alpha / 2**20)  # So small that only the stop regularises.
    return start._replace(alpha=alpha / 8 if task.risk.is_likelihood else alpha)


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
    if start.n_basis is not None and task.streams(start):
        some = np.arange(0, X.shape[0], X.shape[0] // _MANY_ROWS + 1)
        return float(task.features(start).at(some).var(axis=0).sum()) or 1.0
    return float(np.mean(task.basis(start).centre.squared_distances)) or 1.0


def criterion(study: Study, n_basis: int | None) -> str:
    """The name of what will score candidates."""
    recipe, task = study.recipe, study.task
    is_weighted = task.risk.robust is not None or task.term_weights is not None
    if is_weighted and (recipe.early_stopping or recipe.tuning not in ("auto", "cv", "one_se")):
        raise ValueError(
            "A robust loss, or term_weight, needs tuning='cv', without early_stopping."
        )
    if recipe.is_by_column or is_weighted:
        return "cv"
    n_rows, width = task.binding.X.shape
    n_functions = min(n_rows, n_basis or n_rows, width if task.is_linear else n_rows)
    n_unknowns = n_functions * task.risk.code.shape[1]
    given = {"cv": recipe.cv, "scoring": recipe.scoring, "groups": study.data.groups}
    need_folds = [name for name, value in given.items() if value is not None]
    need_folds += ["early_stopping"] * recipe.early_stopping
    if recipe.tuning not in ("auto", "cv"):
        single_fit.check(recipe.tuning, task.risk, n_unknowns)
        if need_folds:
            raise ValueError(
                f"tuning={recipe.tuning!r} has no folds, and {need_folds[0]} needs them."
            )
        return recipe.tuning
    is_slow = task.risk.has_kink or n_unknowns > single_fit.FEW_UNKNOWNS
    if recipe.tuning == "cv" or need_folds or is_slow:
        return "cv"
    is_small = width <= _FEW_COLUMNS and task.sample.n_cases <= _FEW_ROWS
    return "gacv" if task.risk.is_likelihood and is_small else "alo"


def make_folds(study: Study, n_folds: int | None = None) -> list[folds.Fold]:
    recipe, data = study.recipe, study.data
    y = data.codes if data.targets is None else data.targets
    return folds.make(study.task.sample, n_folds or recipe.cv, data.X, y, data.groups, recipe.seed)


def judge(study: Study, name: str, scorer: ModelScorer | None, calibrate: bool) -> Judge:
    """What applies the criterion of that name."""
    if name != "cv":
        return single_fit.SingleFit(study.task, name, is_cautious=study.recipe.tuning == "auto")
    validation = _validation(study, scorer, calibrate)
    return EarlyStopping(validation) if study.recipe.early_stopping else validation


def _validation(study: Study, scorer: ModelScorer | None, calibrate: bool) -> CrossValidation:
    recipe, task = study.recipe, study.task
    if scorer is None:
        is_slow = task.risk.hinges is None and len(task.weights) >= _MANY_ROWS
        is_open = recipe.tuning == "auto" and recipe.cv is None
        halves = is_slow and is_open and not (recipe.early_stopping or recipe.is_by_column)
        return CrossValidation(task, make_folds(study, 2 if halves else None), are_halves=halves)

    def score(
        candidate: Candidate, fit: Solution, calibration: Calibration | None, fold: folds.Fold
    ) -> float:
        rows = fold.caller_rows[study.data.weights[fold.caller_rows] > 0]
        if study.data.population is not None:
            rows = study.data.population.positions[rows]
        return scorer(study.model(candidate, fit, calibration), rows)

    return ScoredCrossValidation(task, make_folds(study), score, calibrate=calibrate)
