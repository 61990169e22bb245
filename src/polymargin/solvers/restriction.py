"""A problem without its rows of weight zero, which get their margins once it is solved."""

from dataclasses import replace
from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.bases import subset
from polymargin.bases.base import Basis
from polymargin.bases.linear import LinearBasis
from polymargin.risks import Rounding
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.space import Space

_MOST_COPIED_CELLS = 2**22


class Restriction:
    """`problem` and `basis` have only the rows with weight, or all if a copy would be too large."""

    def __init__(self, problem: Problem, basis: Basis, settings: Settings) -> None:
        self.problem, self.basis = self._whole, self._source = problem, basis
        self._rows = rows = np.flatnonzero(problem.weights)
        is_large = isinstance(basis, LinearBasis) and basis.X.size > _MOST_COPIED_CELLS
        self._is_whole = is_large or len(rows) == len(problem.weights)
        if not self._is_whole:
            fields = "labels", "weights", "unpenalized", "term_weights"
            self.problem = replace(problem, **{f: _on(rows, getattr(problem, f)) for f in fields})
            self.basis = subset.of(basis, rows, settings.max_memory)

    def space_like(self, space: Space) -> Space:
        return type(space)(self.problem, self.basis, space.settings)

    def narrowed(self, start: Solution | None) -> Solution | None:
        """A solution on all rows, as a start on these."""
        if start is None or self._is_whole:
            return start
        rows, support, coef = self._rows, start.support, start.coef
        if support is not None:
            is_kept = self._whole.weights[support] > 0
            support, coef = np.searchsorted(rows, support[is_kept]), coef[is_kept]
        margins, multipliers = _on(rows, start.margins), _on(rows, start.multipliers)
        return replace(start, support=support, coef=coef, margins=margins, multipliers=multipliers)

    def widened(self, solution: Solution) -> Solution:
        """A solution on these rows, for all."""
        if self._is_whole:
            return solution
        if solution.support is not None:
            solution = replace(solution, support=self._rows[solution.support])
        margins = self._margins(solution)
        return replace(solution, margins=margins, multipliers=self._multipliers(solution, margins))

    def _margins(self, solution: Solution) -> Array:
        whole, source = self._whole, self._source
        margins = np.asfortranarray(whole.null_space @ solution.free)
        if solution.support is None:
            assert isinstance(source, LinearBasis)
            margins += source.matvec(solution.coef)
        else:
            others = np.flatnonzero(whole.weights == 0)
            values = np.zeros((len(others), margins.shape[1]))
            is_rounded = source.float32_pays and _suits_float32(source, solution.coef)
            dtype = np.float32 if is_rounded else np.float64
            source.add_product(solution.support, solution.coef, values, dtype, others)
            margins[others] += values
        margins[self._rows] = solution.margins
        return margins

    def _multipliers(self, solution: Solution, margins: Array) -> Any:
        whole, found = self._whole, solution.multipliers
        if not isinstance(found, tuple):
            multipliers = np.zeros((len(margins), found.shape[1]))
            multipliers[self._rows] = found
            return multipliers
        if not whole.risk.has_kink:
            return ()
        anchors = whole.risk.expand(margins, whole.labels, Rounding(1.0)).multipliers
        for everywhere, here in zip(anchors, found, strict=False):
            everywhere[self._rows] = here
        return anchors


def _suits_float32(basis: Basis, coef: Array) -> bool:
    """Whether float32 gives margins well enough to score them."""
    return bool(basis.rounding.max() * np.linalg.norm(coef) < 3e-3)


def _on(rows: Array, by_row: Any) -> Any:
    if isinstance(by_row, tuple):
        return tuple(_on(rows, array) for array in by_row)
    return None if by_row is None else by_row.T[..., rows].T
