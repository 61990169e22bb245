"""How many knots each term gets, and when it needs more."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from polymargin import memory
from polymargin.anova.design import Design
from polymargin.anova.terms import LandmarkTerm, Piece, TensorTerm, Term, n_pieces
from polymargin.anova.variables import Levels, Spline, Variable
from polymargin.arrays import Array

MOST_UNKNOWNS = 10_000
MOST_RAW = 2000  # A term with more raw columns takes landmarks instead.
# Beyond about this many unknowns, factorising takes longer than a pass over many rows.
_BUDGET = 600
_MOST_KNOTS, _MOST_TO_GROW = 300, 2000

Variables = tuple[Variable, ...]


def _n_splines(variables: Variables) -> int:
    return sum(isinstance(variable, Spline) for variable in variables)


def _n_cells(variables: Variables) -> int:
    return math.prod(v.n_levels for v in variables if isinstance(v, Levels))


def _limit(piece: Piece) -> float:
    """The share of its features that a piece may use before the lack of more holds it back."""
    is_smooth = [
        flag for variable, flag in zip(*piece, strict=True) if isinstance(variable, Spline)
    ]
    # More knots for an interaction's one-dimensional piece cost as much as for its whole surface.
    return np.inf if not any(is_smooth) else 0.7 if all(is_smooth) else 0.95


class Layout:
    """The terms that are in the model, and the knots on each axis of each."""

    def __init__(
        self,
        terms: Sequence[Variables],
        X: Array,
        distinct: Mapping[int, Array],
        n_basis: int | str,
        n_cases: float,
        q: int,
    ) -> None:
        self._X, self._distinct, self._n_basis, self._q = X, distinct, n_basis, q
        share = _BUDGET / (q * max(sum(_n_splines(term) > 0 for term in terms), 1))
        self._knots = {term: self._first(term, n_cases, share) for term in terms}
        self._built: dict[Variables, Term] = {}
        self._found: dict[Variables, Array] = {}

    def _first(self, term: Variables, n_cases: float, share: float) -> int:
        order = max(_n_splines(term), 1)
        if isinstance(self._n_basis, int):
            return max(
                self._n_basis if order == 1 else round((4 * self._n_basis) ** (1 / order)), 3
            )
        wanted = (
            min(2.2 * n_cases ** (1 / 4), 40)
            if order == 1
            else min(1.7 * n_cases**0.4, 200) ** (1 / order)
        )
        affordable = (share * (1 if order == 1 else 4) / _n_cells(term)) ** (1 / order)
        least = {1: 10 if share > 10 else 6, 2: 6 if share > 5 else 4, 3: 4}.get(order, 3)
        return max(round(min(wanted, affordable)), least)

    def design(self, max_memory: int) -> Design:
        self._check(sum(map(self._size, self._knots)) * self._q, max_memory)
        for term in self._knots.keys() - self._built.keys():
            self._built[term] = self._build(term)
        return Design([self._built[term] for term in self._knots])

    def _raw_size(self, term: Variables) -> int:
        splines = (v for v in term if isinstance(v, Spline))
        counts = (min(self._knots[term], len(self._distinct[v.column])) + 2 for v in splines)
        return _n_cells(term) * math.prod(counts)

    def _needs_landmarks(self, term: Variables) -> bool:
        return (self._n_basis == "all" and _n_splines(term) > 0) or self._raw_size(term) > MOST_RAW

    def _landmarks(self, term: Variables) -> Array:
        if term not in self._found:
            self._found[term] = self._find_landmarks(term)
        return self._found[term]

    def _find_landmarks(self, term: Variables) -> Array:
        columns = [variable.column for variable in term]
        rows = np.unique(self._X[:, columns], axis=0, return_index=True)[1]
        if self._n_basis == "all":
            return rows
        count = min(max(MOST_RAW // 4 // n_pieces(term), 4), len(rows))
        return rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]

    def _size(self, term: Variables) -> int:
        """A bound on its features."""
        if not self._needs_landmarks(term):
            return self._raw_size(term)
        return n_pieces(term) * len(self._landmarks(term))

    def _build(self, term: Variables) -> Term:
        if self._needs_landmarks(term):
            return LandmarkTerm.at(term, self._X[self._landmarks(term)])
        knots = self._knots[term]
        return TensorTerm(term, tuple(v.axis(self._distinct[v.column], knots) for v in term))

    def _check(self, n_unknowns: int, max_memory: int) -> None:
        remedy = "use fewer terms, levels or classes, or a smaller n_basis"
        if self._built:
            remedy = "set n_basis, so that the splines keep their knots and ask for no more"
        if n_unknowns > MOST_UNKNOWNS:
            raise ValueError(
                f"The model would have about {n_unknowns} coefficients, and the limit is "
                f"{MOST_UNKNOWNS}: {remedy}."
            )
        memory.require(100 * n_unknowns**2, max_memory, "The model's matrices", remedy)

    def drop(self, terms: Sequence[Term]) -> None:
        for term in terms:
            del self._knots[term.variables]

    def grow(self, design: Design, edf: Array) -> bool:
        """Give more knots to the terms that use most of theirs. Says whether any got more."""
        if self._n_basis != "auto" or edf.size > _MOST_TO_GROW:
            return False
        crowded = {
            piece.variables
            for piece, span in design.pieces
            if edf[:, span].mean(axis=1).max() > _limit(piece)
        }
        has_grown = False
        for term in crowded:
            knots, size = self._knots[term], self._raw_size(term)
            self._knots[term] = min(math.ceil(knots * 2 ** (1 / _n_splines(term))), _MOST_KNOTS)
            if size < self._raw_size(term) <= MOST_RAW // 2:
                del self._built[term]
                has_grown = True
            else:
                self._knots[term] = knots
        return has_grown
