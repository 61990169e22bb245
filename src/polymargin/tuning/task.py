"""A sample's problem, with alpha, the kernel and the weights left open."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from polymargin import bases, kernels, threads
from polymargin.arrays import Array
from polymargin.multiclass import Terms
from polymargin.sample import Sample
from polymargin.solvers import Problem, Settings, Solution, solve


class Candidate(NamedTuple):
    """A kernel whose parameters are all numbers, and an alpha."""

    kernel: kernels.Kernel
    alpha: float


class Task:
    """The sample's problem, ready to be solved for any candidate and weights."""

    def __init__(
        self, X: Array, sample: Sample, terms: Terms, class_weights: Array, settings: Settings
    ) -> None:
        self.X, self.sample, self.terms = X, sample, terms
        self.class_weights, self.settings = class_weights, settings
        self._kernel: kernels.Kernel | None = None
        self._basis: bases.Basis | None = None

    def solve(
        self,
        candidate: Candidate,
        weightings: Sequence[Array],
        starts: Sequence[Solution],
        settings: Settings,
    ) -> list[Solution]:
        """A solution for each weighting of the sample, found side by side on one basis."""
        for_basis = settings.max_memory // 4
        basis, labels = self._basis_of(candidate.kernel, for_basis), self.sample.labels
        n_at_once = min(threads.count(), len(weightings))
        each = replace(settings, max_memory=(settings.max_memory - for_basis) // n_at_once)

        def fit(index: int) -> Solution:
            weights = weightings[index] * self.class_weights[labels]
            problem = Problem(self.terms, labels, weights, candidate.alpha)
            return solve(problem, basis, each, starts[index] if starts else None)

        return threads.run(fit, range(len(weightings)))

    def _basis_of(self, kernel: kernels.Kernel, max_memory: int) -> bases.Basis:
        if self._basis is None or kernel != self._kernel:
            self._basis = None  # Free the old one first.
            self._basis, self._kernel = bases.build(kernel, self.X, max_memory), kernel
        return self._basis
