"""The outer loop for weighted terms and robust losses: fit, reweigh, and fit again.

The weighted convex loss lies above the robust one and touches it at the last fit, so no round
raises the objective. Its fixed points are those of the difference-of-convex algorithm.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polymargin.arrays import Array
from polymargin.risks.reweighting import Terms
from polymargin.solvers.problem import Problem, Reweighting, Settings, Solution

# A class that would keep less of its weight than this could lose its intercept too.
_LAST_OF_A_CLASS = 0.05
_ROUGH_ROUNDS = 2  # Enough for the fits that tuning compares.

Solver = Callable[[Problem, Settings, Solution | None], Solution]


def solve(problem: Problem, convex: Solver, settings: Settings, start: Solution | None) -> Solution:
    terms = Terms(problem.risk, problem.labels, problem.term_weights)

    def fit(weights: Array | None, near: Solution | None) -> tuple[Solution, float]:
        """The convex fit under these weights, and its true objective."""
        inner = replace(problem, term_weights=None)
        if weights is not None or problem.term_weights is not None:
            risk, labels, factors = terms.weighted(terms.ones if weights is None else weights)
            total = problem.total or float(problem.weights.sum())
            inner = replace(
                inner, risk=risk, labels=labels, weights=problem.weights * factors, total=total
            )
        found = convex(inner, settings, near)
        fitted = terms.values(found.margins, terms.ones if weights is None else weights)
        return found, found.objective + float(
            problem.shares @ (terms.values(found.margins) - fitted)
        )

    near = start.reweighting.convex if start and start.reweighting else start
    if problem.term_weights is not None and not terms.weighted(terms.ones).factors.any():
        raise ValueError("term_weight is zero on every term that this multiclass form has.")
    first, objective = fit(None, near)
    if problem.risk.robust is None:
        return first
    best, used, objectives, n_iter = first, terms.ones, [objective], first.n_iter
    is_rough, is_settled = not settings.certify, terms.most_rounds == 1
    for _ in range(min(terms.most_rounds, _ROUGH_ROUNDS) if is_rough else terms.most_rounds):
        weights = terms.weights(best.margins)
        weights = np.where(_is_starved(problem, terms.kept(weights))[:, None], used, weights)
        changes = np.abs(weights - used)[:, problem.weights > 0]
        if changes.max() <= min(settings.tol**0.5, 0.1):
            is_settled = True
            break
        found, objective = fit(weights, best)
        n_iter += found.n_iter
        if objective >= objectives[-1]:  # Only the convex solver's tolerance is left.
            is_settled = True
            break
        best, used = found, weights
        objectives.append(objective)
    record = Reweighting(
        first,
        (used if terms.most_rounds == 1 else terms.weights(best.margins)).min(axis=0),
        objectives,
    )
    fall = (
        objectives[-2] / objectives[-1] - 1
        if len(objectives) > 1 and not (is_settled or is_rough)
        else 0
    )
    return replace(
        best, objective=objectives[-1], gap=max(best.gap, fall), n_iter=n_iter, reweighting=record
    )


def _is_starved(problem: Problem, weights: Array) -> Array:
    """By row: whether its class would be left with next to no rows that count in full."""
    totals = np.bincount(problem.labels, problem.weights)
    kept = np.bincount(problem.labels, problem.weights * weights)
    return np.asarray(kept < _LAST_OF_A_CLASS * totals)[problem.labels]
