"""Which of a sample's rows carry a kernel section in a thinned model."""

import numpy as np

from polymargin import bases, kernels
from polymargin.arrays import Array, Matrix
from polymargin.bases import thinned
from polymargin.sample import Sample

# A row that does not pull on a fit is drawn as if it had this share of the mean pull.
_LEAST_PULL = 0.2


class Representers:
    def __init__(self, selection: str, seed: int) -> None:
        self.selection, self.seed = selection, seed
        self._drawn: dict[int, Array] = {}
        self._ranked: Array | None = None

    def rank(self, sample: Sample, pulls: Array, is_allowed: Array) -> None:
        """From now on "auto" draws rows by how hard they pull on a fit: mostly near its borders."""
        luck = np.random.default_rng(self.seed).exponential(size=len(pulls))
        order = np.argsort(luck / (pulls + _LEAST_PULL * pulls.mean() + 1e-300))
        order = order[is_allowed[order]]
        self._ranked = order[np.sort(np.unique(sample.points[order], return_index=True)[1])]

    def pick(self, size: int, kernel: kernels.Kernel, X: Matrix, sample: Sample) -> Array:
        if self.selection == "greedy":
            return thinned.greedy(bases.build(kernel, X, 0), size)
        if self.selection == "auto" and self._ranked is not None:
            return self._ranked[:size]
        if size not in self._drawn:  # These do not depend on the kernel.
            _, distinct, points = np.unique(sample.points, return_index=True, return_inverse=True)
            shuffled = np.random.default_rng(self.seed).permutation(distinct)
            weights = np.bincount(points, sample.weights())[points]
            is_random = self.selection == "random"
            self._drawn[size] = (
                shuffled[:size] if is_random else thinned.clustered(X, weights, shuffled, size)
            )
        return self._drawn[size]
