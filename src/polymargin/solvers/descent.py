"""Early stopping: accelerated gradient steps from f = 0, as many as are asked for.

Steps measured in the kernel's norm fit the smoothest parts of the data first, so t of them
regularise as an alpha proportional to 1/t² does. Newton's would reach the optimum too soon.
"""

from itertools import product

import numpy as np

from polymargin.arrays import Array
from polymargin.risks import Rounding
from polymargin.solvers.objective import Objective
from polymargin.solvers.problem import Problem, Solution
from polymargin.solvers.space import Function, Space

_ROUNDING = Rounding(2.0)  # Of any kinks, throughout.


class Descent:
    """A path of functions, which can be followed further at any time."""

    def __init__(self, problem: Problem, space: Space) -> None:
        self._space, self._objective = space, Objective(problem, space, _ROUNDING)
        self._point = self._ahead = space.constant()
        self._count = 0
        # The null space moves as if it were one more kernel, of the same size.
        self._spread = space.basis.centre.squared_distances.mean() or 1.0
        self._rate = 1 / (1 + _largest_curvature(problem) * self._largest_eigenvalue(problem))

    def after(self, n_steps: int) -> Solution:
        objective, space = self._objective, self._space
        while self._count < n_steps:
            slopes = objective.slopes(objective.expand(space.margins(self._ahead)))
            before, self._count = self._point, self._count + 1
            self._point = self._ahead.plus(-self._rate, self._uphill(self._ahead, slopes))
            momentum = (self._count - 1) / (self._count + 2)
            self._ahead = self._point.plus(momentum, self._point.plus(-1, before))
        place = objective.at(space.refreshed(self._point))
        return objective.solution(place, objective.gap(place, objective.gradient(place)), n_steps)

    def _uphill(self, point: Function, slopes: Array) -> Function:
        gradient = self._space.gradient(point, slopes, everywhere=True)
        return gradient._replace(free=self._spread * gradient.free)

    def _largest_eigenvalue(self, problem: Problem) -> float:
        """Of the kernel, with the rows weighted by C, by the power method."""
        space, shape = self._space, (len(problem.labels), len(problem.risk.code))
        moves = np.random.default_rng(0).random(shape) + np.arange(shape[1])
        for _ in range(8):
            moves /= np.linalg.norm(moves)
            moves = space.margins(self._uphill(space.constant(), problem.scales[:, None] * moves))
        return 1.2 * float(np.linalg.norm(moves))


def _largest_curvature(problem: Problem) -> float:
    """Of the loss of some rows, at margins that are zero, or that favour one class or two."""
    risk, labels = problem.risk, problem.labels[:: len(problem.labels) // 16 + 1]
    is_binary = risk.n_margins == 1
    largest, places = 0.0, np.arange(risk.n_margins)
    for height, n_tied in product(np.arange(0, 6, 0.25), (1, 2)):
        favoured = (places - labels[:, None].astype(np.intp)) % risk.n_margins < n_tied
        margins = risk.margins(height * favoured @ risk.code) * (
            2 * labels[:, None] - 1 if is_binary else 1
        )
        curvature = risk.expand(margins, labels, _ROUNDING).curvature
        largest = max(largest, np.linalg.eigvalsh(curvature.blocks(risk.code)).max())
    return largest
