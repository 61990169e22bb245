"""Compiled coordinate ascent on the dual in a working set. `problem.py` defines the symbols.

The constraint Σ coef = 0 is met by the method of multipliers: the kernel is centred, a small
constant is added to it, and the intercept follows the imbalance. Single coordinates can then move.
"""

from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.simd import VECTOR_BYTES, add_scaled, load, store
from polymargin.compiling import compiled, inlined

_OVER_RELAXATION = 1.25
# Momentum carries its own rounding errors forward too, and above 1 they would grow.
_LONGEST_REACH = 0.99
# Scanning a term takes as long as this many multiply-adds along a line of the kernel.
SCAN_WORK = 50
# Memory delivers this many lines side by side in half the time that they take in turn.
_BATCH = 4


class Subproblem(NamedTuple):
    """The dual in a few multipliers, the others held fixed.

    A term touches two margins of its row, so it moves only terms that touch one of the two.
    Each margin therefore has its own kernel block, over the rows with a term that touches it,
    and a *slot* is one margin of one row. With many classes the blocks are small. Where terms
    compare a margin with zero, the zero's block has weight −1/k and keeps the margins' sum at 0.
    """

    kernel: Array  # The blocks, end to end.
    lines: Array  # By slot: where its line of its block starts in `kernel`.
    offsets: Array  # By margin: its first slot.
    widths: Array  # By margin: the length of its block's lines.
    slots: Array  # By term: plus, minus.
    shares: Array  # By margin: the weight of its block.
    starts: Array  # By group: its first term.
    compliance: Array  # By group: the inverse of its curvature.
    margins: Array  # By term: plus, minus.
    centring: Array  # By term: its row's kernel with the centre of the feature space.
    base: Array  # By term: the part of its shortfall that `State` does not account for.
    constant: float  # The centre's kernel with itself, plus `stiffness`.
    stiffness: float  # The penalty on the imbalance.
    pace: float  # How fast the intercept follows that penalty.


class State(NamedTuple):
    """Where the ascent on a `Subproblem` stands."""

    multipliers: Array  # By term.
    room: Array  # By group.
    change: Array  # By slot: how far h has moved.
    imbalance: Array  # By margin.
    intercept: Array  # By margin.


class Scratch(NamedTuple):
    """Room to work. Steps wait here, and reach `change` when their margin has a batch."""

    shortfalls: Array  # By term.
    gains: Array  # By group.
    queue: Array
    n_waiting: Array  # By margin.
    steps: Array  # By margin and place in the batch.
    lines: Array  # Likewise: where the step's line starts in `kernel`, less the margin's offset.

    @classmethod
    def of(cls, sub: Subproblem) -> "Scratch":
        n_groups, n_margins = len(sub.compliance), len(sub.offsets)
        return cls(
            np.empty(len(sub.base)),
            np.empty(n_groups),
            np.empty(n_groups, np.uintp),
            np.zeros(n_margins, np.uintp),
            np.zeros((n_margins, _BATCH), sub.kernel.dtype),
            np.repeat(-sub.offsets[:, None], _BATCH, axis=1),
        )


@inlined
def _shortfall(sub: Subproblem, now: State, term: int) -> float:
    up, down = sub.margins[term, 0], sub.margins[term, 1]
    moved = np.float64(now.change[sub.slots[term, 0]]) - now.change[sub.slots[term, 1]]
    tilt = sub.centring[term] * (now.imbalance[up] - now.imbalance[down])
    return sub.base[term] - moved + tilt - (now.intercept[up] - now.intercept[down])


@inlined
def _lag(sub: Subproblem, scratch: Scratch, term: int) -> float:
    """How far the waiting steps will lower a term's shortfall."""
    total = 0.0
    for side in range(2):
        margin, slot = sub.margins[term, side], sub.slots[term, side]
        for place in range(_BATCH - 1):
            entry = sub.kernel[np.uintp(scratch.lines[margin, place] + slot)]
            total += (1 - 2 * side) * (scratch.steps[margin, place] * entry)
    return total


@inlined
def _catch_up(sub: Subproblem, change: Array, scratch: Scratch, margin: np.uintp) -> None:
    """Add a margin's waiting steps to `change`."""
    kernel, steps, lines, first = sub.kernel, scratch.steps, scratch.lines, sub.offsets[margin]
    a, b, c, d = lines[margin, 0], lines[margin, 1], lines[margin, 2], lines[margin, 3]
    p, q, r, s = steps[margin, 0], steps[margin, 1], steps[margin, 2], steps[margin, 3]
    for slot in range(first, first + sub.widths[margin], VECTOR_BYTES // kernel.itemsize):
        total = add_scaled(load(change, slot), p, load(kernel, a + slot))
        total = add_scaled(total, q, load(kernel, b + slot))
        total = add_scaled(total, r, load(kernel, c + slot))
        store(change, slot, add_scaled(total, s, load(kernel, d + slot)))
    for place in range(_BATCH):
        steps[margin, place] = 0
    scratch.n_waiting[margin] = 0


@inlined
def _propagate(sub: Subproblem, now: State, scratch: Scratch, term: np.uintp, step: float) -> int:
    """Account for a step in a term's multiplier, and return the multiply-adds that takes."""
    work = 0
    for side in range(2):
        margin = np.uintp(sub.margins[term, side])
        if sub.widths[margin] == 0:
            continue
        signed = (1 - 2 * side) * step * sub.shares[margin]
        now.imbalance[margin] += signed
        now.intercept[margin] += signed * (sub.constant - sub.centring[term])
        place = scratch.n_waiting[margin]
        scratch.steps[margin, place] = signed
        scratch.lines[margin, place] = sub.lines[sub.slots[term, side]] - sub.offsets[margin]
        scratch.n_waiting[margin] += 1
        if place == _BATCH - 1:
            _catch_up(sub, now.change, scratch, margin)
        work += sub.widths[margin]
    return work


@inlined
def _settle(sub: Subproblem, now: State, scratch: Scratch) -> None:
    """Leave no step waiting."""
    for margin in range(np.uintp(len(sub.widths))):
        if scratch.n_waiting[margin]:
            _catch_up(sub, now.change, scratch, np.uintp(margin))


@inlined
def _best_exchange(
    sub: Subproblem, now: State, shortfalls: Array, group: int
) -> tuple[np.intp, np.intp, float]:
    """The terms that should gain and lose (−1 is the room), and the slope of that exchange."""
    rising, highest = np.intp(-1), 0.0
    falling, lowest = np.intp(-1), 0.0 if now.room[group] > 0 else np.inf
    for term in range(sub.starts[group], sub.starts[group + 1]):
        slope = shortfalls[term]
        if slope > highest:
            rising, highest = np.intp(term), slope
        if (slope < lowest) & (now.multipliers[term] > 0):
            falling, lowest = np.intp(term), slope
    return rising, falling, max(highest - lowest, 0.0)


@inlined
def _violation(sub: Subproblem, now: State, shortfalls: Array, group: int) -> float:
    """The slope of the group's best exchange. Writes its terms' shortfalls, without `_lag`."""
    if len(now.room) == len(shortfalls):  # Groups of one need no branches.
        slope = shortfalls[group] = _shortfall(sub, now, group)
        return max(slope * (now.room[group] > 0), -slope * (now.multipliers[group] > 0))
    for term in range(sub.starts[group], sub.starts[group + 1]):
        shortfalls[term] = _shortfall(sub, now, term)
    return _best_exchange(sub, now, shortfalls, group)[2]


@inlined
def _scan(sub: Subproblem, now: State, scratch: Scratch) -> tuple[float, float, int]:
    """Write what each group would gain. Returns the worst violation, a worthwhile gain, and
    the number of violators."""
    shortfalls, gains = scratch.shortfalls, scratch.gains
    worst = total = best = 0.0
    n_violators = 0
    for group in range(np.uintp(len(gains))):
        violation = _violation(sub, now, shortfalls, group)
        gain = gains[group] = violation * violation * sub.compliance[group]
        worst, best = max(worst, violation), max(best, gain)
        total += gain
        n_violators += violation > 0
    return worst, min(total / max(n_violators, 1), best / 3), n_violators


@inlined
def _exchange(sub: Subproblem, now: State, scratch: Scratch, group: int, least_gain: float) -> int:
    """Make the group's best exchange if it gains enough, and return the work done."""
    # Most groups fail without the lag, which is slow to fetch.
    if _violation(sub, now, scratch.shortfalls, group) ** 2 * sub.compliance[group] <= least_gain:
        return 0
    for member in range(sub.starts[group], sub.starts[group + 1]):
        scratch.shortfalls[member] -= _lag(sub, scratch, member)
    rising, falling, violation = _best_exchange(sub, now, scratch.shortfalls, group)
    step = violation * sub.compliance[group]
    if violation * step <= least_gain:
        return 0
    step = min(
        _OVER_RELAXATION * step, now.room[group] if falling < 0 else now.multipliers[falling]
    )
    work = 0
    for side in range(2):
        term, signed = (falling, -step) if side else (rising, step)
        if term < 0:
            now.room[group] += signed
        else:
            now.multipliers[term] += signed
            work += _propagate(sub, now, scratch, np.uintp(term), signed)
    return work


@inlined
def _reach(sub: Subproblem, now: State, before: State) -> float:
    """The best multiple of the step from `before` to `now` to add, bounds aside."""
    slope = bend = 0.0
    for term in range(np.uintp(len(now.multipliers))):
        step = now.multipliers[term] - before.multipliers[term]
        slope += step * _shortfall(sub, now, term)
        for side in range(2):
            slot, margin = sub.slots[term, side], sub.margins[term, side]
            tilt = now.imbalance[margin] - before.imbalance[margin]
            moved = now.change[slot] - before.change[slot]
            bend += (1 - 2 * side) * step * (moved + tilt * (sub.constant - 2 * sub.centring[term]))
    return min(max(slope, 0.0) / bend, _LONGEST_REACH) if bend > 0 else 0.0


@inlined
def _advance(values: Array, previous: Array, index: int, reach: float) -> float:
    """Extend one multiplier's last step, landing exactly on zero. Returns that last step."""
    value, step = values[index], values[index] - previous[index]
    previous[index] = value
    values[index] = value + reach * step if value + reach * step > 1e-12 * value else 0.0
    return step


@inlined
def _extend(sub: Subproblem, now: State, before: State, scratch: Scratch, reach: float) -> int:
    """Add `reach` times the step since `before`. Only groups stopped by a bound cost any work."""
    for slot in range(len(now.change)):
        step = now.change[slot] - before.change[slot]
        before.change[slot] = now.change[slot]
        now.change[slot] += reach * step
    for margin in range(len(now.intercept)):
        step = now.imbalance[margin] - before.imbalance[margin]
        before.imbalance[margin] = now.imbalance[margin]
        now.imbalance[margin] += reach * step
        now.intercept[margin] += reach * step * sub.constant
    work = 0
    for group in range(np.uintp(len(now.room))):
        step = now.room[group] - before.room[group]
        allowed = min(reach, -now.room[group] / step) if step < 0 else reach
        for term in range(sub.starts[group], sub.starts[group + 1]):
            step = now.multipliers[term] - before.multipliers[term]
            if step < 0:
                allowed = min(allowed, -now.multipliers[term] / step)
        _advance(now.room, before.room, group, allowed)
        for term in range(sub.starts[group], sub.starts[group + 1]):
            step = _advance(now.multipliers, before.multipliers, term, allowed)
            if step == 0:
                continue
            up, down = sub.margins[term, 0], sub.margins[term, 1]
            now.intercept[up] -= reach * step * sub.shares[up] * sub.centring[term]
            now.intercept[down] += reach * step * sub.shares[down] * sub.centring[term]
            if allowed < reach:
                work += _propagate(sub, now, scratch, np.uintp(term), (allowed - reach) * step)
    return work


@compiled
def ascend(
    sub: Subproblem,
    now: State,
    before: State,
    scratch: Scratch,
    tolerance: float,
    budget: float,
) -> tuple[bool, float]:
    """Raise the dual until no violation exceeds `tolerance`, or `budget` is spent.

    Each sweep moves, in random order, the groups that would gain more than the mean, and still
    would when their turn comes. Every so often a line search extends the step since `before`,
    which acts as momentum. Returns whether the set is done with, and the work spent.
    """
    work, n_moves, n_idle, state = 0.0, 0, 0, np.uint64(1)
    gains, queue, n_violators = scratch.gains, scratch.queue, 1
    while True:
        _settle(sub, now, scratch)
        if 2 * n_moves >= max(n_violators, 1):
            n_moves = 0
            work += _extend(sub, now, before, scratch, _reach(sub, now, before))
            continue
        worst, threshold, n_violators = _scan(sub, now, scratch)
        pull = 0.0
        for margin in range(len(now.imbalance)):
            pull = max(pull, sub.stiffness * abs(now.imbalance[margin] - now.imbalance[-1]))
        # An imbalance that nothing here answers needs other terms, not a runaway intercept.
        n_idle = n_idle + 1 if worst < 0.03 * sub.pace * pull else 0
        done = max(worst, 30 * pull) <= tolerance or n_idle > 30
        if done or (work >= budget and n_idle == 0):
            return done, work
        work += SCAN_WORK * len(now.multipliers)

        length = 0
        for group in range(len(gains)):
            queue[np.uintp(length)] = group
            length += gains[group] > threshold
        for left in range(length, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = ((state >> np.uint64(32)) * np.uint64(left)) >> np.uint64(32)
            spent = _exchange(sub, now, scratch, queue[pick], threshold)
            queue[pick] = queue[left - 1]
            work += spent
            n_moves += spent > 0
        for margin in range(len(now.intercept)):
            now.intercept[margin] += sub.pace * sub.stiffness * now.imbalance[margin]


@compiled
def jump(sub: Subproblem, now: State, scratch: Scratch, multipliers: Array) -> None:
    """Move to `multipliers`."""
    for term in range(np.uintp(len(multipliers))):
        step = multipliers[term] - now.multipliers[term]
        if step != 0:
            now.multipliers[term] = multipliers[term]
            _propagate(sub, now, scratch, np.uintp(term), step)
    _settle(sub, now, scratch)
