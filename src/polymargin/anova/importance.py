"""Each term's importance, by Gu's Kullback–Leibler projection."""

import numpy as np

from polymargin.anova.design import Rows, in_blocks
from polymargin.anova.likelihood import Likelihood
from polymargin.anova.smoother import Smoother
from polymargin.anova.smoothing import Prior
from polymargin.anova.surface import Surface
from polymargin.arrays import Array
from polymargin.blocks import Block
from polymargin.risks import Expansion, Risk, Rounding
from polymargin.risks.base import row_sums

_PINNED = 1e12  # The precision, for each case, of a change that is not allowed.


class _Divergence(Risk):
    """From the fitted margins to `base` plus the given ones. A row's label is its number.

    A likelihood's divergence is how far its risk lies above its tangent, whatever the outcome.
    """

    def __init__(self, risk: Risk, fitted: Array) -> None:
        self.n_margins, self.code, self.is_quadratic = risk.n_margins, risk.code, risk.is_quadratic
        self._risk, self._fitted, self.base = risk, fitted, fitted
        self._tangent = risk.expand(fitted, np.zeros(len(fitted), int), Rounding(1.0))

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        margins, slopes = margins + self.base[labels], self._tangent.gradient[labels]
        there = self._risk.expand(margins, 0 * labels, rounding)
        tangent = (
            self._tangent.values[labels] + row_sums(slopes * (margins - self._fitted[labels]))[:, 0]
        )
        return there._replace(values=there.values - tangent, gradient=there.gradient - slopes)


def importances(surface: Surface, precisions: Array, risk: Risk, X: Array, weights: Array) -> Array:
    """The share of the model's divergence from a constant that is lost without each term.

    The term goes with the interactions that contain it. The others make up for it as far as they
    can, by changes that pay the model's own penalty, so that a term that is zero scores zero.
    """
    design, n_cases = surface.design, weights.sum()
    divergence = _Divergence(risk, risk.margins(surface(X)))
    blocks = in_blocks(Block(X, np.arange(len(X)), weights, range(len(X))))
    likelihood = Likelihood(Rows(design, blocks, len(X), 2**28), divergence, float(n_cases))
    smoother = Smoother(likelihood, 1e-3, 100, lambda _: None)

    def distance(is_gone: list[bool]) -> float:
        mask = np.repeat(is_gone, [span.stop - span.start for span in design.spans])
        kept = surface.coef * ~mask if not all(is_gone[1:]) else 0 * surface.coef
        divergence.base = risk.margins(design.values(X, kept))
        own = np.where(mask, _PINNED * n_cases, precisions + 1e-9 * n_cases).ravel()
        nothing = np.empty(0)
        prior = Prior(np.empty((0, len(own))), nothing, nothing > 0, nothing, nothing, own, own < 0)
        start = smoother.posterior(smoother.expand(np.zeros(len(own))), prior)
        best = smoother.refit(start, prior)
        return max(best.quadratic.at(best.coef), 0.0)

    whole = distance([False] + [True] * (len(design.terms) - 1))
    lost = [distance([other.contains(term) for other in design.terms]) for term in design.terms[1:]]
    return np.minimum(np.array(lost) / max(whole, 1e-12 * n_cases), 1.0)
