"""`MarginClassifier`: the support vector machine, as one problem for all classes."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from polymargin import kernels, losses, multiclass, threads
from polymargin.arrays import Array
from polymargin.estimators import progress
from polymargin.estimators.inputs import Data, Recipe, calibrates

if TYPE_CHECKING:
    from polymargin.estimators.model import Model


def _has_probabilities(estimator: "MarginClassifier") -> bool:
    fitted = estimator.__dict__.get("_model")
    if fitted.calibration if fitted else calibrates(estimator.calibrate, estimator.alpha):
        return True
    raise AttributeError("Probabilities need calibration: use calibrate=True, or alpha='auto'.")


class MarginClassifier(ClassifierMixin, BaseEstimator):
    """A large-margin classifier that fits all classes jointly and tunes itself.

    It minimises the weighted mean loss plus alpha·½‖h‖², where f = h + intercept has k − 1
    components and the k margins m = Wf sum to zero. Two classes give the usual SVM, which equals
    ``SVC(C=1 / (alpha * n))`` when ``standardize=False``.

    Parameters
    ----------
    loss : "hinge" or a `losses.Hinge`
    multiclass : str or a `multiclass.Form`
        "weston_watkins" (which "auto" means), "crammer_singer", "lee_lin_wahba", "reinforced" or
        "angle". ``multiclass.Absolute(own_weight=γ)`` is the reinforced form with any γ.
    kernel : "gaussian" (or "rbf"), "linear", "precomputed", or a `kernels.Kernel`
    penalty : "l2"
    alpha : float or "auto"
        The weight of the penalty. "auto" tunes it, with the Gaussian's gamma unless that is set.
    cv : int, splitter or iterable of splits, optional
        The folds for tuning and calibration; by default five stratified ones.
    calibrate : bool or "auto"
        Fit probabilities to out-of-fold margins. "auto" does so when alpha is tuned.
    standardize : bool
        Scale each column of numbers to unit variance.
    missing : "error" or "impute"
        "impute" gives a missing number its column's mean, and makes missing text a level.
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights. It moves the decision, but not the probabilities.
    tol : float
        The fit ends once its objective is proven to be within this share of the optimum.
    max_iter : int
        The most rounds that the solver may take.
    max_memory : int or str, optional
        Bytes, or a size such as "2GB"; by default half of what is free.
    n_jobs : int, optional
        Threads; by default all that joblib and threadpoolctl allow.
    random_state : int
        Shuffles the folds.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (k,)
    alpha_, kernel_ : the values used, tuned or not.
    objective_ : float
    duality_gap_ : float
        The optimum is at least ``objective_ * (1 - duality_gap_)``.
    converged_ : bool
        Whether ``duality_gap_ <= tol``.
    n_iter_ : int
    tuning_results_ : dict of arrays
        A line for each candidate tried, ready for a data frame; empty if alpha was given.
    intercept_ : array of shape (k,), or (1,) for two classes
    coef_ : array of shape (k, p), or (1, p)
        For the linear kernel, in the units of X.
    support_, dual_coef_ : arrays of shape (n_support,), and (k, n_support) or (1, n_support)
        For other kernels: the margins are ``K(X, X_train[support_]) @ dual_coef_.T + intercept_``,
        where K sees the standardised columns if ``standardize=True``.
    """

    _model: "Model"

    def __init__(
        self,
        loss: str | losses.Loss = "hinge",
        multiclass: str | multiclass.Form = "auto",
        *,
        kernel: str | kernels.Kernel = "gaussian",
        penalty: str = "l2",
        alpha: float | str = "auto",
        cv: Any = None,
        calibrate: bool | str = "auto",
        standardize: bool = True,
        missing: str = "error",
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.loss = loss
        self.multiclass = multiclass
        self.kernel = kernel
        self.penalty = penalty
        self.alpha = alpha
        self.cv = cv
        self.calibrate = calibrate
        self.standardize = standardize
        self.missing = missing
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to an array or data frame. Rows of one group stay in the same fold."""
        recipe = Recipe.of(self)
        data = Data.of(recipe, X, y, sample_weight, groups)
        from polymargin.estimators import training  # It imports Numba, which is slow.

        with (
            threads.limit(self.n_jobs),
            threads.serial_blas,
            progress.reporter(bool(self.verbose), 14 if recipe.alpha is None else 3) as report,
        ):
            self._adopt(training.train(recipe, data, report))
        if not self.converged_:
            self._warn_unconverged()
        return self

    def margins(self, X: Any) -> Array:
        """The k margins of each row, which sum to zero: (−f, f) for two classes."""
        with threads.limit(self.n_jobs):
            return self._fitted().margins(X, type(self).__name__)

    def decision_function(self, X: Any) -> Array:
        """The score behind `predict`: the margins, after calibration if the model has one."""
        return self._fitted().decision(self.margins(X))

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        return self._fitted().predictions(self.margins(X))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. `predict` is their argmax unless `class_weight` is set."""
        return self._fitted().probabilities(self.margins(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(log_softmax(self._fitted().log_odds(self.margins(X)), axis=1))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `kernel__gamma`, needs its part as an object."""
        for key in params:
            part, is_nested, _ = key.partition("__")
            if is_nested and isinstance(name := params.get(part, getattr(self, part, None)), str):
                raise ValueError(
                    f"{key} needs {part} to be an object, such as kernels.Gaussian(), and not the "
                    f"name {name!r}."
                )
        return super().set_params(**params)

    def _fitted(self) -> "Model":
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._model

    def _adopt(self, model: "Model") -> None:
        """Replace any earlier fit with `model`, and publish its parts."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._model = model
        self.classes_ = model.classes
        self.n_features_in_ = len(model.columns.levels)
        if model.columns.names is not None:
            self.feature_names_in_ = np.array(model.columns.names, dtype=object)
        self.alpha_, self.kernel_ = model.alpha, model.kernel
        self.objective_, self.duality_gap_ = model.evidence.objective, model.evidence.duality_gap
        self.converged_, self.n_iter_ = model.evidence.converged, model.evidence.n_iter
        self.tuning_results_ = model.tuning_results
        self.intercept_ = model.intercept
        if model.support is not None:
            self.support_, self.dual_coef_ = model.support, model.function.coef.T
        elif model.scaling is not None:
            self.coef_ = model.function.coef.T * model.scaling.factor
            self.intercept_ = model.intercept - self.coef_ @ model.scaling.centre

    def _warn_unconverged(self) -> None:
        if self.n_iter_ >= self.max_iter:
            cause = f"Raise max_iter, or {'max_memory' if self.max_memory else 'alpha'}."
        elif isinstance(self.kernel_, kernels.Precomputed):
            cause = "The kernel may not be positive semidefinite, or alpha is tiny for its scale."
        elif not self.standardize:
            cause = "The columns may be badly scaled: try standardize=True."
        else:
            cause = "Rounding allows no more at this alpha: raise tol, or alpha."
        warnings.warn(
            f"The fit stopped after {self.n_iter_} rounds with a duality gap of "
            f"{self.duality_gap_:.2g}, above tol={self.tol:g}. {cause}",
            ConvergenceWarning,
            stacklevel=3,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", kernels.Precomputed())
        tags.input_tags.allow_nan = self.missing == "impute" and not tags.input_tags.pairwise
        return tags
