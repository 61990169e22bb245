"""The hinge with few coefficients: an augmented Lagrangian, minimised by Newton's method.

Given *anchors* for the multipliers, the multipliers that answer a function are the feasible ones
nearest to anchor + sharpness·C·shortfall. That rounds each kink over a width of 1/sharpness.
Newton minimises the rounded objective, the anchors move to the answer, and the kinks sharpen.
Unlike coordinate ascent, this does not care how the columns are scaled or correlated.
"""

from typing import NamedTuple

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, run_numbers, run_starts
from polymargin.bases import column_sets
from polymargin.bases.linear import LinearBasis
from polymargin.compiling import compiled
from polymargin.risks.hinges import Hinges
from polymargin.solvers import line_search
from polymargin.solvers.problem import Problem, Rows, Settings, Solution
from polymargin.solvers.space import cholesky, solve_factored

# The kinks' sharpness from cold and from a nearby solution, and its limit.
_BLUNT, _WARM, _SHARPEST = 0.5, 2.0, 1e7
# How a term's multiplier answers a change of margins: not at all, alone, or against its group.
_FIXED, _ALONE, _SHARED = 0, 1, 2


class _Answer(NamedTuple):
    """Sums over the multipliers that answer a function."""

    loss: float
    slack: float  # The loss less Σ a · shortfall, which is zero at the optimum.
    travel: float  # ‖a − anchor‖²/2, in the units of the objective.
    pull: float  # Σ a · (the step in the term's margin).
    bend: float  # How fast `pull` falls along that step.


class _Lagrangian:
    """The rounded objective, in weights whose last line is the intercept and whose columns are
    the k − 1 coordinates of the simplex."""

    def __init__(self, problem: Problem, basis: LinearBasis, anchors: Array) -> None:
        self.problem, self.basis, self.anchors = problem, basis, anchors
        self.code, self.sharpness = problem.risk.code, _BLUNT
        self.multipliers = np.zeros(problem.shape)
        self.kinds = np.zeros(problem.shape, np.uint8)
        self.coef = np.zeros((problem.shape[0], len(self.code) + 1))
        self._columns = column_sets.of(basis, np.arange(basis.X.shape[1]), problem.null_space)
        self.penalised = np.append(np.ones(basis.X.shape[1]), 0)[:, None]

    def margins(self, weights: Array) -> Array:
        """Each row's margins, and the zero that follows them."""
        weights, margins = weights @ self.code.T, np.zeros(self.coef.shape)
        np.add(self.basis.matvec(weights[:-1]), weights[-1], out=margins[:, :-1])
        return margins

    def answer(self, margins: Array, step: Array, length: float) -> _Answer:
        """Set the multipliers that answer margins + length·step."""
        threads.stop_if_abandoned()
        scratch = np.empty((3, self.problem.shape[1]))
        outputs = self.multipliers, self.kinds, self.coef
        arguments = margins, step, length, self.anchors, self.sharpness
        return _Answer(*_answer(self.problem.rows, *arguments, scratch, *outputs))

    def gradient(self, weights: Array) -> Array:
        coef = np.ascontiguousarray(self.coef[:, :-1])
        pulls = np.vstack([self.basis.rmatvec(coef), self.problem.null_space.T @ coef])
        return self.penalised * weights - pulls @ self.code

    def hessian(self) -> Array:
        problem, size = self.problem, len(self.penalised) * self.code.shape[1]
        entries = np.flatnonzero(self.kinds.ravel() != _FIXED)
        # While the kinks are wide, an even sample of the terms on them points the way as well.
        stride = max(len(entries) // max(8 * size, 10**9 // size**2), 1)
        if stride > 1:
            starts = run_starts(entries // problem.shape[1])
            entries = entries[run_numbers(starts) % stride == 0]
        rows, directions = problem.locate(entries)[0], problem.directions(entries)
        groups = entries // problem.group_size
        if problem.terms.largest_only and len(entries):
            starts = run_starts(groups)
            means = np.add.reduceat(directions, starts[:-1]) / np.diff(starts)[:, None]
            is_shared = self.kinds.ravel()[entries, None] == _SHARED
            directions -= is_shared * np.repeat(means, np.diff(starts), axis=0)
        directions *= np.sqrt(stride * self.sharpness * problem.bounds.ravel()[groups, None])

        def gram(part: slice) -> Array:
            features = self._columns.at(rows[part])
            factor = (features[:, :, None] * directions[part, None, :]).reshape(-1, size)
            return factor.T @ factor

        step = max(2**20 // size, 2 * size)
        pieces = threads.run(gram, [slice(i, i + step) for i in range(0, len(entries), step)])
        # The intercept's trace of curvature is for when no term lies on a kink.
        ridge = np.append(self.penalised[:-1], 1e-8 * self.sharpness * problem.bounds.max())
        return sum(pieces, np.diag(np.repeat(ridge, self.code.shape[1])))

    def search(self, weights: Array, step: Array, margins: Array, slope: float) -> _Answer:
        """Move weights and margins, in place, to about the minimum along `step`."""
        moves = self.margins(step)
        along, squared = np.vdot(step[:-1], weights[:-1]), np.vdot(step[:-1], step[:-1])

        def probe(length: float) -> tuple[float, _Answer]:
            answer = self.answer(margins, moves, length)
            return along + length * squared - answer.pull, answer

        length, answer = line_search.minimise(probe, lambda at: squared + at.bend, slope, moves)
        weights += length * step
        margins += length * moves
        return answer


def solve(
    problem: Problem, basis: LinearBasis, settings: Settings, start: Solution | None = None
) -> Solution:
    """Take Newton steps, sharpening the kinks whenever a step has little left to gain."""
    lagrangian = _Lagrangian(problem, basis, np.zeros(problem.shape))
    weights = np.zeros((len(lagrangian.penalised), lagrangian.code.shape[1]))
    if start is not None and len(start.coef) == basis.X.shape[1]:
        weights = np.vstack([start.coef, start.intercept]) @ lagrangian.code
        lagrangian.anchors = start.multipliers * (start.alpha / problem.alpha)
        lagrangian.sharpness = _WARM
    margins = lagrangian.margins(weights)
    answer = lagrangian.answer(margins, margins, 0.0)
    n_iter, proven = 0, None
    while n_iter < settings.max_iter:
        n_iter += 1
        gradient = lagrangian.gradient(weights)
        factor = cholesky(lagrangian.hessian())
        step = -solve_factored(factor, gradient.ravel()).reshape(gradient.shape)
        slope = float(np.vdot(step, gradient))
        if slope < 0:
            answer = lagrangian.search(weights, step, margins, slope)
        objective = answer.loss + np.sum(weights[:-1] ** 2) / 2
        allowed = settings.tol * objective
        if answer.slack - slope <= allowed:
            bound = problem.lower_bound(lagrangian.multipliers, basis.weights)
            if objective - bound <= allowed:
                proven = bound
                break
        if answer.slack > allowed / 2 and -slope <= 0.1 * answer.travel:
            lagrangian.anchors = lagrangian.multipliers.copy()
            lagrangian.sharpness = min(3 * lagrangian.sharpness, _SHARPEST)
            answer = lagrangian.answer(margins, margins, 0.0)
        elif -slope <= 1e-28 * objective:
            break  # Only rounding is left.
    bound = proven or problem.lower_bound(lagrangian.multipliers, basis.weights)
    coef = weights @ lagrangian.code.T
    return Solution(
        None,
        coef[:-1],
        coef[-1],
        margins[:, :-1],
        lagrangian.multipliers,
        problem.alpha,
        float(objective * problem.unit),
        float(min(abs(1 - bound / objective), 1.0)),
        n_iter,
    )


def rounded(
    terms: Hinges, margins: Array, labels: Array, weights: Array, sharpness: float
) -> tuple[list[float], Array]:
    """With no anchors: the weighted loss, slack and travel, and the slopes in the margins."""
    padded, shape = np.pad(margins, [(0, 0), (0, 1)]), (len(labels), terms.plus.shape[1])
    outputs = np.empty(shape), np.empty(shape, np.uint8), np.empty(padded.shape)
    arguments = padded, padded, 0.0, np.zeros(shape), sharpness, np.empty((3, shape[1]))
    sums = _answer(Rows.of(terms, labels, weights), *arguments, *outputs)
    return list(sums[:3]), -outputs[2][:, :-1]


@compiled
def _answer(
    rows: Rows,
    margins: Array,
    step: Array,
    length: float,
    anchors: Array,
    sharpness: float,
    scratch: Array,
    multipliers: Array,
    kinds: Array,
    coef: Array,
) -> tuple[float, float, float, float, float]:
    shortfalls, moves, wishes = scratch[0], scratch[1], scratch[2]
    size = len(wishes) // rows.bounds.shape[1]
    loss = slack = travel = pull = bend = 0.0
    for row in range(len(margins)):
        label = np.uintp(rows.labels[row])
        for index in range(coef.shape[1]):
            coef[row, index] = 0
        for group in range(rows.bounds.shape[1]):
            first, last = np.uintp(group * size), np.uintp(group * size + size)
            bound = rows.bounds[row, group]
            rate = sharpness * bound
            highest = total = 0.0
            n_held = 0
            for term in range(first, last):
                up, down = np.uintp(rows.plus[label, term]), np.uintp(rows.minus[label, term])
                move = moves[term] = step[row, up] - step[row, down]
                margin = margins[row, up] - margins[row, down] + length * move
                shortfall = shortfalls[term] = rows.target[label, term] - margin
                wish = wishes[term] = anchors[row, term] + rate * shortfall
                highest = max(highest, shortfall)
                total += max(wish, 0.0)
                n_held += wish > 0
                multipliers[row, term], kinds[row, term] = 0.0, _FIXED
            loss += bound * highest
            slack += bound * highest
            if n_held == 0 or bound == 0:
                continue
            # Project onto the bound: raise a common level until what stands above it fits.
            level, n_before = 0.0, 0
            is_full = total > bound
            while is_full and n_held != n_before and n_held > 0:
                level, n_before = max(level, (total - bound) / n_held), n_held
                total, n_held = 0.0, 0
                for term in range(first, last):
                    total += wishes[term] * (wishes[term] > level)
                    n_held += wishes[term] > level
            kind = _ALONE if not is_full else _SHARED if n_held > 1 else _FIXED
            summed = 0.0
            for term in range(first, last):
                if wishes[term] > level:
                    amount = bound if kind == _FIXED else wishes[term] - level
                    multipliers[row, term], kinds[row, term] = amount, kind
                    coef[row, np.uintp(rows.plus[label, term])] += amount
                    coef[row, np.uintp(rows.minus[label, term])] -= amount
                    slack -= amount * shortfalls[term]
                    travel += (amount - anchors[row, term]) ** 2 / (2 * rate)
                    pull += amount * moves[term]
                    bend += rate * moves[term] ** 2
                    summed += moves[term]
            if is_full:
                bend -= rate * summed**2 / max(n_held, 1)
    return loss, slack, travel, pull, bend
