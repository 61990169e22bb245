"""A fitted function with its posterior: values and covariances at any rows."""

from dataclasses import dataclass

import numpy as np

from polymargin import threads
from polymargin.anova.design import Design
from polymargin.arrays import Array

_BATCH_CELLS = 2**19


@dataclass(frozen=True)
class Surface:
    """q functions on a design."""

    design: Design
    coef: Array
    covariance: Array
    variances: Array  # The prior's, by piece and function.

    def __call__(self, X: Array) -> Array:
        return self.design.values(X, self.coef)

    def component(self, index: int) -> "Surface":
        """One term on its own."""
        design = Design([self.design.terms[index]])
        span, q = self.design.spans[index], len(self.coef)
        kept = np.r_[0, span.start : span.stop]
        covariance = self.covariance.reshape(q, self.design.n_features, q, -1)[:, kept][..., kept]
        coef = self.coef[:, kept]
        coef[:, 0] = covariance[:, 0] = covariance[..., 0] = 0
        is_own = [span.start <= own.start < span.stop for _, own in self.design.pieces]
        return Surface(design, coef, covariance.reshape(coef.size, -1), self.variances[is_own])

    def covariances(self, X: Array, other: Array | None = None) -> Array:
        """Between the functions at each row and those at the same row of `other`, or itself."""
        step = max(_BATCH_CELLS // (self.coef.size * len(self.coef)), 16)

        def batch(start: int) -> Array:
            rows = slice(start, start + step)
            return self._covariances(X[rows], None if other is None else other[rows])

        return np.concatenate(threads.run(batch, range(0, len(X), step)))

    def _covariances(self, X: Array, other: Array | None) -> Array:
        (q, size), left = self.coef.shape, self.design.features(X)
        right, other = (left, X) if other is None else (self.design.features(other), other)
        halfway = (left @ self.covariance.reshape(q, size, -1)).reshape(q, len(X), q, size)
        blocks = np.einsum("aibj,ij->iab", halfway, right)
        for (piece, span), variances in zip(self.design.pieces, self.variances, strict=True):
            # What the features leave out of a piece is unseen by the data, so keeps its prior.
            whole = piece.kernel(*([v.units(rows) for v in piece.variables] for rows in (X, other)))
            rest = whole - np.einsum("ij,ij->i", left[:, span], right[:, span])
            rest[np.abs(rest) <= 1e-12 * np.abs(whole)] = 0
            blocks += rest[:, None, None] * np.diag(variances)
        return np.asarray(blocks)
