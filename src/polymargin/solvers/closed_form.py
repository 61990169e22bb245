"""A small ridge regression: one factorisation gives every digit, for about the cost of a few."""

import numpy as np

from polymargin.bases.base import Basis
from polymargin.bases.linear import LinearBasis
from polymargin.risks import Rounding, SquaredError
from polymargin.solvers.column_space import ColumnSpace
from polymargin.solvers.objective import Objective
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.row_space import RowSpace
from polymargin.solvers.space import Function, cholesky, solve_factored

_MOST_ROWS = 1500  # On more, iterating is the quicker.
_MOST_HESSIAN_WORK = 10**9  # In multiply-adds.


def suits(problem: Problem, basis: Basis, settings: Settings) -> bool:
    """Folds only need scoring, and do better to go on from a nearby solution."""
    is_ridge = isinstance(problem.risk, SquaredError) and problem.charges is None
    if not (is_ridge and settings.certify and settings.n_steps is None):
        return False
    n_rows, n_free = problem.null_space.shape
    if isinstance(basis, LinearBasis) and basis.X.shape[1] <= n_rows:
        size = basis.X.shape[1] + n_free
        return n_rows * size**2 <= _MOST_HESSIAN_WORK and 64 * size**2 <= settings.max_memory
    return n_rows <= _MOST_ROWS and 32 * n_rows**2 <= settings.max_memory


def solve(problem: Problem, basis: Basis, settings: Settings) -> Solution:
    """Its gap may be above `tol`, if alpha is so small that rounding matters."""
    if isinstance(basis, LinearBasis) and basis.X.shape[1] <= basis.X.shape[0]:
        objective = Objective(problem, ColumnSpace(problem, basis, settings), Rounding(1.0))
        function = _by_columns(objective)
    else:
        objective = Objective(problem, RowSpace(problem, basis, settings), Rounding(1.0))
        function = _by_rows(problem, basis)
    objective.space.is_rounded = False
    place = objective.at(function)
    return objective.solution(place, objective.gap(place, objective.gradient(place)), 1)


def _by_columns(objective: Objective) -> Function:
    """One undamped Newton step."""
    origin = objective.origin
    curvature = objective.curvature(origin.expansion)
    return objective.space.step(objective.gradient(origin), curvature, ridge=0.0, accuracy=0.0)


def _by_rows(problem: Problem, basis: Basis) -> Function:
    """With R² = 2C and coef = R·u: (I + R K R)·u = R·(y − N·free), and N′·coef = 0."""
    roots, rows = np.sqrt(2 * problem.scales)[:, None], np.arange(len(problem.labels))
    kernel = basis.block(rows, rows)
    matrix = roots * kernel
    matrix *= roots.T
    matrix.flat[:: len(rows) + 1] += 1
    given = roots * np.column_stack([problem.null_space, problem.labels])
    solved = solve_factored(cholesky(matrix), given)
    inners = given[:, :-1].T @ solved
    free = np.linalg.lstsq(inners[:, :-1], inners[:, -1:])[0]
    coef = roots * (solved[:, -1:] - solved[:, :-1] @ free)
    return Function(coef, free, kernel @ coef)
