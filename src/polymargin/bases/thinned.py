"""Thinned representers: functions that weigh the kernel's sections at a few rows only.

Orthonormal combinations of those sections are features, on which the problem is a linear one.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from polymargin import kernels, threads
from polymargin.arrays import Array, Matrix, slices
from polymargin.bases import computed
from polymargin.bases.features import Features, SectionReader

# A section this near the span of the others, as a share of the largest, adds only rounding.
REDUNDANT = 1e-11
# So many sections are factorised together, and the others join them a batch at a time.
LEADING, BATCH = 2000, 500
_LINES, _SPREAD_ROWS = 250, 1000


def sections(
    kernel: kernels.Kernel, X: Matrix, representers: Array, *, principal: bool
) -> Features:
    """Orthonormal combinations of the representers' sections, less the redundant ones.

    With `principal`, the leading ones lie along their principal axes. The others are what those
    leave over, which is small and hardly correlated, so only their spreads are measured.
    """
    leading = _together(kernel, X, representers[:LEADING])
    leading = leading.principal() if principal else leading
    if len(representers) <= LEADING:
        return leading
    span = Span(kernel, leading, len(representers))
    for start in range(LEADING, len(representers), BATCH):
        batch = representers[start : start + BATCH]
        known, gram = span.split(batch)
        order, _, inverse = pivoted(gram, span.floor)
        span.add(batch[order], known[order], inverse.T)
    values = span.at(np.arange(0, X.shape[0], X.shape[0] // _SPREAD_ROWS + 1))[:, leading.width :]
    spreads = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    return span.features(np.append(leading.spreads, spreads))


def _together(kernel: kernels.Kernel, X: Matrix, representers: Array) -> Features:
    if not isinstance(kernel, kernels.Gaussian | kernels.Precomputed):
        computed.check_laws(kernel, X)
    gram = _gram(kernel, X, representers)
    order, whitening = orthonormal_sections(gram, gram.diagonal().max())
    if not len(order):  # A kernel that is zero leaves one feature, which is zero too.
        order, whitening = np.zeros(1, np.intp), np.zeros((1, 1))
    kept = representers[order]
    return Features(X, SectionReader.of(kernel, X, kept), whitening, np.ones(len(kept)), kept)


def _gram(kernel: kernels.Kernel, X: Matrix, rows: Array) -> Array:
    return SectionReader.of(kernel, X, rows).block(X[rows], np.float64)


def orthonormal_sections(gram: Array, largest: float) -> tuple[Array, Array]:
    """The sections that are not redundant, and combinations of those that are orthonormal."""
    order, _, inverse = pivoted(gram, REDUNDANT * largest)
    return order, inverse.T


def pivoted(gram: Array, floor: float) -> tuple[Array, Array, Array]:
    """Cholesky's pivots while they exceed `floor`, their squared sizes, and the inverse factor."""
    if not gram.diagonal().max() > floor:
        return np.empty(0, np.intp), np.empty(0), np.empty((0, 0))
    factor, order, rank, _ = lapack.dpstrf(gram, tol=floor, lower=True)
    inverse = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0])
    return order[:rank] - 1, factor.diagonal()[:rank] ** 2, inverse


class Span:
    """Features that more sections can join, by Gram and Schmidt's method.

    A batch's features use no later section, so the mixing is triangular by batches.
    """

    def __init__(self, kernel: kernels.Kernel, first: Features, capacity: int) -> None:
        assert first.representers is not None
        self._kernel, self._first = kernel, first
        self.reader, self.rows = first.reader, first.representers
        self._mixing, self._batches = np.zeros((capacity, capacity)), [slice(0, first.width)]
        self._mixing[: first.width, : first.width] = first.mixing
        # Subtracting what is known leaves more rounding than one factorisation does.
        largest = _gram(kernel, first.X, self.rows[:BATCH]).diagonal().max()
        self.floor = 100 * REDUNDANT * (largest or 1.0)

    def features(self, spreads: Array) -> Features:
        mixing = self._mixing[: len(self.rows), : len(self.rows)]
        return replace(
            self._first, reader=self.reader, mixing=mixing, spreads=spreads, representers=self.rows
        )

    def at(self, rows: Array) -> Array:
        """The features of these rows."""
        found = np.empty((len(rows), len(self.rows)))

        def fill(lines: slice) -> None:
            values = self.reader.block(self._first.X[rows[lines]], np.float64)
            for batch in self._batches:
                found[lines, batch] = values[:, : batch.stop] @ self._mixing[: batch.stop, batch]

        threads.run(fill, slices(len(rows), _LINES))
        return found

    def split(self, rows: Array) -> tuple[Array, Array]:
        """These rows' features, and the Gram matrix of what their sections have besides."""
        known, gram = self.at(rows), _gram(self._kernel, self._first.X, rows)

        def subtract(lines: slice) -> None:
            gram[lines] -= known[lines] @ known.T

        threads.run(subtract, slices(len(rows), _LINES))
        return known, gram

    def add(self, rows: Array, known: Array, whitening: Array) -> Array:
        """Let sections join, given what whitens their `split`. Returns the new features' mixing."""
        before, batch = len(self.rows), slice(len(self.rows), len(self.rows) + len(rows))
        overlaps = -known.T @ whitening

        def fill(lines: slice) -> None:
            used = slice(next(b.start for b in self._batches if b.stop > lines.start), before)
            self._mixing[lines, batch] = self._mixing[lines, used] @ overlaps[used]

        threads.run(fill, slices(before, _LINES))
        self._mixing[batch, batch] = whitening
        self._batches.append(batch)
        self.rows = np.append(self.rows, rows)
        self.reader = SectionReader.of(self._kernel, self._first.X, self.rows)
        return self._mixing[: batch.stop, batch]
