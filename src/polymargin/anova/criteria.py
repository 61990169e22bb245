"""GCV and GACV, with their exact slopes in the smoothing parameters, and the search for the least.

G_i is row i's block of the inverse Hessian and D_i its curvature. With means over cases,

    GACV = mean φ + tr((I − mean G·D)⁻¹ · mean G · mean(slope · class code′)).

Slopes come from one backward pass, whose cost does not grow with the number of pieces.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from polymargin.anova.likelihood import Likelihood, Local
from polymargin.anova.runs import Runs
from polymargin.anova.smoothing import MOST, Posterior, Prior
from polymargin.arrays import Array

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


class Gacv:
    """With a `seed`, G is estimated from how the fit answers a few random pushes."""

    def __init__(self, likelihood: Likelihood, seed: int | None) -> None:
        self.likelihood, self._pushes = likelihood, None
        n_rows, q = len(likelihood.weights), likelihood.q
        self._shares = likelihood.weights / likelihood.n_cases
        if seed is not None:
            self._signs = np.random.default_rng(seed).choice(
                np.array([-1, 1], np.int8), (_PROBES, q, n_rows)
            )
            self._pushes = self._pushed(lambda _, rows: self._signs[..., rows])

    def _pushed(self, signs: Callable[[Runs, slice], Array]) -> Array:
        """X′·√weights·signs, with a line for each probe."""

        def sums(runs: Runs, rows: slice) -> tuple[Array]:
            pushes = signs(runs, rows) * np.sqrt(self.likelihood.weights[rows])
            return (runs.rmatvec(pushes.reshape(-1, pushes.shape[-1]).T),)

        return self.likelihood.flat(*self.likelihood.rows.total(sums)).reshape(_PROBES, -1)

    def _leverages(self, inverse: Array) -> Callable[[Runs, slice], Array]:
        likelihood, design = self.likelihood, self.likelihood.design
        if self._pushes is None:
            matrices = design.raw_matrices(inverse)
            return lambda runs, _: likelihood.leverages(runs, matrices)
        answers = design.to_raw((self._pushes @ inverse).reshape(-1, design.n_features))

        def probed(runs: Runs, rows: slice) -> Array:
            moves = runs.matvec(answers).T.reshape(_PROBES, likelihood.q, -1)
            products = np.einsum("rai,rbi->abi", moves, self._signs[..., rows])
            return np.asarray(products / (_PROBES * np.sqrt(likelihood.weights[rows])))

        return probed

    def _backwards(self, by_row: Callable[[Runs, slice], Array]) -> Array:
        """The symmetric K such that Σ weight·tr(by_row·G) = tr(K·inverse)."""
        likelihood = self.likelihood
        if self._pushes is not None:
            back = self._pushed(
                lambda runs, rows: np.einsum(
                    "abi,rai->rbi", by_row(runs, rows), self._signs[..., rows]
                )
            )
            return np.asarray(self._pushes.T @ back + back.T @ self._pushes) / (2 * _PROBES)

        def sums(runs: Runs, rows: slice) -> tuple[Array]:
            blocks = by_row(runs, rows) * likelihood.weights[rows]
            return (likelihood.half_grams(runs, (blocks + blocks.transpose(1, 0, 2)) / 2),)

        return likelihood.design.matrix(likelihood.rows.total(sums)[0], likelihood.q)

    def __call__(self, posterior: Posterior) -> tuple[float, Array]:
        likelihood, inverse, shares = self.likelihood, posterior.inverse, self._shares
        raw, leverages, q = likelihood.raw(posterior.coef), self._leverages(inverse), likelihood.q
        seen: dict[int, tuple[Local, Array, Array]] = {}

        def means(runs: Runs, rows: slice) -> tuple[Array, ...]:
            local, own = likelihood.local(runs.matvec(raw), rows), leverages(runs, rows)
            codes = likelihood.local(0 * local.f.T, rows).slopes
            seen[rows.start], share = (local, own, codes), shares[rows]
            explained = np.einsum("abi,bci->ac", own * share, local.bends)
            return share @ local.values, own @ share, explained, share * local.slopes @ codes.T

        observed, typical, explained, misfit = likelihood.rows.total(means)
        if np.linalg.eigvals(explained).real.max() >= 1:
            return np.inf, np.zeros_like(posterior.prior.position)
        boost = np.linalg.inv(np.eye(q) - explained)
        shift, by_typical = boost @ typical, misfit @ boost
        by_explained = shift @ by_typical

        def by_leverage(_: Runs, rows: slice) -> Array:
            blocks = np.einsum("abi,bc->aci", seen[rows.start][0].bends, by_explained)
            return np.asarray(blocks + by_typical[:, :, None]) / likelihood.n_cases

        by_matrix = -inverse @ self._backwards(by_leverage) @ inverse
        matrices = likelihood.design.raw_matrices(by_matrix)

        def by_coef(runs: Runs, rows: slice) -> tuple[Array]:
            local, own, codes = seen[rows.start]
            by_bend = np.einsum("ab,bci->aci", by_explained, own)
            by_bend += likelihood.n_cases * likelihood.leverages(runs, matrices)
            slopes = local.slopes + np.sum(local.bends * (shift.T @ codes), axis=1)
            return (runs.rmatvec((shares[rows] * (slopes + likelihood.twist(local.f, by_bend))).T),)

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
