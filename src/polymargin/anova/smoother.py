"""Newton's method on the coefficients and the smoothing parameters at once."""

from collections.abc import Callable

import numpy as np

from polymargin.anova.likelihood import Likelihood, Quadratic
from polymargin.anova.smoothing import Posterior, Prior, best_by_reml, reml_step
from polymargin.arrays import Array

_RADIUS = 4.0  # The longest step in a smoothing parameter's logarithm.
_SOUND = 0.5  # The decrement, for each coefficient, of a model that is near its minimum.
_SETTLED = 0.01  # A gain in the log of the marginal likelihood that is not worth a pass.
_PATIENCE = 30  # Passes.


class Smoother:
    """Counts the passes over the rows that its fits take."""

    def __init__(
        self, likelihood: Likelihood, tol: float, max_iter: int, report: Callable[[str], None]
    ) -> None:
        self.likelihood, self._tol, self._max_iter, self._report = likelihood, tol, max_iter, report
        self.n_passes, self.has_converged = 0, True

    def expand(self, coef: Array) -> Quadratic:
        self.n_passes += 1
        self._report(f"smoothing: {self.n_passes} passes over the rows")
        return self.likelihood.expand(coef)

    def posterior(self, quadratic: Quadratic, prior: Prior) -> Posterior:
        is_regression = self.likelihood.risk.is_quadratic
        return Posterior(quadratic, prior, self.likelihood.n_cases if is_regression else None)

    def refit(self, near: Posterior, prior: Prior) -> Posterior:
        """The optimum under a fixed prior, to within about `tol` in the logits."""
        posterior = near if prior is near.prior else near.under(prior)
        for _ in range(self._max_iter):
            if self._is_done(posterior):
                break
            posterior = self._step(posterior)
        self.has_converged = self._is_done(posterior)
        return posterior

    def _is_done(self, posterior: Posterior) -> bool:
        allowed = max(self._tol**2 / 10, 1e-14) * max(posterior.quadratic.value, 1e-3)
        return self.likelihood.risk.is_quadratic or posterior.decrement <= allowed

    def tune(self, start: Posterior, held: Callable[[Posterior], Prior | None]) -> Posterior:
        """The optimum at the variances that REML chooses.

        Each pass gives a quadratic model, on which the variances take steps that need no rows.
        This is REML for the working model. The Laplace approximation's own optimum also rewards a
        fit for saturating, and on nearly separable data reaches logits in the hundreds.
        """
        posterior, radius, last_move = start, _RADIUS, 0 * start.prior.position
        is_open = bool(start.prior.is_tuned.any())
        for _ in range(self._max_iter):
            # Far from its own minimum a quadratic model says little about the variances.
            is_sound = posterior is start or posterior.decrement < _SOUND * len(posterior.coef)
            if is_sound and (firmer := held(posterior)) is not None:
                posterior, is_open = posterior.under(firmer), bool(firmer.is_tuned.any())
                continue
            if self.likelihood.risk.is_quadratic:
                return best_by_reml(posterior) if is_open else posterior
            if is_open and is_sound:
                better, gain = self._improve(posterior, radius)
                move = better.prior.position - posterior.prior.position
                is_near = posterior.decrement < 0.1
                is_open = gain > _SETTLED or not is_near
                posterior = better if is_open else posterior
                # The models overshoot, and far from the optimum they can do so in a cycle.
                has_reversed = move @ last_move < -0.5 * move @ move
                if has_reversed and (is_near or self.n_passes > _PATIENCE):
                    radius = min(radius, np.abs(move).max()) / 3
                last_move = move
            if not is_open and self._is_done(posterior):
                return posterior
            posterior = self._step(posterior)
        self.has_converged = False
        return posterior

    def _improve(self, posterior: Posterior, radius: float) -> tuple[Posterior, float]:
        """A few of REML's steps. With more unknowns than rows, one costs more than a pass does."""
        is_costly = len(posterior.coef) > self.likelihood.n_cases
        total, enough = 0.0, max(0.05, 0.02 * posterior.decrement * is_costly)
        for _ in range(3 if radius == _RADIUS else 1):
            posterior, gain = reml_step(posterior, radius)
            total += gain
            if gain < enough:
                break
        return posterior, total

    def _step(self, posterior: Posterior) -> Posterior:
        """Expand about its minimum, or as near to that as lowers the objective."""
        before, prior = posterior.quadratic, posterior.prior
        step, length = posterior.coef - before.coef, 1.0
        ceiling = (before.value + prior.penalty(before.coef)) * (1 + 1e-12) + 1e-12
        for _ in range(30):
            after = self.expand(before.coef + length * step)
            # A step well past the minimum saturates rows, whose curvature then misleads the next.
            slope = (after.gradient + prior.precisions * after.coef) @ step
            is_past = slope > 0.2 * posterior.decrement + 1e-6
            if not is_past and after.value + prior.penalty(after.coef) <= ceiling:
                break
            overshoot = max(slope, 0) / (2 * posterior.decrement + 1e-300)
            length *= np.clip(1 / (1 + overshoot), 0.2, 0.6)
        return self.posterior(after, prior)
