"""A linear model under any penalty: solve on a few columns, look at all, and repeat."""

from copy import copy
from dataclasses import replace
from itertools import count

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


class Fit:
    """The optimum at one alpha, from which it moves on to another."""

    def __init__(
        self, problem: Problem, basis: LinearBasis, charges: Charges, settings: Settings
    ) -> None:
        """It begins with every penalised coefficient at zero."""
        self.problem, self.basis, self.charges, self.settings = problem, basis, charges, settings
        self._is_free = charges.factors == 0
        loss = self._restricted(self._is_free)
        coef, rounding = (
            np.zeros((len(loss.spreads), charges.coordinates.shape[1])),
            Rounding(BLUNT),
        )
        slopes = problem.risk.expand(
            np.zeros((len(problem.labels), problem.risk.n_margins), order="F"),
            problem.labels,
            rounding,
        ).gradient
        typical = float(np.sqrt(problem.shares @ np.mean(slopes**2, axis=1))) or 1.0
        self.newton = Newton(loss, loss.at(coef, rounding), rounding, typical)
        self.alpha, self.gap = np.inf, self.newton.run(1.0, min(settings.tol, 1e-6), 200)
        self.pulls = self._look()

    @property
    def columns(self) -> Array:
        return self.newton.loss.columns

    @property
    def objective(self) -> float:
        return self.newton.objective(self.newton.loss.charges, self.alpha)

    def under(self, charges: Charges) -> "Fit":
        """A copy with another penalty on the same groups."""
        twin = copy(self)
        twin.charges, twin.newton = charges, replace(self.newton, loss=copy(self.newton.loss))
        twin.newton.loss.charges = replace(self.newton.loss.charges, penalty=charges.penalty)
        return twin

    def coef(self) -> tuple[Array, Array]:
        """Those of every column, and of the null space."""
        own = self.newton.point.coef
        coef = np.zeros((len(self._is_free), own.shape[1]))
        coef[self.columns] = own[: len(self.columns)]
        return coef, own[len(self.columns) :]

    def move(self, coef: Array, free: Array, is_wanted: Array | None = None) -> None:
        """To these coefficients, on a working set that holds them and the wanted columns."""
        is_used = self.charges.sizes(coef).any(axis=1) | self._is_free
        newton, loss = (
            self.newton,
            self._restricted(is_used if is_wanted is None else is_used | is_wanted),
        )
        newton.loss, newton.point = (
            loss,
            loss.at(np.vstack([coef[loss.columns], free]), newton.rounding),
        )

    def solve(self, alpha: float, tol: float, max_iter: int) -> None:
        kinks = self.charges.penalty.slope(0 * self.charges.rates, alpha * self.charges.rates)[:, 0]
        # The strong rule: pulls seldom grow faster than alpha falls.
        reach = max(2 - self.alpha / alpha, 0.8) if alpha < self.alpha else 0.95
        self.alpha, self.newton.n_iter = alpha, 0
        for number in count():
            is_complete = self._admit(kinks, reach, _FIRST_SIZE * 2**number)
            self.gap = self.newton.run(alpha, tol if is_complete else max(tol, 1e-3), max_iter)
            self.pulls, reach = self._look(), 0.95
            is_outside = (self.pulls > kinks) & ~self._is_in()
            shares = self.pulls[is_outside] / np.maximum(kinks[is_outside], 1e-300) - 1
            outside = shares.max(initial=0) / self.newton.leniency
            self.gap = max(self.gap, outside)
            if self.newton.n_iter >= max_iter or (
                outside <= tol and (is_complete or self.gap <= tol)
            ):
                return

    def _is_in(self) -> Array:
        is_in = np.zeros(len(self._is_free), bool)
        is_in[self.columns] = True
        return is_in

    def _admit(self, kinks: Array, reach: float, spare: int) -> bool:
        """Bring in the columns that pull hardest, to twice those in use. Says if all fit."""
        if self.newton.loss.is_whole:
            return True
        point, is_wanted = self.newton.point, (self.pulls > reach * kinks) | (kinks == 0)
        n_used, is_in = np.count_nonzero(point.coef.any(axis=1)), self._is_in()
        if not (is_wanted & ~is_in & (self.pulls > (1 + reach) / 2 * kinks)).any():
            return True
        is_complete, most = True, 2 * n_used + spare
        if np.count_nonzero(is_wanted & (kinks > 0)) > most:
            shares = np.where(is_wanted, self.pulls / np.maximum(kinks, 1e-300), 0)
            cut = np.partition(shares[kinks > 0], -most)[-most]
            is_wanted, is_complete = (
                (shares >= cut) | (kinks == 0) | (is_in & (shares > 1)),
                cut <= 1,
            )
            if not is_complete:  # The worst of those outside must get in, whatever is inside.
                is_wanted |= shares == shares[~is_in].max()
        self.move(*self.coef(), is_wanted)
        return bool(is_complete)

    def _restricted(self, is_wanted: Array) -> Restricted:
        order, (n_rows, width) = self.charges.order, self.basis.X.shape
        # Picking out columns is not worth a copy if there are few, or most are wanted.
        is_narrow = width <= _FEW_COLUMNS and n_rows > width and (is_wanted > self._is_free).any()
        columns = order if is_narrow or is_wanted.mean() > 0.7 else order[is_wanted[order]]
        return Restricted(self.problem, self.basis, self.charges, columns, self.settings.max_memory)

    def _look(self) -> Array:
        """Each column's pull."""
        point, loss = self.newton.point, self.newton.loss
        if loss.is_whole:
            return self.charges.pulls(point.gradient[np.argsort(loss.columns)])
        slopes = np.concatenate(point.slopes) @ self.charges.coordinates
        return self.charges.pulls(self.basis.rmatvec(slopes))
