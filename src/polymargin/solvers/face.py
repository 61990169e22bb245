"""Newton's step in the free multipliers, for problems on which coordinate ascent crawls.

Those are the problems whose kernel has low numerical rank, and they have few free multipliers.
In each group one holder, the room if there is any, is the *pivot*: it gives what the others take.
"""

import numpy as np
from scipy.linalg import lapack

from polymargin.arrays import Array, run_numbers, run_starts
from polymargin.compiling import compiled
from polymargin.solvers.ascent import Scratch, State, Subproblem, jump

# Marks a holder that has not been pinned at zero, however little it has left.
_TRACE = 1e-300


def size(now: State) -> int:
    """The dimension of the face on which the multipliers lie."""
    return int(np.count_nonzero(now.multipliers) + np.count_nonzero(now.room) - len(now.room))


def work(dimension: int) -> float:
    """About what `step` costs, in the multiply-adds of coordinate ascent."""
    return 0.5 * dimension**3 + 300 * dimension**2 + 5e6


def step(sub: Subproblem, now: State, scratch: Scratch) -> None:
    """Maximise the dual on the face, pinning each multiplier that reaches a bound on the way."""
    group_of = run_numbers(sub.starts.view(np.intp))
    holders = np.flatnonzero(now.multipliers)
    pivot_of = np.full(len(now.room), -1)
    pivot_of[group_of[holders]] = holders
    pivot_of[now.room > 0] = -1
    terms = holders[pivot_of[group_of[holders]] != holders]
    pivots = pivot_of[group_of[terms]]

    inverse = _inverse_curvature(sub, terms, pivots)
    if inverse is None:
        return
    shortfalls = np.append(scratch.shortfalls, 0)  # The last is the room's.
    direction = inverse @ (shortfalls[terms] - shortfalls[pivots])

    starts = run_starts(group_of[terms])
    groups = group_of[terms[starts[:-1]]]
    by_room = pivot_of[groups] < 0
    amounts = now.multipliers[terms]
    spare = np.where(by_room, now.room[groups], now.multipliers[pivot_of[groups]])
    _walk(inverse, direction, starts, amounts, spare, np.zeros_like(inverse))

    multipliers = now.multipliers.copy()
    multipliers[terms] = amounts
    multipliers[pivot_of[groups[~by_room]]] = spare[~by_room]
    now.room[groups[by_room]] = spare[by_room]
    jump(sub, now, scratch, multipliers)
    now.intercept[:] += sub.stiffness * now.imbalance


def _inverse_curvature(sub: Subproblem, terms: Array, pivots: Array) -> Array | None:
    # Terms of one group share their first margin, so an exchange moves their second ones.
    slots, margins = sub.slots[terms], sub.margins[terms]
    between_terms = pivots >= 0
    slots[between_terms, 0] = sub.slots[pivots[between_terms], 1]
    margins[between_terms, 0] = sub.margins[pivots[between_terms], 1]
    curvature = np.zeros((len(terms), len(terms)))
    _fill_curvature(sub, slots, margins, sub.centring[terms], curvature)
    # The ridge outweighs the kernel's rounding, which would make the matrix indefinite.
    rounding = 1e-6 * np.sqrt(len(terms)) if sub.kernel.dtype == np.float32 else 1e-10
    curvature.flat[:: len(terms) + 1] += rounding * (sub.constant + curvature.diagonal())
    factor, failure = lapack.dpotrf(curvature.T, overwrite_a=True)
    if failure:
        return None
    upper = lapack.dpotri(factor, overwrite_c=True)[0]
    return np.ascontiguousarray(upper.T + np.triu(upper, 1))


@compiled
def _fill_curvature(
    sub: Subproblem, slots: Array, margins: Array, centring: Array, lower: Array
) -> None:
    for a in range(len(slots)):
        for side in range(2):
            margin = margins[a, side]
            line = sub.lines[slots[a, side]] - sub.offsets[margin]
            share = sub.shares[margin]
            if share == 0:
                continue
            for b in range(a + 1):
                for other in range(2):
                    if margins[b, other] == margin:
                        entry = sub.kernel[line + slots[b, other]]
                        centred = entry + (sub.constant - centring[a] - centring[b])
                        lower[a, b] += share * centred if side == other else -share * centred


@compiled
def _walk(
    inverse: Array, direction: Array, starts: Array, amounts: Array, spare: Array, pinned: Array
) -> None:
    """Follow `direction` to the first bound, pin that holder, bend the direction, and repeat.

    The lines of `pinned` are the rank-one corrections that each pin makes to `inverse`.
    """
    for n_pinned in range(len(direction)):
        length, first, last, emptied = 1.0, 0, 0, -1
        for group in range(len(spare)):
            total = 0.0
            for i in range(starts[group], starts[group + 1]):
                total += direction[i]
                if 0 < amounts[i] < -length * direction[i]:
                    length, first, last, emptied = -amounts[i] / direction[i], i, i + 1, -1
            if 0 < spare[group] < length * total:
                length, emptied = spare[group] / total, group
                first, last = starts[group], starts[group + 1]
        for group in range(len(spare)):
            total = 0.0
            for i in range(starts[group], starts[group + 1]):
                if amounts[i] > 0:
                    amounts[i] = max(amounts[i] + length * direction[i], _TRACE)
                    total += direction[i]
            if spare[group] > 0:
                spare[group] = max(spare[group] - length * total, _TRACE)
        if last == 0:
            return
        if emptied < 0:
            amounts[first] = 0
        else:
            spare[emptied] = 0

        for i in range(first, last):
            for j in range(len(direction)):
                pinned[n_pinned, j] += inverse[i, j]
        for earlier in range(n_pinned):
            overlap = 0.0
            for i in range(first, last):
                overlap += pinned[earlier, i]
            for j in range(len(direction)):
                pinned[n_pinned, j] -= overlap * pinned[earlier, j]
        norm = excess = 0.0
        for i in range(first, last):
            norm += pinned[n_pinned, i]
            excess += direction[i]
        if not norm > 0:
            return
        for j in range(len(direction)):
            direction[j] = (1 - length) * (direction[j] - pinned[n_pinned, j] * (excess / norm))
            pinned[n_pinned, j] /= np.sqrt(norm)
