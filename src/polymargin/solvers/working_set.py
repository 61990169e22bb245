"""One round of the dual solver: lay out the chosen terms, and optimise their multipliers."""

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, run_starts
from polymargin.bases.base import aligned_empty
from polymargin.solvers import ascent, face, layout
from polymargin.solvers.iterate import Iterate
from polymargin.solvers.selection import FULL

_MOST_SWEEPS = 3000
_WORK_PER_CALL = 1e9  # Python must get control back often enough to answer Ctrl-C.
_LARGEST_FACE = 2000


class WorkingSet:
    """The terms at sorted `entries`, which may move from `point`."""

    def __init__(self, point: Iterate, entries: Array) -> None:
        self._point, self._entries, terms = point, entries, point.problem.terms
        self._rows, self._cells = point.problem.locate(entries)
        self._margins = np.stack([terms.plus, terms.minus], 2).reshape(-1, 2).take(self._cells, 0)
        self._shares = np.ones(terms.n_margins + 1)
        self._shares[-1] = -1 / terms.n_margins if terms.is_absolute else 0
        self._layout = layout.of(
            point.basis, np.dtype(point.dtype), self._shares != 0, self._rows, self._margins
        )
        self.nbytes = self._layout.nbytes
        self.is_everything = len(entries) == point.multipliers.size

    def improve(self, buffer: Array, tolerance: float, spare_memory: int) -> bool:
        """Move the point until no term here violates by more than `tolerance`; says if it did.

        Newton's step is taken whenever coordinate ascent has spent as much as that step costs.
        """
        starts = run_starts(self._entries // self._point.problem.group_size)
        groups = self._entries[starts[:-1]] // self._point.problem.group_size
        sub = self._subproblem(self._layout.fill(buffer), starts, groups)
        now = self._state(sub, groups)
        before = ascent.State(*(array.copy() for array in now))
        scratch = ascent.Scratch.of(sub)
        largest_face = min(_LARGEST_FACE, np.sqrt(spare_memory / 32))
        budget = _MOST_SWEEPS * (
            ascent.SCAN_WORK * len(self._entries) + sub.widths @ sub.widths / 5
        )
        done, since_newton = False, 0.0
        while budget > 0 and not done:
            threads.stop_if_abandoned()
            dimension = face.size(now)
            if 0 < dimension <= largest_face and since_newton >= face.work(dimension):
                face.step(sub, now, scratch)
                before, since_newton = ascent.State(*(array.copy() for array in now)), 0.0
            allowance = min(face.work(dimension), _WORK_PER_CALL)
            done, work = ascent.ascend(sub, now, before, scratch, tolerance, allowance)
            budget -= work
            since_newton += work
        self._point.move(self._entries, now.multipliers, now.intercept[:-1] - now.intercept[-1])
        return done

    def _subproblem(self, lines: layout.Lines, starts: Array, groups: Array) -> ascent.Subproblem:
        point, problem, centre = self._point, self._point.problem, self._point.basis.centre
        spread = centre.squared_distances[self._rows[starts[:-1]]]
        bounds = problem.bounds.ravel()[groups]
        stiffness = float(point.stiffness * (spread.mean() + 1 / bounds.mean()))
        plus, minus = self._margins.T
        curvature = (spread + stiffness) * (self._shares[plus] + self._shares[minus])[starts[:-1]]
        base, n_margins = problem.terms.target.ravel()[self._cells], point.h.shape[1]
        for margin, sign in (plus, -1.0), (minus, 1.0):
            h = point.h.take(self._rows * n_margins + margin, mode="clip")
            base += sign * h * (margin < n_margins)
        return ascent.Subproblem(
            *lines,
            self._shares,
            starts.view(np.uintp),
            1 / curvature,
            self._margins.astype(np.uint32),
            centre.kernel[self._rows],
            base,
            centre.squared_norm + stiffness,
            stiffness,
            point.pace,
        )

    def _state(self, sub: ascent.Subproblem, groups: Array) -> ascent.State:
        point, size = self._point, self._point.problem.group_size
        bounds = point.problem.bounds.ravel()[groups]
        room = bounds - point.multipliers.reshape(-1, size).take(groups, 0).sum(axis=1)
        change = aligned_empty(len(sub.lines), sub.kernel.dtype)
        change[:] = 0
        return ascent.State(
            point.multipliers.ravel()[self._entries],
            room * (room > FULL * bounds),
            change,
            np.append(point.imbalance, 0),
            np.append(point.intercept, 0),
        )
