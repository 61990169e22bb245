"""One round of the dual solver: lay out the chosen terms, and optimise their multipliers."""

from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array, run_starts
from polymargin.bases.base import Basis, aligned_empty, padded
from polymargin.solvers import ascent, face
from polymargin.solvers.iterate import Iterate
from polymargin.solvers.problem import Problem
from polymargin.solvers.selection import FULL

_MOST_SWEEPS = 3000
_WORK_PER_CALL = 1e9  # Python must get control back often enough to answer Ctrl-C.
_LARGEST_FACE = 2000


class WorkingSet:
    """The terms at sorted `entries`, in the slots and blocks of `ascent.Subproblem`."""

    def __init__(self, problem: Problem, entries: Array, dtype: Any) -> None:
        self.problem, self.entries, self.dtype = problem, entries, np.dtype(dtype)
        terms, n_rows = problem.terms, problem.shape[0]
        self.rows, self.cells = problem.locate(entries)
        self.margins = np.column_stack([terms.plus.flat[self.cells], terms.minus.flat[self.cells]])
        self.shares = np.ones(terms.n_margins + 1)
        self.shares[-1] = -1 / terms.n_margins if terms.is_absolute else 0

        # A margin whose block has no weight needs one slot, not one for each row.
        keys = self.margins * n_rows + self.rows[:, None] * (self.shares != 0)[self.margins]
        keys, inverse = np.unique(keys, return_inverse=True)
        self.slot_margins, self.slot_rows = np.divmod(keys, n_rows)
        self.slots = inverse.reshape(-1, 2)
        self.heights = np.bincount(self.slot_margins, minlength=len(self.shares))
        self.widths = padded(self.heights, dtype) * (self.shares != 0)
        self.nbytes = int(self.heights @ self.widths) * self.dtype.itemsize

    def improve(self, point: Iterate, buffer: Array, tolerance: float, spare_memory: int) -> bool:
        """Move `point` until no term of the set violates by more than `tolerance`; says if it did.

        Newton's step is taken whenever coordinate ascent has spent as much as that step costs.
        """
        sub = self._subproblem(point, buffer.view(self.dtype))
        now = self._state(point, sub)
        before = ascent.State(*(array.copy() for array in now))
        scratch = np.empty(len(now.room)), np.empty(len(now.room), np.intp)
        largest_face = min(_LARGEST_FACE, np.sqrt(spare_memory / 32))
        budget = _MOST_SWEEPS * (ascent.SCAN_WORK * len(self.entries) + self.nbytes / 20)
        done, since_newton = False, 0.0
        while budget > 0 and not done:
            threads.stop_if_abandoned()
            dimension = face.size(now)
            if 0 < dimension <= largest_face and since_newton >= face.work(dimension):
                face.step(sub, now)
                before, since_newton = ascent.State(*(array.copy() for array in now)), 0.0
            allowance = min(face.work(dimension), _WORK_PER_CALL)
            done, work = ascent.ascend(sub, now, before, *scratch, tolerance, allowance)
            budget -= work
            since_newton += work
        point.move(self.entries, now.multipliers, now.intercept[:-1] - now.intercept[-1])
        return done

    def _blocks(self, basis: Basis, kernel: Array) -> tuple[Array, Array, Array]:
        """Fill `kernel`. Returns each margin's offset, each slot's line, and the padded slots."""
        sizes = self.heights * self.widths
        firsts, corners, offsets = (np.cumsum(v) - v for v in (self.heights, sizes, self.widths))
        basis.fill_blocks(
            [
                (self.slot_rows[first:][:height], kernel[corner:][:size].reshape(height, -1))
                for first, height, corner, size in zip(
                    firsts, self.heights, corners, sizes, strict=True
                )
                if size
            ]
        )
        owner = self.slot_margins
        position = np.arange(len(owner)) - firsts[owner]
        lines = np.zeros(self.widths.sum() + 1, np.intp)
        lines[offsets[owner] + position] = corners[owner] + position * self.widths[owner]
        return offsets, lines, (offsets[owner] + position)[self.slots]

    def _subproblem(self, point: Iterate, kernel: Array) -> ascent.Subproblem:
        offsets, lines, slots = self._blocks(point.basis, kernel)
        starts = run_starts(self.entries // self.problem.group_size)
        leaders, centre = starts[:-1], point.basis.centre
        spread = centre.squared_distances[self.rows[leaders]]
        bounds = self.problem.bounds.ravel()[self.entries[leaders] // self.problem.group_size]
        stiffness = float(point.stiffness * (spread.mean() + 1 / bounds.mean()))
        plus, minus = self.margins.T
        curvature = (spread + stiffness) * (self.shares[plus] + self.shares[minus])[leaders]
        base = self.problem.terms.target.flat[self.cells]
        for margin, sign in (plus, -1), (minus, 1):
            real = margin < point.h.shape[1]
            base += sign * real * point.h[self.rows, margin * real]
        return ascent.Subproblem(
            kernel,
            lines,
            offsets,
            self.widths,
            self.shares,
            starts,
            1 / curvature,
            slots.astype(np.uint32),
            self.margins.astype(np.uint32),
            centre.kernel[self.rows],
            base,
            centre.squared_norm + stiffness,
            stiffness,
            point.pace,
        )

    def _state(self, point: Iterate, sub: ascent.Subproblem) -> ascent.State:
        size = self.problem.group_size
        groups = self.entries[sub.starts[:-1]] // size
        bounds = self.problem.bounds.ravel()[groups]
        room = bounds - point.multipliers.reshape(-1, size)[groups].sum(axis=1)
        change = aligned_empty(len(sub.lines), self.dtype)
        change[:] = 0
        return ascent.State(
            point.multipliers.ravel()[self.entries],
            np.where(room > FULL * bounds, room, 0),
            change,
            np.append(point.imbalance, 0),
            np.append(point.intercept, 0),
        )
