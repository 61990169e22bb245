"""From a design and the user's alpha to a `Prior`, and back."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from polymargin.anova.design import Design
from polymargin.anova.smoothing import LEAST, Posterior, Prior
from polymargin.anova.terms import Piece
from polymargin.anova.variables import Levels, Line
from polymargin.arrays import Array

_FIRST_EDF = 3
_FEW_LEVELS, _FREE = 10, 9.0  # Such a factor keeps 9 parts in 10 of its effect.
_FLAT = 1e-12  # The ridge that lets a singular matrix be factorised, as a share of its diagonal.
# A logit's slope for one standard deviation of its column, known no better than this, is barely
# identified. It then gets a prior with the second as its standard deviation.
_LOST, _HELD = 1.5, 2.5


def first_prior(
    hessian: Array, members: Array, ridge: Array, given: Array, hints: Array, floors: Array
) -> Prior:
    """Variances that are not `given`, as NaN, are to be tuned from their hints if they have any."""
    is_flat = members.sum(axis=0) == 0
    explained = np.linalg.solve(
        hessian[np.ix_(is_flat, is_flat)] + np.diag(ridge[is_flat]), hessian[is_flat]
    )
    reach, start = np.empty(len(members)), hints.copy()
    for index, own in enumerate(members > 0):
        block = hessian[own][:, own]
        unshared = block - hessian[own][:, is_flat] @ explained[:, own]
        reach[index] = max(unshared.trace(), 1e-9 * block.trace(), 1e-100)
        if np.isnan(hints[index]) and np.isnan(given[index]):
            # A few degrees of freedom. An outlier takes the first, far ahead of the rest.
            sizes = np.linalg.eigvalsh(unshared)[-_FIRST_EDF:]
            start[index] = 1 / max(sizes[0], 1e-13 * reach[index])
    variances = np.where(np.isnan(given), np.maximum(start, np.expm1(floors) / reach), given)
    return Prior(members, variances, np.isnan(given), reach, floors, ridge * is_flat, is_flat)


def _floor(piece: Piece, n_functions: int) -> float:
    """The least t. A factor's main effect is not let vanish, for its intervals would go with it."""
    factor = piece.variables[0]
    if len(piece.variables) > 1 or not isinstance(factor, Levels):
        return LEAST
    # Many levels tell their own variance, and ordered ones need only keep their trend.
    n_free = factor.n_levels - 1 if factor.n_levels <= _FEW_LEVELS and not factor.is_ordered else 1
    return float(np.log1p(_FREE * n_free * n_functions))


class Groups:
    """The penalised pieces, each with one variance or with one for each function."""

    def __init__(self, design: Design, q: int, *, by_class: bool, shrinks_lines: bool) -> None:
        self.pieces = [(p, span) for p, span in design.pieces if shrinks_lines or not p.is_linear]
        self._shape = len(self.pieces), q if by_class else 1
        members = np.zeros((*self._shape, q, design.n_features))
        for index, (_, span) in enumerate(self.pieces):
            members[index, :, :, span] = np.eye(q)[:, :, None] if by_class else 1
        self._members, self._q = members.reshape(-1, q * design.n_features), q
        self._is_constant = np.tile(np.arange(design.n_features) == 0, q)
        floors = [
            LEAST if shrinks_lines else _floor(p, q // self._shape[1]) for p, _ in self.pieces
        ]
        self._floors = np.repeat(floors, self._shape[1])
        self._least_variances = np.zeros(design.n_features)
        for piece, span in design.pieces:  # So that a rare indicator is measured by its range.
            self._least_variances[span] = all(isinstance(v, Line) for v in piece.variables)

    def by_name(self, values: Array) -> dict[str, Array]:
        lines = values.reshape(self._shape)
        return {piece.name: line for (piece, _), line in zip(self.pieces, lines, strict=True)}

    def _flat(self, values: Mapping[str, Array]) -> Array:
        missing = np.full(self._shape[1], np.nan)
        lines = [np.ones_like(missing) * values.get(p.name, missing) for p, _ in self.pieces]
        return np.array(lines).ravel()

    def prior(
        self, hessian: Array, fixed: Mapping[str, Array], hints: Mapping[str, Array]
    ) -> Prior:
        """Given the Hessian at a constant function, and the variances that are known."""
        ridge = _FLAT * self.information(hessian) * hessian[0, 0]
        return first_prior(
            hessian, self._members, ridge, self._flat(fixed), self._flat(hints), self._floors
        )

    def information(self, hessian: Array) -> Array:
        """Each column's variance over the rows, or 1 if it has none."""
        first = hessian[: len(hessian) // self._q, : len(hessian) // self._q] / hessian[0, 0]
        variances = first.diagonal() - first[0] ** 2
        variances = np.where(variances > 1e-13 * first.diagonal(), variances, 1.0)
        return np.tile(np.maximum(variances, self._least_variances), self._q)

    def held(self, posterior: Posterior, column_variances: Array) -> Prior | None:
        """The prior with a weak hold on slopes that the data leave open, if there are any.

        That happens when columns repeat one another, separate the classes, or outnumber the rows.
        """
        prior, n_cases = posterior.prior, posterior.n_cases
        doubts, precision = self._widest(posterior) * column_variances, _HELD**-2
        is_lost = doubts > _LOST**2
        if n_cases is not None and np.count_nonzero(prior.is_flat) >= n_cases - 1:
            is_lost[:] = True
        elif n_cases is not None:  # Little noise can pin down nearly collinear slopes.
            is_lost, precision = doubts > 1e9 / n_cases, 1e-7 * n_cases
        if not (is_lost := is_lost & prior.is_flat & ~self._is_constant).any():
            return None
        own = np.where(is_lost, precision * column_variances, prior.own)
        return replace(prior, own=own, is_flat=prior.is_flat & ~is_lost)

    def _widest(self, posterior: Posterior) -> Array:
        """Each feature's greatest variance over mixtures of the functions.

        One function's own would depend on which class happens to be named first.
        """
        size = len(posterior.coef) // self._q
        blocks = np.einsum("ajbj->jab", posterior.inverse.reshape(self._q, size, self._q, size))
        return np.tile(np.linalg.eigvalsh(blocks)[:, -1], self._q)
