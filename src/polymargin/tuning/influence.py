"""How far each row pulls the fit towards itself: what every single-fit criterion is made of.

g_i and D_i are the gradient and Hessian of C_i·φ at row i, and its *leverage* G_i is how f(x_i)
answers a push there. All are in the coordinates of the risk's `code`.
"""

from functools import cached_property

import numpy as np

from polymargin.arrays import Array
from polymargin.bases import Basis
from polymargin.risks import Curvature, Rounding, TermSum
from polymargin.solvers import Problem, Settings, Solution, quicker_space, smaller_space

_PROBES = 5
# The standard deviation over which the smoothed criterion blurs a hinge's kink.
_BLUR = 0.25
# A term on its kink counts as this much stiffer than the penalty, and so stays there.
_RIGID = 1e5
ON_KINK = 2e-3  # How near is on it.


class Influence:
    """A fit to all rows, examined. `shares` is the part of each pair that one case makes up."""

    def __init__(
        self, problem: Problem, basis: Basis, settings: Settings, fit: Solution, shares: Array
    ) -> None:
        self.problem, self.basis, self.fit, self.shares = problem, basis, fit, shares
        self._settings, self.code = settings, problem.risk.code
        # Kinks this blunt have the solution's own multipliers for their slopes.
        anchors = fit.multipliers if isinstance(fit.multipliers, tuple) else ()
        self.expansion = problem.risk.expand(fit.margins, problem.labels, Rounding(1e-6, anchors))
        self._scales, self._mean_kernel = problem.scales[:, None], basis.diagonal.mean() or 1.0
        # No hinge need lie on its kink, and the intercept would then have no curvature at all.
        self._ridge = 1 / self._mean_kernel if problem.risk.has_kink else 1e-12 * self._scales.min()

    @cached_property
    def slopes(self) -> Array:
        """g."""
        multipliers = self.fit.multipliers
        if isinstance(multipliers, tuple):
            return np.asarray(self._scales * self.expansion.gradient @ self.code)
        return -self.problem.coef(np.arange(multipliers.size), multipliers.ravel())[1] @ self.code

    @cached_property
    def curvature(self) -> Curvature:
        """D, for a smooth risk."""
        return Curvature(
            self._scales * self.expansion.curvature.weights, self.expansion.curvature.pivots
        )

    def hinge_curvature(self, *, blurred: bool) -> Curvature:
        """D for hinges: rigid on the kinks, or that of the hinges blurred by normal noise."""
        risk = self.problem.risk
        assert isinstance(risk, TermSum)
        total = np.zeros_like(self.fit.margins)
        for shortfall, weight in risk.shortfalls(self.fit.margins, self.problem.labels):
            if blurred:
                density = np.exp(-((shortfall / _BLUR) ** 2) / 2) / (_BLUR * np.sqrt(2 * np.pi))
                total += self._scales * weight * density
            else:
                total += _RIGID / self._mean_kernel * (weight > 0) * (np.abs(shortfall) < ON_KINK)
        return Curvature(total, risk.pivots(self.problem.labels))

    def leverages(self, curvature: Curvature, rows: Array | None = None) -> Array:
        """G, exactly."""
        rows = np.arange(len(self.shares)) if rows is None else rows
        space = smaller_space(self.problem, self.basis, self._settings)
        return space.leverages(curvature, self._ridge, rows)

    def probed_leverages(self, seed: int) -> Array:
        """G on average, from how the fit answers a few random pushes on all rows at once."""
        shape = _PROBES, len(self.shares), self.code.shape[1]
        space = quicker_space(self.problem, self.basis, self._settings)
        total = np.zeros((*shape[1:], shape[2]))
        for signs in np.random.default_rng(seed).choice([-1.0, 1.0], shape):
            push = space.gradient(space.constant(), -signs @ self.code.T)
            answer = space.margins(space.step(push, self.curvature, self._ridge, 1e-6))
            total += (answer @ self.code)[:, :, None] * signs[:, None]
        return total / _PROBES

    def left_out(self, curvature: Curvature) -> Array:
        """Each row's margins after one Newton step towards the fit without it."""
        reach = np.linalg.norm(self.slopes, axis=1) * np.maximum(
            self.basis.diagonal, self._mean_kernel
        )
        rows = np.flatnonzero(reach >= (0 if self.problem.risk.is_quadratic else 1e-3))
        margins = self.fit.margins.copy(order="F")
        if len(rows):
            own = self.leverages(curvature, rows) * self.shares[rows, None, None]
            rest = (1 + 1e-14) * np.eye(own.shape[1]) - own @ curvature.take(rows).blocks(self.code)
            margins[rows] += (
                np.linalg.solve(rest, own @ self.slopes[rows, :, None])[:, :, 0] @ self.code.T
            )
        return margins

    @cached_property
    def own_pull(self) -> Array:
        """K(x_i, x_i)·c_i: what one case adds to its own margins, if no other makes up for it."""
        return np.asarray(-(self.shares * self.basis.diagonal)[:, None] * self.slopes @ self.code.T)
