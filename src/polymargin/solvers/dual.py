"""The dual working-set solver, which serves every kernel and every form of the hinge."""

import numpy as np

from polymargin.bases.base import Basis, aligned_empty
from polymargin.solvers import selection
from polymargin.solvers.iterate import Assessment, Iterate
from polymargin.solvers.problem import Problem, Settings, Solution, held
from polymargin.solvers.working_set import WorkingSet

_FIRST_SIZE = 512
_PATIENCE = 40  # Rounds without progress before giving up.


def solve(
    problem: Problem, basis: Basis, settings: Settings, start: Solution | None = None
) -> Solution:
    """Optimise a growing set of multipliers, update every margin, and repeat until the gap closes.

    Rounds run in float32 while that is harmless. They only add corrections to margins held in
    float64, and the answer is checked in float64, so rounding costs time but never accuracy.
    """
    point = Iterate(problem, basis)
    if start is not None:
        _resume(point, start)
    rounds = _Rounds(settings, max(_FIRST_SIZE, int(np.count_nonzero(point.multipliers)) // 2))
    state = point.assess(1.0)
    best_gap, last_progress, n_doubts = np.inf, 0, 0
    for n_iter in range(1, settings.max_iter + 1):
        tolerance = rounds.advance(point, state, n_iter)
        state = point.assess(1 + tolerance / 2)
        if state.gap <= settings.tol:
            solution = _conclude(point, state, settings, n_iter)
            if solution.gap <= settings.tol:
                return solution
            # Rounding or rebalancing undid the estimate: solve further, then in more digits.
            n_doubts += 1
            rounds.ceiling = tolerance / 3
            if n_doubts == 3:
                point.dtype = np.float64
            state = point.assess(1 + tolerance / 2)
        if state.gap < 0.98 * best_gap:
            best_gap, last_progress = state.gap, n_iter
        if n_iter - last_progress > _PATIENCE:
            break
    return _conclude(point, state, settings, n_iter)


class _Rounds:
    """Sizes each working set, decides how far to solve it, and owns the memory of its blocks."""

    def __init__(self, settings: Settings, n_others: int) -> None:
        self.settings = settings
        self.n_others = n_others // 2
        self.ceiling = np.inf  # On the violation to which a set is solved.
        self.buffer = np.empty(0, np.uint8)

    def advance(self, point: Iterate, state: Assessment, seed: int) -> float:
        """Run one round, and return the violation to which it was solved."""
        working_set = self._choose(point, state.survey, seed)
        if working_set.nbytes > len(self.buffer):
            # Pages cost only when first touched, so ask for room to grow and keep reusing it.
            size = max(min(16 * working_set.nbytes, self._capacity), working_set.nbytes)
            self.buffer = np.empty(0, np.uint8)
            self.buffer = aligned_empty(size // 64 * 64, np.uint8)
        # The gap shrinks with the violation, so solving far past what closes it is wasted.
        enough = 0.4 * min(self.settings.tol / max(state.gap, 1e-300), 1)
        tolerance = min(state.survey.worst * max(0.1, enough), self.ceiling)
        working_set.improve(
            point, self.buffer, tolerance, self.settings.max_memory - self._capacity
        )
        return tolerance

    @property
    def _capacity(self) -> int:
        return 3 * self.settings.max_memory // 4

    def _choose(self, point: Iterate, survey: selection.Survey, seed: int) -> WorkingSet:
        """All free terms, and enough others to take in the violators, as far as memory allows."""
        n_free, n_violating = survey.counts[:, [selection.FREE, selection.VIOLATING]].sum(axis=0)
        wanted = max(1.2 * n_violating + 0.05 * n_free + 64, 0.3 * self.n_others)
        self.n_others = int(min(2 * self.n_others, wanted))
        while True:
            entries = selection.choose(point.problem, survey, n_free, self.n_others, seed)
            working_set = WorkingSet(point.problem, entries, point.dtype)
            if working_set.nbytes <= self._capacity or len(entries) <= 64:
                return working_set
            size = 0.95 * (n_free + self.n_others) * np.sqrt(self._capacity / working_set.nbytes)
            self.n_others = int(min(self.n_others, max(size - n_free, size / 4))) + 1
            n_free = int(min(n_free, size - self.n_others))


def _resume(point: Iterate, start: Solution) -> None:
    """Begin from the solution of a nearby problem on the same rows."""
    problem, ratio = point.problem, start.alpha / point.problem.alpha
    entries = held(start.multipliers)
    groups = entries // problem.group_size
    amounts, bounds = start.multipliers.ravel()[entries], problem.bounds.ravel()[groups]
    totals = np.bincount(groups, amounts)[groups]
    # Multipliers at their bound grow with it and free ones do not; one factor keeps the balance.
    share_full = np.count_nonzero(ratio * totals > 0.999 * bounds) / max(len(entries), 1)
    amounts *= np.minimum(bounds / totals, min(ratio, ratio**share_full))
    point.move(entries, amounts, start.intercept)


def _conclude(point: Iterate, state: Assessment, settings: Settings, n_iter: int) -> Solution:
    """The solution at `point`, with a gap that is a proof if the settings ask for one."""
    gap = state.gap
    if settings.certify:
        balanced = point.problem.rebalance(point.multipliers)
        point.recompute(state.survey.ranks)
        state = point.assess(state.stretch, with_centre=False)
        doubt = point.noise(held(point.multipliers), np.float64) * point.multipliers.sum()
        gap = state.gap + doubt / state.primal if balanced and state.primal > 0 else 1.0
    support, coef = point.coef()
    return Solution(
        support,
        state.stretch * coef,
        state.stretch * point.intercept,
        state.stretch * state.margins,
        point.multipliers,
        point.problem.alpha,
        float(state.primal * point.problem.unit),
        float(min(gap, 1.0)),
        n_iter,
    )
