"""The hinge on many sparse rows: dual coordinate ascent that keeps the columns' weights.

A row's update costs only its stored cells, and no kernel entry is ever formed. The intercept is a
constant column whose weight is handed over to a multiplier after each sweep.
"""

from typing import NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.linear import LinearBasis
from polymargin.compiling import compiled, inlined, reordered
from polymargin.risks.hinges import Hinges
from polymargin.solvers.problem import Problem, Rows, Settings, Solution, held

_SWEEP_CELLS = 2**26  # In one call, so that Ctrl-C is heard.
_SWEEPS_PER_ROUND, _RUN = 8, 16


class _Cells(NamedTuple):
    indptr: Array
    indices: Array
    data: Array
    norms: Array  # Squared, with the constant column's.
    constant: float  # Its square.


class _State(NamedTuple):
    multipliers: Array
    weights: Array
    intercept: Array
    rests: Array  # By row: how many sweeps it may sit out, being far from any change.


def solve(
    problem: Problem, basis: LinearBasis, settings: Settings, start: Solution | None
) -> Solution:
    X, terms, k = basis.X, problem.terms, problem.terms.n_margins
    constant = float(np.mean(basis.diagonal)) / 1000 + 1e-12
    cells = _Cells(
        X.indptr.astype(np.int64),
        X.indices.astype(np.int32, copy=False),
        X.data,
        basis.diagonal + constant,
        constant,
    )
    multipliers, intercept = np.zeros(problem.shape), np.zeros(k)
    if start is not None:
        totals = start.multipliers.reshape(*problem.bounds.shape, -1).sum(axis=2)
        shrinking = np.minimum(problem.bounds / np.maximum(totals, 1e-300), 1)
        multipliers, intercept = start.multipliers * shrinking, start.intercept.copy()
    weights = np.ascontiguousarray(basis.weights(*_coef(problem, multipliers)))
    state = _State(multipliers, weights, intercept, np.zeros(len(multipliers), np.int64))
    rows, rng, scratch = (
        np.flatnonzero(problem.weights),
        np.random.default_rng(0),
        np.empty((2, k + 1)),
    )
    n_batches, worst = X.nnz * k // _SWEEP_CELLS + 1, np.inf
    for n_iter in range(1, settings.max_iter + 1):
        for _ in range(_SWEEPS_PER_ROUND):
            shape, found = (terms.largest_only, terms.is_absolute), []
            for batch in np.array_split(_shuffled(rows, rng), n_batches):
                threads.stop_if_abandoned()
                found.append(_sweep(problem.rows, cells, state, batch, *shape, worst, scratch))
            worst = max(found)
            intercept += 0.5 * constant * _imbalance(terms, problem.labels, multipliers)
        solution = _assess(problem, basis, state, worst, n_iter)
        if solution.gap <= settings.tol:
            break
    return solution


def _shuffled(rows: Array, rng: np.random.Generator) -> Array:
    """In short runs, which memory can read ahead in."""
    places = (_RUN * rng.permutation(len(rows) // _RUN + 1)[:, None] + np.arange(_RUN)).ravel()
    return np.asarray(rows[places[places < len(rows)]])


def _coef(problem: Problem, multipliers: Array) -> tuple[Array, Array]:
    entries = held(multipliers)
    return problem.coef(entries, multipliers.ravel()[entries])


def _imbalance(terms: Hinges, labels: Array, multipliers: Array) -> Array:
    sides = (table[labels].ravel() for table in (terms.plus, terms.minus))
    ups, downs = (np.bincount(side, multipliers.ravel(), terms.n_margins + 1) for side in sides)
    sums = (ups - downs)[:-1]
    return np.asarray(sums - terms.is_absolute * sums.mean())


def _assess(
    problem: Problem, basis: LinearBasis, state: _State, worst: float, n_iter: int
) -> Solution:
    """Near the hard margin a slight shortfall is dear, and stretching the function removes it."""
    margins = np.asfortranarray(basis.matvec(state.weights) + state.intercept)
    norm, stretches = np.vdot(state.weights, state.weights), (1.0, 1 + worst / 3, 1 + worst)
    costs = [
        problem.scales @ problem.risk.values(s * margins, problem.labels) + s**2 * norm / 2
        for s in stretches
    ]
    objective, stretch = min(zip(costs, stretches, strict=True))
    gap = min(abs(1 - problem.lower_bound(state.multipliers, basis.weights) / objective), 1.0)
    function = stretch * state.weights, stretch * state.intercept, stretch * margins
    return Solution(
        None,
        *function,
        state.multipliers,
        problem.alpha,
        float(objective * problem.unit),
        float(gap),
        n_iter,
    )


@compiled
def _sweep(
    rows: Rows,
    cells: _Cells,
    state: _State,
    order: Array,
    largest_only: bool,
    is_absolute: bool,
    doubt: float,
    scratch: Array,
) -> float:
    """Solve each row's multipliers in turn. Returns the worst violation that was met."""
    margins, changes, k, worst = scratch[0], scratch[1], len(state.intercept), 0.0
    for i in order:
        if state.rests[i] > 0:
            state.rests[i] -= 1
            continue
        _read(cells, state, i, margins)
        for m in range(k + 1):
            changes[m] = 0
        if largest_only:
            violation = _settle_largest(
                rows, state.multipliers, i, cells.norms[i], margins, changes
            )
        else:
            violation = _settle_sum(
                rows, state.multipliers, i, cells.norms[i], is_absolute, margins, changes
            )
        worst = max(worst, violation)
        if violation > 0:
            _write(cells, state, i, changes)
        elif violation < -doubt:
            state.rests[i] = min(int(-violation / (doubt + 1e-9)), 10)
    return worst


@reordered
def _read(cells: _Cells, state: _State, i: int, margins: Array) -> None:
    k = len(state.intercept)
    margins[k] = 0
    if k == 1:
        total = state.intercept[0]
        for cell in range(np.uint64(cells.indptr[i]), np.uint64(cells.indptr[i + 1])):
            total += cells.data[cell] * state.weights[np.uint32(cells.indices[cell]), 0]
        margins[0] = total
        return
    for m in range(k):
        margins[m] = state.intercept[m]
    for cell in range(cells.indptr[i], cells.indptr[i + 1]):
        line, x = state.weights[np.uint32(cells.indices[cell])], cells.data[cell]
        for m in range(k):
            margins[m] += x * line[m]


@inlined
def _write(cells: _Cells, state: _State, i: int, changes: Array) -> None:
    for m in range(len(state.intercept)):
        change = changes[m]
        if change != 0:
            state.intercept[m] += cells.constant * change
            for cell in range(np.uint64(cells.indptr[i]), np.uint64(cells.indptr[i + 1])):
                state.weights[np.uint32(cells.indices[cell]), np.uint32(m)] += (
                    cells.data[cell] * change
                )


@inlined
def _shift(margins: Array, changes: Array, margin: int, amount: float, norm: float) -> None:
    if margin < len(margins) - 1:
        margins[margin] += norm * amount
        changes[margin] += amount


@inlined
def _settle_sum(
    rows: Rows,
    multipliers: Array,
    i: int,
    norm: float,
    is_absolute: bool,
    margins: Array,
    changes: Array,
) -> float:
    label, k, first = rows.labels[i], len(margins) - 1, -np.inf
    bend = norm * (1.0 if k == 1 else (k - 1) / k if is_absolute else 2.0)
    for turn in range(1 if k == 1 else 4):
        for t in range(multipliers.shape[1]):
            plus, minus, amount = rows.plus[label, t], rows.minus[label, t], multipliers[i, t]
            shortfall, bound = (
                rows.target[label, t] - margins[plus] + margins[minus],
                rows.bounds[i, t],
            )
            if turn == 0 and bound > 0:
                first = max(
                    first,
                    shortfall if amount == 0 else -shortfall if amount == bound else abs(shortfall),
                )
            multipliers[i, t] = min(max(amount + shortfall / bend, 0.0), bound)
            step = multipliers[i, t] - amount
            if step != 0:
                _shift(margins, changes, plus, step, norm)
                _shift(margins, changes, minus, -step, norm)
                for m in range(k if is_absolute else 0):
                    _shift(margins, changes, m, (step if plus == k else -step) / k, norm)
        if first <= 0:
            break
    return first


@inlined
def _settle_largest(
    rows: Rows, multipliers: Array, i: int, norm: float, margins: Array, changes: Array
) -> float:
    """Move weight from the term that needs it least to the neediest. −1 is the room."""
    label, n_terms, first = rows.labels[i], multipliers.shape[1], 0.0
    for turn in range(2 * n_terms):
        room, taker, giver, most, least, nearest = rows.bounds[i, 0], -1, -1, 0.0, np.inf, -np.inf
        for t in range(n_terms):
            shortfall = rows.target[label, t] - margins[label] + margins[rows.minus[label, t]]
            room, nearest = room - multipliers[i, t], max(nearest, shortfall)
            if shortfall > most:
                taker, most = t, shortfall
            if multipliers[i, t] > 0 and shortfall < least:
                giver, least = t, shortfall
        if room > 1e-14 * rows.bounds[i, 0] and least > 0:
            giver, least = -1, 0.0
        if turn == 0:
            first = nearest if giver == taker == -1 else most - least
        if most - least <= 0.05 * max(first, 0.0):
            break
        step = min((most - least) / (2 * norm), room if giver < 0 else multipliers[i, giver])
        for t, amount in (taker, step), (giver, -step):
            if t >= 0:
                multipliers[i, t] += amount
            _shift(margins, changes, label if t < 0 else rows.minus[label, t], -amount, norm)
    return first
