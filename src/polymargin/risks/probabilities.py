"""The class probabilities at which given margins would minimise the expected loss.

Fitted margins often lie where no distribution would put them. They then get a nearby one.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import gen_batches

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


def log_odds(chances: Array, margins: Array) -> Array:
    """Floored logarithms. Where a loss is straight, classes tie, and the margins settle that."""
    return np.asarray(np.log(np.maximum(chances, _FLOOR)) + 1e-9 * np.arcsinh(margins))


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
    order = np.argsort(-margins, axis=1)
    margins, chances = np.take_along_axis(margins, order, axis=1), np.empty(margins.shape)
    for rows in gen_batches(len(margins), max(_BATCH_CELLS // margins.shape[1] ** 2, 1)):
        rates = _pull(loss, margins[rows, :, None] - margins[rows, None, :])
        with np.errstate(divide="ignore", invalid="ignore"):
            found = _stationary(rates.copy())
        is_outside = ~(found >= 0).all(axis=1)  # Least squares pushes back on a wide lead.
        found[is_outside] = _stationary(np.maximum(rates[is_outside], 0))
        np.put_along_axis(chances[rows], order[rows], found, axis=1)
    return chances


def _stationary(rates: Array) -> Array:
    """Eliminate the classes from the last, which is the lowest. Nothing is subtracted, or lost."""
    chances = np.ones(rates.shape[:2])
    for j in range(rates.shape[1] - 1, 0, -1):
        rates[:, :j, j] /= row_sums(rates[:, j, :j])
        rates[:, :j, :j] += rates[:, :j, j, None] * rates[:, None, j, :j]
    for j in range(1, rates.shape[1]):
        chances[:, j] = np.sum(chances[:, :j] * rates[:, :j, j], axis=1)
    return chances / row_sums(chances)
