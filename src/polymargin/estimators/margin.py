"""`MarginClassifier`: the support vector machine and its kin, as one problem for all classes."""

from typing import Any

import numpy as np
from sklearn.base import clone

from polymargin import losses, multiclass, parts
from polymargin.estimators.classifier import Classifier
from polymargin.estimators.inputs import has_held_out_margins
from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.manual import documented
from polymargin.methods import Margin


@documented
class MarginClassifier(Classifier, KernelEstimator):
    """A large-margin classifier that fits all classes jointly and tunes itself.

    It minimises the weighted mean loss plus alpha·½‖h‖², where f = h + intercept has k − 1
    components and the k margins m = Wf sum to zero. Two classes and the hinge give the usual SVM,
    which equals ``SVC(C=1 / (alpha * n))`` when ``standardize=False``.

    Parameters
    ----------
    loss : str or a `losses.Loss`
        "hinge", "squared_hinge", "power_hinge", "least_squares", "logistic", "exponential",
        "lum", "dwd" or "hybrid"; or, to withstand wrong labels, "truncated_hinge",
        "adaptive_hinge" or "bounded".
    multiclass : str or a `multiclass.Form`
        "weston_watkins" (which "auto" means), "crammer_singer", "lee_lin_wahba", "reinforced" or
        "angle". ``multiclass.Absolute(own_weight=γ)`` is the reinforced form with any γ.
    calibrate : bool or "auto"
        Fit probabilities to held-out margins. "auto" does so if tuning gives those anyway, or
        costs need them. Without it, a differentiable loss gives probabilities by its slope.
    {stakes}
    {parameters}

    Attributes
    ----------
    classes_ : array of shape (k,)
    term_weights_, row_weights_, objectives_ : arrays
        For a robust loss: the last weight of each row's term for each class, the least in each row,
        which is low if it looks mislabelled, and the objective after each round.
    {attributes}
    """

    def __init__(
        self,
        loss: str | losses.Loss = "hinge",
        multiclass: str | multiclass.Form = "auto",
        *,
        kernel: Any = "gaussian",
        unpenalized: Any = None,
        penalty: Any = "l2",
        alpha: float | str = "auto",
        n_basis: int | str | list[int] = "auto",
        basis_selection: str = "auto",
        tuning: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        early_stopping: bool = False,
        calibrate: bool | str = "auto",
        standardize: bool = True,
        missing: str = "error",
        class_weight: dict[Any, float] | str | None = None,
        costs: Any = None,
        priors: Any = None,
        tol: float | str = "auto",
        max_iter: int = 1000,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.loss = loss
        self.multiclass = multiclass
        self.kernel = kernel
        self.unpenalized = unpenalized
        self.penalty = penalty
        self.alpha = alpha
        self.n_basis = n_basis
        self.basis_selection = basis_selection
        self.tuning = tuning
        self.cv = cv
        self.scoring = scoring
        self.early_stopping = early_stopping
        self.calibrate = calibrate
        self.standardize = standardize
        self.missing = missing
        self.class_weight = class_weight
        self.costs = costs
        self.priors = priors
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _method(self) -> Margin:
        return Margin(clone(losses.resolve(self.loss)), clone(multiclass.resolve(self.multiclass)))

    def _will_have_probabilities(self) -> bool:
        if has_held_out_margins(vars(self)) if parts.is_auto(self.calibrate) else self.calibrate:
            return True
        try:
            return self._method().risk(np.arange(3), 1 - np.eye(3)).has_probabilities
        except ValueError:  # `fit` will say what is wrong.
            return False
