"""The caller's labels, targets and groups, checked and made numbers."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from polymargin.arrays import Array
from polymargin.estimators.validation import check_length
from polymargin.estimators.weights import class_weights, row_weights
from polymargin.tables import listing, spell


@dataclass(frozen=True)
class Outcomes:
    """y and the weights, as numbers. Regression has one class, and `targets`."""

    classes: Array
    codes: Array  # Positions in `classes`.
    targets: Array | None
    weights: Array  # Zero throughout a class whose own weight is zero.
    class_weights: Array

    @property
    def n_classes(self) -> int:
        """Those that have any weight."""
        return int(np.count_nonzero(self.class_weights))

    @cached_property
    def shares(self) -> Array:
        """Of the classes, in the training rows."""
        return np.asarray(np.bincount(self.codes, self.weights) / self.weights.sum())


def read_outcomes(
    y: Any, sample_weight: Any, class_weight: Any, n_rows: int, is_regression: bool
) -> Outcomes:
    if is_regression:
        values, weights = read_targets(y, n_rows), row_weights(sample_weight, n_rows)
        return Outcomes(np.zeros(1), np.zeros(n_rows, np.intp), values, weights, np.ones(1))
    (classes, codes), weights = encode_labels(y, n_rows), row_weights(sample_weight, n_rows)
    by_class = class_weights(class_weight, classes, codes, weights)
    return Outcomes(classes, codes, None, weights * (by_class[codes] > 0), by_class)


def encode_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    series = nw.from_native(y, series_only=True, pass_through=True)
    is_categorical = isinstance(series, nw.Series) and series.dtype in (nw.Categorical, nw.Enum)
    y = np.asarray(y) if hasattr(y, "to_numpy") else y  # Or nullable integers become floats.
    y = column_or_1d(y.astype(object) if _is_variable_text(y) else y, warn=True)
    check_length("y", y, n_rows)
    if y.dtype.kind in "fmM" and not np.isfinite(y).all():
        gap = "NaN or infinity" if y.dtype.kind == "f" else "missing labels"
        raise ValueError(f"y contains {gap}, first in row {np.isfinite(y).argmin()}.")
    if y.dtype == object:
        return _encode_objects(y.tolist())
    if y.dtype.kind not in "biuUSmM" and not is_categorical:
        check_classification_targets(y)
    classes = np.unique(y)
    return _in_python_units(classes), np.searchsorted(classes, y)


def _in_python_units(classes: Array) -> Array:
    """Times in nanoseconds would leave NumPy as bare integers."""
    if classes.dtype.kind not in "mM" or np.datetime_data(classes.dtype)[0] != "ns":
        return classes
    coarser = classes.astype(f"{classes.dtype.kind}8[us]")
    return coarser if (coarser == classes).all() else classes


def _is_variable_text(y: Any) -> bool:
    return isinstance(y, np.ndarray) and isinstance(y.dtype, np.dtypes.StringDType)


def _encode_objects(labels: list[Any]) -> tuple[Array, Array]:
    distinct = set(labels)
    if gaps := [label for label in distinct if spell(label) is None]:
        raise ValueError(f"y contains missing labels: {listing(gaps)}.")
    is_number = [isinstance(label, Real | np.bool_) for label in distinct]
    if all(is_number):
        return encode_labels(np.array(labels), len(labels))
    if any(is_number) and any(isinstance(label, str) for label in distinct):
        raise ValueError("y mixes text and numbers. Make the labels all one or the other.")
    try:
        classes = sorted(distinct)
    except TypeError as fault:
        raise ValueError(f"y has labels that cannot be sorted: {fault}.") from fault
    position = {label: code for code, label in enumerate(classes)}
    return np.array(classes, dtype=object), np.array([position[label] for label in labels])


def read_targets(y: Any, n_rows: int) -> Array:
    """The numbers to regress on."""
    if y is None:
        raise ValueError("This regressor requires y to be passed, but the target y is None.")
    y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    check_length("y", y := column_or_1d(y, warn=True), n_rows)
    return np.asarray(y)


def encode_groups(groups: Any, n_rows: int) -> Array:
    """A number for each row's group."""
    groups = np.asarray(groups)
    check_length("groups", groups, n_rows)
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError as fault:
        raise ValueError("groups has missing values, or mixes text and numbers.") from fault
