"""Early stopping: accelerated gradient steps from f = 0, as many as are asked for.

Steps measured in the kernel's norm fit the smoothest parts of the data first, so t of them
regularise as an alpha proportional to 1/t² does. Newton's would reach the optimum too soon.

The kernel's few largest eigenvalues would keep every step short, and any useful model fits their
functions in full. So they are lowered to a common level.
"""

import numpy as np

from polymargin.arrays import Array
from polymargin.risks import Rounding
from polymargin.solvers.objective import Objective
from polymargin.solvers.problem import Problem, Solution
from polymargin.solvers.restriction import Restriction
from polymargin.solvers.space import Function, Space

_ROUNDING = Rounding(2.0)  # Of any kinks, throughout.
_MOST_LOWERED = 48
_ROWS_PER_LOWERED = 20  # Or fitting them in full could already be too much.


class Descent:
    """A path of functions, which can be followed further at any time."""

    def __init__(self, problem: Problem, space: Space) -> None:
        self._some = Restriction(problem, space.basis, space.settings)
        problem, self._space = self._some.problem, self._some.space_like(space)
        self._objective = Objective(problem, self._space, _ROUNDING)
        self._metric = _Metric(problem, self._space)
        self._rate = 1 / (1 + _largest_curvature(problem) * self._metric.largest_eigenvalue())
        self._point = self._ahead = self._space.constant()
        self._count = 0

    def after(self, n_steps: int) -> Solution:
        objective, space = self._objective, self._space
        while self._count < n_steps:
            slopes = objective.slopes(objective.expand(space.margins(self._ahead)))
            before, self._count = self._point, self._count + 1
            self._point = self._ahead.plus(-self._rate, self._metric.uphill(self._ahead, slopes))
            momentum = (self._count - 1) / (self._count + 2)
            self._ahead = self._point.plus(momentum, self._point.plus(-1, before))
        place, gap = objective.at(self._point), np.inf
        if space.settings.certify:
            place = objective.at(space.refreshed(self._point))
            gap = objective.gap(place, objective.gradient(place))
        return self._some.widened(objective.solution(place, gap, n_steps))


class _Metric:
    """The kernel on rows weighted by C, with its largest eigenvalues lowered."""

    def __init__(self, problem: Problem, space: Space) -> None:
        self._space, self._scales = space, problem.scales[:, None]
        spread = problem.scales @ space.basis.centre.squared_distances
        n_rows, null_space = np.count_nonzero(problem.scales), problem.null_space
        eigenvalues, coef, values = _eigenfunctions(space, self._scales)
        least = eigenvalues[0] if len(eigenvalues) == _MOST_LOWERED else 0.0
        level = max(least, _ROWS_PER_LOWERED * spread / n_rows) or 1.0
        is_lowered = eigenvalues > level
        self._coef, self._values = coef[:, is_lowered], values[:, is_lowered]
        self._lowering = 1 - level / eigenvalues[is_lowered, None]
        # The null space moves as if it were one more kernel, somewhat smaller than what is left.
        size = min(level, eigenvalues.max(initial=0) or level) / 3
        self._null_rates = size / (problem.scales @ null_space**2)[:, None]

    def uphill(self, point: Function, slopes: Array) -> Function:
        """The gradient in this metric."""
        space = self._space
        inners = self._values.T @ slopes + self._coef.T @ point.h @ space.code.T
        lowered = slopes - self._coef @ (self._lowering * inners)
        free = self._null_rates * (space.null_space.T @ slopes @ space.code)
        return space.gradient(point, lowered, everywhere=True)._replace(free=free)

    def largest_eigenvalue(self) -> float:
        """By the power method."""
        space = self._space
        moves = np.random.default_rng(0).normal(size=(len(self._scales), len(space.code)))
        for _ in range(8):
            moves /= np.linalg.norm(moves)
            moves = space.margins(self.uphill(space.constant(), self._scales * moves))
        return 1.3 * float(np.linalg.norm(moves))


def _eigenfunctions(space: Space, scales: Array) -> tuple[Array, Array, Array]:
    """About the leading eigenvalues, ascending. Then their functions' weights and values by row."""
    roots, dtype = np.sqrt(scales), np.float32 if space.is_rounded else np.float64
    values = np.random.default_rng(0).normal(size=(len(roots), min(_MOST_LOWERED, len(roots))))
    for _ in range(2):
        coef = roots * np.linalg.qr(roots * values)[0]
        values = space.basis.product(coef, dtype)
    squares, mixing = np.linalg.eigh(coef.T @ values)
    is_real = squares > 1e-5 * abs(squares[-1])
    mixing = mixing[:, is_real] / np.sqrt(squares[is_real])
    weighted = roots * values @ mixing
    eigenvalues, turn = np.linalg.eigh(weighted.T @ weighted)
    return eigenvalues, coef @ (mixing @ turn), values @ (mixing @ turn)


def _largest_curvature(problem: Problem) -> float:
    """Of the loss of some rows, at margins that are zero, or that favour one class or two."""
    risk, some = problem.risk, problem.labels[:: len(problem.labels) // 16 + 1]
    grid = np.meshgrid(some, np.arange(0, 6, 0.25), [1, 2])
    labels, heights, n_tied = (axis.reshape(-1, 1) for axis in grid)
    favoured = (np.arange(risk.n_margins) - labels.astype(np.intp)) % risk.n_margins < n_tied
    margins = risk.margins(heights * favoured @ risk.code)
    if risk.n_margins == 1:
        margins *= 2 * labels - 1
    curvature = risk.expand(margins, labels[:, 0], _ROUNDING).curvature
    return float(np.linalg.eigvalsh(curvature.blocks(risk.code)).max())
