"""Solvers. Each takes a `Problem` on a basis, and returns a `Solution` with its duality gap."""

from dataclasses import replace

from polymargin.bases.base import Basis
from polymargin.bases.linear import LinearBasis
from polymargin.solvers import dual, primal
from polymargin.solvers.problem import Problem, Settings, Solution

__all__ = ["Problem", "Settings", "Solution", "solve"]


def solve(
    problem: Problem, basis: Basis, settings: Settings, start: Solution | None = None
) -> Solution:
    """Solve by the method that suits the basis, from a nearby solution if there is one."""
    if not isinstance(basis, LinearBasis):
        return dual.solve(problem, basis, settings, start)
    n_coefficients = (basis.X.shape[1] + 1) * (len(problem.terms.plus) - 1)
    # Newton's step costs the cube of the coefficients, which only many rows repay.
    is_small = n_coefficients <= min(max(len(basis.X) // 8, 1000), 3000)
    if is_small and 64 * n_coefficients**2 <= settings.max_memory:
        return primal.solve(problem, basis, settings, start)
    solution = dual.solve(problem, basis, settings, start)
    return replace(solution, support=None, coef=basis.X[solution.support].T @ solution.coef)
