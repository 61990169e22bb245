"""What the estimators share: those with a fitted model of their own, and those that wrap one."""

from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from polymargin import threads
from polymargin.arrays import Array
from polymargin.tables import Columns


def forget(estimator: BaseEstimator) -> None:
    """Drop whatever an earlier fit published."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def publish_columns(estimator: Any, columns: Columns) -> None:
    estimator.n_features_in_ = len(columns.levels)
    if columns.names is not None:
        estimator.feature_names_in_ = np.array(columns.names, dtype=object)


class Wrapper(BaseEstimator):
    """Gives new rows to a fitted `estimator_`, and so takes the columns that it does."""

    def _wrap(self, estimator: Any) -> None:
        forget(self)
        self.estimator_ = estimator
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(estimator, name):
                setattr(self, name, getattr(estimator, name))


class Estimator(BaseEstimator):
    """The model has `columns`, and gives `outputs`. It is replaced only by a fit that succeeds."""

    _model: Any
    missing: str
    n_jobs: int | None
    verbose: bool | int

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

    def _outputs(self, X: Any) -> Array:
        with self._threads():
            return self._fitted().outputs(X, type(self).__name__)

    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._model

    def _threads(self) -> AbstractContextManager[None]:
        return threads.limit(self.n_jobs)

    def _adopt(self, model: Any) -> None:
        """Replace any earlier fit with `model`, and publish its parts."""
        forget(self)
        self._model = model
        publish_columns(self, model.columns)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self.missing == "impute", True
        return tags
