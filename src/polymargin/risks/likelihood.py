"""The multinomial and normal likelihoods. The Bernoulli one is the binary logistic loss."""

from typing import final

import numpy as np

from polymargin.arrays import Array
from polymargin.risks.base import Curvature, Expansion, Risk, Rounding, row_sums


@final
class Multinomial(Risk):
    """log Σ e^m − m_y. The margins sum to zero, or that of a `reference` class is zero."""

    is_likelihood = True

    def __init__(self, n_classes: int, reference: int | None = None) -> None:
        self.n_margins = n_classes
        if reference is not None:
            self.code, self.norm_ratio = np.delete(np.eye(n_classes), reference, axis=1), 1.0

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        classes = np.arange(self.n_margins, dtype=np.int16)[:, None]
        margins = margins - margins.max(axis=1, keepdims=True)
        # This finds each row's likeliest class several times faster than argmax does.
        own, top = (classes == labels).T, (classes == (classes * (margins.T == 0)).max(axis=0)).T
        others = np.exp(margins) - top
        rest = row_sums(others)
        others /= 1 + rest
        # diag(P) − PP′ has rank k − 1, and about this pivot the likeliest class needs no term.
        root = (1 + rest) ** -0.5
        pivots = others / (1 + root) + top * root
        gradient = others + np.subtract(top, own, dtype=np.int8) - top * (rest / (1 + rest))
        values = np.log1p(rest) - row_sums(own * margins)
        return Expansion(values[:, 0], gradient, Curvature(others, pivots))


@final
class SquaredError(Risk):
    """(y − f)², where the labels are the numbers y."""

    n_margins = 1
    is_quadratic = True

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        errors = margins - labels[:, None]
        return Expansion(errors[:, 0] ** 2, 2 * errors, Curvature(np.full_like(errors, 2.0)))
