"""The solver for very many rows, which it meets only in passes that give a loss and a gradient.

It keeps nothing for each row. So kinks are rounded without multipliers, ever more finely, which is
quick while far more terms have a loss than lie on a kink. Its gap is what the rounding hides, plus
an estimate of the gains to come.
"""

from functools import partial

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.features import Features
from polymargin.charges import Charges
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.proximal.points import search
from polymargin.solvers.streamed.loss import Loss
from polymargin.solvers.streamed.progress import Progress
from polymargin.solvers.streamed.steps import MatrixSteps, RidgeSteps, Steps

# The kinks' sharpness from cold and from a nearby solution, and its limit.
_BLUNT, _WARM, _SHARPEST = 1.0, 4.0, 1e6
_MOST_GATHERED_CELLS = 2**25


def solve(
    problem: Problem, features: Features, settings: Settings, start: Solution | None
) -> tuple[Solution, bool]:
    """Also says whether it stopped because the few rows with a loss are better gathered."""
    run = _Run(problem, features, settings, start)
    while run.loss.n_passes < settings.max_iter and run.advance():
        if run.has_few_losses:
            return run.solution(), True
    return run.solution(), False


class _Run:
    steps: Steps
    _axes: Array | None = None  # From the features that it works on, to a linear model's columns.

    def __init__(
        self, problem: Problem, features: Features, settings: Settings, start: Solution | None
    ) -> None:
        self.problem, self.settings, self.alpha = problem, settings, problem.alpha
        charges = problem.charges or Charges.ridge(features.width, problem.risk)
        if problem.charges is not None:
            features = features.reordered(charges.order)
        if features.representers is None:
            features = features.principal() if problem.charges is None else features
            self._axes = features.mixing
        self.charges = charges.on(charges.order, problem.null_space.shape[1])
        is_rounded = features.noise**2 * problem.scales.max() < 0.03 * min(settings.tol, 1e-3)
        self.loss = Loss(
            problem, features, charges.coordinates, np.float32 if is_rounded else np.float64
        )
        if problem.charges is None:
            self.steps = RidgeSteps(self.loss, self.charges, settings.max_memory)
        else:
            self.steps = MatrixSteps(self.loss, self.charges)
        self.sharpness, self.gap = _BLUNT if start is None else _WARM, np.inf
        origin = np.zeros((len(self.charges.factors), charges.coordinates.shape[1]))
        self.point = self.loss.at(origin if start is None else self._resume(start), self.sharpness)
        self._progress = Progress(problem.risk.has_kink)
        self._refresh()

    def _resume(self, start: Solution) -> Array:
        features = self.loss.features
        if self._axes is not None:
            coef = np.linalg.solve(self._axes, start.coef)
        else:
            # The function through the start's values at the representers, less what is only noise.
            rows = features.representers
            coef = features.mixing.T @ (
                start.margins[rows] - self.problem.null_space[rows] @ start.free
            )
            coef *= (features.spreads**2 / (features.spreads**2 + self.alpha))[:, None]
        return np.vstack([coef, start.free]) @ np.linalg.pinv(self.loss.code).T

    @property
    def objective(self) -> float:
        return self.point.value + self.charges.value(self.point.coef, self.alpha)

    @property
    def has_few_losses(self) -> bool:
        """Whether so few rows have a loss that many of them will end on a kink."""
        most = min(
            2 * self.point.coef.size + 2000,
            min(_MOST_GATHERED_CELLS, self.settings.max_memory // 64) / self.loss.features.width,
        )
        is_close = self.settings.certify and self.sharpness > _WARM
        hinges = self.problem.risk.hinges
        is_by_class = hinges is not None and len(hinges.plus) <= hinges.n_margins + 1
        return is_close and is_by_class and self.point.n_lossy < most

    def advance(self) -> bool:
        """Take a step, or sharpen the kinks. Says whether there is more to do."""
        before, charges, alpha, tol = self.point, self.charges, self.alpha, self.settings.tol
        (target, least_left), size = self.steps.target(before), max(self.objective, 1e-300)
        rise = charges.rise(charges.tangent(before.coef, alpha), before.coef, target)
        gain = max(-np.vdot(before.gradient, target - before.coef) - rise, 0.0)
        left = max(self._progress.left(self.loss.n_passes, size, gain), least_left)
        self.gap = (left + before.slack) / size
        # A fit that tuning compares needs its optimum, but hardly minds blunt kinks.
        if self.gap <= tol and (self.settings.certify or left <= max(tol / 25, 5e-4) * size):
            return False
        if before.slack > max(0.6 * tol * size, gain, left / 10) and self.sharpness < _SHARPEST:
            # Slack falls between once and twice as fast as the kinks narrow.
            self._sharpen(np.clip((before.slack / (0.4 * tol * size)) ** 0.65, 1.3, 5))
            return True
        at = partial(self.loss.at, sharpness=self.sharpness)
        self.point, length, _ = search(before, target, rise, charges, alpha, at)
        self.steps.learn(self.point.coef - before.coef, self.point.gradient - before.gradient)
        value, n_passes = self._refreshed
        has_moved = not 0.9 * value < self.point.value < 1.1 * value
        if (has_moved or self.loss.n_passes > 2 * n_passes + 15) and self._has_repaid_hessian:
            self._refresh()
        if not length:  # Only rounding is left.
            self.gap = (least_left + before.slack) / size
        return length > 0

    def _sharpen(self, factor: float) -> None:
        self.sharpness *= factor
        self.point = self.loss.at(self.point.coef, self.sharpness)
        self.steps.forget()
        self._progress.restart()
        if self._has_repaid_hessian:
            self._refresh()

    @property
    def _has_repaid_hessian(self) -> bool:
        return (self.loss.n_passes - self._refreshed[1]) * self.loss.pass_work > 2 * self.steps.work

    def _refresh(self) -> None:
        self.steps.refresh(self.point, self.sharpness)
        self._progress.restart()
        self._refreshed = self.point.value, self.loss.n_passes

    def solution(self) -> Solution:
        coef, free = self.charges.by_margin(self.point.coef, self.loss.features.width)
        function = (
            coef if self._axes is None else self._axes @ coef,
            free[0],
            self.loss.margins(self.point.coef),
        )
        return Solution(
            None,
            *function,
            (),
            self.alpha,
            self.objective,
            float(min(self.gap, 1)),
            self.loss.n_passes,
            free[1:] if len(free) > 1 else None,
        )
