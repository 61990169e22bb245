"""A linear model under any penalty: solve on a few columns, look at all, and repeat."""

import math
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
_REACH = 0.95  # A column joins the working set if it pulls with this share of its kink.
_DOUBT = 0.4  # How wrong a forecast pull may be, as a share of the change in alpha.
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


class _Stop(NamedTuple):
    """Where the path was at some alpha."""

    alpha: float
    coef: Coefficients
    pulls: Array


class Fit:
    """The optimum at one alpha, from which it moves on to another."""

    def __init__(
        self, problem: Problem, basis: LinearBasis, charges: Charges, settings: Settings
    ) -> None:
        """It begins with every coefficient at zero."""
        self.problem, self.basis, self.charges, self.settings = problem, basis, charges, settings
        self._is_free, self._width = charges.factors == 0, basis.X.shape[1]
        loss, rounding = self._restricted(self._is_free), Rounding(BLUNT)
        point = loss.at(np.zeros((loss.X.shape[1], charges.coordinates.shape[1])), rounding)
        self.newton = Newton(loss, point, rounding, _typical_slope(problem), point.value or 1.0)
        self.alpha, self.gap, self.pulls = np.inf, np.inf, np.zeros(self._width)
        self._earlier: _Stop | None = None

    def solve_unpenalized(self) -> None:
        """At the start: fit what is free, and find how hard each column then pulls."""
        self.gap = self.newton.run(1.0, min(self.settings.tol, 1e-6), 200)
        self.pulls = self._look(exact=True)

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
        kinks = self.charges.penalty.slope(np.zeros(self._width), alpha * rates)
        guess, pulls, reach = self._forecast(alpha)
        self._earlier = _Stop(self.alpha, self.coef, self.pulls)
        self.alpha, self.newton.n_iter = alpha, 0
        shares = _shares(pulls, kinks)
        for number in count():
            is_wanted, is_complete = self._wanted(shares, reach, _FIRST_SIZE * 2**number)
            if is_wanted is not None:
                self.move(guess or self.coef, is_wanted)
            elif guess is not None:
                self.newton.point = self.newton.loss.at(guess.values, self.newton.rounding)
            self.gap = self.newton.run(alpha, tol if is_complete else max(tol, 1e-3), max_iter)
            self.pulls, reach, guess = self._look(exact=tol < _FLOAT32_TOL), _REACH, None
            shares = _shares(self.pulls, kinks)
            outside = (self._outside(shares) - 1) / self.newton.leniency
            self.gap = max(self.gap, outside)
            is_solved = outside <= tol and (is_complete or self.gap <= tol)
            if is_solved or self.newton.n_iter >= max_iter:
                return

    def _forecast(self, alpha: float) -> tuple[Coefficients | None, Array, float]:
        """The coefficients and pulls that the path is heading for, if it has come a like distance,
        and the share of its kink from which a pull may yet reach it."""
        if not alpha < self.alpha:
            return None, self.pulls, _REACH
        earlier, fall = self._earlier, self.alpha / alpha
        if earlier is None or not self.alpha * fall**0.5 < earlier.alpha < np.inf:
            # The strong rule: pulls seldom grow faster than alpha falls.
            return None, self.pulls, max(2 - fall, 0.8)
        straight = (self.alpha - alpha) / (earlier.alpha - self.alpha)
        columns, values = self.coef
        # Where classes separate, coefficients grow as the logarithm of alpha.
        is_tall = self.basis.X.shape[0] > 1000 * len(values)
        length = straight if is_tall else math.log(fall) / math.log(earlier.alpha / self.alpha)
        ahead = values + length * (values - earlier.coef.on(columns, self._width))
        guess = Coefficients(columns, self.newton.loss.charges.stopped(values, ahead))
        pulls = self.pulls + straight * (self.pulls - earlier.pulls)
        return guess, pulls, max(1 - _DOUBT * (fall - 1), 0.8)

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
        if len(pulling := shares[(shares > reach) & (shares < np.inf)]) > most:
            cut = np.partition(pulling, -most)[-most]
        return shares >= cut, cut <= 1

    def _restricted(self, is_wanted: Array) -> Restricted:
        order, n_wanted = self.charges.order, np.count_nonzero(is_wanted)
        # Picking out columns is not worth a copy if there are few, or most are wanted.
        is_narrow = self._width <= min(_FEW_COLUMNS, self.basis.X.shape[0])
        takes_all = n_wanted > (self._is_free.sum() if is_narrow else 0.7 * self._width)
        columns = order if takes_all else order[is_wanted[order]]
        return Restricted(self.problem, self.basis, self.charges, columns, self.settings.max_memory)

    def _look(self, *, exact: bool) -> Array:
        """Each column's pull."""
        point, loss = self.newton.point, self.newton.loss
        if loss.is_whole:
            return self.charges.pulls(point.gradient[np.argsort(loss.columns)])
        slopes = point.slopes @ self.charges.coordinates
        scale = np.abs(slopes).max() or 1.0  # Squares must stay within float32's range.
        gradient = self.basis.rmatvec(slopes / scale, np.float64 if exact else np.float32)
        return np.multiply(self.charges.pulls(gradient), scale, dtype=np.float64)


def _shares(pulls: Array, kinks: Array) -> Array:
    """Of their kinks. Nothing holds a column without one at zero."""
    return np.divide(pulls, kinks, out=np.full(len(pulls), np.inf), where=kinks > 0)


def _typical_slope(problem: Problem) -> float:
    """Of the loss at margins of zero, on an even sample of the rows."""
    rows = np.flatnonzero(problem.weights)
    rows = rows[:: len(rows) // 2000 + 1]
    zeros = np.zeros((len(rows), problem.risk.n_margins), order="F")
    slopes = problem.risk.expand(zeros, problem.labels[rows], Rounding(BLUNT)).gradient
    return (
        float(np.sqrt(np.average(np.mean(slopes**2, axis=1), weights=problem.weights[rows]))) or 1.0
    )
