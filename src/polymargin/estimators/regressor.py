"""`KernelRegressor`: penalised least squares."""

from typing import TYPE_CHECKING, Any

from polymargin.estimators.base import Regressor
from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.manual import documented
from polymargin.methods import Regression

if TYPE_CHECKING:
    from polymargin.estimators.model import Model


@documented
class KernelRegressor(Regressor, KernelEstimator):
    """Kernel ridge regression and smoothing splines, with a free intercept, which tunes itself.

    It minimises the weighted mean of (y − f)² plus alpha·½‖h‖², so alpha is twice Wahba's λ.
    There is one output, so the fitted arrays have no axis for outputs.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    def __init__(
        self,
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
        standardize: bool = True,
        missing: str = "error",
        tol: float = 1e-4,
        max_iter: int = 1000,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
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
        self.standardize = standardize
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _method(self) -> Regression:
        return Regression()

    def _adopt(self, model: "Model") -> None:
        super()._adopt(model)
        for name in vars(self).keys() & {"coef_", "dual_coef_", "unpenalized_coef_", "intercept_"}:
            setattr(self, name, getattr(self, name)[0])
