"""Solvers. Each takes a `Problem` on a basis, and returns a `Solution` with its duality gap."""

from dataclasses import replace
from functools import partial

from scipy import sparse

from polymargin.bases.base import Basis
from polymargin.bases.features import Features
from polymargin.bases.linear import LinearBasis
from polymargin.charges import Charges
from polymargin.solvers import (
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
    if isinstance(basis, LinearBasis) and _is_tall(problem, basis, settings):
        problem = replace(problem, charges=Charges.ridge(basis.X.shape[1], problem.risk))
    if problem.charges is not None:
        assert isinstance(basis, LinearBasis)
        solution = proximal.solve(problem, basis, settings, start)
    elif settings.n_steps is not None:
        solution = Descent(problem, quicker_space(problem, basis, settings)).after(settings.n_steps)
    elif problem.risk.hinges is None or problem.unpenalized is not None:
        solution = newton.solve(problem, quicker_space(problem, basis, settings), settings, start)
    elif isinstance(basis, LinearBasis) and _is_narrow(problem, basis, settings):
        solution = primal.solve(problem, basis, settings, start)
    elif (
        isinstance(basis, LinearBasis)
        and sparse.issparse(basis.X)
        and len(problem.labels) > _FEW_ROWS
    ):
        solution = coordinates.solve(problem, basis, settings, start)
    else:
        solution = dual.solve(problem, basis, settings, start)
    if isinstance(basis, LinearBasis) and solution.support is not None:
        return replace(solution, support=None, coef=basis.weights(solution.support, solution.coef))
    return solution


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


def _is_tall(problem: Problem, basis: LinearBasis, settings: Settings) -> bool:
    """Whether exact Hessians cost so much that the proximal solver's sampled, reused ones win."""
    is_plain = problem.charges is None and settings.n_steps is None and not problem.risk.has_kink
    work = basis.X.size * basis.X.shape[1] * problem.risk.code.shape[1] ** 2
    return is_plain and work > 3e7 and _is_narrow(problem, basis, settings)


def _is_narrow(problem: Problem, basis: LinearBasis, settings: Settings) -> bool:
    n_rows, n_columns = basis.X.shape
    n_coefficients = (n_columns + problem.null_space.shape[1]) * problem.risk.code.shape[1]
    # Newton's step costs the cube of the coefficients, which only many rows repay.
    is_small = n_coefficients <= min(max(n_rows // 8, 1000), 3000)
    return bool(is_small and 64 * n_coefficients**2 <= settings.max_memory)
