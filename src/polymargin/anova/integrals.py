"""A smoothing spline that is seen only through integrals.

Under a quadrature rule each integral's representer is a combination of the kernel's sections at
the nodes. An orthonormal basis of the representers' span makes the problem a ridge regression.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from polymargin import kernels
from polymargin.anova import criteria
from polymargin.anova.axes import GAUSS_POINTS
from polymargin.anova.likelihood import Quadratic
from polymargin.anova.priors import first_prior
from polymargin.anova.smoothing import LEAST, MOST, Posterior, best_by_reml
from polymargin.arrays import Array
from polymargin.bases.thinned import orthonormal_sections

_BATCH_CELLS = 2**21


class Quadrature(NamedTuple):
    """Gauss's two-point rule on equal panels, which also copes with an F that jumps."""

    domain: tuple[float, float]
    nodes: Array
    weight: float

    @classmethod
    def on(cls, low: float, high: float, n_nodes: int) -> "Quadrature":
        step = (high - low) / (n_nodes // 2)
        nodes = low + step * (np.arange(n_nodes // 2)[:, None] + GAUSS_POINTS).ravel()
        return cls((low, high), nodes, step / 2)

    def settle(self, kernel: kernels.Kernel) -> kernels.Kernel:
        """The kernel with whatever it left open taken from the domain."""
        if isinstance(kernel, kernels.Precomputed):
            raise ValueError("An inverse problem needs a kernel that can be computed on s.")
        if isinstance(kernel, kernels.CubicSpline):
            return kernels.CubicSpline(kernel.domain or list(self.domain), linear=False)
        if isinstance(kernel, kernels.PeriodicSpline):
            return kernels.PeriodicSpline(kernel.period or self.domain[1] - self.domain[0])
        return kernel.settled(self.nodes[:, None], np.ones(len(self.nodes)))

    def integrals(self, operator: Callable[[Array, Array], Any], t: Array, values: Array) -> Array:
        """For each t, those of the functions that have these columns of values at the nodes."""
        parts = []
        for rows in gen_batches(len(t), max(_BATCH_CELLS // len(self.nodes), 1)):
            seen = np.asarray(operator(t[rows], self.nodes), float)
            shape = len(t[rows]), len(values)
            if not np.isfinite(seen).all():
                raise ValueError("operator(t, s) gave NaN or infinity.")
            if seen.shape != shape:
                raise ValueError(
                    f"operator(t, s) must give an array of shape {shape} for t of shape "
                    f"{t[rows].shape} and s of shape {self.nodes.shape}; it gave {seen.shape}."
                )
            parts.append(self.weight * seen @ values)
        return np.concatenate(parts)


@dataclass(frozen=True)
class Features:
    """The unpenalised functions, and then orthonormal combinations of sections."""

    kernel: kernels.Kernel
    domain: tuple[float, float]
    landmarks: Array
    mixing: Array

    @property
    def n_free(self) -> int:
        return 1 + isinstance(self.kernel, kernels.CubicSpline)

    def __call__(self, points: Array) -> Array:
        line = (points - self.domain[0]) / (self.domain[1] - self.domain[0]) - 0.5
        sections = self.kernel.gram(points, self.landmarks) @ self.mixing
        return np.hstack([line ** np.arange(self.n_free), sections])


@dataclass(frozen=True)
class Recovery:
    quadrature: Quadrature
    features: Features
    coef: Array
    covariance: Array
    variance: float  # The prior's.
    alpha: float
    edf: float
    noise: float
    gcv: float

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The mean and variance of f, as columns. What no integral sees keeps its prior."""
        features = self.features(points)
        seen = np.sum(features[:, self.features.n_free :] ** 2, axis=1)
        unseen = self.variance * np.maximum(self.features.kernel.diagonal(points) - seen, 0)
        variances = np.sum(features @ self.covariance * features, axis=1) + unseen
        return (features @ self.coef)[:, None], variances[:, None]


def recover(
    operator: Callable[[Array, Array], Any],
    t: Array,
    quadrature: Quadrature,
    kernel: kernels.Kernel,
    targets: Array,
    weights: Array,
    alpha: float | None,
    copies: float,
    tuning: str,
) -> Recovery:
    """`weights` sum to the number of cases, each of which has so many `copies`."""
    nodes, n_cases = quadrature.nodes[:, None], float(weights.sum())
    order, whitening = orthonormal_sections(kernel.gram(nodes, nodes), kernel.diagonal(nodes).max())
    sections = Features(kernel, quadrature.domain, nodes[order], whitening)
    roots, n_free = np.sqrt(weights), sections.n_free
    integrals = quadrature.integrals(operator, t, sections(nodes))
    free, smooth = np.split(roots[:, None] * integrals, [n_free], axis=1)
    scale = np.linalg.norm(free) + np.linalg.norm(smooth)
    if n_cases <= n_free or np.linalg.svd(free, compute_uv=False).min() <= 1e-9 * scale:
        raise ValueError(
            f"These integrals cannot tell f's unpenalised {'line' if n_free > 1 else 'constant'}: "
            "they are too few, or F is blind to it."
        )
    _, sizes, axes = np.linalg.svd(smooth, full_matrices=False)
    representers = axes[sizes >= 1e-9 * sizes[0]].T
    design, targets = np.hstack([free, smooth @ representers]), roots * targets

    # What the free part leaves is standardised, so that tolerances are plain numbers.
    origin = np.append(np.linalg.lstsq(free, targets)[0], np.zeros(representers.shape[1]))
    unit = float(np.linalg.norm(targets - design @ origin) / np.sqrt(n_cases)) or 1.0
    rest, hessian = (targets - design @ origin) / unit, 2 * design.T @ design
    quadratic = Quadratic(0 * origin, rest @ rest, -2 * rest @ design, hessian)
    posterior = _tuned(quadratic, n_free, n_cases, alpha, tuning)

    edf, (variance,) = float(posterior.edf.sum()), posterior.prior.variances
    noise = unit**2 * posterior.risk / max(n_cases - edf / copies, 1e-3)
    return Recovery(
        quadrature,
        Features(kernel, quadrature.domain, nodes[order], whitening @ representers),
        origin + unit * posterior.coef,
        2 * noise / copies * posterior.inverse,
        2 * noise / copies * variance,
        1 / (n_cases * variance),
        edf,
        noise,
        unit**2 * criteria.gcv(posterior)[0],
    )


def _tuned(
    quadratic: Quadratic, n_free: int, n_cases: float, alpha: float | None, tuning: str
) -> Posterior:
    """The ridge regression, whose first `n_free` coefficients are unpenalised."""
    hessian, members = quadratic.hessian, (np.arange(len(quadratic.coef)) >= n_free)[None] * 1.0
    given = np.array([np.nan if alpha is None else 1 / (n_cases * alpha)])
    ridge, hints, floors = 1e-14 * hessian.diagonal(), np.array([np.nan]), np.array([LEAST])
    prior = first_prior(hessian, members, ridge, given, hints, floors)
    posterior = Posterior(quadratic, prior, n_cases)
    if alpha is None:
        posterior = best_by_reml(posterior)
    if tuning == "reml":
        return posterior
    # Now and then GCV fits the noise, which an ill-posed problem magnifies without limit.
    reach = 1.0 if tuning == "auto" else MOST
    return criteria.search(criteria.gcv, posterior, Posterior.under, n_cases, reach)[0]
