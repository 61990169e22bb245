"""The span of a few landmark entries and the null space, on which Newton's matrix is factorised.

Landmarks are drawn in proportion to their size, so they span the large eigenvalues that would slow
conjugate gradients. If every entry is a landmark, nothing is left to iterate on.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from polymargin import memory, threads
from polymargin.arrays import Array
from polymargin.solvers.entries import Entries
from polymargin.solvers.space import cholesky, solve_factored

_BLOCK_CELLS = 2**18
# An entry this near the span of the landmarks before it adds nothing that the penalty would notice.
_REDUNDANT = 0.05


class CoarseSpace:
    """Orthonormal combinations of landmarks, as many as `work` multiply-adds and memory allow."""

    def __init__(
        self,
        entries: Entries,
        null_space: Array,
        ridge: float,
        dtype: Any,
        work: float,
        max_memory: int,
    ) -> None:
        n_entries, n_free = len(entries), null_space.shape[1] * entries.code.shape[1]
        line_bytes = np.dtype(dtype).itemsize * n_entries
        memory.require(line_bytes * n_free, max_memory, "Newton's step", "use the hinge loss")
        most = min(max_memory // max(8 * line_bytes, 1), _affordable(entries, work))
        self.landmarks, self._whitening = _landmarks(entries, most, dtype)
        self._size, self._free_shape = len(self.landmarks), (null_space.shape[1], -1)
        whitening = self._whitening.T.astype(dtype)
        self._images = np.empty((n_entries, self._size + n_free), dtype)

        def fill(part: slice) -> Array:
            which, images = np.arange(n_entries)[part], self._images[part]
            if self._size:
                images[:, : self._size] = entries.gram(which, self.landmarks, dtype) @ whitening
            images[:, self._size :] = entries.against(null_space, which)
            return np.asarray(images.T @ images)

        step = max(_BLOCK_CELLS // self._images.shape[1], -(-n_entries // 8))
        parts = [slice(start, start + step) for start in range(0, n_entries, step)]
        matrix = np.diag(np.repeat([1.0, ridge], [self._size, n_free]))
        for square in threads.run(fill, parts):
            matrix += square
        self._factor = cholesky(matrix)

    def solve(self, image: Array, free: Array) -> tuple[Array, Array, Array, Array]:
        """H⁻¹ within this space, of the vector with this image and part in the null space."""
        return self._vector(np.append(self._whitening @ image[self.landmarks], free))

    def deflate(self, amounts: Array, image: Array) -> tuple[Array, Array, Array, Array]:
        """A vector orthogonal to this space, moved within it to be H-orthogonal too."""
        shift, free, shift_image, moves = self._vector(
            -image.astype(self._images.dtype) @ self._images
        )
        return amounts + shift, free, image + shift_image, image + moves

    def _vector(self, right: Array) -> tuple[Array, Array, Array, Array]:
        """The solution's amounts, free part, image, and image with the free part's added."""
        found, size = solve_factored(self._factor, right), self._size
        amounts = np.zeros(len(self._images) + 1)
        amounts[self.landmarks] = found[:size] @ self._whitening
        rounded = found.astype(self._images.dtype)
        image = (self._images[:, :size] @ rounded[:size]).astype(np.float64)
        moves = image + self._images[:, size:] @ rounded[size:]
        return amounts, found[size:].reshape(self._free_shape), image, moves


def _affordable(entries: Entries, work: float) -> int:
    """The r at which N·r·(3r + what a cell of the Gram matrix costs) reaches `work`."""
    cell = entries.basis.entry_work + 300
    size = (np.sqrt(cell**2 + 12 * work / max(len(entries), 1)) - cell) / 6
    return int(size) if size >= min(4 * entries.code.shape[1], len(entries)) else 0


def _landmarks(entries: Entries, most: int, dtype: Any) -> tuple[Array, Array]:
    """Independent entries, and the triangle that makes them orthonormal."""
    luck = np.random.default_rng(0).exponential(size=len(entries))
    drawn = np.arange(len(entries))
    if most < len(entries):
        drawn = np.argpartition(luck / entries.sizes, most)[:most]
    gram = entries.gram(drawn, drawn)
    if not gram.size or gram.diagonal().max() <= _REDUNDANT:
        return drawn[:0], np.empty((0, 0))
    least = max(_REDUNDANT, 1000 * np.finfo(dtype).eps * gram.diagonal().max())
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=least, lower=True, overwrite_a=True)
    return drawn[order[:rank] - 1], np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0])
