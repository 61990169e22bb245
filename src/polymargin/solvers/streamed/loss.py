"""The mean loss of all rows as a function of the coefficients, and its Hessian on a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.features import Features
from polymargin.blocks import LocalBlocks
from polymargin.risks import Curvature, Rounding
from polymargin.solvers.problem import Problem
from polymargin.solvers.proximal.points import Point
from polymargin.solvers.streamed.passes import Pass

_BLUNTEST = 2.0


@dataclass(frozen=True)
class Tally(Point):
    n_lossy: float  # The rows that have a slope.


class Loss:
    """The rows are the problem's `population` if it has one, and otherwise its own."""

    def __init__(self, problem: Problem, features: Features, code: Array, dtype: Any) -> None:
        self.problem, self.features, self.code, self.dtype = problem, features, code, dtype
        self.sample = problem.block(features.X)
        self._rows = problem.population or LocalBlocks(self.sample)
        self._total = problem.total or problem.weights.sum()
        self.n_rows = int(np.count_nonzero(problem.weights))
        self._growth = 1.0 if problem.population is None else self._total / problem.weights.sum()
        self.n_passes = 0

    @property
    def pass_work(self) -> float:
        """In multiply-adds."""
        per_row = (2 if self.dtype == np.float32 else 5) * self.features.reader.work + 500 * len(
            self.code
        )
        return float(self.n_rows * self._growth * per_row + 50 * self.features.mixing.size)

    def task(self, coef: Array, sharpness: float = 1.0) -> Pass:
        by_margin, reader, mixing = coef @ self.code.T, self.features.reader, self.features.mixing
        raw, free = mixing @ by_margin[: mixing.shape[1]], by_margin[mixing.shape[1] :]
        return Pass(self.problem.risk, reader, raw, free, sharpness, self.dtype, self._total)

    def at(self, coef: Array, sharpness: float) -> Tally:
        self.n_passes += 1
        sums, raw, free = self._rows.reduce(self.task(coef, sharpness))
        gradient = np.vstack([(self.code.T @ raw.T @ self.features.mixing).T, free @ self.code])
        value, slack, travel = sums[:3].tolist()
        return Tally(coef, value, slack, travel, gradient, sums[3])

    def margins(self, coef: Array, rows: Array | slice = slice(None)) -> Array:
        """Of the problem's own rows."""
        return np.asfortranarray(self.task(coef).margins(self.sample.take(rows)))

    def curvature(self, coef: Array, sharpness: float, count: int) -> tuple[Array, Curvature]:
        """About `count` of the problem's own rows, with curvatures that stand for all rows'.

        Kinks are widened so that as many terms lie on them among these rows as among all.
        """
        problem, rows = self.problem, np.flatnonzero(self.problem.weights)
        rows = rows[:: max(len(rows) // (count * (16 if problem.risk.has_kink else 1)), 1)]
        share = len(rows) / (self.n_rows * self._growth)
        rounding = Rounding(max(sharpness * share, min(sharpness, _BLUNTEST)))
        found = problem.risk.expand(self.margins(coef, rows), problem.labels[rows], rounding)
        bent = np.flatnonzero(found.curvature.weights.any(axis=1))
        stride = max(len(bent) // count, 1)
        weights, pivots = found.curvature.take(bent := bent[::stride])
        whole = self._growth * problem.weights.sum() / self._total
        shares = whole * stride * problem.weights[rows[bent]] / problem.weights[rows].sum()
        return rows[bent], Curvature(shares[:, None] * weights, pivots)
