"""The solver for linear models with any penalty, at one alpha or along a path."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.linear import LinearBasis
from polymargin.charges import Charges
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.proximal.working_sets import Coefficients, Fit


class Path:
    """A problem at one alpha after another. A concave penalty starts from the lasso each time."""

    def __init__(self, problem: Problem, basis: LinearBasis, settings: Settings) -> None:
        self.problem, self.basis = problem, basis
        self._charges = problem.charges or Charges.ridge(basis.X.shape[1], problem.risk)
        convex = self._charges if self._charges.penalty.is_convex else self._charges.relaxed()
        self._convex = Fit(problem, basis, convex, settings)
        if convex.is_sparse or problem.risk.has_kink:
            _ = self._top  # Find it before the fit moves. One smooth ridge fit has no use for it.

    @cached_property
    def _top(self) -> float:
        """The hardest pull, when all that is penalised is zero."""
        self._convex.solve_unpenalized()
        pulls, rates = self._convex.pulls, self._convex.charges.rates[:, 0]
        return float((pulls[rates > 0] / rates[rates > 0]).max(initial=0))

    @property
    def largest_alpha(self) -> tuple[float, bool]:
        """The least alpha that keeps every coefficient at zero, and whether there is one.

        If there is not, it is one that shrinks them hard.
        """
        penalty, top = self._charges.penalty, (self._top or 1.0) * (1 + 1e-9)
        if not penalty.is_convex:
            return float((top / penalty.lasso_alpha(1.0)) ** (1 / self._charges.power)), True
        return top / (self._charges.first_slope or 0.01), self._charges.is_sparse

    def serves(self, problem: Problem) -> bool:
        """Whether that is its own problem, but for alpha."""
        is_same_risk = problem.risk is self.problem.risk
        return is_same_risk and np.array_equal(problem.weights, self.problem.weights)

    def start_from(self, other: "Path") -> None:
        """Take over the coefficients of a path on other weights."""
        self._convex.move(other._convex.coef)
        self._convex.alpha = other._convex.alpha

    def fork(self) -> "Path":
        twin = copy(self)
        twin._convex = self._convex.under(self._convex.charges)
        return twin

    def at(self, alpha: float, settings: Settings) -> Fit:
        """The result is valid until the next call."""
        penalty, limits = self._charges.penalty, (settings.tol, settings.max_iter)
        goal = alpha if penalty.is_convex else penalty.lasso_alpha(alpha)
        if self.problem.risk.has_kink:
            self._approach(goal, settings.max_iter)
        self._convex.solve(goal, *limits)
        if penalty.is_convex:
            return _cleaned(self._convex, settings.tol)
        fit = self._convex.under(self._charges)
        fit.solve(alpha, *limits)
        # Where the penalty jumps at zero, no slope ever drives a coefficient there.
        is_count = penalty.value(np.full(1, 1e-50), np.ones(1))[0] > 1e-3
        return _cleaned(_pruned(fit, settings) if is_count else fit, settings.tol)

    def _approach(self, goal: float, max_iter: int) -> None:
        """By rungs. From afar, a step would overshoot a loss's kinks, and lose sight of them."""
        lowest = max(1.5 * goal, 1e-9 * self._top)
        while (rung := min(self._convex.alpha, self._top) / 3) > lowest:
            self._convex.solve(rung, 0.05, max_iter)


def _cleaned(fit: Fit, tol: float) -> Fit:
    """Without the traces of coefficients that rounding a loss's kinks leaves where zeros belong."""
    if not fit.problem.risk.has_kink or not fit.charges.is_sparse:
        return fit
    values, loss = fit.coef.values, fit.newton.loss
    sizes = loss.charges.sizes(values * loss.X.spreads[:, None])
    is_trace = (sizes > 0) & (sizes < min(30 * tol, 0.01)) & (loss.charges.rates > 0)
    if not is_trace.any():
        return fit
    clean = fit.under(fit.charges)
    clean.newton.point = loss.at(loss.charges.balanced(values * ~is_trace), fit.newton.rounding)
    return clean if clean.objective <= fit.objective * (1 + tol / 2) else fit


def _pruned(fit: Fit, settings: Settings) -> Fit:
    """Drop the smallest coefficients, in ever smaller batches, while that lowers the objective."""
    count = fit.coef.values.size
    while count:
        (columns, values), loss = fit.coef, fit.newton.loss
        sizes = loss.charges.sizes(values * loss.X.spreads[:, None])
        is_free = loss.charges.rates == 0
        ranked = np.unique(sizes[(sizes > 0) & ~is_free])
        if not (count := min(count, len(ranked))):
            break
        trial, kept = fit.under(fit.charges), values * ((sizes > ranked[count - 1]) | is_free)
        trial.move(Coefficients(columns, loss.charges.balanced(kept)))
        trial.solve(fit.alpha, settings.tol, settings.max_iter)
        if trial.objective < fit.objective:
            fit, count = trial, count + 1
        count //= 2
    return fit


def summary(fit: Fit) -> tuple[Array, Solution]:
    """The working set, and the solution on those columns alone, without its margins."""
    columns, values = fit.coef
    coef, free = fit.charges.by_margin(values, len(columns))
    return columns, Solution(
        support=None,
        coef=coef,
        intercept=free[0],
        margins=np.empty(0),
        multipliers=(),
        alpha=fit.alpha,
        objective=float(fit.objective),
        gap=float(min(fit.gap, 1)),
        n_iter=int(max(fit.newton.n_iter, 1)),
        unpenalized_coef=free[1:] if len(free) > 1 else None,
    )


def solve(
    problem: Problem, basis: LinearBasis, settings: Settings, start: Solution | None
) -> Solution:
    earlier: Path | None = None if start is None else start.state
    if earlier is not None and earlier.basis is not basis:  # Its columns mean something else.
        earlier = None
    if earlier is not None and earlier.serves(problem):
        path = earlier.fork()
    else:
        path = Path(problem, basis, settings)
        if earlier is not None:
            path.start_from(earlier)
    fit = path.at(problem.alpha, settings)
    columns, found = summary(fit)
    margins = fit.newton.loss.X.times(np.vstack([found.coef, found.free]))
    coef = np.zeros((basis.X.shape[1], problem.risk.n_margins))
    coef[columns] = found.coef
    return replace(found, coef=coef, margins=margins, state=path)
