"""A sample's problem, with alpha, the kernel's width, the basis size and the weights left open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from polymargin import bases, kernels, threads
from polymargin.arrays import Array
from polymargin.bases import linear, thinned
from polymargin.bases.features import Features
from polymargin.binding import Binding
from polymargin.blocks import Blocks
from polymargin.charges import Charges
from polymargin.risks import Risk
from polymargin.sample import Sample
from polymargin.solvers import Problem, Settings, Solution, beyond, gathering, solve
from polymargin.tuning.representers import Representers

Built = TypeVar("Built")

_MOST_STORED_CELLS = 2**23


class Candidate(NamedTuple):
    """Values for all that can be tuned."""

    alpha: float
    narrowing: float = 1.0  # Multiplies every gamma that was left open.
    n_basis: int | None = None  # None is all rows.
    n_steps: int | None = None  # None is as many as the optimum takes.
    pursued: tuple[int, ...] = ()  # The representers, if fits have picked them.
    steps_beyond: bool = False  # Whether a fit then takes a step outside their span.


def is_stored(n_basis: int, n_rows: int, is_pool: bool) -> bool:
    """Whether a thinned model's features are kept for every row."""
    return n_rows <= 4 * n_basis or (n_rows * n_basis <= _MOST_STORED_CELLS and not is_pool)


@dataclass
class Task:
    """Ready to be solved for any candidate and weights. Arrays follow the sample's order."""

    binding: Binding
    sample: Sample
    risk: Risk
    responses: Array  # The labels, or in regression the standardised targets.
    class_weights: Array
    costs: Array  # Those inside the risk.
    unpenalized: Array | None
    representers: Representers
    seed: int
    settings: Settings
    charges: Charges | None = None
    term_weights: Array | None = None
    total: float | None = None  # What weights are shares of, if not their own sum.
    population: tuple[Blocks, float] | None = None  # For a pool: all rows, and their weight.
    _built: dict[Any, Any] = field(default_factory=dict)  # For the latest kernel and basis size.

    @cached_property
    def weights(self) -> Array:
        return self.sample.weights()

    @property
    def own_total(self) -> float:
        return float(self.weights @ self.class_weights[self.sample.labels])

    @property
    def n_represented(self) -> float:
        """About how many distinct rows it stands for."""
        return len(self.weights) * (self.population[1] / self.own_total if self.population else 1)

    @cached_property
    def is_linear(self) -> bool:
        return isinstance(self.binding.working(1.0), kernels.Linear)

    def represent(self, blocks: Blocks, total: float) -> None:
        """Stand for more rows, so that the alpha that suits these rows suits those.

        Under ½‖h‖² the best alpha falls as the rows grow, and under a sparse penalty as their root.
        """
        self.population = blocks, total
        self.total = total if self.charges is None else float(np.sqrt(total * self.own_total))

    def on(self, rows: Array, weights: Array) -> "Task":
        """The same for some of the sample."""
        unpenalized, term_weights = (
            a if a is None else a[rows] for a in (self.unpenalized, self.term_weights)
        )
        return replace(
            self,
            binding=self.binding.on(rows),
            sample=self.sample.on(rows, weights),
            responses=self.responses[rows],
            unpenalized=unpenalized,
            term_weights=term_weights,
            population=None,
            _built={},
        )

    @property
    def mean_costs(self) -> Array:
        """By label: what an error weighs inside the risk."""
        n_rivals = len(self.costs) - 1
        return self.costs.sum(axis=1) / n_rivals if n_rivals else np.ones(1)

    def problem(self, candidate: Candidate, weights: Array) -> Problem:
        weights = weights * self.class_weights[self.sample.labels]
        return Problem(
            self.risk,
            self.responses,
            weights,
            candidate.alpha,
            self.unpenalized,
            self.charges,
            self.term_weights,
            self.total,
        )

    def settings_for(self, n_at_once: int, settings: Settings) -> Settings:
        return replace(settings, max_memory=3 * settings.max_memory // 4 // n_at_once)

    def solve(
        self,
        candidate: Candidate,
        weightings: Sequence[Array],
        starts: Sequence[Solution],
        settings: Settings,
    ) -> list[Solution]:
        """A solution for each weighting of the sample, found side by side on one basis."""
        basis = self.features(candidate) if self.streams(candidate) else self.basis(candidate)
        each = self.settings_for(min(threads.count(), len(weightings)), settings)
        each = replace(each, n_steps=candidate.n_steps)

        def fit(index: int) -> Solution:
            problem = self.problem(candidate, weightings[index])
            return solve(problem, basis, each, starts[index] if starts else None)

        fits = threads.run(fit, range(len(weightings)))
        if not candidate.steps_beyond:
            return fits
        problems = (self.problem(candidate, weights) for weights in weightings)
        return [self.stepped(candidate, *pair) for pair in zip(problems, fits, strict=True)]

    def finish(self, candidate: Candidate, start: Solution | None) -> Solution:
        """The fit to every row that the task stands for."""
        if self.population is None:
            return self.solve(candidate, [self.weights], [start] if start else [], self.settings)[0]
        start = start or self.sketch(candidate, [])
        problem = self.problem(candidate, self.weights)
        problem = replace(problem, population=self.population[0], total=self.population[1])
        settings = self.settings_for(1, self.settings)
        if candidate.n_basis is None and not self.is_linear:
            kernel = self.binding.working(candidate.narrowing)
            return gathering.exactly(problem, kernel, self.binding.X, solve, settings, start)
        fit = solve(problem, self.features(candidate), settings, start)
        return self.stepped(candidate, problem, fit) if candidate.steps_beyond else fit

    def stepped(self, candidate: Candidate, problem: Problem, thinned: Solution) -> Solution:
        kernel = self.binding.working(candidate.narrowing)
        return beyond.stepped(problem, kernel, self.features(candidate), thinned)

    def sketch(self, candidate: Candidate, starts: Sequence[Solution]) -> Solution:
        """A loose fit to the whole sample, within the basis."""
        loosely = replace(self.settings, tol=0.05, certify=False)
        candidate = candidate._replace(steps_beyond=False)
        return self.solve(candidate, [self.weights], starts, loosely)[0]

    def extended(self, candidate: Candidate, solution: Solution, rows: Array) -> Solution:
        """An exact solution of the task `on` these rows, in the terms of this one."""
        assert solution.support is not None
        margins = np.tile(solution.intercept, (len(self.weights), 1))
        self.basis(candidate).add_product(
            rows[solution.support], solution.coef, margins, np.float64
        )
        if self.unpenalized is not None:
            margins += self.unpenalized @ solution.unpenalized_coef
        multipliers: Any = ()
        if not isinstance(solution.multipliers, tuple):
            multipliers = np.zeros((len(margins), solution.multipliers.shape[1]))
            multipliers[rows] = solution.multipliers
        return replace(
            solution,
            support=rows[solution.support],
            margins=margins,
            multipliers=multipliers,
            reweighting=None,
        )

    def streams(self, candidate: Candidate) -> bool:
        """Whether features are too many to store, or only passes over the rows repay."""
        if candidate.n_basis is None:
            return self.population is not None and self.is_linear and self.charges is None
        is_pool, n_rows = self.population is not None, self.binding.X.shape[0]
        return candidate.n_steps is None and not is_stored(candidate.n_basis, n_rows, is_pool)

    def _kept(self, candidate: Candidate, name: str, build: Callable[[], Built]) -> Built:
        key = candidate.narrowing, candidate.n_basis, candidate.pursued
        if self._built.get("for") != key:
            self._built.clear()  # Free the old ones first.
            self._built["for"] = key
        if name not in self._built:
            self._built[name] = build()
        return self._built[name]

    def basis(self, candidate: Candidate) -> bases.Basis:
        def build() -> bases.Basis:
            X, allowed = self.binding.X, self.settings.max_memory
            if self.charges is not None:
                return linear.of(X)
            if candidate.n_basis is None:
                return bases.build(self.binding.working(candidate.narrowing), X, allowed // 4)
            return linear.of(self.features(candidate).stored())

        return self._kept(candidate, "basis", build)

    def features(self, candidate: Candidate) -> Features:
        """Of a linear or thinned model."""

        def build() -> Features:
            X, size = self.binding.X, candidate.n_basis
            if size is None:
                return Features.of_columns(X, self.binding.spreads)
            kernel = self.binding.working(candidate.narrowing)
            rows = candidate.pursued or self.representers.pick(size, kernel, X, self.sample)
            return thinned.sections(kernel, X, np.asarray(rows), principal=self.streams(candidate))

        return self._kept(candidate, "features", build)
