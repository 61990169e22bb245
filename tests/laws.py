"""The losses and forms written out afresh, for cvxpy and NumPy. Nothing here imports polymargin."""

import cvxpy as cp
import numpy as np
from oracle import OWN_WEIGHTS, _minimum


def _tail(u, start, curve):
    """The least of curve(v) + (v − u)₊ over v ≥ start: a line of slope −1 joined to the curve."""
    v = cp.Variable(u.shape)
    return curve(v) + cp.pos(v - u), [v >= start]


def _lum(a, c):
    def loss(u, _):
        return _tail(u, c / (1 + c), lambda v: cp.power(((1 + c) * v - c + a) / a, -a) / (1 + c))

    return loss


def _hybrid(u, _, theta=1.0):
    slope = 1 / (1 + np.exp(theta))
    v = cp.Variable(u.shape)
    return cp.pos(cp.logistic(-v) - slope * (u - v)), [v <= u, v <= theta]


# Each takes a margin and what a target of "auto" means, and gives a loss and its constraints.
LOSSES = {
    "hinge": lambda u, target: (cp.pos(target - u), []),
    "perceptron": lambda u, _: (cp.pos(-u), []),
    "least_squares": lambda u, target: (cp.square(target - u), []),
    "squared_hinge": lambda u, _: (cp.square(cp.pos(1 - u)), []),
    "power_hinge": lambda u, _: (cp.power(cp.pos(1 - u), 1.5), []),
    "logistic": lambda u, _: (cp.logistic(-u), []),
    "exponential": lambda u, _: (cp.exp(-u), []),
    "lum": _lum(1, 0),
    "dwd": _lum(1, 1),
    "hybrid": _hybrid,
}


def _row_losses(margins, y, form, loss, other_loss, costs):
    k, own = margins.shape[1], np.eye(margins.shape[1])[y]
    own_margin = cp.sum(cp.multiply(own, margins), axis=1)
    rivals = np.array([[j for j in range(k) if j != label] for label in y])
    rival_margins = margins[np.arange(len(y))[:, None], rivals]
    if form == "multinomial":
        return cp.log_sum_exp(margins, axis=1) - own_margin, []
    if form in ("weston_watkins", "crammer_singer"):
        terms, constraints = LOSSES[loss](own_margin[:, None] - rival_margins, 1)
        return (cp.sum if form == "weston_watkins" else cp.max)(terms, axis=1), constraints
    gamma = OWN_WEIGHTS.get(form, form)
    first, constraints = LOSSES[loss](own_margin, 1 if gamma == 1 else k - 1)
    second, more = LOSSES[other_loss or loss](-rival_margins, 1)
    second = cp.sum(cp.multiply(costs[y[:, None], rivals], second), axis=1)
    if gamma in (0, 1):
        return (first, constraints) if gamma else (second, more)
    return gamma * first + (1 - gamma) * second, constraints + more


def optimum(
    features, y, weights, alpha, loss, form, *, other_loss=None, costs=None, free=None, penalty=None
):
    """The least objective. `free` holds unpenalised columns, and `costs` the terms' weights.

    `penalty` is a function of the margins' coefficients, in place of ½‖h‖².
    """
    k, shares = y.max() + 1, weights / weights.sum()
    costs = 1 - np.eye(k) if costs is None else costs
    free = np.column_stack([np.ones(len(y))] + ([] if free is None else [free]))
    n_outputs = 1 if k == 2 else k
    slopes, rest = (cp.Variable((X.shape[1], n_outputs)) for X in (features, free))
    margins = features @ slopes + free @ rest
    if k == 2:
        losses, constraints = LOSSES[loss](cp.multiply(2 * y - 1, margins[:, 0]), 1)
        charge = cp.sum_squares(slopes) / 2 if penalty is None else penalty(slopes)
        objective = (shares * costs[y, 1 - y]) @ losses + alpha * charge
        return _minimum(objective, constraints, 1e-8)
    losses, constraints = _row_losses(margins, y, form, loss, other_loss, costs)
    if form != "multinomial" or penalty is None:
        constraints += [cp.sum(slopes, axis=1) == 0, cp.sum(rest, axis=1) == 0]
    charge = (k - 1) / k / 2 * cp.sum_squares(slopes) if penalty is None else penalty(slopes)
    return _minimum(shares @ losses + alpha * charge, constraints, 1e-8)
