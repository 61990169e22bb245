"""From a formula and the caller's rows to an `AnovaModel`. Importing this imports Numba."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polymargin import memory, tables
from polymargin.anova import fitting, formula, variables
from polymargin.anova.coverage import Coverage
from polymargin.anova.model import AnovaModel
from polymargin.arrays import Array, dense
from polymargin.calibration import Calibration
from polymargin.estimators import validation
from polymargin.methods import Likelihood
from polymargin.risks import Risk, SquaredError
from polymargin.rule import Rule
from polymargin.sample import row_keys, typical_weight
from polymargin.scaling import Scaling
from polymargin.stakes import Stakes

_KEPT_ROWS = 5000


def train(
    parameters: Mapping[str, Any], X: Any, y: Any, sample_weight: Any, report: Callable[[str], None]
) -> AnovaModel:
    """A regressor is told by having no `class_weight`."""
    table, terms = _read(X, parameters["formula"])
    is_regression = "class_weight" not in parameters
    outcomes = validation.outcomes(
        y, sample_weight, parameters.get("class_weight"), table.shape[0], is_regression
    )
    names = (
        tuple(table) if isinstance(table, tables.Table) else tables.default_names(table.shape[1])
    )
    factors = {factor: names.index(factor.name) for term in terms for factor in term}
    as_levels = {i for f, i in factors.items() if f.function in ("nominal", "ordinal")}
    is_used = outcomes.weights > 0
    rows: Any = slice(None) if is_used.all() else is_used
    columns = tables.Columns.learn(table, is_used, parameters["missing"] == "impute", as_levels)
    matrix, weights = columns.codes(table, "this estimator", rows), outcomes.weights[rows]
    fill = np.full(len(names), np.nan)
    if columns.allows_missing:
        means = Scaling.learn(matrix, weights, None, standardize=False, centre=False).mean
        fill = np.where([levels is None for levels in columns.levels], means, np.nan)
        matrix = np.where(np.isnan(matrix), fill, matrix)
    distinct = {index: np.unique(matrix[:, index]) for index in range(len(names))}
    learnt = {
        factor: variables.learn(factor, index, columns, matrix, weights, distinct[index])
        for factor, index in factors.items()
        if len(distinct[index]) > 1
    }
    low, high = np.array([values[[0, -1]] for values in distinct.values()]).T

    reading = _Regression(outcomes, rows) if is_regression else _Classes(outcomes, rows, parameters)
    keys = row_keys(matrix)
    typical, copies = typical_weight(keys, reading.responses, weights)
    cases = fitting.Cases(matrix, reading.responses, weights / typical, copies, reading.risk)
    # A column that never varies has no effect, and nor has a term that uses it.
    varying = [tuple(map(learnt.get, term)) for term in terms if learnt.keys() >= set(term)]
    plan = _plan(parameters, is_regression)
    surface, evidence = fitting.fit(varying, distinct, cases, plan, report)  # type: ignore[arg-type]
    kept = _spread_out(keys)
    kept_weights = cases.weights[kept] * (cases.weights.sum() / cases.weights[kept].sum())
    return AnovaModel(
        columns,
        fill,
        {":".join(f.label for f in term): tuple(factors[f] for f in term) for term in terms},
        surface,
        reading.readout,
        reading.intercept,
        reading.rule,
        reading.reference,
        Coverage(matrix[kept], kept_weights, low, high),
        evidence,
        len(matrix),
    )


def _read(X: Any, text: str | None) -> tuple[Any, list[tuple[formula.Factor, ...]]]:
    """Columns that the formula leaves out are never looked at."""
    if (names := tables.names_of(X)) is None:
        matrix = dense(tables.read(X))
        return matrix, formula.parse(text, tables.default_names(matrix.shape[1]))
    terms = formula.parse(text, names) if names else []
    used = {factor.name for term in terms for factor in term}
    return tables.read(X, used, is_training=True), terms


def _plan(parameters: Mapping[str, Any], is_regression: bool) -> fitting.Plan:
    n_basis = parameters["n_basis"]
    return fitting.Plan(
        parameters["alpha"],
        "reml" if parameters["tuning"] == "auto" else parameters["tuning"],
        not is_regression and bool(parameters["by_class"]),
        bool(parameters["select"]),
        n_basis if isinstance(n_basis, str) else int(n_basis),
        float(parameters["tol"]),
        int(parameters["max_iter"]),
        memory.allowance(parameters["max_memory"]),
        validation.seed(parameters.get("random_state", 0)),
    )


def _spread_out(keys: Array) -> Array:
    """Some rows, drawn by chance but not by their order."""
    if len(keys) <= _KEPT_ROWS:
        return np.arange(len(keys))
    ranks = np.linspace(0, len(keys) - 1, _KEPT_ROWS).astype(int)
    return np.asarray(np.argsort(keys)[ranks])


class _Regression:
    """Targets are standardised, so that tolerances are plain numbers."""

    risk: Risk = SquaredError()
    rule, reference = None, None

    def __init__(self, outcomes: validation.Outcomes, rows: Any) -> None:
        assert outcomes.targets is not None
        targets = outcomes.targets[rows, None]
        scaling = Scaling.learn(
            targets, outcomes.weights[rows], None, standardize=True, centre=True
        )
        self.responses, self.intercept = scaling.apply(targets)[:, 0], scaling.mean
        self.readout = np.array([[1 / (scaling.factor[0] or 1)]])


class _Classes:
    """Class weights move only the decision, so that the fit stays one of the population."""

    def __init__(
        self, outcomes: validation.Outcomes, rows: Any, parameters: Mapping[str, Any]
    ) -> None:
        classes, is_present = outcomes.classes, outcomes.class_weights > 0
        Stakes.of(parameters["costs"], parameters["priors"], classes)
        shares, present = outcomes.shares, classes[is_present]
        label = parameters["reference"]
        if label is None and (parameters["by_class"] or len(classes) == 2):
            label = classes.tolist()[shares.argmax()]
        self.risk = Likelihood(label).risk(present, 1 - np.eye(len(present)))
        self.responses = (np.cumsum(is_present) - 1)[outcomes.codes[rows]]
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
        self.rule = Rule(classes, outcomes.class_weights, shares, None, None, calibration)
