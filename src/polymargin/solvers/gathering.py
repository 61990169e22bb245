"""The hinge on very many rows, of which few have any loss: gather those, solve, and look again.

Rows with no loss do not move the optimum, so the dual bound of the few holds for all.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from polymargin import bases, kernels, pool
from polymargin.arrays import Array
from polymargin.bases import Basis, linear
from polymargin.bases.features import Features, SectionReader
from polymargin.blocks import Block, LocalBlocks, added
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
    return _solve(problem, X, build, function, solver, settings, start, 2 * len(X))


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

    most = min(2 * len(problem.labels), settings.max_memory // (32 * features.width))
    solution = _solve(problem, features.X, build, function, solver, settings, start, most)
    return replace(solution, multipliers=(), state=None, gathered=None)


def _solve(
    problem: Problem,
    X: Array,
    build: Callable[[Array], Basis],
    function_of: Callable[[Solution, Array], Pass],
    solver: Solver,
    settings: Settings,
    rough: Solution,
    most: int,
) -> Solution:
    """A round adds at `most` so many rows: where the hinge gives up, all lie on its kink."""
    population = problem.population or LocalBlocks(problem.block(X))

    def look(function: Pass, known: Array) -> tuple[Distinct, float]:
        near = population.reduce(partial(_Near.of, function, known), partial(_Near.merged, most))
        return near.nearest(most).parts[0], near.loss / total

    total = problem.total or float(problem.weights.sum())
    doubt = 0.1  # The share of the objective that the last solution missed.
    work, start = look(function_of(rough, X), np.empty(0, np.int64))[0], None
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
        new, missed = look(function, work.keys)
        objective = solution.objective + missed
        gap = 1 - solution.objective * (1 - solution.gap) / objective
        doubt = missed / objective
        if is_last and (gap <= settings.tol or not missed or n_rounds == _MOST_ROUNDS):
            break
        grown = Distinct.merged([work, new])
        start = _widened(solution, np.searchsorted(grown.keys, work.keys), len(grown.keys))
        work = grown
    margins = function.margins(problem.block(X))
    return replace(solution, margins=margins, objective=objective, gap=gap, gathered=rows)


class _Near(NamedTuple):
    """Rows that are near to having a loss, and are not yet known."""

    parts: list[Distinct]
    nearness: list[Array]
    loss: float  # Of all such rows, with those that there was no room for.

    @classmethod
    def of(cls, function: Pass, known: Array, block: Block) -> "_Near":
        risk, margins = function.risk, np.asfortranarray(_SHRINKING * function.margins(block))
        rows = block.take(np.flatnonzero(nearness := risk.values(margins, block.y)))
        _, firsts = np.unique(keys := pool.keys(rows), return_index=True)
        found = Distinct.of(rows, keys)
        found = found.where(is_new := ~pool.is_among(found.keys, known))
        loss = 0.0
        if len(known) and is_new.any():
            margins = replace(function, dtype=np.float64).margins(found.rows)
            loss = float(found.rows.weights @ risk.values(margins, found.rows.y))
        # Rounded, so that copies in different blocks rank alike.
        return cls([found], [nearness[nearness != 0][firsts[is_new]].astype(np.float32)], loss)

    @classmethod
    def merged(cls, most: int, first: "_Near", second: "_Near") -> "_Near":
        both = cls(*added(first, second))
        return both.nearest(most) if sum(map(len, both.nearness)) > 2 * most else both

    def nearest(self, most: int) -> "_Near":
        """At most so many, in one part."""
        _, firsts = np.unique(np.concatenate([part.keys for part in self.parts]), return_index=True)
        nearness, is_kept = np.concatenate(self.nearness)[firsts], np.zeros(len(firsts), bool)
        is_kept[np.argsort(-nearness, kind="stable")[:most]] = True
        return _Near([Distinct.merged(self.parts).where(is_kept)], [nearness[is_kept]], self.loss)


def _widened(solution: Solution, places: Array, n_rows: int) -> Solution | None:
    """As a start for more rows, among which its own have these places."""
    if isinstance(solution.multipliers, tuple):
        return None
    multipliers = np.zeros((n_rows, solution.multipliers.shape[1]))
    multipliers[places] = solution.multipliers
    return replace(solution, multipliers=multipliers)
