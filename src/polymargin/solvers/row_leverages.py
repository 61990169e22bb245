"""Exact leverages in the row space, by Woodbury's identity.

The loss's part of Newton's matrix is a sum of squares, Σ_e φ_e φ_e′, over *entries*: φ_e is a row's
section times a direction in the outputs. With L·L′ = I + (their Gram matrix), a row's leverage is
K(x, x), less the square of L⁻¹·(its inner products with the entries), plus the null space's part.
"""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.solvers.bent_rows import BentRows, threshold
from polymargin.solvers.space import inverse_root

NEGLIGIBLE = 5e-5  # The share of the curvature that may be left out: of rows, and then of entries.
_STRIP = 384  # Lines of L: enough for a matrix product's full speed, and few on the diagonal.


class Entries:
    """Each row's and margin's term of the curvature, less the smallest."""

    def __init__(self, bent: BentRows) -> None:
        self.basis, (weights, pivots), code = bent.basis, bent.curvature, bent.code
        sizes = bent.curvature.traces() * bent.basis.diagonal[bent.rows, None]
        lines, margins = np.nonzero(sizes >= threshold(sizes.ravel(), NEGLIGIBLE))
        directions = code[margins] - (0 if pivots is None else (pivots @ code)[lines])
        self.rows = bent.rows[lines]
        self.directions = directions * np.sqrt(weights[lines, margins, None])

    def __len__(self) -> int:
        return len(self.rows)

    def gram(self, first: Array, second: Array, dtype: Any = np.float64) -> Array:
        """Inner products between two sets of them."""
        gram = self.directions[first].astype(dtype) @ self.directions[second].astype(dtype).T
        gram *= self.basis.block(self.rows[first], self.rows[second], dtype)
        return np.asarray(gram)

    def against(self, functions: Array) -> Array:
        """Their inner products with each column of `functions` in each output."""
        products = functions[self.rows, :, None] * self.directions[:, None]
        return products.reshape(len(self), functions.shape[1] * self.directions.shape[1])


def leverages(entries: Entries, null_space: Array, ridge: float, rows: Array, dtype: Any) -> Array:
    """The q × q block of H⁻¹ at each of `rows`."""
    basis, q = entries.basis, entries.directions.shape[1]
    factor = _Factor(entries, dtype)
    nulls = factor.whiten(entries.against(null_space).T.astype(dtype)).T
    null_root = inverse_root(nulls.T.astype(float) @ nulls + ridge * np.eye(nulls.shape[1]))
    directions = np.ascontiguousarray(entries.directions.T, dtype)

    def blocks(part: Array) -> Array:
        sections = basis.block(part, entries.rows, dtype)[:, None] * directions
        seen = factor.whiten(sections.reshape(len(part) * q, len(entries)))
        unseen = (np.kron(null_space[part], np.eye(q)) - seen @ nulls) @ null_root.T
        seen, unseen = seen.reshape(sections.shape), unseen.reshape(len(part), q, -1)
        prior = basis.diagonal[part, None, None] * np.eye(q)
        return np.asarray(prior - seen @ seen.mT + unseen @ unseen.mT)

    n_parts = min(2 * (len(rows) * q // (2 * _STRIP) + 1), len(rows))
    return np.concatenate(threads.run(blocks, np.array_split(rows, n_parts)))


class _Factor:
    """L, a strip of lines at a time. Nearly all the work is in matrix products, on all threads."""

    def __init__(self, entries: Entries, dtype: Any) -> None:
        self._entries, self._dtype = entries, dtype
        self._strips: list[tuple[Array, Array]] = []  # Left of the diagonal block; its inverse.
        for start in range(0, len(entries), _STRIP):
            self._add_strip(np.arange(start, min(start + _STRIP, len(entries))))

    def _add_strip(self, lines: Array) -> None:
        entries, before = self._entries, np.arange(lines[0])

        def left_of(half: Array) -> Array:
            return self.whiten(entries.gram(half, before, self._dtype))

        left = np.vstack(threads.run(left_of, np.array_split(lines, 2)))
        corner = entries.gram(lines, lines) + np.eye(len(lines)) - left @ left.T
        self._strips.append((left, inverse_root(corner).astype(self._dtype)))

    def whiten(self, lines: Array) -> Array:
        """lines · L⁻ᵀ, in place."""
        for left, inverse in self._strips:
            threads.stop_if_abandoned()
            start = left.shape[1]
            here = lines[:, start : start + len(left)]
            here[:] = (here - lines[:, :start] @ left.T) @ inverse.T
        return lines
