"""Which of a sample's rows carry a kernel section in a thinned model, if its labels have no say."""

import numpy as np

from polymargin import bases, kernels
from polymargin.arrays import Array, Matrix
from polymargin.bases import covering
from polymargin.sample import Sample


class Representers:
    def __init__(self, selection: str, seed: int) -> None:
        self.selection, self.seed = selection, seed
        self._drawn: dict[int, Array] = {}

    def pick(self, size: int, kernel: kernels.Kernel, X: Matrix, sample: Sample) -> Array:
        if self.selection == "greedy":
            return covering.greedy(bases.build(kernel, X, 0), size)
        if size not in self._drawn:  # These do not depend on the kernel.
            _, distinct, points = np.unique(sample.points, return_index=True, return_inverse=True)
            shuffled = np.random.default_rng(self.seed).permutation(distinct)
            weights = np.bincount(points, sample.weights())[points]
            is_random = self.selection == "random"
            self._drawn[size] = (
                shuffled[:size] if is_random else covering.clustered(X, weights, shuffled, size)
            )
        return self._drawn[size]
