"""What the estimators share: those with a fitted model of their own, and those that wrap one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from polymargin import tables, threads
from polymargin.arrays import Array, in_batches, is_plain_array
from polymargin.tables import Columns

if TYPE_CHECKING:
    from polymargin.cluster import Partitions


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

    def _admit(self, X: Any) -> None:
        """A lazy answer would be computed whole by the steps that follow it here."""
        check_is_fitted(self)
        tables.refuse_lazy(X)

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
        """A plain array may be on disk, or of another type, so it is converted in batches."""
        outputs = partial(self._fitted().outputs, owner=type(self).__name__)
        with self._threads():
            return in_batches(outputs, X) if is_plain_array(X) else outputs(X)

    def _answers(self, X: Any, finish: Callable[..., Array], *arguments: Any) -> Array:
        """`finish(self, outputs, *arguments)`, which for a Dask collection is a lazy array."""
        if not tables.is_dask(X):
            return finish(self, self._outputs(X), *arguments)
        from polymargin import cluster

        names, n_classes = self._fitted().columns.names, len(getattr(self, "classes_", ()))
        if any(map(tables.is_dask, arguments)):
            raise TypeError("Costs and priors cannot be Dask collections.")
        example = finish(self, np.zeros((1, n_classes if n_classes > 2 else 1)), *arguments)
        answer = partial(_answers, self._for_workers(), finish, arguments)
        return cluster.lazily(answer, X, names, example)

    def _for_workers(self) -> Self:
        """A copy that takes one thread, and that a later fit leaves as it is."""
        twin = copy(self)
        twin._threads = partial(threads.limit, 1)  # type: ignore[method-assign]
        return twin

    def _partitions(self, X: Any, y: Any, sample_weight: Any) -> "Partitions":
        from polymargin.cluster import Partitions

        return Partitions(X, self._fitted().columns.names, y=y, sample_weight=sample_weight)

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


def _answers(
    estimator: Estimator, finish: Callable[..., Array], arguments: tuple[Any, ...], X: Any
) -> Array:
    return estimator._answers(X, finish, *arguments)


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> Array:
        """f at each row."""
        return self._answers(X, Regressor._values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        if not tables.is_dask(X):
            return float(super().score(X, y, sample_weight))
        from polymargin.estimators import census

        return census.r_squared(self._for_workers(), self._partitions(X, y, sample_weight))

    def _values(self, outputs: Array) -> Array:
        return outputs[:, 0]
