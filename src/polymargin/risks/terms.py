"""The risks of large-margin classifiers: sums, or the largest, of losses of single margins."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, final

import numpy as np

from polymargin import losses
from polymargin.arrays import Array
from polymargin.risks import probabilities
from polymargin.risks.base import Curvature, Expansion, Risk, Rounding, by_row, row_sums
from polymargin.risks.hinges import Hinges

# A blunter maximum would be wrong by more than a whole margin.
_LEAST_CHOOSINESS = 1.0


class Layer(NamedTuple):
    """The terms weight[y, j] · loss(sign[y, j] · m_j). A sign of zero is no term."""

    loss: losses.Loss
    sign: Array
    weight: Array
    own_share: float = 0.0  # With two classes: how much of it stands for the own-class term.


class _Tangent(NamedTuple):
    """A loss touched at `point`, and the curvature of its rounding."""

    point: Array
    value: Array
    slope: Array
    curvature: Array


def _touch(loss: losses.Loss, margin: Array, anchor: Array | float, sharpness: float) -> _Tangent:
    """The tangent that has the slope of the rounded loss, its Moreau envelope, at `margin`."""
    if not loss.has_kink:
        return _Tangent(margin, *loss.derivatives(margin))
    shifted = margin + anchor / sharpness
    point = loss.prox(shifted, 1 / sharpness)
    slope, exact, bend = sharpness * (shifted - point), loss.slope(point), loss.curvature(point)
    is_on_kink = np.abs(slope - exact) > 1e-6 * np.abs(slope) + 1e-14 * sharpness
    curvature = np.where(is_on_kink, sharpness, sharpness * bend / (sharpness + bend))
    return _Tangent(point, loss.value(point), np.where(is_on_kink, slope, exact), curvature)


@final
class TermSum(Risk):
    """The sum of the layers' terms. If `is_relative`, they see m_j − m_y in place of m_j."""

    def __init__(
        self, layers: list[Layer], *, is_relative: bool = False, classes: Array | None = None
    ) -> None:
        """`classes` is each label's, if the tables have more lines than there are classes."""
        self.layers, self.is_relative = layers, is_relative
        self._classes = np.arange(len(layers[0].sign)) if classes is None else classes
        self.n_margins = layers[0].sign.shape[1]
        kinds = {type(layer.loss) for layer in layers}
        self.has_kink = any(layer.loss.has_kink for layer in layers)
        self.is_likelihood = self.n_margins == 1 and kinds == {losses.Logistic}
        self.is_quadratic = kinds == {losses.LeastSquares}

    def pivots(self, labels: Array) -> Array | None:
        """What each row's margins are measured from."""
        return by_row(np.eye(self.n_margins), self._classes[labels]) if self.is_relative else None

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        curvature = Curvature(np.zeros_like(margins), self.pivots(labels))
        margins, slopes = curvature.relative(margins), np.zeros_like(margins)
        values, slack, travel = np.zeros((3, len(margins)))
        multipliers = []
        for index, layer in enumerate(self.layers):
            sign, weight = by_row(layer.sign, labels), by_row(layer.weight, labels)
            u, anchor = sign * margins, rounding.anchors[index] if rounding.anchors else 0.0
            tangent = _touch(layer.loss, u, anchor, rounding.sharpness)
            value = tangent.value
            if layer.loss.has_kink:
                value, distance = layer.loss.value(u), u - tangent.point
                slack += np.sum(weight * (value - tangent.value - tangent.slope * distance), axis=1)
                travel += rounding.sharpness / 2 * np.sum(weight * distance**2, axis=1)
            values += np.sum(weight * value, axis=1)
            slopes += sign * weight * tangent.slope
            curvature.weights[:] += weight * tangent.curvature
            multipliers.append(tangent.slope)
        gradient = curvature.combine(slopes)
        return Expansion(values, gradient, curvature, slack, travel, tuple(multipliers))

    def shortfalls(self, margins: Array, labels: Array) -> Iterator[tuple[Array, Array]]:
        """For each layer of hinges, how far its terms fall short, and their weights."""
        margins = Curvature(margins, self.pivots(labels)).relative(margins)
        for loss, sign, weight, _ in self.layers:
            assert isinstance(loss, losses.Hinge)
            yield loss.aim - by_row(sign, labels) * margins, by_row(weight, labels)

    @cached_property
    def hinges(self) -> Hinges | None:
        aims = [layer.loss.aim for layer in self.layers if isinstance(layer.loss, losses.Hinge)]
        if len(aims) < len(self.layers):
            return None
        signs = np.stack([layer.sign for layer in self.layers], axis=2)
        weights = np.stack([layer.weight for layer in self.layers], axis=2)
        labels, margins, layers = cells = np.nonzero(signs)
        base, is_up = (
            self._classes[labels] if self.is_relative else self.n_margins,
            signs[cells] > 0,
        )
        columns = np.where(is_up, margins, base), np.where(is_up, base, margins)
        table = *columns, np.array(aims)[layers], weights[cells]
        plus, minus, target, weight = (column.reshape(len(signs), -1) for column in table)
        return Hinges(plus, minus, target, weight, self.n_margins)

    @property
    def has_probabilities(self) -> bool:
        return self.robust is None and all(
            probabilities.is_identified_by(layer.loss, self.n_margins) for layer in self.layers
        )

    def log_odds(self, margins: Array) -> Array:
        if self.is_relative:
            return probabilities.log_odds(
                probabilities.pairwise(self.layers[0].loss, margins), margins
            )
        return probabilities.log_odds(
            probabilities.absolute([layer[:3] for layer in self.layers], margins), margins
        )


@final
class LargestTerm(Risk):
    """l(m_y − max_{j≠y} m_j). The maximum has kinks of its own, whatever the loss."""

    has_kink = True

    def __init__(self, terms: TermSum) -> None:
        self.terms, self.loss, self.n_margins = terms, terms.layers[0].loss, terms.n_margins

    @cached_property
    def hinges(self) -> Hinges | None:
        return self.terms.hinges and replace(self.terms.hinges, largest_only=True)

    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion:
        own, sharpness = by_row(np.eye(self.n_margins), labels), rounding.sharpness
        anchor, anchored_blame = rounding.anchors or (0.0, (1 - own) / (self.n_margins - 1))
        choosiness = max(sharpness, _LEAST_CHOOSINESS)
        leads = row_sums(own * margins) - margins
        rival_leads = np.where(own > 0, np.inf, leads)
        least = rival_leads.min(axis=1, keepdims=True)
        # The rounded minimum spreads the blame over the closest rivals.
        blame = _nearest_distribution(anchored_blame - choosiness * (rival_leads - least))
        blamed_lead = row_sums(blame * leads)
        shift = row_sums((blame - anchored_blame) ** 2) / (2 * choosiness)
        tangent = _touch(self.loss, blamed_lead + shift, anchor, sharpness)

        values = self.loss.value(least)
        slack = values - tangent.value - tangent.slope * (blamed_lead - tangent.point)
        travel = sharpness / 2 * (blamed_lead + shift - tangent.point) ** 2
        travel += np.abs(tangent.slope) * shift
        is_blamed, direction = blame > 0, own - blame
        n_blamed = row_sums(is_blamed)
        stiffness = choosiness * np.maximum(-tangent.slope, 0) + 1e-6 * tangent.curvature
        lean = np.sqrt(tangent.curvature / np.maximum(stiffness * n_blamed, 1e-300))
        curvature = Curvature(stiffness * is_blamed, is_blamed / n_blamed + lean * direction)
        sums = np.abs(slack[:, 0]), travel[:, 0]
        return Expansion(
            values[:, 0], tangent.slope * direction, curvature, *sums, (tangent.slope, blame)
        )


def _nearest_distribution(points: Array) -> Array:
    """Each line's projection onto the probability simplex."""
    is_kept = points > points.max(axis=1, keepdims=True) - 1
    while True:
        level = (row_sums(np.where(is_kept, points, 0)) - 1) / row_sums(is_kept)
        if not (is_kept & (points <= level)).any():
            return np.maximum(points - level, 0)
        is_kept &= points > level
