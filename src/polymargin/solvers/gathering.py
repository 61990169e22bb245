"""The hinge on very many rows, of which few have any loss: gather those, solve, and look again.

Rows with no loss do not move the optimum, so the dual bound of the few holds for all.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from polymargin import bases, kernels, pool
from polymargin.arrays import Array
from polymargin.bases import Basis, linear
from polymargin.bases.features import Features, SectionReader
from polymargin.blocks import Block, LocalBlocks
from polymargin.pool import Distinct
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.streamed.passes import Pass

# A row is gathered if it would have a loss with its margins shrunk by this factor.
_SHRINKING = 0.8
_MOST_ROUNDS = 50

Solver = Callable[[Problem, Basis, Settings, Solution | None], Solution]


def exactly(
    problem: Problem,
    kernel: kernels.Kernel,
    X: Array,
    solver: Solver,
    settings: Settings,
    start: Solution,
) -> Solution:
    """With a kernel section at any row. `start` is a solution on the problem's own rows, X."""

    def function(solution: Solution, X: Array) -> Pass:
        assert solution.support is not None
        reader = SectionReader.of(kernel, X, solution.support)
        dtype = np.float32 if reader.rounding * np.linalg.norm(solution.coef) < 0.01 else np.float64
        return Pass(problem.risk, reader, solution.coef, solution.free, 1.0, dtype)

    build = partial(bases.build, kernel, max_memory=settings.max_memory // 4)
    return _solve(problem, X, build, function, solver, settings, start)


def on_features(
    problem: Problem, features: Features, solver: Solver, settings: Settings, start: Solution
) -> Solution:
    """For a linear or thinned model."""

    def function(solution: Solution, X: Array) -> Pass:
        return Pass(
            problem.risk,
            features.reader,
            features.mixing @ solution.coef,
            solution.free,
            1.0,
            np.float64,
        )

    def build(X: Array) -> Basis:
        return linear.of(replace(features, X=X).stored())

    solution = _solve(problem, features.X, build, function, solver, settings, start)
    return replace(solution, multipliers=(), path=None, gathered=None)


def _solve(
    problem: Problem,
    X: Array,
    build: Callable[[Array], Basis],
    function_of: Callable[[Solution, Array], Pass],
    solver: Solver,
    settings: Settings,
    rough: Solution,
) -> Solution:
    population, function = (
        problem.population or LocalBlocks(problem.block(X)),
        function_of(rough, X),
    )
    total = problem.total or float(problem.weights.sum())
    doubt = 0.1  # The share of the objective that the last solution missed.
    work, start = Distinct.merged(population.reduce(partial(_near, function), add)), None
    for n_rounds in range(1, _MOST_ROUNDS + 1):
        rows = work.rows
        own = replace(
            problem,
            labels=rows.y,
            weights=rows.weights,
            unpenalized=rows.unpenalized,
            total=total,
            population=None,
        )
        # While many rows are still being missed, a close solution is wasted.
        is_last = doubt <= 10 * settings.tol or n_rounds == _MOST_ROUNDS
        inner = replace(
            settings, tol=0.7 * settings.tol if is_last else max(doubt / 10, 3e-3), certify=is_last
        )
        solution = solver(own, build(rows.X), inner, start)
        function = function_of(solution, rows.X)
        near = Distinct.merged(population.reduce(partial(_near, function), add))
        is_new = np.flatnonzero(~np.isin(near.keys, work.keys))
        new = Distinct(near.rows.take(is_new), near.keys[is_new], near.counts[is_new])
        margins = replace(function, dtype=np.float64).margins(new.rows)
        missed = float(new.rows.weights @ problem.risk.values(margins, new.rows.y)) / total
        objective = solution.objective + missed
        gap = 1 - solution.objective * (1 - solution.gap) / objective
        doubt = missed / objective
        if is_last and (gap <= settings.tol or not missed or n_rounds == _MOST_ROUNDS):
            break
        grown = Distinct.merged([work, new])
        work, start = (
            grown,
            _widened(solution, np.searchsorted(grown.keys, work.keys), len(grown.keys)),
        )
    margins = function.margins(problem.block(X))
    return replace(solution, margins=margins, objective=objective, gap=gap, gathered=rows)


def _near(function: Pass, block: Block) -> list[Distinct]:
    margins = np.asfortranarray(_SHRINKING * function.margins(block))
    rows = block.take(np.flatnonzero(function.risk.values(margins, block.y)))
    return [Distinct.of(rows, pool.keys(rows))]


def _widened(solution: Solution, places: Array, n_rows: int) -> Solution | None:
    """As a start for more rows, among which its own have these places."""
    if isinstance(solution.multipliers, tuple):
        return None
    multipliers = np.zeros((n_rows, solution.multipliers.shape[1]))
    multipliers[places] = solution.multipliers
    return replace(solution, multipliers=multipliers)
