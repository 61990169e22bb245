"""Sparse rows made of *runs*, each of four neighbouring raw columns: one cubic's B-splines.

A row's products then cost the same however many knots there are, and each is one short vector.
Functions and matrices come in stacks, with one for each output or pair of outputs.
"""

from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.simd import add_scaled, load_four, store
from polymargin.compiling import compiled

RUN = 4
_TILE = 256  # Rows that stay in the cache while each of their runs takes its turn.
_MANY_LINES = 10  # Of weights: from five classes up.


class Runs(NamedTuple):
    """Some rows."""

    starts: Array  # By row and run: its first raw column.
    values: Array  # By row, run and place in it.
    width: int  # Of the raw columns, with room for the last run's overhang.

    def matvec(self, coef: Array) -> Array:
        """rows @ coef′."""
        out = np.empty((len(coef), len(self.starts)))
        _matvec(self.starts, self.values, np.ascontiguousarray(coef), out)
        return out.T

    def rmatvec(self, slopes: Array) -> Array:
        """slopes′ @ rows."""
        out = np.zeros((slopes.shape[1], self.width))
        _rmatvec(self.starts, self.values, np.ascontiguousarray(slopes.T), out)
        return out

    def half_grams(self, weights: Array) -> Array:
        """For each line of weights, a U such that U + U′ = rows′ @ diag(weights) @ rows."""
        # A factor's run is three quarters zeros.
        if len(weights) >= _MANY_LINES and np.count_nonzero(self.values) < self.values.size / 2:
            cells = np.zeros((self.width, self.width, len(weights)))
            _half_grams_together(self.starts, self.values, np.ascontiguousarray(weights.T), cells)
            return cells.transpose(2, 0, 1)
        out = np.zeros((len(weights), self.width, self.width))
        _half_grams(self.starts, self.values, np.ascontiguousarray(weights), out)
        return out

    def forms(self, matrices: Array) -> Array:
        """row @ matrix @ row, for each symmetric matrix and each row."""
        out = np.zeros((len(matrices), len(self.starts)))
        _forms(self.starts, self.values, np.ascontiguousarray(matrices), np.zeros(RUN), out)
        return out


def splines(breaks: Array, table: Array, units: Array) -> tuple[Array, Array]:
    """The run of B-splines at each value, from their polynomials on each interval."""
    starts, values = np.empty(len(units), np.int32), np.empty((len(units), RUN))
    _splines(breaks, table, np.ascontiguousarray(units), starts, values)
    return starts, values


@compiled
def _splines(breaks: Array, table: Array, units: Array, starts: Array, values: Array) -> None:
    for first in range(0, len(units), _TILE):
        own, lows = units[first : first + _TILE], starts[first : first + _TILE]
        # Binary searches in step with each other, so that none waits on its last comparison.
        lows[:], length = 0, len(breaks)
        while length > 1:
            half = length // 2
            for i in range(len(own)):
                lows[i] += half * (breaks[np.uint32(lows[i] + half)] <= own[i])
            length -= half
        for i in range(len(own)):
            low = np.uint32(lows[i])
            cell, step = RUN * RUN * (low + (breaks[low] <= own[i])), own[i] - breaks[low]
            total = load_four(table, cell + 3 * RUN)
            for power in range(2, -1, -1):
                total = add_scaled(load_four(table, cell + power * RUN), step, total)
            store(values, RUN * (first + i), total)
            lows[i] = min(low, len(breaks) - 2)


@compiled
def _matvec(starts: Array, values: Array, coef: Array, out: Array) -> None:
    for c in range(len(coef)):
        for i in range(len(starts)):
            total = 0.0
            for r in range(starts.shape[1]):
                part, start = 0.0, np.uint32(starts[i, r])
                for a in range(RUN):
                    part += values[i, r, a] * coef[c, start + np.uint32(a)]
                total += part
            out[c, i] = total


@compiled
def _rmatvec(starts: Array, values: Array, slopes: Array, out: Array) -> None:
    n_rows, n_runs = starts.shape
    for c in range(len(slopes)):
        for i in range(n_rows):
            for r in range(n_runs):
                cell = c * out.shape[1] + starts[i, r]
                run = load_four(values, RUN * (i * n_runs + r))
                store(out, cell, add_scaled(load_four(out, cell), slopes[c, i], run))


@compiled
def _half_grams(starts: Array, values: Array, weights: Array, out: Array) -> None:
    (n_rows, n_runs), width = starts.shape, out.shape[1]
    for first in range(0, n_rows, _TILE):
        for c in range(len(weights)):
            for r in range(n_runs):
                for i in range(first, min(first + _TILE, n_rows)):
                    line, weight, share = (c * width + starts[i, r]) * width, weights[c, i], 0.5
                    own = values[i, r, 0], values[i, r, 1], values[i, r, 2], values[i, r, 3]
                    for s in range(r, n_runs):
                        run, cell = load_four(values, RUN * (i * n_runs + s)), line + starts[i, s]
                        for a in range(RUN):
                            total = load_four(out, cell + a * width)
                            scalar = share * weight * own[a]
                            store(out, cell + a * width, add_scaled(total, scalar, run))
                        share = 1.0


@compiled
def _half_grams_together(starts: Array, values: Array, weights: Array, out: Array) -> None:
    """With the lines of weights on the last axis, a zero in a run is skipped for all at once."""
    n_rows, n_runs = starts.shape
    for first in range(0, n_rows, _TILE):
        for r in range(n_runs):
            for s in range(r, n_runs):
                share = 0.5 if s == r else 1.0
                for i in range(first, min(first + _TILE, n_rows)):
                    for a in range(RUN):
                        for b in range(RUN if values[i, r, a] else 0):
                            product = share * values[i, r, a] * values[i, s, b]
                            j, k = np.uint32(starts[i, r] + a), np.uint32(starts[i, s] + b)
                            for c in range(weights.shape[1] if product else 0):
                                out[j, k, c] += product * weights[i, c]


@compiled
def _forms(starts: Array, values: Array, matrices: Array, spare: Array, out: Array) -> None:
    (n_rows, n_runs), width = starts.shape, matrices.shape[1]
    zero = load_four(spare, 0)
    for first in range(0, n_rows, _TILE):
        for c in range(len(matrices)):
            for r in range(n_runs):
                for i in range(first, min(first + _TILE, n_rows)):
                    total, share = zero, 1.0
                    for s in range(r, -1, -1):
                        cell, part = (c * width + starts[i, s]) * width + starts[i, r], zero
                        for a in range(RUN):
                            line = load_four(matrices, cell + a * width)
                            part = add_scaled(part, values[i, s, a], line)
                        total, share = add_scaled(total, share, part), 2.0
                    store(spare, 0, total)
                    for a in range(RUN):
                        out[c, i] += values[i, r, a] * spare[a]
