"""GCV and GACV, with their exact slopes in the smoothing parameters, and the search for the least.

G_i is row i's block of the inverse Hessian and D_i its curvature. With means over cases,

    GACV = mean φ + tr((I − mean G·D)⁻¹ · mean G · mean(slope · class code′)).

Slopes come from one backward pass, whose cost does not grow with the number of pieces.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize

from polymargin import fingerprints
from polymargin.anova.likelihood import Likelihood, Local
from polymargin.anova.runs import Runs
from polymargin.anova.smoothing import MOST, Posterior, Prior
from polymargin.arrays import Array
from polymargin.blocks import Block

_PROBES = 5

Criterion = Callable[[Posterior], tuple[float, Array]]


def gcv(posterior: Posterior) -> tuple[float, Array]:
    """(RSS/n) / (1 − edf/n)², and its slopes."""
    n, inverse, precisions = posterior.n_cases, posterior.inverse, posterior.prior.precisions
    assert n is not None
    left = max(n - posterior.edf.sum(), 1e-6)
    value = n * posterior.risk / left**2
    by_risk = posterior.through_coefficients(-precisions * posterior.coef) / posterior.risk
    by_edf = posterior.through_penalty(inverse**2 @ precisions - inverse.diagonal())
    return value, value * (by_risk + 2 * by_edf / left)


ByRow = Callable[[Runs, Block], Array]


def _signs(seed: int, q: int, block: Block) -> Array:
    """By probe, function and row. They follow from a row's position, whichever block it is in."""
    positions = 1.0 + np.asarray(block.positions)[:, None]
    hashes = np.array([fingerprints.of(positions, seed * q + index) for index in range(q)])
    return np.asarray(2 * (hashes >> (61 - np.arange(_PROBES))[:, None, None] & 1) - 1)


class Gacv:
    """With a `seed`, G is estimated from how the fit answers a few random pushes.

    Its tasks may travel, so they use neither it nor the likelihood.
    """

    def __init__(self, likelihood: Likelihood, seed: int | None) -> None:
        self.likelihood, self._pushes = likelihood, None
        if seed is not None:
            self._signs = signs = partial(_signs, seed, likelihood.q)
            self._pushes = self._pushed(lambda _, block: signs(block))

    def _pushed(self, signs: ByRow) -> Array:
        """X′·√weights·signs, with a line for each probe."""

        def sums(runs: Runs, block: Block) -> tuple[Array]:
            pushes = signs(runs, block) * np.sqrt(block.weights)
            return (runs.rmatvec(pushes.reshape(-1, pushes.shape[-1]).T),)

        return self.likelihood.flat(*self.likelihood.rows.total(sums)).reshape(_PROBES, -1)

    def _leverages(self, inverse: Array) -> ByRow:
        pointwise, design = self.likelihood.pointwise, self.likelihood.design
        if self._pushes is None:
            matrices = design.raw_matrices(inverse)
            return lambda runs, _: pointwise.leverages(runs, matrices)
        answers = design.to_raw((self._pushes @ inverse).reshape(-1, design.n_features))
        signs = self._signs

        def probed(runs: Runs, block: Block) -> Array:
            moves = runs.matvec(answers).T.reshape(_PROBES, pointwise.q, -1)
            products = np.einsum("rai,rbi->abi", moves, signs(block))
            return np.asarray(products / (_PROBES * np.sqrt(block.weights)))

        return probed

    def _backwards(self, by_row: ByRow) -> Array:
        """The symmetric K such that Σ weight·tr(by_row·G) = tr(K·inverse)."""
        likelihood, pointwise = self.likelihood, self.likelihood.pointwise
        if self._pushes is not None:
            signs = self._signs
            back = self._pushed(
                lambda runs, block: np.einsum("abi,rai->rbi", by_row(runs, block), signs(block))
            )
            return np.asarray(self._pushes.T @ back + back.T @ self._pushes) / (2 * _PROBES)

        def sums(runs: Runs, block: Block) -> tuple[Array]:
            blocks = by_row(runs, block) * block.weights
            return (pointwise.half_grams(runs, (blocks + blocks.transpose(1, 0, 2)) / 2),)

        return likelihood.design.matrix(likelihood.rows.total(sums)[0], likelihood.q)

    def __call__(self, posterior: Posterior) -> tuple[float, Array]:
        likelihood, inverse = self.likelihood, posterior.inverse
        pointwise, n_cases = likelihood.pointwise, likelihood.n_cases
        raw, leverages, q = likelihood.raw(posterior.coef), self._leverages(inverse), likelihood.q

        def at(runs: Runs, block: Block) -> tuple[Local, Array, Array, Array]:
            local = pointwise.local(runs.matvec(raw), block.y)
            codes = pointwise.local(0 * local.f.T, block.y).slopes
            return local, leverages(runs, block), codes, block.weights / n_cases

        def means(runs: Runs, block: Block) -> tuple[Array, ...]:
            local, own, codes, share = at(runs, block)
            explained = np.einsum("abi,bci->ac", own * share, local.bends)
            return share @ local.values, own @ share, explained, share * local.slopes @ codes.T

        observed, typical, explained, misfit = likelihood.rows.total(means)
        if np.linalg.eigvals(explained).real.max() >= 1:
            return np.inf, np.zeros_like(posterior.prior.position)
        boost = np.linalg.inv(np.eye(q) - explained)
        shift, by_typical = boost @ typical, misfit @ boost
        by_explained = shift @ by_typical

        def by_leverage(runs: Runs, block: Block) -> Array:
            bends = pointwise.local(runs.matvec(raw), block.y).bends
            blocks = np.einsum("abi,bc->aci", bends, by_explained)
            return np.asarray(blocks + by_typical[:, :, None]) / n_cases

        by_matrix = -inverse @ self._backwards(by_leverage) @ inverse
        matrices = likelihood.design.raw_matrices(by_matrix)

        def by_coef(runs: Runs, block: Block) -> tuple[Array]:
            local, own, codes, share = at(runs, block)
            by_bend = np.einsum("ab,bci->aci", by_explained, own)
            by_bend += n_cases * pointwise.leverages(runs, matrices)
            slopes = local.slopes + np.sum(local.bends * (shift.T @ codes), axis=1)
            return (runs.rmatvec((share * (slopes + pointwise.twist(local.f, by_bend))).T),)

        slopes = posterior.through_coefficients(likelihood.flat(*likelihood.rows.total(by_coef)))
        value = float(observed + np.trace(shift @ misfit))
        return value, slopes + posterior.through_penalty(by_matrix.diagonal())


def search(
    criterion: Criterion,
    start: Posterior,
    refit: Callable[[Posterior, Prior], Posterior],
    n_cases: float,
    reach: float = MOST,
) -> tuple[Posterior, list[float]]:
    """The least score found downhill of `start`, and the scores on the way.

    GCV often has a second, rougher minimum, and needs no rows, so it is also tried from there.
    No t goes more than `reach` above its start.
    """
    best, scores = start, [criterion(start)[0]]
    # In these units one degree of freedom is worth about 1.
    unit = (1.0 if start.n_cases is None else 2 * scores[0]) / n_cases

    def score(position: Array) -> tuple[float, Array]:
        nonlocal best
        posterior = refit(best, start.prior.at(position))
        value, slopes = criterion(posterior)
        best = posterior if value < min(scores) else best
        scores.append(value)
        return min((value - scores[0]) / unit, 1e6), slopes / unit

    if start.prior.is_tuned.any() and np.isfinite(scores[0]):
        most = np.minimum(start.prior.position + reach, MOST)
        bounds, options = np.column_stack([start.prior.least, most]), {"gtol": 1e-3, "ftol": 1e-6}
        for shift in (0,) if start.n_cases is None else (0, 5):
            first = np.minimum(start.prior.position + shift, most)
            minimize(score, first, jac=True, bounds=bounds, options=options)
    return best, scores
