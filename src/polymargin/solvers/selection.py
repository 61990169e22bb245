"""Survey every term, and choose those that the next round may move.

Think of a group's room as one more term whose shortfall is zero. The group is optimal when no
term has a larger shortfall than one that holds some of the bound; the excess is its *violation*.
"""

from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.compiling import compiled, inlined
from polymargin.solvers.problem import Problem, Rows

# Ranks below VIOLATING are those of free terms, worst violation first. Those above it are of terms
# content at a bound, nearest to violating first. Two ranks span a factor of two.
VIOLATING, ABSENT = 100, 255
# The rank of a distance of ⅛: no rounding error carries a term that far.
REMOTE = VIOLATING + 2 * (44 - 3)
# A group whose room is below this share of its bound is full: the rest is rounding.
FULL = 1e-12


class Survey(NamedTuple):
    """The state of every term, and the sums that the objectives need."""

    ranks: Array  # By row and term.
    counts: Array  # By label and rank.
    loss: float
    stretched_loss: float  # The loss if every margin were multiplied by `stretch`.
    reward: float  # Σ a · target.
    work: float  # Σ a · margin.
    worst: float  # The largest violation.

    @property
    def n_free(self) -> int:
        return int(self.counts[:, :VIOLATING].sum())

    @property
    def n_violating(self) -> int:
        """Terms at a bound that should leave it."""
        return int(self.counts[:, VIOLATING].sum())


def survey(problem: Problem, margins: Array, multipliers: Array, stretch: float) -> Survey:
    """Rank the terms at these margins."""
    ranks = np.empty(problem.shape, np.uint8)
    counts = np.zeros((len(problem.terms.plus), ABSENT + 1), np.intp)
    scratch = np.zeros(margins.shape[1] + 1), np.empty(problem.shape[1])
    sums = _survey(problem.rows, margins, multipliers, stretch, *scratch, ranks, counts)
    return Survey(ranks, counts, *sums)


def choose(problem: Problem, state: Survey, n_free: int, n_others: int, seed: int) -> Array:
    """The entries of about `n_free` free terms and `n_others` others, best ranks first.

    Where there are too many, most are drawn at random, because the worst cluster and say the same
    thing. Each class is sure of a share, or the set might be unable to move and stay balanced.
    """
    free, others = state.counts[:, :VIOLATING].sum(axis=0), state.counts[:, VIOLATING:ABSENT]
    chances = np.zeros(state.counts.shape)
    urgent = _fill(free, n_free / 5)
    luck = (n_free - urgent @ free) / max((1 - urgent) @ free, 1e-9)
    chances[:, :VIOLATING] = urgent + (1 - urgent) * (luck if n_free < free.sum() else 1)
    chances[:, VIOLATING:ABSENT] = np.maximum(
        _fill(others.sum(axis=0), n_others), _fill(others, n_others / (2 * len(others)))
    )
    entries = np.empty(state.ranks.size + 1, np.intp)
    seed = (seed * 0x9E3779B1) ** 2 % 2**61  # Nearby seeds would give related draws.
    size = _draw(problem.labels, state.ranks, problem.group_size, chances, seed, entries)
    return entries[:size].copy()


def _fill(counts: Array, places: float) -> Array:
    """The share of each rank that gets in when `places` are given out in order."""
    left = places - (np.cumsum(counts, axis=-1) - counts)
    return np.minimum(np.maximum(left, 0) / np.maximum(counts, 1), 1)


@inlined
def _steps(size: float) -> int:
    """About 2·log₂(size) + 88, read off the float's leading bits, and kept from 1 to VIOLATING."""
    return min(max((int(np.float32(size).view(np.int32)) >> 22) - 2 * (127 - 44), 1), VIOLATING)


@compiled
def _survey(
    rows: Rows,
    margins: Array,
    multipliers: Array,
    stretch: float,
    padded: Array,
    shortfalls: Array,
    ranks: Array,
    counts: Array,
) -> tuple[float, float, float, float, float]:
    size = len(shortfalls) // rows.bounds.shape[1]
    loss = stretched_loss = reward = work = worst = 0.0
    for row in range(len(margins)):
        label = np.uintp(rows.labels[row])
        for index in range(margins.shape[1]):
            padded[index] = margins[row, index]
        for group in range(rows.bounds.shape[1]):
            first, last = np.uintp(group * size), np.uintp(group * size + size)
            bound = rows.bounds[row, group]
            highest = stretched = total = best_idle = 0.0
            lowest, n_held = np.inf, 0
            for term in range(first, last):
                target, amount = rows.target[label, term], multipliers[row, term]
                margin = padded[np.uintp(rows.plus[label, term])]
                margin -= padded[np.uintp(rows.minus[label, term])]
                shortfall = shortfalls[term] = target - margin
                highest = max(highest, shortfall)
                stretched = max(stretched, target - stretch * margin)
                if amount > 0:
                    total += amount
                    reward += amount * target
                    work += amount * margin
                    lowest = min(lowest, shortfall)
                    n_held += 1
                else:
                    best_idle = max(best_idle, shortfall)
            if bound - total > FULL * bound:
                lowest = min(lowest, 0.0)
                n_held += 1
            for term in range(first, last):
                is_held = multipliers[row, term] > 0
                distance = lowest - (best_idle if is_held else shortfalls[term])
                if bound == 0:
                    place = ABSENT
                elif is_held and n_held > 1:
                    place = VIOLATING - _steps(highest - lowest)
                else:
                    place = VIOLATING + (_steps(distance) if distance >= 0 else 0)
                ranks[row, term] = place
                counts[label, np.uintp(place)] += 1
            loss += bound * highest
            stretched_loss += bound * stretched
            worst = max(worst, highest - lowest)
    return loss, stretched_loss, reward, work, worst


@compiled
def _draw(
    labels: Array, ranks: Array, group_size: int, chances: Array, seed: int, entries: Array
) -> int:
    size, state, luck = 0, np.uint64(seed), 0.0
    for row in range(len(ranks)):
        for term in range(ranks.shape[1]):
            chance = chances[np.uintp(labels[row]), ranks[row, term]]
            # One draw serves a whole group, so a rival comes with the term it must take from.
            if term == 0 or (group_size == 1 and chance > 0):
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                luck = np.int64(state >> np.uint64(32)) * 2.0**-32
            entries[np.uintp(size)] = row * ranks.shape[1] + term
            size += luck < chance
    return size
