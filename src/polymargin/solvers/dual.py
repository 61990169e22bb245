"""The dual working-set solver, which serves every kernel and every form of the hinge."""

import numpy as np

from polymargin.bases.base import Basis
from polymargin.solvers import selection
from polymargin.solvers.iterate import Assessment, Iterate
from polymargin.solvers.layout import Workspace
from polymargin.solvers.problem import Problem, Settings, Solution, held
from polymargin.solvers.working_set import WorkingSet

_FIRST_SIZE = 512
# Rounds without progress before giving up on float32, and before giving up.
_FLOAT32_PATIENCE, _PATIENCE = 4, 40
# Larger blocks are hardly faster than more rounds with smaller ones, least of all in a loose fit.
_LARGEST_BLOCKS, _LARGEST_LOOSE_BLOCKS = 2**31, 2**29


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
    largest = _LARGEST_BLOCKS if settings.certify else _LARGEST_LOOSE_BLOCKS
    with Workspace(basis, min(3 * settings.max_memory // 4, largest)) as workspace:
        rounds = _Rounds(point, settings, workspace)
        while rounds.count < settings.max_iter and rounds.n_idle <= _PATIENCE:
            rounds.advance()
            if rounds.state.gap <= settings.tol:
                solution = _conclude(point, rounds.state, settings, rounds.count)
                if solution.gap <= settings.tol:
                    return solution
                rounds.doubt()
    return _conclude(point, rounds.state, settings, rounds.count)


class _Rounds:
    """Sizes each working set, decides how far to solve it, and reacts when progress stops."""

    def __init__(self, point: Iterate, settings: Settings, workspace: Workspace) -> None:
        self.point, self.settings, self._workspace = point, settings, workspace
        self.state = point.assess(1.0)
        self.count = self.n_idle = 0
        self._marked_dual, self._breadth = 0.0, 1.0
        self._best_gap = self._ceiling = self._tolerance = np.inf
        n_rows, n_margins = point.h.shape
        first_size = int(_FIRST_SIZE * np.sqrt(n_margins))  # More margins, smaller blocks.
        # A set of this size costs about as much to solve as to carry to every row.
        balanced = 1500 + n_rows * (n_margins + 2) * point.basis.entry_work / 700
        self._cheap_size = min(balanced, 12 * first_size)
        self._n_others = max(first_size, int(np.count_nonzero(point.multipliers)) // 2) // 2

    def advance(self) -> None:
        """Run one round."""
        self.count += 1
        before, working_set = self.state, self._choose()
        self._tolerance = self._target(working_set)
        buffer = self._workspace.reserve(working_set.nbytes)
        spare = self.settings.max_memory - self._workspace.capacity
        self._react(before, settled=working_set.improve(buffer, self._tolerance, spare))

    def _target(self, working_set: WorkingSet) -> float:
        """The violation to solve the set to: small if few terms outside it can undo the work."""
        survey = self.state.survey
        unrest = 0 if working_set.is_everything else survey.n_violating / max(survey.n_free, 1)
        share = min(max(unrest / 4, 0.001), 0.14)
        # The gap shrinks with the violation, so solving far past what closes it is wasted.
        shrinking = 0.6 * min(self.settings.tol / max(self.state.gap, 1e-300), 1)
        enough = shrinking * min(survey.worst, 2 * self._tolerance)
        usual = max(share * survey.worst, enough)
        return max(min(usual, self._ceiling), min(share, 0.01) * survey.worst)

    def _react(self, before: Assessment, *, settled: bool) -> None:
        """Assess the round, and cure what held it back."""
        point, after = self.point, self._assess()
        if after.imbalance > max(before.imbalance / 2, 10 * abs(after.primal - after.dual)):
            point.stiffness *= 4  # A class of tiny weight pulls too weakly on its intercept.
        if not settled and after.gap > self._best_gap:
            # The intercept swings faster than the multipliers follow, or rounding feeds on itself.
            point.pace /= 2
            point.sharpen()
            after = self._assess()
        # Terms outside the set keep swinging into play, as under a large alpha, and must join it.
        is_stalled = after.gap > 0.9 * before.gap and after.dual < 1.05 * before.dual
        self._breadth = min(max(self._breadth * (2 if is_stalled else 0.85), 1), 64)
        self.n_idle += 1
        # While the support is still growing, the gap stays near 1 and only the dual shows progress.
        if after.gap < 0.98 * self._best_gap or after.dual > 1.05 * self._marked_dual:
            self._best_gap, self.n_idle = min(after.gap, self._best_gap), 0
            self._marked_dual = max(after.dual, self._marked_dual)
        elif self.n_idle == _FLOAT32_PATIENCE and self._best_gap < 0.5:
            point.sharpen()
            self._assess()

    def doubt(self) -> None:
        """Go on, more exactly, after rounding or rebalancing has undone a promising estimate."""
        self._ceiling = self._tolerance / 3
        self._assess()

    def _assess(self) -> Assessment:
        self.state = self.point.assess(1 + self._tolerance / 2)
        return self.state

    def _choose(self) -> WorkingSet:
        """All free terms, and enough others to take in the violators, as far as memory allows."""
        problem, survey = self.point.problem, self.state.survey
        n_free, capacity = survey.n_free, self._workspace.capacity
        wanted = 1.2 * self._breadth * survey.n_violating + 0.05 * n_free + 64
        wanted = min(max(wanted, 0.3 * self._n_others), 2 * self._n_others)
        # A block costs the square of its size, so many violators are cheaper in several rounds.
        most = self._breadth * max(1.2 * n_free, self._cheap_size)
        self._n_others = int(min(wanted, most))
        while True:
            entries = selection.choose(problem, survey, n_free, self._n_others, self.count)
            working_set = WorkingSet(self.point, entries)
            if working_set.nbytes <= capacity or n_free + self._n_others <= 64:
                return working_set
            size = 0.95 * (n_free + self._n_others) * np.sqrt(capacity / working_set.nbytes)
            self._n_others = int(min(self._n_others, max(size - n_free, size / 4))) or 1
            n_free = int(min(n_free, size - self._n_others))


def _resume(point: Iterate, start: Solution) -> None:
    """Begin from the solution of a nearby problem on the same rows."""
    problem, ratio = point.problem, start.alpha / point.problem.alpha
    entries = held(start.multipliers)
    groups = entries // problem.group_size
    amounts, bounds = start.multipliers.ravel()[entries], problem.bounds.ravel()[groups]
    totals = np.bincount(groups, amounts)[groups]
    # Multipliers at their bound grow with it and free ones do not; one factor keeps the balance.
    share_full = np.count_nonzero(ratio * totals > 0.999 * bounds) / max(len(entries), 1)
    # Where most are at their bound they must stay there, or the next set would have to hold them.
    factor = ratio if share_full > 0.6 else min(ratio, ratio**share_full)
    amounts *= np.minimum(bounds / totals, factor)
    point.move(entries, amounts, start.intercept)


def _conclude(point: Iterate, state: Assessment, settings: Settings, n_iter: int) -> Solution:
    """The solution at `point`, with a gap that is a proof if the settings ask for one."""
    gap = state.gap
    if settings.certify:
        balanced = point.problem.rebalance(point.multipliers)
        point.recompute(state.survey.ranks)
        state = point.assess(state.stretch, with_centre=False)
        doubt = point.noise(held(point.multipliers), np.float64) * point.multipliers.sum()
        # A negative squared norm shows a kernel for which the dual bounds nothing.
        is_proof = balanced and state.primal > 0 and state.survey.work > -1e-8 * state.survey.reward
        gap = state.gap + doubt / state.primal if is_proof else 1.0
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
