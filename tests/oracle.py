"""The papers' own formulations, for cvxpy and NumPy. Nothing here imports polymargin."""

import cvxpy as cp
import numpy as np

OWN_WEIGHTS = {"angle": 1.0, "reinforced": 0.5, "lee_lin_wahba": 0.0}


def mean_loss(margins, y, weights, form):
    """The loss of k margins that sum to zero. A number for `form` is the reinforced γ."""
    k = margins.shape[1]
    own = np.eye(k)[y]
    own_margin = cp.sum(cp.multiply(own, margins), axis=1)
    rivals = cp.multiply(1 - own, cp.pos(1 + margins - own_margin[:, None]))
    if form == "weston_watkins":
        losses = cp.sum(rivals, axis=1)
    elif form == "crammer_singer":
        losses = cp.max(rivals, axis=1)
    else:
        gamma = OWN_WEIGHTS.get(form, form)
        target = 1 if form == "angle" else k - 1
        others = cp.sum(cp.multiply(1 - own, cp.pos(1 + margins)), axis=1)
        losses = gamma * cp.pos(target - own_margin) + (1 - gamma) * others
    return weights @ losses / weights.sum()


def root(kernel):
    """Features whose inner products are the kernel."""
    values, vectors = np.linalg.eigh(kernel)
    kept = values > 1e-13 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def _minimum(objective, constraints=(), tol=1e-10):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
    return problem.value


def sum_to_zero_optimum(features, y, weights, alpha, form):
    """k functions constrained to sum to zero, whose penalty is (k − 1)/k of the simplex's."""
    k = y.max() + 1
    slopes, intercepts = cp.Variable((features.shape[1], k)), cp.Variable((1, k))
    margins = features @ slopes + np.ones((len(y), 1)) @ intercepts
    penalty = alpha * (k - 1) / k / 2 * cp.sum_squares(slopes)
    constraints = cp.sum(slopes, axis=1) == 0, cp.sum(intercepts) == 0
    return _minimum(mean_loss(margins, y, weights, form) + penalty, constraints)


def binary_optimum(features, y, weights, alpha, hinges=((1.0, 1.0),)):
    """Mean l(y·f) + alpha·½‖h‖², where l is a sum of (weight, target) hinges."""
    slopes, intercept = cp.Variable(features.shape[1]), cp.Variable()
    margins = cp.multiply(2 * y - 1, features @ slopes + intercept)
    losses = sum(weight * cp.pos(target - margins) for weight, target in hinges)
    return _minimum(weights @ losses / weights.sum() + alpha / 2 * cp.sum_squares(slopes))


def objective_of(model, X, kernel, y, weights, form):
    """A fitted model's objective, from its predictions and public coefficients."""
    if hasattr(model, "coef_"):
        squared_norm = np.sum(model.coef_**2)
    else:
        among_support = kernel[np.ix_(model.support_, model.support_)]
        squared_norm = np.trace(model.dual_coef_ @ among_support @ model.dual_coef_.T)
    margins, k = model.margins(X), len(model.classes_)
    if k == 2:
        loss = np.average(np.maximum(1 - margins[np.arange(len(y)), y], 0), weights=weights)
        return loss + model.alpha_ / 2 * squared_norm
    loss = mean_loss(cp.Constant(margins), y, weights, form).value
    return loss + model.alpha_ * (k - 1) / k / 2 * squared_norm
