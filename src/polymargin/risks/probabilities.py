"""The class probabilities at which given margins would minimise the expected loss.

Fitted margins often lie where no distribution would put them. They then get a nearby one.
"""

from collections.abc import Sequence

import numpy as np

from polymargin import losses
from polymargin.arrays import Array
from polymargin.risks.base import row_sums

_FLOOR = 1e-15
_BATCH_CELLS = 2**20


def is_identified_by(loss: losses.Loss, n_margins: int) -> bool:
    """Whether the loss's slope tells probabilities apart. The hybrid's does up to a ceiling."""
    if isinstance(loss, losses.Hybrid):
        return n_margins == 1
    return isinstance(loss, losses.PowerHinge) or not loss.has_kink


def floored_log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, _FLOOR))


def _pull(loss: losses.Loss, margins: Array) -> Array:
    """−l′. The hybrid's optimum stops at its kink, so margins beyond it say no more."""
    if isinstance(loss, losses.Hybrid):
        limit = np.nextafter(loss.end, 0)
        margins = np.clip(margins, -limit, limit)
    return -loss.slope(margins)


def absolute(layers: Sequence[tuple[losses.Loss, Array, Array]], margins: Array) -> Array:
    """Type I, where P_j·A_j − (1 − P_j)·B_j is the same for every class j.

    A and B are the pulls of a margin's own-class and other-class terms. Two classes have only B.
    """
    k = margins.shape[1]
    own, other, costs = np.zeros_like(margins), np.zeros_like(margins), 1 - np.eye(k)
    for loss, sign, weight in layers:
        if k > 2 and sign[0, 0] > 0:
            own += weight[0, 0] * _pull(loss, margins)
        else:
            table = weight * (1 - np.eye(k))
            other += table.max() * _pull(loss, -margins)
            costs = table / table.max()
    chances = _balance(own, other, margins)
    if (costs == 1 - np.eye(k)).all():
        return chances
    # With costs it is each class's expected cost, not 1 − P, that is inverse to B.
    chances = np.maximum((1 - chances) @ np.linalg.pinv(costs), _FLOOR)
    return chances / row_sums(chances)


def _balance(own: Array, other: Array, margins: Array) -> Array:
    totals = own + other
    is_possible = totals > 1e-200
    is_top = margins == margins.max(axis=1, keepdims=True)
    is_certain = (~is_possible & (margins > 0)).any(axis=1) | ~is_possible.any(axis=1)
    is_possible[is_certain] = is_top[is_certain]
    totals[is_certain], other[is_certain] = 1, 0
    while True:
        inverses = np.divide(1, totals, out=np.zeros_like(totals), where=is_possible)
        ratios = other * inverses
        chances = ratios + (1 - row_sums(ratios)) * (inverses / row_sums(inverses))
        if not (chances < 0).any():
            return chances
        is_possible &= chances >= 0


def pairwise(loss: losses.Loss, margins: Array) -> Array:
    """The P that solves Σ_y P_y·∇φ(m, y) = 0.

    It is the stationary distribution of the chain that moves from y to j at rate −l′(m_y − m_j).
    """
    chances = np.empty(margins.shape)
    step = max(_BATCH_CELLS // margins.shape[1] ** 2, 1)
    for start in range(0, len(margins), step):
        batch = margins[start : start + step]
        rates = _pull(loss, batch[:, :, None] - batch[:, None, :])
        found = _stationary(rates)
        if (is_outside := ~(found > -_FLOOR).all(axis=1)).any():  # Least squares can push back.
            found[is_outside] = _stationary(np.maximum(rates[is_outside], 0))
        chances[start : start + step] = found
    return chances


def _stationary(rates: Array) -> Array:
    k = rates.shape[1]
    rates = rates * (1 - np.eye(k))
    generator = rates - rates.sum(axis=2, keepdims=True) * np.eye(k)
    generator /= np.maximum(np.abs(generator).max(axis=(1, 2), keepdims=True), 1e-300)
    # The equations sum to zero, so adding Σ P = 1 to each of them loses nothing.
    return np.linalg.solve(generator.transpose(0, 2, 1) + 1, np.ones((k, 1)))[:, :, 0]
