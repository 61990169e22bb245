"""The span of a few landmarks' sections and the null space, on which Newton's matrix is factorised.

Landmarks are drawn in proportion to their curvature, so they span the large eigenvalues that would
slow conjugate gradients. If every bent row is a landmark, nothing is left to iterate on.
"""

from bisect import bisect
from typing import Any

import numpy as np
from scipy.linalg import lapack

from polymargin import memory, threads
from polymargin.arrays import Array, as_run
from polymargin.solvers import hessians
from polymargin.solvers.bent_rows import BentRows
from polymargin.solvers.space import Function, cholesky, solve_factored

# A landmark this near the span of those before it adds nothing that the penalty would notice.
_REDUNDANT = 0.05
_WORK_PER_NANOSECOND = 100


class CoarseSpace:
    """Orthonormal combinations of landmarks, in every output. Functions are on the bent rows."""

    def __init__(self, bent: BentRows, count: int, ridge: float, dtype: Any) -> None:
        self._bent = bent
        self._landmarks, self._whitening = _landmarks(bent, count, dtype)
        self._size, n_rows = len(self._landmarks), len(bent.rows)
        width, whitening = self._size + bent.null_space.shape[1], self._whitening.T.astype(dtype)
        self._features = features = np.empty((n_rows, width), dtype)
        features[:, self._size :] = bent.null_space

        def fill(part: Array) -> None:
            sections = bent.basis.block(bent.rows[part], bent.rows[self._landmarks], dtype)
            features[part, : self._size] = sections @ whitening

        threads.run(fill, hessians.in_parts(np.arange(n_rows), width))
        matrix = hessians.whole_hessian(
            lambda part: features[as_run(part)], width, bent.curvature, np.arange(n_rows), bent.code
        )
        penalty = np.where(np.arange(width) < self._size, 1.0, ridge)
        matrix.flat[:: len(matrix) + 1] += penalty.repeat(bent.code.shape[1])
        self._factor = cholesky(matrix)

    def solve(self, values: Array, free: Array) -> Function:
        """H⁻¹ within this space, of the function with these values and part in the null space."""
        return self._solution(np.vstack([self._whitening @ values[self._landmarks], free]))

    def deflation(self, values: Array) -> Function:
        """What makes a function with these values, orthogonal to this space, H-orthogonal too."""
        pushes = self._bent.times(values).astype(self._features.dtype)
        return self._solution(-(pushes.T @ self._features).T)

    def _solution(self, right: Array) -> Function:
        found = solve_factored(self._factor, right.ravel()).reshape(right.shape)
        weights, features = found[: self._size], self._features[:, : self._size]
        coef = np.zeros((len(features), self._bent.code.shape[1]))
        coef[self._landmarks] = self._whitening.T @ weights
        return Function(coef, found[self._size :], features @ weights.astype(features.dtype))


def affordable(bent: BentRows, work: float, max_memory: int) -> int:
    """How many landmarks fit in this many multiply-adds, and in the memory."""
    n_rows, q = len(bent.rows), bent.code.shape[1]
    n_free = bent.null_space.shape[1] * q
    memory.require(32 * n_free**2, max_memory, "Newton's step", "leave fewer columns unpenalized")

    def cost(count: int) -> float:
        """Of their sections, whitened; of the Hessian; and of its factor."""
        by_row = count * (bent.basis.entry_work + 50 + 2 * count)
        hessian = _WORK_PER_NANOSECOND * hessians.time_per_row(count, bent.code)
        return n_rows * (by_row + hessian) + (count * q) ** 2 * (count * q + 1000)

    most = min(n_rows, max_memory // (32 * max(n_rows, 1)), int((max_memory / 128) ** 0.5) // q)
    return bisect(range(1, most + 1), work, key=cost)


def _landmarks(bent: BentRows, count: int, dtype: Any) -> tuple[Array, Array]:
    """Independent ones among the bent rows, and the triangle that makes them orthonormal."""
    luck = np.random.default_rng(0).exponential(size=len(bent.rows))
    drawn = np.argpartition(luck / bent.sizes, count - 1)[:count] if count else bent.rows[:0]
    if bent.sizes[drawn].max(initial=0) <= _REDUNDANT:
        return drawn[:0], np.empty((0, 0))
    rows, largest = bent.rows[drawn], bent.sizes[drawn].max()
    roots = np.sqrt(bent.sizes[drawn] / bent.basis.diagonal[rows])
    gram = roots[:, None] * bent.basis.block(rows, rows) * roots
    least = max(_REDUNDANT, 1000 * np.finfo(dtype).eps * largest)
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=least, lower=True, overwrite_a=True)
    kept = order[:rank] - 1
    return drawn[kept], np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0]) * roots[kept]
