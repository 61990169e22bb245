"""Early stopping: a set number of conjugate-gradient steps from the best constant.

Steps measured in the kernel's norm fit the smoothest parts of the data first, so stopping early
regularises as a penalty does. Newton's steps would arrive at the optimum too soon for that.
"""

import numpy as np

from polymargin.risks import Rounding
from polymargin.solvers.objective import Objective
from polymargin.solvers.problem import Problem, Solution
from polymargin.solvers.space import Space

_SHARPNESS = 1.0


def solve(problem: Problem, space: Space, n_steps: int) -> Solution:
    """The function after `n_steps`, or sooner if no step gains. Kinks stay rounded throughout."""
    objective = Objective(problem, space, Rounding(_SHARPNESS))
    place, direction, previous = objective.origin, space.constant(), None
    for _ in range(3):
        gradient = objective.gradient(place)
        shift = space.constant(-gradient.free / problem.scales.sum())
        place = objective.search(place, gradient, shift)[0]
    n_taken, norm, spread = 0, 1.0, space.basis.centre.squared_distances.mean()
    gradient = objective.gradient(place)
    while n_taken < n_steps:
        # The null space moves as if it were one more kernel, of the same size.
        uphill = gradient._replace(free=spread * gradient.free, h=space.values(gradient.coef))
        before, norm = norm, space.inner(gradient, uphill) + np.vdot(gradient.free, uphill.free)
        overlap = previous and space.inner(previous, uphill) + np.vdot(previous.free, uphill.free)
        momentum = max((norm - overlap) / before, 0) if previous else 0
        direction = space.constant().plus(momentum, direction).plus(-1, uphill)
        place, slope = objective.search(place, gradient, direction)
        if slope == 0 and momentum == 0:
            break
        previous, gradient, n_taken = gradient, objective.gradient(place), n_taken + 1
    place = objective.at(space.refreshed(place.function))
    return objective.solution(place, objective.gap(place, gradient), n_taken)
