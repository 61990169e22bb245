"""The mean loss as a function of a few columns' coefficients."""

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases import column_sets
from polymargin.bases.linear import LinearBasis
from polymargin.charges import Charges
from polymargin.risks import Curvature, Rounding
from polymargin.solvers.problem import Problem
from polymargin.solvers.proximal import bernoulli, modelling
from polymargin.solvers.proximal.points import ByRow, Visit

# A block's share of the value, slack, travel and gradient, and what is kept of its rows.
_Share = tuple[float, float, float, Array, ByRow]


class Restricted:
    """Coefficients are those of `columns`, and then of the problem's null space."""

    def __init__(
        self,
        problem: Problem,
        basis: LinearBasis,
        charges: Charges,
        columns: Array,
        max_memory: int,
    ) -> None:
        self.problem, self.columns = problem, columns
        self.X = column_sets.of(basis, columns, problem.null_space)
        self.charges = charges.on(columns, problem.null_space.shape[1])
        self.is_whole = len(columns) == basis.X.shape[1]
        self.modeller = modelling.quickest(self.X, problem.risk, charges.coordinates, max_memory)
        self._blocks = self.X.blocks(problem.risk.n_margins, self.modeller.stride)
        is_plain = isinstance(basis.X, np.ndarray) and problem.unpenalized is None
        self._is_bernoulli = is_plain and problem.risk.is_likelihood and problem.risk.n_margins == 1

    def at(self, coef: Array, rounding: Rounding) -> Visit:
        code = self.charges.coordinates
        by_margin = coef @ code.T
        share = self._bernoulli_share if self._is_bernoulli else self._share
        parts = threads.run(lambda rows: share(rows, by_margin, rounding), self._blocks)
        value, slack, travel, gradient, by_row = zip(*parts, strict=True)
        sums = sum(value), sum(slack), sum(travel), sum(gradient) @ code
        return Visit(coef, *sums, by_row, self.modeller.stride)

    def _share(self, rows: slice, coef: Array, rounding: Rounding) -> _Share:
        risk, shares = self.problem.risk, self.problem.shares[rows]
        anchored = Rounding(rounding.sharpness, tuple(a[rows] for a in rounding.anchors))
        found = risk.expand(self.X.times(coef, rows), self.problem.labels[rows], anchored)
        slopes, stride = shares[:, None] * found.gradient, self.modeller.stride
        weights, pivots = found.curvature.take(slice(None, None, stride))
        if stride > 1 and pivots is not None:
            pivots = pivots.copy(order="F")  # Let the other rows' go.
        by_row = ByRow(
            None if self.is_whole else slopes,
            Curvature((stride * shares[::stride])[:, None] * weights, pivots),
            found.multipliers if risk.has_kink else (),
        )
        terms = found.values, found.slack, found.travel
        value, slack, travel = (float(shares @ a) if np.ndim(a) else 0.0 for a in terms)
        return value, slack, travel, self.X.transposed_times(slopes, rows), by_row

    def _bernoulli_share(self, rows: slice, coef: Array, rounding: Rounding) -> _Share:
        X, shares, stride = self.X.own[rows], self.problem.signed_shares[rows], self.modeller.stride
        value, gradient, slopes, bends = bernoulli.expand(X, coef, shares)
        by_row = ByRow(None if self.is_whole else slopes, Curvature(stride * bends[::stride]), ())
        return value, 0.0, 0.0, gradient, by_row
