"""A term of the formula, split into *pieces*, and the features that span each.

Multiplying out Π(line + smooth) over a term's variables gives its pieces. A smooth piece's
features are orthonormal in its kernel's norm, so its penalty is the sum of squared coefficients.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple, final

import numpy as np

from polymargin.anova.axes import Axis
from polymargin.anova.runs import RUN
from polymargin.anova.variables import Line, Variable
from polymargin.arrays import Array
from polymargin.bases.thinned import orthonormal_sections


class Piece(NamedTuple):
    """A product with a line or a smooth part from each variable."""

    variables: tuple[Variable, ...]
    is_smooth: tuple[bool, ...]

    @property
    def name(self) -> str:
        return ":".join(
            variable.label
            if is_smooth or isinstance(variable, Line)
            else f"linear({variable.name})"
            for variable, is_smooth in zip(*self, strict=True)
        )

    @property
    def is_linear(self) -> bool:
        return not any(self.is_smooth)

    def kernel(self, first: list[Array], second: list[Array]) -> Array:
        """Element by element, given each variable's units."""
        factors = (
            variable.kernel(s, t) if is_smooth else (s - 0.5) * (t - 0.5)
            for variable, is_smooth, s, t in zip(*self, first, second, strict=True)
        )
        return np.asarray(math.prod(factors))


def pieces_of(variables: tuple[Variable, ...]) -> list[Piece]:
    choices = ([False] * v.has_line + [True] * v.has_smooth for v in variables)
    return [Piece(variables, choice) for choice in product(*choices)]


def n_pieces(variables: tuple[Variable, ...]) -> int:
    """How many `pieces_of` would give, which may be too many to list."""
    return math.prod(variable.has_line + variable.has_smooth for variable in variables)


@dataclass(frozen=True)
class Term(ABC):
    """With no variables, the constant."""

    variables: tuple[Variable, ...]

    @property
    def name(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def columns(self) -> list[int]:
        return [variable.column for variable in self.variables]

    def contains(self, other: "Term") -> bool:
        return other is self or set(other.columns) < set(self.columns)

    @cached_property
    def pieces(self) -> list[Piece]:
        return pieces_of(self.variables)

    def units(self, X: Array) -> list[Array]:
        return [variable.units(X) for variable in self.variables]

    @property
    @abstractmethod
    def ranks(self) -> list[int]:
        """How many features each piece has."""

    @property
    @abstractmethod
    def mixing(self) -> Array:
        """The features, as combinations of the raw columns."""

    @property
    @abstractmethod
    def n_runs(self) -> int: ...

    @abstractmethod
    def fill(self, X: Array, starts: Array, values: Array) -> None:
        """Write these rows' runs."""


@final
@dataclass(frozen=True)
class TensorTerm(Term):
    """Raw columns that are products of one local function from each axis."""

    axes: tuple[Axis, ...]

    @cached_property
    def _order(self) -> list[int]:
        """Splines come last, so that the last one's four values are neighbours."""
        return sorted(range(len(self.axes)), key=lambda index: self.axes[index].table is not None)

    @cached_property
    def _mixings(self) -> list[Array]:
        def parts(piece: Piece) -> list[Array]:
            return [
                (self.axes[i].line, self.axes[i].smooth)[piece.is_smooth[i]] for i in self._order
            ]

        return [reduce(np.kron, parts(piece) or [np.ones((1, 1))]) for piece in self.pieces]

    @cached_property
    def ranks(self) -> list[int]:
        return [mixing.shape[1] for mixing in self._mixings]

    @cached_property
    def mixing(self) -> Array:
        return np.hstack(self._mixings)

    @property
    def n_runs(self) -> int:
        return int(RUN ** max(sum(axis.table is not None for axis in self.axes) - 1, 0))

    def fill(self, X: Array, starts: Array, values: Array) -> None:
        if not self.axes:
            starts[:], values[:] = 0, np.eye(1, RUN)
            return
        *outer, last = self._order
        start, local = self.axes[last](self.variables[last].units(X))
        start, local, stride = start[:, None], local[:, None], self.axes[last].size
        for index in reversed(outer):  # Each of its local functions multiplies the runs so far.
            first, scales = self.axes[index](self.variables[index].units(X))
            places = stride * (first[:, None] + np.arange(scales.shape[1], dtype=np.int32))
            start = (places[:, :, None] + start[:, None]).reshape(len(X), -1)
            local = (scales[:, :, None, None] * local[:, None]).reshape(*start.shape, -1)
            stride *= self.axes[index].size
        starts[:], values[:, :, : local.shape[2]] = start, local
        if local.shape[2] < RUN:
            values[:, :, local.shape[2] :] = 0


@final
@dataclass(frozen=True)
class LandmarkTerm(Term):
    """Each piece's kernel sections at chosen rows. With all rows, the fit is the exact spline."""

    landmarks: tuple[Array, ...]  # By piece: a line of units for each variable.
    whitenings: tuple[Array, ...]

    @classmethod
    def at(cls, variables: tuple[Variable, ...], X: Array) -> "LandmarkTerm":
        units, landmarks, whitenings = np.array([v.units(X) for v in variables]), [], []
        for piece in pieces_of(variables):
            if piece.is_linear:  # Its section at 1½ is the product of the lines itself.
                places, whitening = np.full((len(variables), 1), 1.5), np.ones((1, 1))
            else:
                gram = piece.kernel(list(units[:, :, None]), list(units))
                order, whitening = orthonormal_sections(gram, gram.diagonal().max())
                places = units[:, order]
            landmarks.append(places)
            whitenings.append(whitening)
        return cls(variables, tuple(landmarks), tuple(whitenings))

    @cached_property
    def ranks(self) -> list[int]:
        return [len(whitening) for whitening in self.whitenings]

    @cached_property
    def mixing(self) -> Array:
        return np.eye(sum(self.ranks))

    @property
    def n_runs(self) -> int:
        return -(-sum(self.ranks) // RUN)

    def fill(self, X: Array, starts: Array, values: Array) -> None:
        units = [column[:, None] for column in self.units(X)]
        parts = zip(self.pieces, self.landmarks, self.whitenings, strict=True)
        features = [piece.kernel(units, list(places)) @ mix for piece, places, mix in parts]
        features.append(np.zeros((len(X), -sum(self.ranks) % RUN)))
        starts[:] = RUN * np.arange(self.n_runs)
        values[:] = np.hstack(features).reshape(values.shape)


CONSTANT = TensorTerm((), ())
