"""Block coordinate descent on a quadratic plus a `Tangent` of the penalty.

The quadratic's Hessian is a matrix, or is implied by sparse columns and each row's curvature.
"""

from typing import NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.compiling import compiled, inlined, reordered

# A block's step descends so long as its metric is over half of the true curvature along it.
_OVERSHOOT = 1.7


class Blocks(NamedTuple):
    """Arrays with a line for each column, and how those are grouped."""

    coef: Array
    gradient: Array  # With a matrix, the current one. Otherwise, all but the rows' part of it.
    metric: Array
    kink: Array
    ridge: Array
    allowed: Array  # By column: the change of gradient that counts as none.
    starts: Array
    is_grouped: bool
    is_zero_sum: bool


class Columns(NamedTuple):
    """The implied Hessian."""

    indptr: Array
    indices: Array
    data: Array
    rows: Array  # The change in each row's slopes, its curvature's weights, and any pivots.
    coordinates: Array
    damping: Array
    spare: Array  # For one line of margins.


@compiled
def sweep(
    blocks: Blocks,
    matrix: Array | None,
    columns: Columns | None,
    scratch: Array,
    first: int,
    count: int,
) -> float:
    """Sweep until no step is above what is allowed. Returns the worst, as a multiple of that."""
    coef, metric, starts = blocks.coef, blocks.metric, blocks.starts
    slopes, steps, q, worst = scratch[0], scratch[1], coef.shape[1], np.inf
    for number in range(first, first + count):
        is_full, worst = number % 4 == 0 or worst <= 1, 0.0
        for group in range(len(starts) - 1):
            low, high = starts[group], starts[group + 1]
            if not is_full and _is_zero(coef, low, high):
                continue
            _read(blocks, columns, low, high, slopes)
            for _ in range(8):
                size, along, modelled = _propose(blocks, low, high, 1.0, slopes, steps)
                if modelled == 0:
                    break
                worst = max(worst, size)
                _move(blocks, matrix, columns, low, high, steps)
                if (high - low) * q == 1 or (matrix is None and number % 8):
                    break
                _read(blocks, columns, low, high, slopes)
                for cell in range((high - low) * q):
                    along -= slopes[cell] * steps[cell]
                if -along <= _OVERSHOOT * modelled:
                    break
                for j in range(low, high):
                    for c in range(q):
                        metric[j, c] *= min(-along / modelled / 1.3, 10.0)
        if worst <= 1 and is_full:
            return worst
    return max(worst, 1.01)


@compiled
def shrink(blocks: Blocks, stiffness: float, out: Array) -> tuple[float, float, float]:
    """Every group's step from the same gradient, with the metric multiplied by `stiffness`.

    Returns the worst, as `sweep` does; the slope; and the squared length in the plain metric.
    """
    q, steps, slopes = out.shape[1], out.reshape(-1), blocks.gradient.reshape(-1)
    worst = slope = length = 0.0
    for group in range(len(blocks.starts) - 1):
        low, high = blocks.starts[group], blocks.starts[group + 1]
        own = steps[low * q : high * q]
        size, along, modelled = _propose(blocks, low, high, stiffness, slopes[low * q :], own)
        worst, slope, length = max(worst, size), slope + along, length + modelled
    return worst, slope, length


@inlined
def _propose(
    blocks: Blocks, low: int, high: int, stiffness: float, slopes: Array, steps: Array
) -> tuple[float, float, float]:
    """Set a group's step. Returns its size against what is allowed, its slope, and its bend."""
    if blocks.is_grouped:
        _shrink_group(blocks, low, high, stiffness, slopes, steps)
    else:
        _shrink_line(blocks, low, stiffness, slopes, steps)
    q, size, along, modelled = blocks.coef.shape[1], 0.0, 0.0, 0.0
    for j in range(low, high):
        largest = 0.0
        for c in range(q):
            step = steps[(j - low) * q + c]
            modelled += blocks.metric[j, c] * step * step
            along += slopes[(j - low) * q + c] * step
            largest = max(largest, abs(blocks.metric[j, c] * step))
        size = max(size, stiffness * largest / blocks.allowed[j])
    return size, along, modelled


@inlined
def _is_zero(coef: Array, low: int, high: int) -> bool:
    n_set = 0
    for j in range(low, high):
        for c in range(coef.shape[1]):
            n_set += coef[j, c] != 0
    return n_set == 0


@inlined
def _read(blocks: Blocks, columns: Columns | None, low: int, high: int, slopes: Array) -> None:
    """The group's gradient."""
    q = blocks.coef.shape[1]
    for j in range(low, high):
        for c in range(q):
            slopes[(j - low) * q + c] = blocks.gradient[j, c]
        if columns is not None:
            _gather_rows(columns, j, columns.spare)
            for m in range(len(columns.spare)):
                for c in range(q):
                    slopes[(j - low) * q + c] += columns.spare[m] * columns.coordinates[m, c]


@inlined
def _move(
    blocks: Blocks, matrix: Array | None, columns: Columns | None, low: int, high: int, steps: Array
) -> None:
    """Take the group's step, and keep the gradient up to date."""
    q, flat = blocks.coef.shape[1], blocks.gradient.reshape(-1)
    for j in range(low, high):
        for c in range(q):
            step = steps[(j - low) * q + c]
            blocks.coef[j, c] += step
            if matrix is not None:
                line = matrix[j * q + c]
                for cell in range(len(flat) if step else 0):
                    flat[cell] += step * line[cell]
        if columns is not None:
            moves = columns.spare
            moves[:] = 0
            for c in range(q):
                step = steps[(j - low) * q + c]
                blocks.gradient[j, c] += columns.damping[j] * step
                for m in range(len(moves)):
                    moves[m] += columns.coordinates[m, c] * step
            _push_rows(columns, j, moves)


@reordered
def _gather_rows(columns: Columns, j: int, sums: Array) -> None:
    rows, k = columns.rows, len(sums)
    if k == 1:
        total = np.float32(0)
        for cell in range(np.uint64(columns.indptr[j]), np.uint64(columns.indptr[j + 1])):
            total += columns.data[cell] * rows[np.uint32(columns.indices[cell]), 0]
        sums[0] = total
        return
    sums[:] = 0
    for cell in range(columns.indptr[j], columns.indptr[j + 1]):
        i, x = np.uint32(columns.indices[cell]), columns.data[cell]
        for m in range(k):
            sums[m] += x * rows[i, m]


@reordered
def _push_rows(columns: Columns, j: int, moves: Array) -> None:
    rows, k = columns.rows, len(columns.coordinates)
    if k == 1:
        move = moves[0]
        for cell in range(columns.indptr[j], columns.indptr[j + 1]):
            i = np.uint32(columns.indices[np.uint64(cell)])
            rows[i, 0] += columns.data[np.uint64(cell)] * rows[i, 1] * move
        return
    for cell in range(columns.indptr[j], columns.indptr[j + 1]):
        row, x = rows[np.uint32(columns.indices[cell])], columns.data[cell]
        slopes, weights, pivots = row[:k], row[k : 2 * k], row[2 * k :]
        level, pull, total = np.float32(0), np.float32(0), np.float32(0)
        for m in range(k):
            level += pivots[m] * moves[m]
            pull += weights[m] * moves[m]
            total += weights[m]
        pull -= level * total
        for m in range(k):
            slopes[m] += x * (weights[m] * (moves[m] - level) - pivots[m] * pull)


@inlined
def _shrink_group(
    blocks: Blocks, low: int, high: int, stiffness: float, slopes: Array, steps: Array
) -> None:
    coef, metric = blocks.coef, stiffness * blocks.metric[low, 0]
    q, squares = coef.shape[1], 0.0
    for j in range(low, high):
        for c in range(q):
            cell = (j - low) * q + c
            steps[cell] = metric * coef[j, c] - slopes[cell]
            squares += steps[cell] * steps[cell]
    norm, kink = np.sqrt(squares), blocks.kink[low, 0]
    share = (1 - kink / norm) / (metric + blocks.ridge[low, 0]) if norm > kink else 0.0
    for j in range(low, high):
        for c in range(q):
            steps[(j - low) * q + c] = share * steps[(j - low) * q + c] - coef[j, c]


@inlined
def _shrink_line(blocks: Blocks, j: int, stiffness: float, slopes: Array, steps: Array) -> None:
    """Soft thresholds, after the common shift that makes the results sum to zero if they must."""
    coef, metric, kink, ridge = blocks.coef, blocks.metric, blocks.kink, blocks.ridge
    q, low, high, shift = coef.shape[1], np.inf, -np.inf, 0.0
    for c in range(q):
        steps[c] = stiffness * metric[j, c] * coef[j, c] - slopes[c]
        low, high = min(low, steps[c] + kink[j, c]), max(high, steps[c] - kink[j, c])
    is_zero = blocks.is_zero_sum and high <= low
    if blocks.is_zero_sum and not is_zero:
        shift = _balancing_shift(blocks, j, stiffness, steps, low, high)
    for c in range(q):
        excess = 0.0 if is_zero else max(abs(steps[c] - shift) - kink[j, c], 0.0)
        bend = stiffness * metric[j, c] + ridge[j, c]
        steps[c] = np.copysign(excess, steps[c] - shift) / bend - coef[j, c]


@inlined
def _balancing_shift(
    blocks: Blocks, j: int, stiffness: float, pulls: Array, least: float, most: float
) -> float:
    """The root of a sum that is piecewise linear and falls, by Newton's method within a bracket."""
    low, high, shift = least, most, (least + most) / 2
    for _ in range(60):
        total, size, rate = 0.0, 0.0, 0.0
        for c in range(blocks.coef.shape[1]):
            excess = abs(pulls[c] - shift) - blocks.kink[j, c]
            give = (excess > 0) / (stiffness * blocks.metric[j, c] + blocks.ridge[j, c])
            total += np.copysign(max(excess, 0.0) * give, pulls[c] - shift)
            size += (abs(pulls[c]) + abs(shift)) * give
            rate += give
        if abs(total) <= 1e-15 * size:
            break
        low = shift if total > 0 else low
        high = high if total > 0 else shift
        guess = shift + total / rate
        shift = guess if low < guess < high else (low + high) / 2
    return shift
