"""The multinomial and normal likelihoods. The Bernoulli one is the binary logistic loss."""

from typing import final

import numpy as np

from polymargin.arrays import Array
from polymargin.risks.base import Curvature, Expansion, Risk, Rounding


@final
class Multinomial(Risk):
    """log Σ e^m − m_y. The margins sum to zero, or that of a `reference` class is zero."""

    is_likelihood = True

    def __init__(self, n_classes: int, reference: int | None = None) -> None:
        self.n_margins = n_classes
        if reference is not None:
            self.code, self.norm_ratio = np.delete(np.eye(n_classes), reference, axis=1), 1.0

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        # With a line for each class, every step is one long loop, and most are in place.
        others = np.subtract(margins.T, margins.max(axis=1), order="C")
        # This finds each row's likeliest class several times faster than argmax does.
        classes = np.arange(self.n_margins, dtype=np.int16)[:, None]
        likeliest = (classes * (others == 0)).max(axis=0).astype(np.intp)
        rows = np.arange(len(labels))
        own, top = labels * len(rows) + rows, likeliest * len(rows) + rows
        deficits = others.take(own)
        np.exp(others, out=others).put(top, 0)
        rest = others.sum(axis=0)
        best = 1 / (1 + rest)
        others *= best
        gradient = others.copy()
        gradient.put(top, best)
        gradient.put(own, np.where(own == top, -rest * best, others.take(own) - 1))
        # diag(P) − PP′ has rank k − 1, and about this pivot the likeliest class needs no term.
        root = np.sqrt(best)
        pivots = others * (1 / (1 + root))
        pivots.put(top, root)
        return Expansion(np.log1p(rest) - deficits, gradient.T, Curvature(others.T, pivots.T))


@final
class SquaredError(Risk):
    """(y − f)², where the labels are the numbers y."""

    n_margins = 1
    is_quadratic = True

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        errors = margins - labels[:, None]
        return Expansion(errors[:, 0] ** 2, 2 * errors, Curvature(np.full_like(errors, 2.0)))
