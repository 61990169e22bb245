"""From a formula and the caller's rows to an `AnovaModel`. Importing this imports Numba."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polymargin import memory, tables, threads
from polymargin.anova import fitting, variables
from polymargin.anova.coverage import Coverage
from polymargin.anova.design import in_blocks
from polymargin.anova.formula import Factor
from polymargin.anova.layout import Variables
from polymargin.anova.model import AnovaModel
from polymargin.anova.survey import Survey, filled
from polymargin.arrays import Array
from polymargin.blocks import Block
from polymargin.calibration import Calibration
from polymargin.estimators import anova_intake, validation
from polymargin.estimators.pooling import Source
from polymargin.methods import Likelihood
from polymargin.risks import Risk, SquaredError
from polymargin.rule import Rule
from polymargin.scaling import Fences, Scaling
from polymargin.stakes import Stakes

_KEPT_ROWS = 5000
_BLOCK_BYTES, _POOL_COPIES = 2**24, 6


def train(
    parameters: Mapping[str, Any], X: Any, y: Any, sample_weight: Any, report: Callable[[str], None]
) -> AnovaModel:
    """A regressor is told by having no `class_weight`."""
    plan = _plan(parameters, is_regression := "class_weight" not in parameters)
    given = anova_intake.read(parameters, plan.max_memory, X, y=y, sample_weight=sample_weight)
    terms, columns = given.terms, given.source.columns
    names = columns.names or tables.default_names(len(columns.levels))
    factors = {factor: names.index(factor.name) for term in terms for factor in term}
    classes = None if is_regression else _Classes(given.source, parameters)
    (survey, n_bytes), fenced = _survey(given, plan.max_memory), []
    # In regression a far value may have a target to match, which holding it in would strand.
    if classes and (fences := _fences(survey, factors)):
        given = given.map(partial(_fenced, fences))
        fenced = [name for name, low in zip(names, fences.low, strict=True) if low > -np.inf]
        survey, _ = _survey(given, plan.max_memory)
    reading = classes or _Regression(survey)
    cases = _cases(given, survey, reading)
    plan = replace(plan, max_memory=plan.max_memory - n_bytes)
    varying = _varying(terms, factors, columns, survey)
    surface, evidence = fitting.fit(varying, survey.distinct, cases, plan, report)
    return AnovaModel(
        columns,
        survey.fill,
        {":".join(f.label for f in term): tuple(factors[f] for f in term) for term in terms},
        surface,
        reading.readout,
        reading.intercept,
        reading.rule,
        reading.reference,
        _coverage(survey, cases),
        evidence,
        survey.n_rows,
        fenced,
    )


def _varying(
    terms: anova_intake.Terms,
    factors: Mapping[Factor, int],
    columns: tables.Columns,
    survey: Survey,
) -> list[Variables]:
    """A column that never varies has no effect, and nor has a term that uses it."""
    learnt = {
        factor: variables.learn(factor, column, columns, survey)
        for factor, column in factors.items()
        if len(survey.distinct[column]) > 1
    }
    return [tuple(learnt[f] for f in term) for term in terms if learnt.keys() >= set(term)]


def _fences(survey: Survey, factors: Mapping[Factor, int]) -> Fences | None:
    """For the columns of lines, which cannot bend round a gross outlier as a spline does."""
    if not (lines := [column for f, column in factors.items() if f.function == "linear"]):
        return None
    X, y, weights, *_ = survey.rows
    X = np.where(survey.fill == X, np.nan, X)  # A mean that filled gaps is itself an outlier.
    return Fences.learn(X, y, weights, np.isin(np.arange(X.shape[1]), lines), survey.moments)


def _fenced(fences: Fences, block: Block) -> Block:
    return block._replace(X=fences.apply(block.X))


def _survey(given: anova_intake.Given, max_memory: int) -> tuple[Survey, int]:
    """And the bytes that it, the rows and the blocks in hand will take."""
    source, columns = given.source, given.source.columns
    may_lack = np.array([levels is None and columns.allows_missing for levels in columns.levels])
    if given.whole is not None:
        return Survey.of_rows(given.whole, may_lack), given.n_bytes
    size = anova_intake.pool_size(len(may_lack))
    pool_bytes = 8 * _POOL_COPIES * size * (len(may_lack) + 4)
    n_bytes = given.n_bytes + pool_bytes + threads.count() * _BLOCK_BYTES
    memory.require(n_bytes + 2**22, max_memory, "The rows and their pool", "use fewer columns")
    return Survey.of_blocks(source.blocks, source.totals, may_lack, size), n_bytes


def _cases(
    given: anova_intake.Given, survey: Survey, reading: "_Regression | _Classes"
) -> fitting.Cases:
    convert = partial(_as_cases, reading.responses, survey.typical)
    sample = convert(survey.rows)._replace(positions=range(len(survey.keys)))
    if given.whole is not None:
        blocks, total = in_blocks(sample), sample.weights.sum()
    else:
        blocks = given.source.blocks.map(partial(filled, survey.fill)).map(convert)
        total = given.source.totals.sum() / survey.typical
    facts = survey.n_rows, float(total), given.is_local, survey.copies
    return fitting.Cases(blocks, sample, *facts, reading.risk)


def _as_cases(responses: Callable[[Array], Array], typical: float, block: Block) -> Block:
    return block._replace(y=responses(block.y), weights=block.weights / typical)


def _plan(parameters: Mapping[str, Any], is_regression: bool) -> fitting.Plan:
    n_basis = parameters["n_basis"]
    return fitting.Plan(
        parameters["alpha"],
        "reml" if parameters["tuning"] == "auto" else parameters["tuning"],
        not is_regression and bool(parameters["by_class"]),
        bool(parameters["select"]),
        n_basis if isinstance(n_basis, str) else int(n_basis),
        validation.tolerance(parameters["tol"]),
        int(parameters["max_iter"]),
        memory.allowance(parameters["max_memory"]),
        validation.seed(parameters.get("random_state", 0)),
    )


def _coverage(survey: Survey, cases: fitting.Cases) -> Coverage:
    """It keeps some rows, drawn by chance but not by their order."""
    kept = np.arange(len(survey.keys))
    if len(kept) > _KEPT_ROWS:
        kept = np.argsort(survey.keys)[np.linspace(0, len(kept) - 1, _KEPT_ROWS).astype(int)]
    X, _, weights, *_ = cases.sample.take(kept)
    low, high = np.array([values[[0, -1]] for values in survey.distinct.values()]).T
    return Coverage(X, weights * (cases.total / weights.sum()), low, high)


class _Regression:
    """Targets are standardised, so that tolerances are plain numbers."""

    risk: Risk = SquaredError()
    rule, reference = None, None

    def __init__(self, survey: Survey) -> None:
        _, targets, weights, *_ = survey.rows
        self._scaling = Scaling.learn(
            targets[:, None], weights, None, True, True, survey.target_moments
        )
        self.intercept = self._scaling.mean
        self.readout = np.array([[1 / (self._scaling.factor[0] or 1)]])

    def responses(self, targets: Array) -> Array:
        return np.asarray(self._scaling.apply(targets[:, None])[:, 0])


class _Classes:
    """Class weights move only the decision, so that the fit stays one of the population."""

    def __init__(self, source: Source, parameters: Mapping[str, Any]) -> None:
        classes, is_present = source.classes, source.class_weights > 0
        Stakes.of(parameters["costs"], parameters["priors"], classes)
        shares, present = source.totals / source.totals.sum(), classes[is_present]
        label = parameters["reference"]
        if label is None and (parameters["by_class"] or len(classes) == 2):
            label = classes.tolist()[shares.argmax()]
        self.risk = Likelihood(label).risk(present, 1 - np.eye(len(present)))
        self.responses = (np.cumsum(is_present) - 1).take
        self.reference = int(shares.argmax()) if label is None else classes.tolist().index(label)
        self.readout, self.intercept = np.ones((1, 1)), np.zeros(1)
        if len(classes) == 2:
            self.reference = 0
        else:
            code = np.zeros((len(classes), len(present) - 1))
            code[is_present] = self.risk.code if len(present) > 2 else [[0], [1]]
            self.readout = (code - code[self.reference]) * is_present[:, None]
            self.intercept = np.where(is_present, 0, -np.inf)
        calibration = Calibration(0.5 if len(classes) == 2 else 1.0, np.zeros(len(classes)))
        self.rule = Rule(classes, source.class_weights, shares, None, None, calibration)
