"""Exact leverages in the row space, by Woodbury's identity.

With L·L′ = I + (the entries' Gram matrix), a row's leverage is its prior variance K(x, x), less
the square of L⁻¹·(its inner products with the entries), plus what the null space adds.
"""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.solvers.entries import Entries
from polymargin.solvers.space import inverse_root

_STRIP = 384  # Lines of L: enough for a matrix product's full speed, and few on the diagonal.


def leverages(entries: Entries, null_space: Array, ridge: float, rows: Array, dtype: Any) -> Array:
    """The q × q block of H⁻¹ at each of `rows`."""
    basis, q, everything = entries.basis, entries.code.shape[1], np.arange(len(entries))
    factor = _Factor(entries, dtype)
    nulls = factor.whiten(entries.against(null_space, everything).T.astype(dtype)).T
    null_root = inverse_root(nulls.T.astype(float) @ nulls + ridge * np.eye(nulls.shape[1]))
    directions = np.ascontiguousarray(entries.directions(everything).T, dtype)
    owners = entries.row_of(everything)

    def blocks(part: Array) -> Array:
        sections = basis.block(part, owners, dtype)[:, None] * directions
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
