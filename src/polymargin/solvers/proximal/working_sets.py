"""A linear model under any penalty: solve on a few columns, look at all, and repeat."""

from copy import copy
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.linear import LinearBasis
from polymargin.charges import Charges
from polymargin.risks import Rounding
from polymargin.solvers.problem import Problem, Settings
from polymargin.solvers.proximal.newton import BLUNT, Newton
from polymargin.solvers.proximal.restricted import Restricted

_FIRST_SIZE = 32
_FEW_COLUMNS = 64
_FLOAT32_TOL = 1e-5


class Coefficients(NamedTuple):
    """Those of some columns, and then of the null space. All others are zero."""

    columns: Array
    values: Array

    def on(self, columns: Array, width: int) -> Array:
        """The values, for other columns."""
        n_own = len(self.columns)
        lines = np.full(width, len(self.values))
        lines[self.columns] = np.arange(n_own)
        padded = np.concatenate([self.values, 0 * self.values[:1]])
        return np.concatenate([padded[lines[columns]], self.values[n_own:]])


class Fit:
    """The optimum at one alpha, from which it moves on to another."""

    def __init__(
        self, problem: Problem, basis: LinearBasis, charges: Charges, settings: Settings
    ) -> None:
        """It begins with every penalised coefficient at zero."""
        self.problem, self.basis, self.charges, self.settings = problem, basis, charges, settings
        self._is_free, self._width = charges.factors == 0, basis.X.shape[1]
        loss, rounding = self._restricted(self._is_free), Rounding(BLUNT)
        coef = np.zeros((len(loss.spreads), charges.coordinates.shape[1]))
        point = loss.at(coef, rounding)
        self.newton = Newton(loss, point, rounding, _typical_slope(problem), point.value or 1.0)
        self.alpha, self.gap = np.inf, self.newton.run(1.0, min(settings.tol, 1e-6), 200)
        self.pulls = self._look(exact=True)
        self._earlier: tuple[float, Coefficients] | None = None

    @property
    def coef(self) -> Coefficients:
        return Coefficients(self.newton.loss.columns, self.newton.point.coef)

    @property
    def objective(self) -> float:
        return self.newton.objective(self.alpha)

    def under(self, charges: Charges) -> "Fit":
        """A copy, with this penalty on the same groups."""
        twin = copy(self)
        twin.charges, twin.newton = charges, replace(self.newton, loss=copy(self.newton.loss))
        if charges is not self.charges:
            twin.newton.loss.charges = replace(self.newton.loss.charges, penalty=charges.penalty)
            twin._earlier = None
        return twin

    def move(self, coef: Coefficients, is_wanted: Array | None = None) -> None:
        """To these coefficients, on a working set that holds them and the wanted columns."""
        is_wanted = self._is_free.copy() if is_wanted is None else is_wanted | self._is_free
        is_wanted[coef.columns[coef.values[: len(coef.columns)].any(axis=1)]] = True
        loss = self.newton.loss = self._restricted(self.charges.whole_groups(is_wanted))
        self.newton.point = loss.at(coef.on(loss.columns, self._width), self.newton.rounding)

    def solve(self, alpha: float, tol: float, max_iter: int) -> None:
        rates = self.charges.rates[:, 0]
        kinks = np.maximum(self.charges.penalty.slope(0 * rates, alpha * rates), 1e-150)
        # The strong rule: pulls seldom grow faster than alpha falls.
        reach, guess = (
            max(2 - self.alpha / alpha, 0.8) if alpha < self.alpha else 0.95,
            self._guess(alpha),
        )
        self._earlier, self.alpha, self.newton.n_iter = (self.alpha, self.coef), alpha, 0
        shares = (self.pulls + 1e-140 * (kinks == 1e-150)) / kinks
        for number in count():
            is_wanted, is_complete = self._wanted(shares, reach, _FIRST_SIZE * 2**number)
            if is_wanted is not None:
                self.move(guess or self.coef, is_wanted)
            elif guess is not None:
                self.newton.point = self.newton.loss.at(guess.values, self.newton.rounding)
            self.gap = self.newton.run(alpha, tol if is_complete else max(tol, 1e-3), max_iter)
            self.pulls, reach, guess = self._look(exact=tol < _FLOAT32_TOL), 0.95, None
            shares = self.pulls / kinks
            outside = (self._outside(shares) - 1) / self.newton.leniency
            self.gap = max(self.gap, outside)
            if self.newton.n_iter >= max_iter or (
                outside <= tol and (is_complete or self.gap <= tol)
            ):
                return

    def _guess(self, alpha: float) -> Coefficients | None:
        """Where the path is heading, if it has come a like distance."""
        if self._earlier is None or not alpha < self.alpha < self._earlier[0] < np.inf:
            return None
        (columns, values), (before, earlier) = self.coef, self._earlier
        if (length := np.log(self.alpha / alpha) / np.log(before / self.alpha)) > 2:
            return None
        step = values - earlier.on(columns, self._width)
        if self.basis.X.shape[0] > 1000 * len(values):  # So the path is straight in alpha itself.
            length *= alpha / self.alpha
        ahead = values + length * step
        return Coefficients(columns, self.newton.loss.charges.stopped(values, ahead))

    def _outside(self, shares: Array) -> float:
        """The hardest pull from outside the working set, as a share of its kink."""
        shares = shares.copy()
        shares[self.coef.columns] = 0
        return float(shares.max())

    def _wanted(self, shares: Array, reach: float, spare: int) -> tuple[Array | None, bool]:
        """The columns for a new working set, if one is needed, and whether all violators fit."""
        if self._outside(shares) <= (1 + reach) / 2:
            return None, True
        most, cut = 2 * np.count_nonzero(self.coef.values.any(axis=1)) + spare, reach
        if len(pulling := shares[(shares > reach) & (shares < 1e9)]) > most:
            cut = np.partition(pulling, -most)[-most]
        return shares >= cut, cut <= 1

    def _restricted(self, is_wanted: Array) -> Restricted:
        order, n_wanted = self.charges.order, np.count_nonzero(is_wanted)
        # Picking out columns is not worth a copy if there are few, or most are wanted.
        is_narrow = (
            self._width <= min(_FEW_COLUMNS, self.basis.X.shape[0])
            and n_wanted > self._is_free.sum()
        )
        columns = order if is_narrow or n_wanted > 0.7 * self._width else order[is_wanted[order]]
        return Restricted(self.problem, self.basis, self.charges, columns, self.settings.max_memory)

    def _look(self, *, exact: bool) -> Array:
        """Each column's pull."""
        point, loss = self.newton.point, self.newton.loss
        if loss.is_whole:
            return self.charges.pulls(point.gradient[np.argsort(loss.columns)])
        slopes = np.concatenate(point.slopes) @ self.charges.coordinates
        gradient = self.basis.rmatvec(slopes, np.float64 if exact else np.float32)
        return self.charges.pulls(gradient).astype(np.float64, copy=False)


def _typical_slope(problem: Problem) -> float:
    """Of the loss at margins of zero, on an even sample of the rows."""
    rows = np.flatnonzero(problem.weights)
    rows = rows[:: len(rows) // 2000 + 1]
    zeros = np.zeros((len(rows), problem.risk.n_margins), order="F")
    slopes = problem.risk.expand(zeros, problem.labels[rows], Rounding(BLUNT)).gradient
    return (
        float(np.sqrt(np.average(np.mean(slopes**2, axis=1), weights=problem.weights[rows]))) or 1.0
    )
