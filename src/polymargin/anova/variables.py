"""A column as it enters a term: its map to [0, 1] or to levels, its kernel, and its local basis."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from polymargin import kernels, tables
from polymargin.anova import axes
from polymargin.anova.formula import Factor
from polymargin.anova.survey import Survey
from polymargin.arrays import Array
from polymargin.kernels import splines
from polymargin.scaling import Scaling

_MARGIN = 0.05  # A spline's domain is its range, widened by this share at each end.
# An outlier further than this many times the bulk's range would leave the bulk no knots or digits.
_REACH = 300


@dataclass(frozen=True)
class Variable(ABC):
    column: int
    name: str
    label: str

    has_line = False
    has_smooth = True

    @abstractmethod
    def units(self, X: Array) -> Array:
        """The column on the scale that the other methods take. The line is that minus ½."""

    @abstractmethod
    def kernel(self, first: Array, second: Array) -> Array:
        """The penalised part's, element by element."""

    @abstractmethod
    def axis(self, distinct: Array, n_knots: int) -> axes.Axis:
        """A local basis, given the column's sorted distinct values."""


@final
@dataclass(frozen=True)
class Line(Variable):
    """A straight effect, which is zero at the column's mean."""

    mean: float
    spread: float

    has_line, has_smooth = True, False

    def units(self, X: Array) -> Array:
        return (X[:, self.column] - self.mean) / self.spread + 0.5

    def kernel(self, first: Array, second: Array) -> Array:
        return 0 * first * second

    def axis(self, distinct: Array, n_knots: int) -> axes.Axis:
        return axes.Axis(np.ones((1, 1)), np.empty((1, 0)))


class Squeeze(NamedTuple):
    """The identity between two fences, and a gentler slope beyond each."""

    low: float
    high: float
    slope_below: float
    slope_above: float

    @classmethod
    def learn(cls, distinct: Array) -> "Squeeze | None":
        """One that brings the sorted values within twice `_REACH` of their bulk, if need be."""
        n_outer = -(-(len(distinct) - 1) // 10)
        first, last = distinct[n_outer], distinct[-1 - n_outer]
        reach = _REACH * (last - first)
        excess = np.array([first - distinct[0], distinct[-1] - last]) - reach
        if not 0 < reach < excess.max():
            return None
        return cls(first - reach, last + reach, *reach / np.maximum(excess, reach))

    def __call__(self, values: Array) -> Array:
        inside = np.clip(values, self.low, self.high)
        slopes = np.where(values < inside, self.slope_below, self.slope_above)
        return np.asarray(inside + slopes * (values - inside))


@final
@dataclass(frozen=True)
class Spline(Variable):
    low: float
    width: float
    is_periodic: bool
    squeeze: Squeeze | None = None

    @property
    def has_line(self) -> bool:  # type: ignore[override]
        return not self.is_periodic

    def units(self, X: Array) -> Array:
        return self._units(X[:, self.column])

    def _units(self, values: Array) -> Array:
        units = ((self.squeeze(values) if self.squeeze else values) - self.low) / self.width
        return units % 1 if self.is_periodic else units

    def kernel(self, first: Array, second: Array) -> Array:
        return (splines.periodic if self.is_periodic else splines.cubic)(first, second)

    def axis(self, distinct: Array, n_knots: int) -> axes.Axis:
        units = np.clip(self._units(distinct), 0, 1)
        if self.is_periodic or units[-1] - units[0] < 1e-8:
            units = np.sort(np.append(units, [0, 1]))
        # Values that differ only by rounding make one knot.
        units = units[np.diff(units, prepend=-1) > 1e-10]
        return axes.spline(axes.knots(units, n_knots), is_periodic=self.is_periodic)


@final
@dataclass(frozen=True)
class Levels(Variable):
    """A factor, whose cells are the positions of levels. An unseen one is NaN, with no effect."""

    n_levels: int
    is_ordered: bool

    def units(self, X: Array) -> Array:
        return X[:, self.column]

    def kernel(self, first: Array, second: Array) -> Array:
        kernel = kernels.Ordinal() if self.is_ordered else kernels.Nominal()
        return np.where(np.isnan(first + second), 0, kernel.between(first, second, self.n_levels))

    def axis(self, distinct: Array, n_knots: int) -> axes.Axis:
        positions = np.arange(self.n_levels, dtype=float)
        sizes, vectors = np.linalg.eigh(self.kernel(positions[:, None], positions))
        return axes.Axis(np.empty((self.n_levels, 0)), vectors[:, 1:] * np.sqrt(sizes[1:]))


def learn(factor: Factor, column: int, columns: tables.Columns, survey: Survey) -> Variable:
    """The variable that a factor of the formula stands for. The column must vary."""
    function, place = factor.function, (column, factor.name, factor.label)
    distinct, (X, _, weights, *_) = survey.distinct[column], survey.rows
    if (levels := columns.levels[column]) is not None:
        if function not in (None, "nominal", "ordinal"):
            raise ValueError(
                f"{function}({factor.name}) needs numbers, but that column is a factor."
            )
        if function == "ordinal" and column not in columns.ordered:
            raise ValueError(
                f"ordinal({factor.name}) needs an order: use numbers, or an ordered categorical."
            )
        is_typed_ordered = column in columns.ordered - columns.numeric_factors
        is_ordered = function == "ordinal" or (function is None and is_typed_ordered)
        # A missing level has no place in an order.
        return Levels(*place, len(levels), is_ordered and None not in levels)
    if function == "linear" or (function is None and len(distinct) == 2):
        moments = Scaling.learn(X, weights, np.array([column]), True, True, survey.moments)
        spread = np.ptp(distinct) / 2 if len(distinct) == 2 else 1 / (moments.factor[0] or 1)
        return Line(*place, moments.mean[0], spread)
    if function == "periodic":
        return Spline(*place, distinct[0], factor.option or splines.natural_period(distinct), True)
    squeeze = None if factor.option else Squeeze.learn(distinct)
    low, high = squeeze(distinct[[0, -1]]) if squeeze else distinct[[0, -1]]
    span = high - low
    low, high = factor.option or (low - _MARGIN * span, low + (1 + _MARGIN) * span)
    return Spline(*place, low, high - low, False, squeeze)
