"""Solvers. Each takes a `Problem` on a basis, and returns a `Solution` with its duality gap."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from scipy import sparse

from polymargin.bases.base import Basis
from polymargin.bases.features import Features
from polymargin.bases.linear import LinearBasis
from polymargin.solvers import (
    closed_form,
    coordinates,
    dual,
    gathering,
    newton,
    primal,
    proximal,
    reweighting,
    streamed,
)
from polymargin.solvers.column_space import ColumnSpace
from polymargin.solvers.descent import Descent
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.row_space import RowSpace
from polymargin.solvers.space import Space

__all__ = ["Problem", "Settings", "Solution", "quicker_space", "smaller_space", "solve"]

# Up to this many sparse rows, blocks of the kernel are small, and converge where sweeps crawl.
_FEW_ROWS = 3000
# Past this many multiply-adds, the proximal solver's sampled and reused Hessians beat exact ones.
_DEAR_HESSIAN = 1e7

_LinearSolver = Callable[[Problem, LinearBasis, Settings, Solution | None], Solution]


def solve(
    problem: Problem, basis: Basis | Features, settings: Settings, start: Solution | None = None
) -> Solution:
    """Solve by the method that suits the risk and basis, from a nearby solution if there is one."""
    if problem.risk.robust is None and problem.term_weights is None:
        return _solve_convex(basis, problem, settings, start)
    return reweighting.solve(problem, partial(_solve_convex, basis), settings, start)


def _solve_convex(
    basis: Basis | Features, problem: Problem, settings: Settings, start: Solution | None
) -> Solution:
    if isinstance(basis, Features):
        solution, has_few_losses = streamed.solve(problem, basis, settings, start)
        if has_few_losses:
            return gathering.on_features(problem, basis, solve, settings, solution)
        return solution
    solution = _solve_in_memory(problem, basis, settings, start)
    if solution.support is None or not isinstance(basis, LinearBasis):
        return solution
    return replace(solution, support=None, coef=basis.weights(solution.support, solution.coef))


def _solve_in_memory(
    problem: Problem, basis: Basis, settings: Settings, start: Solution | None
) -> Solution:
    if closed_form.suits(problem, basis, settings):
        solution = closed_form.solve(problem, basis, settings)
        if solution.gap <= settings.tol:
            return solution
    if isinstance(basis, LinearBasis):
        return _linear_solver(problem, basis, settings)(problem, basis, settings, start)
    return _solve_any_kernel(problem, basis, settings, start)


def _solve_any_kernel(
    problem: Problem, basis: Basis, settings: Settings, start: Solution | None
) -> Solution:
    if settings.n_steps is not None:
        return Descent(problem, quicker_space(problem, basis, settings)).after(settings.n_steps)
    if problem.is_all_hinges:
        return dual.solve(problem, basis, settings, start)
    return newton.solve(problem, quicker_space(problem, basis, settings), settings, start)


def _linear_solver(problem: Problem, basis: LinearBasis, settings: Settings) -> _LinearSolver:
    """One that works on the columns, where that is needed or quicker."""
    if problem.charges is not None:
        return proximal.solve
    if settings.n_steps is not None:
        return _solve_any_kernel
    is_narrow = _is_narrow(problem, basis, settings)
    if problem.is_all_hinges and is_narrow:
        return primal.solve
    if problem.is_all_hinges and sparse.issparse(basis.X) and len(problem.labels) > _FEW_ROWS:
        return coordinates.solve
    hessian_work = basis.X.size * basis.X.shape[1] * problem.risk.code.shape[1] ** 2
    if is_narrow and not problem.risk.has_kink and hessian_work > _DEAR_HESSIAN:
        return proximal.solve
    return _solve_any_kernel


def smaller_space(problem: Problem, basis: Basis, settings: Settings) -> Space:
    """The space with the fewer unknowns, in which exact leverages are cheaper."""
    if isinstance(basis, LinearBasis) and basis.X.shape[1] <= basis.X.shape[0]:
        return ColumnSpace(problem, basis, settings)
    return RowSpace(problem, basis, settings)


def quicker_space(problem: Problem, basis: Basis, settings: Settings) -> Space:
    """The space in which Newton's method is quicker."""
    if isinstance(basis, LinearBasis) and _is_narrow(problem, basis, settings):
        return ColumnSpace(problem, basis, settings)
    return RowSpace(problem, basis, settings)


def _is_narrow(problem: Problem, basis: LinearBasis, settings: Settings) -> bool:
    n_rows, n_columns = basis.X.shape
    n_coefficients = (n_columns + problem.null_space.shape[1]) * problem.risk.code.shape[1]
    # Newton's step costs the cube of the coefficients, which only many rows repay.
    is_small = n_coefficients <= min(max(n_rows // 8, 1000), 3000)
    return bool(is_small and 64 * n_coefficients**2 <= settings.max_memory)
