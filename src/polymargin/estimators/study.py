"""A recipe applied to data: the task that solvers see, and the way back to a `Model`."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polymargin import kernels, threads
from polymargin.arrays import Array, Matrix, row_blocks
from polymargin.bases import functions
from polymargin.binding import Binding, leaves
from polymargin.blocks import Block
from polymargin.calibration import Calibration, by_class
from polymargin.charges import Charges
from polymargin.estimators import budget
from polymargin.estimators.inputs import Data, Population, Recipe
from polymargin.estimators.model import Evidence, Model, Trust
from polymargin.kernels.dot_product import DotProduct
from polymargin.methods import Margin
from polymargin.risks import LargestTerm, Risk
from polymargin.rule import Rule
from polymargin.sample import Sample
from polymargin.scaling import Fences, Scaling, side_by_side
from polymargin.solvers import Settings, Solution
from polymargin.solvers.problem import Reweighting
from polymargin.stakes import Stakes
from polymargin.trend import Trend, Whitening
from polymargin.tuning.representers import Representers
from polymargin.tuning.task import Candidate, Task


@dataclass(frozen=True)
class _Reading:
    """Puts a block of the caller's rows in the terms of the task."""

    scalings: tuple[Scaling, ...]
    labels: Array
    origin: float
    unit: float
    trend: tuple[Trend, Whitening] | None

    def __call__(self, block: Block) -> Block:
        X, y, weights, positions, _ = block
        y = (y - self.origin) / self.unit if y.dtype.kind == "f" else self.labels[y]
        unpenalized = None if self.trend is None else self.trend[1].apply(self.trend[0](X))
        return Block(side_by_side(self.scalings, X), y, weights, positions, unpenalized)


class Study:
    """Holds what was learnt in making the task, which a solution needs to become a model."""

    def __init__(self, recipe: Recipe, data: Data) -> None:
        self.recipe, self.data = recipe, data
        sample, X = _sample(recipe, data)
        class_weights = data.class_weights[sample.classes]
        weights = sample.weights() * class_weights[sample.labels]
        self._inner_costs = _inner_costs(recipe, data)
        costs = Stakes().regrets(data.shares) if self._inner_costs is None else self._inner_costs
        costs = costs[np.ix_(sample.classes, sample.classes)]
        risk = recipe.method.risk(data.classes[sample.classes], costs)
        settings = Settings(
            recipe.tol, recipe.max_iter, budget.spare(recipe, data, risk, len(weights))
        )
        whole = data.population or Population(np.arange(len(data.codes)))
        X, whole = _fenced(recipe, data, sample, X, weights, whole)
        unpenalized = self._unpenalized(X, weights, whole)
        binding = Binding(
            recipe.kernel, X, weights, data.columns, recipe.standardize, whole.moments
        )
        charges = None
        if recipe.is_by_column:
            charges = Charges.of(
                recipe.penalty, data.columns, binding.scalings[0].columns, risk, sample.classes
            )
        self.task = Task(
            binding,
            replace(sample, rows=whole.positions[sample.rows]),
            risk,
            self._responses(sample, weights),
            class_weights,
            costs,
            unpenalized,
            Representers(recipe.basis_selection, recipe.seed),
            recipe.seed,
            settings,
            charges,
            _term_weights(data, sample, risk),
        )
        if whole.blocks is not None and whole.total is not None:
            labels = np.zeros(len(data.classes), np.intp)
            labels[sample.classes] = np.arange(len(sample.classes))
            trend = None if unpenalized is None else (self._trend, self._whitening)
            reading = _Reading(binding.scalings, labels, self._origin, self.unit, trend)
            self.task.represent(whole.blocks.map(reading), whole.total)

    def _responses(self, sample: Sample, weights: Array) -> Array:
        """Targets are standardised, so that tolerances are plain numbers. No L2 fit changes."""
        self._origin, self.unit = 0.0, 1.0
        if self.data.targets is None:
            return sample.labels
        targets = self.data.targets[sample.rows, None]
        scaling = Scaling.learn(targets, weights, None, not self.recipe.is_by_column, centre=True)
        self._origin, self.unit = scaling.mean[0], 1 / (scaling.factor[0] or 1.0)
        return np.asarray(scaling.apply(targets)[:, 0])

    def _unpenalized(self, X: Matrix, weights: Array, whole: Population) -> Array | None:
        if self.recipe.unpenalized is None:
            return None
        self._trend = Trend.learn(
            self.recipe.unpenalized, X, weights, self.data.columns, whole.moments
        )
        self._whitening = Whitening.learn(values := self._trend(X), weights)
        if whole.blocks is not None:
            self._whitening = self._whitening.completed(self._trend, whole.blocks)
        whitened = self._whitening.apply(values)
        return whitened if whitened.size else None

    def model(
        self, candidate: Candidate, solution: Solution, calibration: Calibration | None
    ) -> Model:
        task, intercept, trend = self.task, solution.intercept, None
        if solution.unpenalized_coef is not None:
            coef = self._whitening.mixing @ solution.unpenalized_coef
            trend = self._trend, self._for_caller(coef)
            intercept = intercept - self._whitening.mean @ coef
        evidence = Evidence(
            solution.objective * self.unit**2,
            solution.gap,
            solution.gap <= task.settings.tol,
            solution.n_iter,
            n_basis=candidate.n_basis and len(solution.coef),
        )
        return Model(
            self.data.columns,
            task.binding.scalings,
            task.binding.shown(candidate.narrowing),
            candidate.alpha,
            *self._function(candidate, solution),
            trend,
            self._for_caller(intercept[None], absent=-np.inf)[0] + self._origin,
            None if self.recipe.method.is_regression else self._rule(calibration),
            evidence,
            {},
            trust=solution.reweighting and self._trust(solution.reweighting),
        )

    def _trust(self, rounds: Reweighting) -> Trust:
        sample, weights = self.task.sample, np.ones((len(self.data.codes), len(self.data.classes)))
        rows = np.flatnonzero(sample.owners >= 0)
        weights[np.ix_(rows, sample.classes)] = rounds.weights[sample.owners[rows]]
        return Trust(weights, np.array(rounds.objectives))

    def _function(
        self, candidate: Candidate, solution: Solution
    ) -> tuple[Array | None, functions.Function]:
        task, rows, coef = self.task, solution.support, solution.coef
        kernel = task.binding.working(candidate.narrowing)
        X, positions = task.binding.X, task.sample.rows
        if solution.gathered is not None:
            X, positions = solution.gathered.X, solution.gathered.positions
        if candidate.n_basis is not None and rows is None:
            features = task.features(candidate)
            rows, coef = features.representers, features.mixing @ coef
        if rows is not None and isinstance(kernel, kernels.Linear):
            by_row = np.zeros((len(task.weights), coef.shape[1]))
            by_row[rows] = coef
            rows, coef = None, task.binding.X.T @ by_row
        if rows is None:
            return None, functions.LinearFunction(self._for_caller(coef))
        order = np.argsort(positions[rows])
        support, coef = positions[rows[order]], self._for_caller(coef)[order]
        if isinstance(kernel, kernels.Precomputed):
            return support, functions.PrecomputedFunction(support, coef)
        # A regression that was solved to every digit keeps them in its predictions.
        reached = solution.gap**0.5 if self.recipe.method.is_regression else np.inf
        error = 10 * min(self.recipe.tol, reached) * self.unit
        return support, functions.of(kernel, X[rows[order]], coef, error)

    def _for_caller(self, values: Array, absent: float = 0.0) -> Array:
        """Columns by the sample's margins, in the caller's units and order of classes."""
        n_classes = len(self.data.classes)
        if n_classes == 1:
            return values * self.unit
        arranged = np.full((len(values), n_classes), absent)
        arranged[:, self.task.sample.classes] = by_class(values)
        return np.ascontiguousarray(arranged[:, 1:]) if n_classes == 2 else arranged

    def _rule(self, calibration: Calibration | None) -> Rule:
        task, data, method = self.task, self.data, self.recipe.method
        if calibration is None and not isinstance(method, Margin):
            calibration = Calibration(
                0.5 if task.risk.n_margins == 1 else 1.0, -np.log(task.class_weights)
            )
        if calibration is not None:
            offsets = np.zeros(len(data.classes))
            offsets[task.sample.classes] = calibration.offsets
            calibration = replace(calibration, offsets=offsets)
        margin = method if isinstance(method, Margin) else None
        return Rule(
            data.classes, data.class_weights, data.shares, margin, self._inner_costs, calibration
        )


def _sample(recipe: Recipe, data: Data) -> tuple[Sample, Matrix]:
    data = replace(data, X=data.X.astype(np.float64, copy=False))
    if not recipe.is_precomputed:
        sample = Sample.of(data.X, data.codes, data.weights, data.targets)
        return sample, _take(data.X, sample.rows)
    # Equal rows of the kernel have equal products with any vector.
    fingerprints = np.einsum("ij,j->i", data.X, np.random.default_rng(0).random(len(data.X)))
    sample = Sample.of(
        fingerprints[:, None], data.codes, data.weights, data.targets, keep_order=True
    )
    is_whole = len(sample.rows) == len(data.X)
    return sample, data.X if is_whole else data.X[np.ix_(sample.rows, sample.rows)]


def _fenced(
    recipe: Recipe, data: Data, sample: Sample, X: Matrix, weights: Array, whole: Population
) -> tuple[Matrix, Population]:
    """With gross outliers held in, if a dot product sees them. A given alpha is for plain ones."""
    has_products = any(isinstance(leaf, DotProduct) for leaf, _ in leaves(recipe.kernel))
    if not (has_products and recipe.standardize and recipe.alpha is None):
        return X, whole
    y = sample.labels if data.targets is None else data.targets[sample.rows]
    fences = Fences.learn(X, y, weights, ~data.columns.is_indicator, whole.moments)
    if fences is None:
        return X, whole
    X = fences.apply(X)
    if whole.blocks is None or whole.moments is None:
        return X, whole
    moments = fences.corrected(whole.moments, X, weights)
    return X, whole._replace(blocks=whole.blocks.map(partial(_held_in, fences)), moments=moments)


def _held_in(fences: Fences, block: Block) -> Block:
    return block._replace(X=fences.apply(block.X))


def _term_weights(data: Data, sample: Sample, risk: Risk) -> Array | None:
    """Rows that were merged bring the mean of theirs."""
    if data.term_weights is None:
        return None
    if isinstance(risk, LargestTerm):
        raise ValueError("The Crammer–Singer form has one term for each row: use sample_weight.")
    given = data.term_weights[:, sample.classes].T * data.weights
    sums = [np.bincount(sample.owners + 1, line, len(sample.rows) + 1)[1:] for line in given]
    return np.transpose(sums / sample.weights())


def _take(X: Matrix, rows: Array) -> Matrix:
    if not isinstance(X, np.ndarray):
        return X[rows]
    taken = np.empty((len(rows), X.shape[1]))

    def fill(part: slice) -> None:
        taken[part] = X[rows[part]]

    threads.run(fill, row_blocks(taken))
    return taken


def _inner_costs(recipe: Recipe, data: Data) -> Array | None:
    if data.stakes.is_empty or not recipe.method.takes_costs(data.n_classes):
        return None
    regrets = data.stakes.regrets(data.shares)
    if (is_free := (data.shares > 0) & ~regrets.any(axis=0)).any():
        raise ValueError(
            f"With these costs, predicting {data.classes.tolist()[is_free.argmax()]!r} is never a "
            "mistake, so there is nothing to learn."
        )
    return regrets
