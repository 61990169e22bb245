"""A margin risk whose terms carry weights: the user's, and those that make a loss robust."""

from typing import NamedTuple

import numpy as np

from polymargin import losses
from polymargin.arrays import Array
from polymargin.risks.base import Curvature, Risk, by_row, row_sums
from polymargin.risks.terms import LargestTerm, Layer, TermSum


class Weighted(NamedTuple):
    """A convex risk, the labels that it is to be given, and factors for the rows' weights."""

    risk: Risk
    labels: Array
    factors: Array


class Terms:
    """The terms of a risk on some rows. Weights are by layer, row and term."""

    def __init__(self, risk: Risk, labels: Array, given: Array | None = None) -> None:
        """`given` has a weight for each row and class."""
        target = risk.robust or risk
        assert isinstance(target, TermSum | LargestTerm)
        self._risk, self._labels, self._is_largest = risk, labels, isinstance(target, LargestTerm)
        self._sum = target.terms if isinstance(target, LargestTerm) else target
        self._losses = [layer.loss for layer in self._sum.layers]
        self._signs = np.array([by_row(layer.sign, labels) for layer in self._sum.layers])
        self._fixed = np.array([by_row(layer.weight, labels) for layer in self._sum.layers])
        if self._is_largest:
            self._fixed = np.ones((1, len(labels), 1))
        if given is not None:
            self._fixed = self._fixed * (given if risk.n_margins > 1 else self._binary(given))
        rounds = [loss.most_rounds for loss in self._losses if isinstance(loss, losses.Robust)]
        self.most_rounds, self.ones = max(rounds, default=0), np.ones_like(self._fixed)

    def _binary(self, given: Array) -> Array:
        """Two classes have one margin, whose loss is part own-class term and part other-class."""
        own, other = (
            np.take_along_axis(given, c[:, None], 1) for c in (self._labels, 1 - self._labels)
        )
        return np.array(
            [layer.own_share * own + (1 - layer.own_share) * other for layer in self._sum.layers]
        )

    def _arguments(self, margins: Array) -> Array:
        relative = Curvature(margins, self._sum.pivots(self._labels)).relative(margins)
        if self._is_largest:
            return np.where(self._signs != 0, -relative, np.inf).min(axis=2, keepdims=True)
        return np.asarray(self._signs * relative)

    def weights(self, margins: Array) -> Array:
        """ψ′ of each term."""
        pairs = zip(self._losses, self._arguments(margins), strict=True)
        found = [
            loss.weight(u) if isinstance(loss, losses.Robust) else 1 + 0 * u for loss, u in pairs
        ]
        return np.where(self._fixed > 0, found, 1)

    def values(self, margins: Array, weights: Array | None = None) -> Array:
        """Each row's true loss or, given weights, its convex loss under them."""
        chosen = self._losses if weights is None else map(convex, self._losses)
        terms = self._fixed * [
            loss.value(u) for loss, u in zip(chosen, self._arguments(margins), strict=True)
        ]
        return np.asarray((terms if weights is None else terms * weights).sum(axis=(0, 2)))

    def kept(self, weights: Array) -> Array:
        """By row: the least weight of its terms."""
        return np.asarray(weights.min(axis=(0, 2)))

    def weighted(self, weights: Array) -> Weighted:
        tables = self._fixed * weights
        if self._is_largest:
            return Weighted(self._risk, self._labels, tables[0, :, 0])
        # Every row becomes a label of its own, with its own line in each table.
        layers = [
            Layer(convex(loss), np.ascontiguousarray(sign), np.ascontiguousarray(table))
            for loss, sign, table in zip(self._losses, self._signs, tables, strict=True)
        ]
        risk = TermSum(layers, is_relative=self._sum.is_relative, classes=self._labels)
        return Weighted(
            risk, np.arange(len(self._labels)), 1.0 * (row_sums(tables.sum(axis=0))[:, 0] > 0)
        )


def convex(loss: losses.Loss) -> losses.Loss:
    return loss.convex if isinstance(loss, losses.Robust) else loss


def fitted_for(target: TermSum | LargestTerm) -> Risk:
    """The risk that solvers see. If a loss is robust, that is its convex part, which names it."""
    terms = target.terms if isinstance(target, LargestTerm) else target
    if not any(isinstance(layer.loss, losses.Robust) for layer in terms.layers):
        return target
    plain = TermSum(
        [layer._replace(loss=convex(layer.loss)) for layer in terms.layers],
        is_relative=terms.is_relative,
    )
    risk = LargestTerm(plain) if isinstance(target, LargestTerm) else plain
    risk.robust, risk.is_likelihood, risk.is_quadratic = target, False, False
    return risk
