"""The loss at some coefficients, and the search for a better place along a line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from polymargin.arrays import Array
from polymargin.charges import Charges
from polymargin.risks import Curvature


@dataclass(frozen=True)
class Point:
    """The mean loss at some coefficients: those of the features, and then of the null space."""

    coef: Array
    value: float
    slack: float
    travel: float
    gradient: Array

    @property
    def rounded(self) -> float:
        """The value with its kinks rounded, to which the gradient belongs."""
        return self.value - self.slack - self.travel


class ByRow(NamedTuple):
    """What is kept of a block of rows. Slopes and curvatures carry the rows' shares."""

    slopes: Array | None  # If the working set lacks any column.
    curvature: Curvature
    multipliers: tuple[Array, ...]


@dataclass(frozen=True)
class Visit(Point):
    """A point, with what its rows gave."""

    blocks: Sequence[ByRow]
    stride: int  # Between the rows whose curvature it keeps.

    @property
    def slopes(self) -> Array:
        return _joined([block.slopes for block in self.blocks])

    @property
    def curvature(self) -> Curvature:
        weights, pivots = zip(*(block.curvature for block in self.blocks), strict=True)
        return Curvature(_joined(weights), None if pivots[0] is None else _joined(pivots))

    @property
    def multipliers(self) -> tuple[Array, ...]:
        return tuple(map(_joined, zip(*(block.multipliers for block in self.blocks), strict=True)))


def _joined(parts: Sequence) -> Array:
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))


Place = TypeVar("Place", bound=Point)


def search(
    start: Place,
    target: Array,
    rise: float,
    charges: Charges,
    alpha: float,
    at: Callable[[Array], Place],
) -> tuple[Place, float, float]:
    """About the minimum on the way to `target`, how far along that is, and the first slope.

    A tangent of the penalty lies below its chord, so the chord, with its `rise`, stands in.
    """
    step, point = target - start.coef, start

    def derivative_at(point: Place) -> float:
        own = charges.derivative(point.coef, step, alpha) if charges.is_curved else rise
        return float(np.vdot(point.gradient, step)) + own

    def merit(point: Place) -> float:
        return point.rounded + charges.value(point.coef, alpha)

    if not (slope := derivative_at(start)) < 0:
        return start, 0.0, 0.0
    low, high, length = (0.0, slope), (1.0, np.inf), 1.0
    for _ in range(20):
        point = at(target if length == 1 else start.coef + length * step)
        derivative = derivative_at(point)
        if derivative <= 0 and (length == 1 or derivative >= 0.3 * slope):
            break
        ceiling = 1e-13 * abs(start.rounded) + 0.2 * length * slope
        if 0 < derivative <= -0.3 * slope and merit(point) <= merit(start) + ceiling:
            break
        low, high = ((length, derivative), high) if derivative < 0 else (low, (length, derivative))
        length = low[0] + (high[0] - low[0]) * np.clip(low[1] / (low[1] - high[1]), 0.2, 0.7)
    return point, length, slope
