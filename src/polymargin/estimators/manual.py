"""The entries that the estimators' docstrings share."""

import inspect
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_STAKES = """\
class_weight : dict or "balanced", optional
    Multiplies the rows' weights. It moves the decision, but not the probabilities.
costs : array, mapping or frame, optional
    costs[true, predicted]. `predict` then gives the class of least expected cost.
priors : array or mapping, optional
    The classes' shares of the population, if they are not those of the training rows.
"""
_PARAMETERS = """\
kernel : str, `kernels.Kernel`, or a function of two arrays
    "gaussian" (or "rbf"), "laplacian", "matern", "polynomial", "linear", "cubic_spline",
    "periodic_spline", "nominal", "ordinal" or "precomputed".
unpenalized : "linear", a list of columns, or a function of X, optional
    Functions that join the intercept outside the penalty: every column, these, or its values.
penalty : str or `penalties.Penalty`
    "l2" or, with the linear kernel, "l1", "elastic_net", "group_lasso", "scad", "mcp",
    "group_scad", "group_mcp", "lq" or "l0".
alpha : float or "auto"
    The weight of the penalty. "auto" tunes it, with the kernel's gamma unless that is set.
n_basis : "auto", "all", int, or a list of them to tune over
    How many rows carry a kernel section. "all" solves the exact problem, as "auto" does while
    that is practical; beyond, "auto" keeps as many as held-out rows show a need for.
basis_selection : "auto", "cluster", "random" or "greedy"
    How those rows are chosen: by k-means, by chance, or by pivoted Cholesky. "auto" is "cluster"
    for a given `n_basis`, and otherwise adds those that the fit so far lacks most.
tuning : "auto", "cv", "one_se", "alo", "gcv", "gacv", "rangcv", "rangacv" or "xi_alpha"
    "auto" is leave-one-out from one fit where that is sound and cheap, and otherwise "cv" or,
    on many rows, a held-out set.
    "one_se" takes the simplest linear model within a standard error of the folds' best.
cv : int, splitter or iterable of splits, optional
    The folds for tuning and calibration; by default five stratified ones.
scoring : str or callable, optional
    A scikit-learn scorer for the folds.
early_stopping : bool
    Tune the number of descent steps on the folds, in place of alpha.
standardize : bool
    Scale columns of numbers to unit variance, for linear, polynomial and radial kernels.
missing : "error" or "impute"
    "impute" gives a missing number its column's mean, and makes missing text a level.
tol : float or "auto"
    The fit ends once its objective is within this share of the optimum. "auto" is 1e-4, or up to
    1e-2 for a loss with a kink that ``n_basis="auto"`` thins, since thinning gives up far more.
max_iter : int
    The most rounds that the solver may take.
max_memory : int or str, optional
    Bytes, or a size such as "2GB"; by default half of what is free.
n_jobs : int, optional
    Threads; by default all that joblib and threadpoolctl allow.
random_state : int
    Draws the folds, the representers and the probes of randomised criteria.
verbose : bool
    Show a progress bar.
"""
_ATTRIBUTES = """\
alpha_, kernel_ : the values used, tuned or not.
n_basis_ : "all", or how many representers a thinned model kept.
objective_ : float
duality_gap_ : float
    The optimum is at least ``objective_ * (1 - duality_gap_)``. On very many rows, an estimate.
converged_ : bool
    Whether `duality_gap_` is within `tol`.
n_iter_ : int
tuning_ : str or None
    The criterion that tuned the model.
tuning_results_ : dict of arrays
    A line for each candidate tried, ready for a data frame; empty if nothing was tuned.
intercept_, coef_ : arrays with a line for each output
    `coef_` is for the linear kernel, in the units of X.
selected_features_ : array
    For the linear kernel: the names, or else positions, of the columns that have a coefficient.
support_, dual_coef_ : arrays
    For other kernels: the outputs are ``K(X, X_train[support_]) @ dual_coef_.T + intercept_``,
    where K sees the standardised columns if ``standardize=True``.
unpenalized_coef_ : array
    With `unpenalized`: its values times the transpose of this are added to the outputs.
"""
_ANOVA = """\
formula : str, optional
    Such as ``"dur * bmi + linear(gly) + sex + periodic(month, period=12)"``. Numbers get cubic
    splines and text gets factors. By default, every column's main effect.
alpha : "auto", float, or dict
    The weight of ½‖h‖² for each smooth piece. A dict, keyed as `alpha_` is, fixes some of them.
select : bool
    Shrink the linear parts too, and drop the terms for which there is no evidence.
n_basis : "auto", "all" or int
    The knots of a main effect. "auto" adds more where they are needed; "all" is the exact spline.
missing : "error" or "impute"
    "impute" gives a missing number its column's mean, and makes missing text a level.
tol : float
    The fit ends once its step would move the logits by about this much.
max_iter, max_memory, n_jobs, verbose : as for the other estimators.
"""
_ANOVA_ATTRIBUTES = """\
terms_ : list of str
    Those that were kept.
edf_, importances_ : dicts by term
    Effective degrees of freedom, and the share of what the model explains that each term holds.
alpha_ : dict by piece
tuning_, criterion_, tuning_results_ : the criterion's name, its value, and those on the way.
intercept_, objective_, converged_, n_iter_
"""


def documented(estimator: Estimator) -> Estimator:
    """Fill the shared entries into a class's docstring."""
    entries = {"stakes": _STAKES, "parameters": _PARAMETERS, "attributes": _ATTRIBUTES}
    entries |= {"anova": _ANOVA, "anova_attributes": _ANOVA_ATTRIBUTES}
    text = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = text.format_map({name: entry.rstrip() for name, entry in entries.items()})
    return estimator
