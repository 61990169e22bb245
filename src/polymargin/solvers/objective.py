"""A problem's objective in a space: its value, gradient and gap, and the minimum along a line.

The objective is strongly convex in h, so half the squared gradient bounds the distance to the
optimum. That is the duality gap at the multipliers −∇φ, once the intercept is right.
"""

from typing import NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.risks import Curvature, Expansion, Rounding
from polymargin.solvers import line_search
from polymargin.solvers.problem import Problem, Solution
from polymargin.solvers.space import Function, Space

_NEGLIGIBLE = 1e-8


class Place(NamedTuple):
    """A function, with the risk's expansion and the objective there."""

    function: Function
    margins: Array
    expansion: Expansion
    objective: float


class Objective:
    """A problem's objective in a space, with its kinks rounded."""

    def __init__(self, problem: Problem, space: Space, rounding: Rounding) -> None:
        self.problem, self.space, self.rounding = problem, space, rounding
        self._scales = problem.scales[:, None]
        self.origin = self.at(space.constant())

    def size(self, place: Place) -> float:
        """What gaps are shares of: the objective, unless unpenalised functions fit every row."""
        return max(place.objective, _NEGLIGIBLE * self.origin.objective, 1e-300)

    def at(self, function: Function, margins: Array | None = None) -> Place:
        margins = self.space.margins(function) if margins is None else margins
        expansion = self.expand(margins)
        return self._place(function, margins, expansion)

    def expand(self, margins: Array) -> Expansion:
        threads.stop_if_abandoned()
        return self.problem.risk.expand(margins, self.problem.labels, self.rounding)

    def _place(self, function: Function, margins: Array, expansion: Expansion) -> Place:
        value = self.total(expansion.values) + self.space.inner(function, function) / 2
        return Place(function, margins, expansion, value)

    def total(self, by_row: Array | float) -> float:
        return float(np.sum(self.problem.scales * by_row))

    def slopes(self, expansion: Expansion) -> Array:
        return np.asarray(self._scales * expansion.gradient)

    def curvature(self, expansion: Expansion) -> Curvature:
        return Curvature(self._scales * expansion.curvature.weights, expansion.curvature.pivots)

    def gradient(self, place: Place) -> Function:
        return self.space.gradient(place.function, self.slopes(place.expansion))

    def gap(self, place: Place, gradient: Function) -> float:
        """How far above the optimum `place` can be, if no unpenalised part is out by over 1."""
        excess = abs(self.space.inner(gradient, gradient)) / 2 + np.abs(gradient.free).sum()
        return float(excess + self.total(place.expansion.slack))

    def search(self, place: Place, gradient: Function, step: Function) -> tuple[Place, float]:
        """About the minimum along `step`, and the slope that it began with."""
        moves = self.space.margins(step)
        weighted = self._scales * moves
        squared = self.space.inner(step, step)
        slope = self.space.inner(gradient, step) + float(np.vdot(gradient.free, step.free))
        if not slope < 0:
            # With a singular kernel, rounding hides the slope of the last, tiny step.
            if np.abs(moves).max() < 1e-7:
                place = self.at(place.function.plus(1, step), place.margins + moves)
            return place, 0.0

        def probe(length: float) -> tuple[float, Expansion]:
            expansion = self.expand(place.margins + length * moves)
            change = np.sum(weighted * (expansion.gradient - place.expansion.gradient))
            return slope + length * squared + float(change), expansion

        def bend(expansion: Expansion) -> float:
            return squared + float(np.sum(weighted * expansion.curvature.times(moves)))

        length, expansion = line_search.minimise(probe, bend, slope, moves)
        margins = place.margins + length * moves
        return self._place(place.function.plus(length, step), margins, expansion), slope

    def solution(self, place: Place, gap: float, n_iter: int) -> Solution:
        free = place.function.free @ self.space.code.T
        return Solution(
            *self.space.expansion(place.function.coef),
            free[0],
            place.margins,
            place.expansion.multipliers,
            self.problem.alpha,
            place.objective * self.problem.unit,
            min(gap / self.size(place), 1.0),
            n_iter,
            free[1:] if len(free) > 1 else None,
        )
