"""A sample's problem, with alpha, the kernel's width, the basis size and the weights left open."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polymargin import bases, threads
from polymargin.arrays import Array
from polymargin.bases import linear, thinned
from polymargin.binding import Binding
from polymargin.charges import Charges
from polymargin.risks import Risk
from polymargin.sample import Sample
from polymargin.solvers import Problem, Settings, Solution, solve


class Candidate(NamedTuple):
    """Values for all that can be tuned."""

    alpha: float
    narrowing: float = 1.0  # Multiplies every gamma that was left open.
    n_basis: int | None = None  # None is all rows.
    n_steps: int | None = None  # None is as many as the optimum takes.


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
    basis_selection: str
    seed: int
    settings: Settings
    charges: Charges | None = None
    term_weights: Array | None = None
    _basis: tuple[tuple[float, int | None], bases.Basis] | None = None
    _representers: dict[int, Array] = field(default_factory=dict)

    @cached_property
    def weights(self) -> Array:
        return self.sample.weights()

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
        basis = self.basis(candidate)
        each = self.settings_for(min(threads.count(), len(weightings)), settings)
        each = replace(each, n_steps=candidate.n_steps)

        def fit(index: int) -> Solution:
            problem = self.problem(candidate, weightings[index])
            return solve(problem, basis, each, starts[index] if starts else None)

        return threads.run(fit, range(len(weightings)))

    def basis(self, candidate: Candidate) -> bases.Basis:
        key = candidate.narrowing, candidate.n_basis
        if self._basis is None or self._basis[0] != key:
            self._basis = None  # Free the old one first.
            self._basis = key, self._build(*key)
        return self._basis[1]

    def _build(self, narrowing: float, size: int | None) -> bases.Basis:
        kernel, X, memory = (
            self.binding.working(narrowing),
            self.binding.X,
            self.settings.max_memory,
        )
        if self.charges is not None:
            return linear.of(X)
        if size is None:
            return bases.build(kernel, X, memory // 4)
        thinned.check_memory(X.shape[0], size, memory // 2)
        source = bases.build(kernel, X, 0)
        if self.basis_selection == "greedy":
            return thinned.ThinnedBasis(source, thinned.greedy(source, size))
        if size not in self._representers:
            self._representers[size] = self._draw(size)
        return thinned.ThinnedBasis(source, self._representers[size])

    def _draw(self, size: int) -> Array:
        """Representers that do not depend on the kernel."""
        _, distinct, points = np.unique(self.sample.points, return_index=True, return_inverse=True)
        shuffled = np.random.default_rng(self.seed).permutation(distinct)
        if self.basis_selection == "random":
            return shuffled[:size]
        weights = np.bincount(points, self.weights)[points]
        return thinned.clustered(self.binding.X, weights, shuffled, size)
