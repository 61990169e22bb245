"""Costs and priors: from arrays, mappings and frames to arrays in the order of the classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from polymargin.arrays import Array
from polymargin.tables import listing


class Stakes(NamedTuple):
    """costs[true, predicted], and the classes' shares of the population.

    Either may have a first axis more, to differ for each row.
    """

    costs: Array | None = None
    priors: Array | None = None

    @classmethod
    def of(cls, costs: Any, priors: Any, classes: Array, n_rows: int | None = None) -> "Stakes":
        """Checked arrays. Values for each row are allowed if `n_rows` is given."""
        return cls(
            None if costs is None else _costs(costs, classes.tolist(), n_rows),
            None if priors is None else _priors(priors, classes.tolist(), n_rows),
        )

    @property
    def is_empty(self) -> bool:
        return self.costs is None and self.priors is None

    def regrets(self, shares: Array) -> Array:
        """Wahba's L: what each error costs beyond the right answer, times prior over share.

        Classes with no share are left out of the population, and get zeros.
        """
        is_present = shares > 0
        costs = 1 - np.eye(len(shares)) if self.costs is None else self.costs
        regrets = (costs - costs.diagonal(0, -2, -1)[..., None]) * np.outer(is_present, is_present)
        if self.priors is None:
            return np.asarray(regrets)
        priors = self.priors / (self.priors @ is_present)[..., None]
        return np.asarray(regrets * (priors / np.where(is_present, shares, 1))[..., None])


def as_mapping(value: Any) -> Any:
    """A frame as {true: {predicted: cost}} and a series as a dict; anything else as it is."""
    table = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.Series):
        return value
    index = nw.maybe_get_index(table)
    if isinstance(table, nw.Series):
        return (
            table.to_list()
            if index is None
            else dict(zip(index.tolist(), table.to_list(), strict=True))
        )
    columns = list(value.columns)
    # Lines with no labels of their own follow the columns.
    is_unlabelled = index is None or (
        type(index).__name__ == "RangeIndex" and set(index) != set(columns)
    )
    if len(labels := columns if is_unlabelled else index.tolist()) != len(table):  # type: ignore[union-attr]
        raise ValueError("A frame of costs needs a line and a column for each class, and no more.")
    lines = (dict(zip(columns, line, strict=True)) for line in table.to_numpy().tolist())
    return dict(zip(labels, lines, strict=True))


def _costs(costs: Any, labels: list[Any], n_rows: int | None) -> Array:
    if isinstance(costs := as_mapping(costs), Mapping):
        cells: dict[Any, Any] = {}
        for key, value in costs.items():
            if isinstance(value, Mapping):
                cells |= {(key, predicted): cost for predicted, cost in value.items()}
            elif isinstance(key, tuple) and len(key) == 2:
                cells[key] = value
            else:
                raise ValueError(
                    "A mapping of costs must be {(true, predicted): cost} or {true: {predicted: "
                    f"cost}}}}; it has {key!r}: {value!r}."
                )
        _check_keys("costs", [label for cell in cells for label in cell], labels, need_all=False)
        costs = [[cells.get((true, guess), true != guess) for guess in labels] for true in labels]
    costs = _numbers("costs", costs, (len(labels),) * 2, n_rows)
    if (costs < costs.diagonal(0, -2, -1)[..., None]).any():
        raise ValueError(
            "costs[true, predicted] makes an error cheaper than the right answer. Are these "
            "rewards? If so, negate them."
        )
    return costs


def _priors(priors: Any, labels: list[Any], n_rows: int | None) -> Array:
    if isinstance(priors := as_mapping(priors), Mapping):
        _check_keys("priors", list(priors), labels, need_all=True)
        given = _numbers("priors", list(priors.values()), (len(priors),), None)
        priors = np.array([priors[label] for label in labels], dtype=np.float64)
    else:
        given = priors = _numbers("priors", priors, (len(labels),), n_rows)
    if not ((given > 0).all() and np.allclose(given.sum(axis=-1), 1, rtol=0, atol=0.011)):
        raise ValueError("priors must be above zero, and sum to 1.")
    return np.asarray(priors / priors.sum(axis=-1, keepdims=True))


def _check_keys(name: str, keys: list[Any], labels: list[Any], *, need_all: bool) -> None:
    # A fold may lack a class, so keys that match nothing are a slip only if a class has none.
    lacking = [label for label in labels if label not in keys]
    unknown = [key for key in dict.fromkeys(keys) if key not in labels]
    if lacking and unknown:
        raise ValueError(f"{name} has {listing(unknown)}, but the classes are {listing(labels)}.")
    if lacking and need_all:
        raise ValueError(f"{name} lacks the classes {listing(lacking)}.")


def _numbers(name: str, value: Any, shape: tuple[int, ...], n_rows: int | None) -> Array:
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as fault:
        raise ValueError(f"{name} must hold numbers: {fault}") from fault
    if array.shape not in (shape, (n_rows, *shape)):
        by_row = f", or {(n_rows, *shape)} to differ for each row" if n_rows else ""
        raise ValueError(
            f"{name} must have shape {shape}, in the order of the sorted classes{by_row}; its "
            f"shape is {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array
