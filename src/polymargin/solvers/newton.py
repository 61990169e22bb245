"""Newton's method, which serves every risk. Kinks are met by the method of multipliers."""

from dataclasses import replace

import numpy as np

from polymargin.risks import Rounding
from polymargin.solvers.objective import Objective, Place
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.restriction import Restriction
from polymargin.solvers.space import Function, Space

# Kinks start no sharper than this, and no stiffer than this many times the penalty.
_BLUNT, _FIRST_STIFFNESS = 0.5, 100.0
_SHARPEST = 1e6
_PATIENCE, _CRAWL = 30, 5
_FLOAT32_TOL = 1e-5


def solve(problem: Problem, space: Space, settings: Settings, start: Solution | None) -> Solution:
    """Solve in a space of this kind, on the rows that have weight."""
    some = Restriction(problem, space.basis, settings)
    return some.widened(
        _iterate(some.problem, some.space_like(space), settings, some.narrowed(start))
    )


def _iterate(
    problem: Problem, space: Space, settings: Settings, start: Solution | None
) -> Solution:
    """Take Newton steps, sharpening any kinks whenever a step has little left to gain."""
    run = _Run(problem, space, settings, start)
    while not run.is_done():
        run.advance()
        if not settings.certify and run.estimate <= run.allowed:
            return run.objective.solution(run.place, run.estimate, run.count)
        if run.n_short == _CRAWL and run.may_restart and 2 * run.count < settings.max_iter:
            # A steep wall cuts every step short. Under a heavier penalty more rows lean on it, and
            # Newton's method lets rows go much faster than it finds them.
            easier = replace(problem, alpha=30 * problem.alpha)
            loosely = replace(
                settings, tol=0.01, max_iter=settings.max_iter - run.count, certify=False
            )
            run.restart(_iterate(easier, space, loosely, None))
    return run.objective.solution(run.place, run.gap, max(run.count, 1))


def _first_sharpness(problem: Problem, space: Space) -> float:
    stiffness = np.median(space.basis.diagonal) * np.median(problem.scales[problem.weights > 0])
    return float(min(_BLUNT, _FIRST_STIFFNESS / (stiffness + 1e-300)))


class _Run:
    """The current place, and what is known of progress."""

    gradient: Function
    gap: float

    def __init__(
        self, problem: Problem, space: Space, settings: Settings, start: Solution | None
    ) -> None:
        self.space, self.settings = space, settings
        sharpness = _first_sharpness(problem, space) if problem.risk.has_kink else _BLUNT
        rounding = (
            Rounding(sharpness) if start is None else Rounding(4 * sharpness, start.multipliers)
        )
        space.is_rounded &= settings.tol > _FLOAT32_TOL
        self.objective = Objective(problem, space, rounding)
        self.place = self.objective.origin if start is None else self._resume(start)
        self.count, self.n_short, self._n_idle = 0, 0, 0.0
        self.estimate = self._gain = self._best_gap = self._best_objective = np.inf
        self.may_restart, self._is_exact = not problem.risk.has_kink, not settings.certify

    @property
    def allowed(self) -> float:
        return self.settings.tol * self.objective.size(self.place)

    def is_done(self) -> bool:
        """Whether the gap has closed, or there is no point in going on."""
        self.gradient = self.objective.gradient(self.place)
        self.gap = self.objective.gap(self.place, self.gradient)
        is_last = self.gap <= self.allowed or self.count >= self.settings.max_iter
        if is_last and not self._is_exact:
            self._refresh()
            return self.is_done()
        self._n_idle += 1 if self._gain < 0.001 * self.allowed else 0.2
        has_fallen = self.place.objective < self._best_objective - self.allowed
        if has_fallen or self.gap < 0.9 * self._best_gap:
            self._n_idle, self._best_gap = 0, min(self.gap, self._best_gap)
            self._best_objective = min(self.place.objective, self._best_objective)
        return is_last or self._n_idle > _PATIENCE

    def advance(self) -> None:
        """Take one step, solved no more exactly than the distance left deserves."""
        objective, before = self.objective, self.place
        self.count += 1
        # Damping holds the null space's step to a few units where the loss is straight.
        ridge = np.abs(self.gradient.free).max() / 10 + 1e-12 * objective.problem.scales.max()
        wanted = max(np.sqrt(self._gain / objective.size(before)), 0.3 * self.allowed / self.gap)
        accuracy = float(np.clip(wanted, 0.03, 1))
        step = self.space.step(
            self.gradient, objective.curvature(before.expansion), ridge, accuracy
        )
        self.place, slope = objective.search(before, self.gradient, step)
        self._gain, expansion = -slope, self.place.expansion
        fall, least_fall = before.objective - self.place.objective, 0.05 * self._gain
        self.n_short += max(fall, self.allowed) < least_fall
        slack = objective.total(expansion.slack)
        self.estimate = self._gain + slack
        if self.space.is_rounded and (slope == 0 or self._n_idle > 3):
            self.space.is_rounded = False
            self._refresh()
        elif not self._is_exact and self._gain <= 100 * self.allowed:
            self._refresh()
        if slack > self.allowed / 2 and self._gain <= 0.1 * objective.total(expansion.travel):
            sharpness = min(3 * objective.rounding.sharpness, _SHARPEST)
            objective.rounding = Rounding(sharpness, expansion.multipliers)
            self.place = objective.at(self.place.function, self.place.margins)
            self._best_gap = np.inf

    def restart(self, start: Solution) -> None:
        self.place = self.objective.at(self.space.resume(start))
        self.count, self.may_restart = self.count + start.n_iter, False
        self._is_exact, self._best_gap = not self.settings.certify, np.inf
        self._best_objective = np.inf

    def _refresh(self) -> None:
        """Shed the rounding of the long early steps. Later ones are too short to add any."""
        self.place = self.objective.at(self.space.refreshed(self.place.function))
        self._is_exact = True

    def _resume(self, start: Solution) -> Place:
        """A good place to begin, given the solution of a nearby problem on the same rows."""
        objective, space = self.objective, self.space
        place = objective.at(space.resume(start))
        drift = np.abs(place.margins - start.margins)[objective.problem.weights > 0].max()
        if drift > 0.1:
            # The basis has changed, but the old margins still say where the loss bends.
            there = objective.expand(start.margins)
            curvature = objective.curvature(there)
            slopes = objective.slopes(there) + curvature.times(place.margins - start.margins)
            gradient = space.gradient(place.function, slopes)
            step = space.step(gradient, curvature, 1e-6 * objective.problem.scales.max(), 0.01)
            place = objective.at(place.function.plus(1, step))
        return min(place, objective.origin, key=lambda found: found.objective)
