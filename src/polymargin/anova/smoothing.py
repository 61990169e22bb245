"""The penalty as a prior, the posterior of a quadratic model under it, and REML's Newton steps.

Each piece has a *variance* θ, the inverse of its penalty's weight in total risk + ½ Σ ‖β‖²/θ. The
search moves t = log(1 + reach·θ), where `reach` is what the data know of the piece. That is
logarithmic for a rough piece, and yet has a slope at θ = 0, so a piece can vanish and come back.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from polymargin.anova.likelihood import Quadratic
from polymargin.arrays import Array
from polymargin.solvers.space import cholesky, solve_factored

LEAST, MOST = 1e-4, 40.0  # Of t.


@dataclass(frozen=True)
class Prior:
    """Coefficients belong to a group with a variance, or have a precision of their own."""

    members: Array  # By group and coefficient: 0 or 1.
    variances: Array
    is_tuned: Array
    reach: Array
    floors: Array  # By group: the least t.
    own: Array  # Nearly zero where the prior is flat.
    is_flat: Array

    @cached_property
    def precisions(self) -> Array:
        return np.asarray(self.own + (1 / self.variances) @ self.members)

    @property
    def position(self) -> Array:
        """t, for the tuned groups."""
        return np.log1p(self.reach * self.variances)[self.is_tuned]

    @property
    def least(self) -> Array:
        return np.asarray(self.floors[self.is_tuned])

    @property
    def rates(self) -> Array:
        """dθ/dt."""
        return np.asarray(self.variances + 1 / self.reach)[self.is_tuned]

    def at(self, position: Array) -> "Prior":
        variances = self.variances.copy()
        variances[self.is_tuned] = np.expm1(position) / self.reach[self.is_tuned]
        return replace(self, variances=variances)

    def without(self, coefficients: Array) -> "Prior":
        """The prior under which the groups of these coefficients vanish."""
        is_gone = self.members[:, coefficients].any(axis=1)
        return replace(self, variances=np.where(is_gone, LEAST / self.reach, self.variances))

    def sums(self, values: Array) -> Array:
        """Over each tuned group."""
        return np.asarray(self.members[self.is_tuned] @ values)

    def penalty(self, coef: Array) -> float:
        return float(self.precisions @ coef**2 / 2)


class Posterior:
    """The minimum of a quadratic plus the penalty.

    `n_cases` is given for squared error, whose noise must be estimated; the covariance of the
    coefficients is then `dispersion · inverse`.
    """

    def __init__(self, quadratic: Quadratic, prior: Prior, n_cases: float | None) -> None:
        self.quadratic, self.prior, self.n_cases = quadratic, prior, n_cases
        penalised = quadratic.hessian.copy()
        penalised.flat[:: len(penalised) + 1] += prior.precisions
        self._factor = cholesky(penalised)
        gradient = quadratic.gradient + prior.precisions * quadratic.coef
        step = -self.solve(gradient)
        self.coef, self.decrement = quadratic.coef + step, float(-gradient @ step / 2)

    def under(self, prior: Prior) -> "Posterior":
        return Posterior(self.quadratic, prior, self.n_cases)

    def solve(self, right: Array) -> Array:
        return solve_factored(self._factor, right)

    @cached_property
    def inverse(self) -> Array:
        lower = lapack.dpotri(self._factor, lower=True)[0]
        inverse = lower + lower.T
        inverse.flat[:: len(lower) + 1] /= 2
        return np.asarray(inverse)

    @cached_property
    def edf(self) -> Array:
        """By coefficient."""
        return np.asarray(1 - self.prior.precisions * self.inverse.diagonal())

    @cached_property
    def risk(self) -> float:
        """Targets are standardised, so a sum of squares below the floor is rounding."""
        floor = -np.inf if self.n_cases is None else 1e-13 * self.n_cases
        return max(self.quadratic.at(self.coef), floor)

    @property
    def objective(self) -> float:
        return self.risk + self.prior.penalty(self.coef)

    @property
    def _n_residuals(self) -> float:
        assert self.n_cases is not None
        return max(self.n_cases - np.count_nonzero(self.prior.is_flat), 1.0)

    @property
    def dispersion(self) -> float:
        """Twice the noise's variance, as REML has it; 1 for a likelihood."""
        if self.n_cases is None:
            return 1.0
        # A trace of prior noise keeps a flexible model from chasing an exact fit to a few rows.
        return 2 * (self.objective + self.n_cases**-2) / self._n_residuals

    @cached_property
    def reml(self) -> float:
        """Minus the log of the marginal likelihood, by Laplace's method, up to a constant."""
        prior = self.prior
        volume = np.log(self._factor.diagonal()).sum()
        volume -= np.log(prior.precisions[~prior.is_flat]).sum() / 2
        if self.n_cases is None:
            return float(self.objective + volume)
        return float(self._n_residuals / 2 * np.log(self.dispersion) + volume)

    def through_coefficients(self, gradient: Array) -> Array:
        """The slopes in t of something with this gradient in the coefficients."""
        prior = self.prior
        return prior.rates * prior.sums(prior.precisions**2 * self.coef * self.solve(gradient))

    def through_penalty(self, slopes: Array) -> Array:
        """The slopes in t of something with these slopes in the precisions."""
        return -self.prior.rates * self.prior.sums(self.prior.precisions**2 * slopes)

    def reml_derivatives(self) -> tuple[Array, Array]:
        """The gradient and Hessian in t, for this quadratic."""
        prior, precisions = self.prior, self.prior.precisions
        members = prior.members[prior.is_tuned]
        pulls = precisions * self.coef / self.dispersion**0.5
        marginal = self.inverse * precisions  # In place from here, for it can be large.
        marginal *= -precisions[:, None]
        marginal.flat[:: len(marginal) + 1] += precisions
        sizes, weighted = members @ pulls**2, members * pulls
        gradient = prior.rates * (members @ marginal.diagonal() - sizes) / 2
        hessian = weighted @ marginal @ weighted.T
        hessian -= members @ np.square(marginal, out=marginal) @ members.T / 2
        if self.n_cases is not None:
            hessian -= np.outer(sizes, sizes) / (2 * self._n_residuals)
        return gradient, prior.rates[:, None] * hessian * prior.rates + np.diag(gradient)


def reml_step(posterior: Posterior, radius: float) -> tuple[Posterior, float]:
    """A projected Newton step that lowers REML, and its gain."""
    prior, position, least = posterior.prior, posterior.prior.position, posterior.prior.least
    gradient, hessian = posterior.reml_derivatives()
    is_free = np.where(gradient > 0, position > 1.001 * least, position < 0.999 * MOST)
    step = np.zeros_like(position)
    while is_free.any():
        sizes, axes = np.linalg.eigh(hessian[np.ix_(is_free, is_free)])
        along = gradient[is_free] @ axes
        step[is_free] = -axes @ (along / np.maximum(np.abs(sizes), np.abs(along) / radius + 1e-9))
        # What would cross a bound that it is pressed towards stops there, and the rest is redone.
        is_stopped = (
            is_free & (position + step < least) & ((gradient > 0) | (position < least + LEAST))
        )
        if not is_stopped.any():
            break
        is_free &= ~is_stopped
    for length in 0.4 ** np.arange(6):
        target = np.clip(position + length * step, least, MOST)
        if np.abs(gradient * (target - position)).sum() < 1e-5:
            break
        trial = posterior.under(prior.at(target))
        if (gain := posterior.reml - trial.reml) > 0:
            return trial, float(gain)
    return posterior, 0.0


def best_by_reml(posterior: Posterior) -> Posterior:
    """The optimum for this quadratic."""
    for _ in range(100):
        posterior, gain = reml_step(posterior, 4.0)
        if gain < 1e-4:
            break
    return posterior
