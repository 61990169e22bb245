"""The hinge on many sparse rows: dual coordinate ascent that keeps the columns' weights.

A row's update costs only its stored cells, and no kernel entry is ever formed. The intercept is a
constant column whose weight is handed over to a multiplier after each sweep.
"""

from typing import NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.linear import LinearBasis
from polymargin.bases.simd import LINE_BYTES, add_scaled, load_line, store
from polymargin.compiling import compiled, inlined, reordered
from polymargin.solvers.problem import Problem, Rows, Settings, Solution, held

_SWEEP_CELLS = 2**26  # In one call, so that Ctrl-C is heard.
_SWEEPS_PER_ROUND, _RUN = 4, 16
_LANES = LINE_BYTES // 8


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
    """Sweep in rounds, and bound the optimum after any that seems to have reached it."""
    run = _Run(problem, basis, start)
    for n_iter in range(1, settings.max_iter + 1):
        for _ in range(_SWEEPS_PER_ROUND):
            run.sweep()
        objective, stretch, margins = run.stretched()
        if run.rough_bound() < (1 - 3 * settings.tol) * objective and n_iter < settings.max_iter:
            continue
        bound = problem.lower_bound(run.state.multipliers, basis.weights)
        if (gap := min(abs(1 - bound / objective), 1.0)) <= settings.tol:
            break
    multipliers, weights, intercept, _ = run.state
    function = stretch * weights, stretch * intercept, margins
    evidence = float(objective * problem.unit), float(gap), n_iter
    return Solution(None, *function, multipliers, problem.alpha, *evidence)


class _Run:
    def __init__(self, problem: Problem, basis: LinearBasis, start: Solution | None) -> None:
        self.problem, self.basis, X, k = problem, basis, basis.X, problem.terms.n_margins
        constant = float(np.mean(basis.diagonal)) / 1000 + 1e-12
        indices = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False)
        self._cells = _Cells(*indices, X.data, basis.diagonal + constant, constant)
        multipliers, intercept = np.zeros(problem.shape), np.zeros(k)
        # A row's weights are read in whole vectors, the last of which may run past the end.
        weights = np.zeros((X.shape[1] + _LANES, k))[: X.shape[1]]
        if start is not None:
            totals = start.multipliers.reshape(*problem.bounds.shape, -1).sum(axis=2)
            shrinking = np.minimum(problem.bounds / np.maximum(totals, 1e-300), 1)
            multipliers, intercept = start.multipliers * shrinking, start.intercept.copy()
            weights[:] = basis.weights(*_coef(problem, multipliers))
        self.state = _State(multipliers, weights, intercept, np.zeros(len(multipliers), np.int64))
        self._rows, self._rng = np.flatnonzero(problem.weights), np.random.default_rng(0)
        self._worst = np.inf  # The last sweep's violation.

    def sweep(self) -> None:
        problem, state, terms = self.problem, self.state, self.problem.terms
        n_batches = len(self._cells.data) * terms.n_margins // _SWEEP_CELLS + 1
        scratch, found = np.empty((2, terms.n_margins + _LANES)), []
        for batch in np.array_split(_shuffled(self._rows, self._rng), n_batches):
            threads.stop_if_abandoned()
            options = terms.largest_only, terms.is_absolute, self._worst
            found.append(_sweep(problem.rows, self._cells, state, batch, *options, scratch))
        self._worst = max(found)
        state.intercept[:] += 0.5 * self._cells.constant * self._imbalance()

    def stretched(self) -> tuple[float, float, Array]:
        """Near the hard margin a slight shortfall is dear, and stretching the function removes it.

        Returns the objective, the factor and the margins.
        """
        problem, (_, weights, intercept, _), rows = self.problem, self.state, self.problem.rows
        margins = np.pad(self.basis.matvec(weights) + intercept, [(0, 0), (0, 1)])
        plus, minus, targets = (
            table[rows.labels] for table in (rows.plus, rows.minus, rows.target)
        )
        leads = np.take_along_axis(margins, plus, 1) - np.take_along_axis(margins, minus, 1)
        norm = np.vdot(weights, weights)

        def objective(stretch: float) -> float:
            by_group = (targets - stretch * leads).reshape(*problem.bounds.shape, -1)
            loss = np.vdot(problem.bounds, by_group.max(axis=2, initial=0))
            return float(loss + stretch**2 * norm / 2)

        least, stretch = min((objective(s), s) for s in (1, 1 + self._worst / 3, 1 + self._worst))
        return least, stretch, stretch * np.asfortranarray(margins[:, :-1])

    def rough_bound(self) -> float:
        """The dual, were the intercept held where it is."""
        multipliers, weights, intercept, _ = self.state
        reward = np.vdot(multipliers, self.problem.terms.target[self.problem.labels])
        return float(reward - np.vdot(weights, weights) / 2 - intercept @ self._imbalance())

    def _imbalance(self) -> Array:
        terms, labels, amounts = self.problem.terms, self.problem.labels, self.state.multipliers
        by_label = np.array([np.bincount(labels, line, len(terms.plus)) for line in amounts.T]).T
        sides = (side.ravel() for side in (terms.plus, terms.minus))
        ups, downs = (np.bincount(side, by_label.ravel(), terms.n_margins + 1) for side in sides)
        sums = (ups - downs)[:-1]
        return np.asarray(sums - terms.is_absolute * sums.mean())


def _shuffled(rows: Array, rng: np.random.Generator) -> Array:
    """In short runs, which memory can read ahead in."""
    places = (_RUN * rng.permutation(len(rows) // _RUN + 1)[:, None] + np.arange(_RUN)).ravel()
    return np.asarray(rows[places[places < len(rows)]])


def _coef(problem: Problem, multipliers: Array) -> tuple[Array, Array]:
    entries = held(multipliers)
    return problem.coef(entries, multipliers.ravel()[entries])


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
    k, worst = len(state.intercept), 0.0
    margins, changes = scratch[0, : k + 1], scratch[1, : k + 1]
    for i in order:
        if state.rests[i] > 0:
            state.rests[i] -= 1
            continue
        _read(cells, state, i, scratch[0])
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
    """Row i's margins, and a zero. What lies beyond those is overwritten."""
    k, run = len(state.intercept), slice(cells.indptr[i], cells.indptr[i + 1])
    indices, values = cells.indices[run], cells.data[run]
    margins[:] = 0
    if k == 1:
        total = 0.0
        for cell in range(len(values)):
            total += values[cell] * state.weights[np.uint32(indices[cell]), 0]
        margins[0] = total
    else:
        for first in range(0, k, _LANES):
            sums = load_line(margins, first)
            for cell in range(len(values)):
                line = load_line(state.weights, np.intp(indices[cell]) * k + first)
                sums = add_scaled(sums, values[cell], line)
            store(margins, first, sums)
    margins[k] = 0
    for m in range(k):
        margins[m] += state.intercept[m]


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
