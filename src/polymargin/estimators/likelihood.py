"""`LikelihoodClassifier`: soft classification, by penalised likelihood."""

from typing import Any

from polymargin.estimators.classifier import Classifier
from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.manual import documented
from polymargin.methods import Likelihood


@documented
class LikelihoodClassifier(Classifier, KernelEstimator):
    """Kernel logistic regression for two classes or many, which tunes itself.

    It minimises the weighted mean of −log P(y | x) plus alpha·½‖h‖². With two classes f is the
    logit of ``classes_[1]``. With more, P is the softmax of margins that sum to zero.

    Parameters
    ----------
    reference : a class's label, optional
        Wahba's coding: that class's margin is zero, the others are log-odds against it, and the
        penalty is on those. The fit then depends on this choice.
    calibrate : bool or "auto"
        True refits the scale and offsets of the logits to held-out rows. "auto" does not.
    {stakes}
    {parameters}

    Attributes
    ----------
    classes_ : array of shape (k,)
    {attributes}
    """

    def __init__(
        self,
        *,
        reference: Any = None,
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
        tol: float = 1e-4,
        max_iter: int = 1000,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.reference = reference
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

    def _method(self) -> Likelihood:
        return Likelihood(self.reference)
