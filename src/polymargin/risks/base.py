"""What a solver or a tuning criterion may ask of a risk.

Arrays have a line for each row and a column for each margin. Two classes, and regression, have the
one margin f. Column-major arrays are faster, because sums over a few margins then vectorise.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polymargin.arrays import Array

if TYPE_CHECKING:
    from polymargin.risks.hinges import Hinges


def simplex(n_classes: int) -> Array:
    """W, whose k rows are the unit vertices of a regular simplex in k − 1 dimensions."""
    k = n_classes
    vertices = np.full((k, k - 1), -(1 + np.sqrt(k)) / (k - 1) ** 1.5)
    vertices[0] = 1 / np.sqrt(k - 1)
    vertices[1:] += np.sqrt(k / (k - 1)) * np.eye(k - 1)
    return vertices


def by_row(table: Array, labels: Array) -> Array:
    """table[labels], column-major."""
    return np.take(table.T, labels, axis=1).T


def row_sums(values: Array) -> Array:
    """The sum of each line, as a column."""
    return np.asarray(values.sum(axis=1, keepdims=True))


class Curvature(NamedTuple):
    """Each row's Hessian in its margins: Σ_j weights_j·(e_j − pivot)(e_j − pivot)′.

    Every risk's has this form, which takes k numbers, not k², to store and to apply.
    """

    weights: Array
    pivots: Array | None = None  # None is zero.

    def relative(self, moves: Array) -> Array:
        """(e_j − pivot)·move, for each j."""
        return moves if self.pivots is None else moves - row_sums(self.pivots * moves)

    def combine(self, amounts: Array) -> Array:
        """Σ_j amounts_j·(e_j − pivot)."""
        return amounts if self.pivots is None else amounts - self.pivots * row_sums(amounts)

    def times(self, moves: Array) -> Array:
        return self.combine(self.weights * self.relative(moves))

    def traces(self) -> Array:
        """What each j adds to the trace."""
        if self.pivots is None:
            return self.weights
        return self.weights * np.maximum(1 - 2 * self.pivots + row_sums(self.pivots**2), 0)

    def diagonals(self, code: Array) -> Array:
        """Of each row's Hessian in the coordinates of `code`."""
        diagonals = self.weights @ code**2
        if self.pivots is not None:
            centres = self.pivots @ code
            diagonals += centres * (centres * row_sums(self.weights) - 2 * self.weights @ code)
        return np.maximum(diagonals, 0)

    def take(self, rows: Array | slice) -> "Curvature":
        weights, pivots = (a if a is None else a.T[:, rows].T for a in self)
        return Curvature(weights, pivots)  # type: ignore[arg-type]

    def blocks(self, code: Array) -> Array:
        """The Hessians in the coordinates of `code`, of shape (n, q, q)."""
        weights, q = self.weights.T, code.shape[1]
        if q == len(code) == 1:
            return self.weights[:, :, None]
        # With the rows on the last axis, every step is one long loop.
        blocks = ((code.T[:, None] * code.T).reshape(q * q, -1) @ weights).reshape(q, q, -1)
        if self.pivots is not None:
            pivots = code.T @ self.pivots.T
            crossed = pivots[:, None] * (code.T @ weights - pivots * weights.sum(axis=0) / 2)
            blocks -= crossed + crossed.transpose(1, 0, 2)
        return np.asarray(blocks.transpose(2, 0, 1))


class Rounding(NamedTuple):
    """How kinks are rounded, for the method of multipliers.

    Each is spread over a width of 1/sharpness, placed so that the slope at the kink is its anchor.
    Once the anchors are the optimal multipliers, rounding no longer moves the optimum.
    """

    sharpness: float
    anchors: tuple[Array, ...] = ()  # Empty is zero.


class Expansion(NamedTuple):
    """A risk, with its kinks rounded, to second order."""

    values: Array  # Without rounding.
    gradient: Array
    curvature: Curvature
    slack: Array | float = 0.0  # How far the value lies above the tangent plane with that gradient.
    travel: Array | float = 0.0  # ‖multipliers − anchors‖² / (2·sharpness).
    multipliers: tuple[Array, ...] = ()


class Risk(ABC):
    """φ(m, y). The margins of a function with coordinates f are `code @ f`."""

    n_margins: int
    has_kink = False
    is_likelihood = False
    is_quadratic = False
    robust: "Risk | None" = None  # The true risk, if this is only its convex part.

    @cached_property
    def norm_ratio(self) -> float:
        """Σ‖m_j‖² over the ‖h‖² of the penalty."""
        return self.n_margins / max(self.n_margins - 1, 1)

    @cached_property
    def code(self) -> Array:
        """Orthonormal columns that span the possible margins: W, rescaled."""
        if self.n_margins == 1:
            return np.ones((1, 1))
        return simplex(self.n_margins) / np.sqrt(self.norm_ratio)

    @property
    def hinges(self) -> "Hinges | None":
        """The risk as a table of hinges, if it is nothing else."""
        return None

    def margins(self, f: Array) -> Array:
        return (self.code @ f.T).T

    def values(self, margins: Array, labels: Array) -> Array:
        """φ of each row."""
        return self.expand(margins, labels, Rounding(1.0)).values

    @abstractmethod
    def expand(self, margins: Array, labels: Array, rounding: Rounding) -> Expansion: ...

    @property
    def has_probabilities(self) -> bool:
        """Whether the margins that minimise the expected risk tell the classes' probabilities."""
        return False

    def log_odds(self, margins: Array) -> Array:
        """Log-probabilities up to a constant for each row, from a column for each class."""
        raise NotImplementedError
