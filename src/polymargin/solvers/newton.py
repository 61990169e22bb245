"""Newton's method, which serves every risk. Kinks are met by the method of multipliers.

The objective is strongly convex in h, so half the squared gradient bounds the distance to the
optimum. That is the duality gap at the multipliers −∇φ, once the intercept is right.
"""

from typing import NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.risks import Curvature, Expansion, Rounding
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.space import Function, Space

# The kinks' sharpness from cold and from a nearby solution, and its limit.
_BLUNT, _WARM, _SHARPEST = 0.5, 2.0, 1e6
_LONGEST_MOVE = 100.0
_PATIENCE = 30
TRACE = False
P = dict(acc=1, end=.3, lo=.05, eta=True)


class Place(NamedTuple):
    """A function, with the risk's expansion and the objective there."""

    function: Function
    margins: Array
    expansion: Expansion
    objective: float


class Objective:
    """A problem's objective in a space, with its kinks rounded."""

    def __init__(self, problem: Problem, space: Space, rounding: Rounding | None = None) -> None:
        self.problem, self.space, self.rounding = problem, space, rounding or Rounding(_BLUNT)
        self._scales = problem.scales[:, None]

    def at(self, function: Function, margins: Array | None = None) -> Place:
        margins = self.space.margins(function) if margins is None else margins
        expansion = self._expand(margins)
        return self._place(function, margins, expansion)

    def _expand(self, margins: Array) -> Expansion:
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

    def search(self, place: Place, step: Function) -> tuple[Place, float]:
        """About the minimum along `step`, and the slope that it began with."""
        moves = self.space.margins(step)
        weighted = self._scales * moves
        along, squared = self.space.inner(step, place.function), self.space.inner(step, step)
        slope = along + float(np.sum(weighted * place.expansion.gradient))
        if not slope < 0:
            return place, 0.0
        low, high, length = 0.0, np.inf, min(1.0, _LONGEST_MOVE / np.abs(moves).max(initial=1e-300))
        for _ in range(50):
            margins, reached = place.margins + length * moves, length
            expansion = self._expand(margins)
            derivative = along + length * squared + np.sum(weighted * expansion.gradient)
            if abs(derivative) <= -0.1 * slope:
                break
            low, high = (length, high) if derivative < 0 else (low, length)
            bend = np.sum(weighted * expansion.curvature.times(moves))
            guess = length - derivative / max(squared + bend, 1e-300)
            # Down an exponential wall Newton's steps are short, so they must at least shrink fast.
            if low < guess < min(high, 10 * length) and derivative < -10 * slope:
                length = guess
            else:
                length = (3 * low + high) / 4 if high < np.inf else 10 * length
        return self._place(place.function.plus(reached, step), margins, expansion), slope

    def solution(self, place: Place, gap: float, n_iter: int) -> Solution:
        free = place.function.free @ self.space.code.T
        return Solution(
            *self.space.expansion(place.function.coef),
            free[0],
            place.margins,
            place.expansion.multipliers,
            self.problem.alpha,
            place.objective * self.problem.unit,
            min(gap / place.objective, 1.0) if place.objective > 0 else float(gap > 0),
            n_iter,
            free[1:] if len(free) > 1 else None,
        )


def solve(problem: Problem, space: Space, settings: Settings, start: Solution | None) -> Solution:
    """Take Newton steps, sharpening any kinks whenever a step has little left to gain."""
    objective = Objective(problem, space)
    place = objective.at(space.constant())
    if start is not None:
        objective.rounding = Rounding(_WARM, start.multipliers)
        place = _resume(objective, start, place)
    n_iter, n_idle, best = 0, 0, np.inf
    gain, is_exact = np.inf, not settings.certify
    while True:
        gradient = objective.gradient(place)
        gap, allowed = objective.gap(place, gradient), settings.tol * place.objective
        if TRACE:
            print(n_iter, f"obj {place.objective:.7g} gap {gap/place.objective:.2g} gain {gain/place.objective:.2g}", objective.rounding.sharpness)
        n_idle, best = (0, gap) if gap < 0.9 * best else (n_idle + 1, best)
        if (gap <= allowed and is_exact) or n_iter >= settings.max_iter or n_idle > _PATIENCE:
            return objective.solution(place, gap, n_iter)
        n_iter += 1
        # Damping holds the null space's step to a few units where the loss is straight.
        ridge = np.abs(gradient.free).max() / 10 + 1e-12 * problem.scales.max()
        accuracy = float(np.clip(max(np.sqrt(gain / place.objective), P["end"] * allowed / gap), P["lo"], P["acc"]))
        step = space.step(gradient, objective.curvature(place.expansion), ridge, accuracy)
        place, slope = objective.search(place, step)
        gain = -slope
        if not settings.certify and gain + objective.total(place.expansion.slack) <= allowed:
            return objective.solution(place, gain, n_iter)
        if not is_exact and gain <= 100 * allowed:
            place, is_exact = objective.at(space.refreshed(place.function)), True
        expansion = place.expansion
        if objective.total(expansion.slack) > allowed / 2 and gain <= 0.1 * objective.total(expansion.travel):
            sharpness = min(3 * objective.rounding.sharpness, _SHARPEST)
            objective.rounding = Rounding(sharpness, expansion.multipliers)
            place, n_idle = objective.at(place.function, place.margins), 0


def _resume(objective: Objective, start: Solution, cold: Place) -> Place:
    """A good place to begin, given the solution of a nearby problem on the same rows."""
    space = objective.space
    place = objective.at(space.resume(start))
    if P["eta"] and np.abs(place.margins - start.margins).max() > 0.1:
        # The basis has changed. The old margins still say where the loss bends, so solve for that.
        there = objective._expand(start.margins)
        curvature = objective.curvature(there)
        slopes = objective.slopes(there) + curvature.times(place.margins - start.margins)
        gradient = space.gradient(place.function, slopes)
        ridge = 1e-6 * objective.problem.scales.max()
        place = objective.at(place.function.plus(1, space.step(gradient, curvature, ridge, 0.01)))
    return place if place.objective < cold.objective else objective.at(cold.function)
