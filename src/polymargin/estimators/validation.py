"""Checks of parameters, labels and weights, made before any long work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from polymargin import parts
from polymargin.arrays import Array
from polymargin.tables import listing, spell

MOST_CLASSES = 1000


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_splitter(value: Any) -> bool:
    return not isinstance(value, str) and (hasattr(value, "split") or hasattr(value, "__iter__"))


def is_count(value: Any) -> bool:
    return _is_integer(value) and value > 0


def _is_size(value: Any) -> bool:
    if isinstance(value, str):
        return value in ("auto", "all")
    return is_count(value) or (np.ndim(value) == 1 and len(value) > 0 and all(map(is_count, value)))


def one_of(*names: str) -> tuple[str, Callable[[Any], bool]]:
    *others, last = map(repr, names)
    expected = f"{', '.join(others)} or {last}" if others else last
    return expected, lambda value: isinstance(value, str) and value in names


POSITIVE_OR_AUTO = "'auto' or a positive number", lambda v: parts.is_auto(v) or parts.is_positive(v)
BOOLEAN = "True or False", _is_boolean
_RULES = {
    "unpenalized": (
        "None, 'linear', a list of columns or a function",
        lambda v: v is None or callable(v) or (v == "linear" if isinstance(v, str) else np.ndim(v)),
    ),
    "n_basis": ("'auto', 'all', a positive integer or a list of them", _is_size),
    "basis_selection": one_of("auto", "cluster", "random", "greedy"),
    "tuning": one_of("auto", "cv", "one_se", "alo", "gcv", "gacv", "rangcv", "rangacv", "xi_alpha"),
    "scoring": (
        "None, a scorer's name or a scorer",
        lambda v: isinstance(v, str | None) or callable(v),
    ),
    "early_stopping": BOOLEAN,
    "alpha": POSITIVE_OR_AUTO,
    "cv": (
        "None, a number of folds above 1, or a splitter",
        lambda v: v is None or (_is_integer(v) and v > 1) or _is_splitter(v),
    ),
    "calibrate": ("'auto', True or False", lambda v: parts.is_auto(v) or _is_boolean(v)),
    "standardize": BOOLEAN,
    "missing": one_of("error", "impute"),
    "class_weight": (
        "None, 'balanced' or a dict",
        lambda v: v is None or isinstance(v, dict) or (isinstance(v, str) and v == "balanced"),
    ),
    "tol": ("a number between 0 and 1", lambda v: parts.is_positive(v) and v < 1),
    "max_iter": ("a positive integer", is_count),
    "n_jobs": (
        "None or an integer other than 0",
        lambda v: v is None or (_is_integer(v) and v != 0),
    ),
    "random_state": (
        "None, an integer from 0 to 2³² − 1, or a RandomState",
        lambda v: (
            v is None or isinstance(v, np.random.RandomState) or (_is_integer(v) and 0 <= v < 2**32)
        ),
    ),
    "verbose": ("True or False", lambda v: _is_boolean(v) or _is_integer(v)),
}


def check_parameters(parameters: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> None:
    """Refuse a parameter whose value has no meaning, by the shared rules or the estimator's own."""
    for name, (expected, is_valid) in {**_RULES, **(own or {})}.items():
        if name in parameters and not is_valid(parameters[name]):
            raise ValueError(f"{name} must be {expected}; got {parameters[name]!r}.")


def seed(random_state: Any) -> int:
    is_given = parts.is_number(random_state)
    return int(random_state if is_given else check_random_state(random_state).randint(2**31))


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


def outcomes(
    y: Any, sample_weight: Any, class_weight: Any, n_rows: int, is_regression: bool
) -> Outcomes:
    if is_regression:
        values, weights = targets(y, n_rows), row_weights(sample_weight, n_rows)
        return Outcomes(np.zeros(1), np.zeros(n_rows, np.intp), values, weights, np.ones(1))
    (classes, codes), weights = encode_labels(y, n_rows), row_weights(sample_weight, n_rows)
    by_class = class_weights(class_weight, classes, codes, weights)
    return Outcomes(classes, codes, None, weights * (by_class[codes] > 0), by_class)


def check_length(name: str, values: Array, n_rows: int) -> None:
    """Refuse anything but one value for each row."""
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows} rows of X; "
            f"its shape is {values.shape}."
        )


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


def positions_among(classes: Array, labels: Array) -> Array:
    """Each label's position in `classes`, or −1."""
    if classes.dtype.kind == labels.dtype.kind == "M":  # A date is then its midnight.
        unit = np.result_type(classes, labels)
        classes, labels = classes.astype(unit), labels.astype(unit)
    position = {label: code for code, label in enumerate(classes.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()])


def accuracy(classes: Array, predicted: Array, y: Any, sample_weight: Any) -> float:
    """`predicted` has positions in `classes`, where −1 is right for any other label."""
    labels, codes = encode_labels(y, len(predicted))
    if isinstance(labels[0], str) != isinstance(classes[0], str):
        raise ValueError(f"y has {listing(labels)}, but the classes are {listing(classes)}.")
    hits = positions_among(classes, labels)[codes] == predicted
    return float(np.average(hits, weights=row_weights(sample_weight, len(hits))))


def targets(y: Any, n_rows: int) -> Array:
    """The numbers to regress on."""
    if y is None:
        raise ValueError("This regressor requires y to be passed, but the target y is None.")
    y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    check_length("y", y := column_or_1d(y, warn=True), n_rows)
    return np.asarray(y)


def _is_variable_text(y: Any) -> bool:
    return isinstance(y, np.ndarray) and isinstance(y.dtype, np.dtypes.StringDType)


def encode_groups(groups: Any, n_rows: int) -> Array:
    """A number for each row's group."""
    groups = np.asarray(groups)
    check_length("groups", groups, n_rows)
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError as fault:
        raise ValueError("groups has missing values, or mixes text and numbers.") from fault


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


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """The weights as floats."""
    if sample_weight is None or parts.is_number(sample_weight):
        sample_weight = np.full(n_rows, 1 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight,
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite=False,
        input_name="sample_weight",
    )
    check_length("sample_weight", weights, n_rows)
    _check_weights("sample_weight", weights)
    return np.asarray(weights)


def term_weights(term_weight: Any, n_rows: int, n_classes: int) -> Array:
    weights = check_array(term_weight, dtype=np.float64, ensure_2d=False, ensure_all_finite=False)
    if weights.shape != (n_rows, n_classes):
        raise ValueError(
            f"term_weight must have shape {(n_rows, n_classes)}, with a line for each row and a "
            f"column for each of the sorted classes; its shape is {weights.shape}."
        )
    _check_weights("term_weight", weights)
    return np.asarray(weights)


def class_weights(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """Each class's weight, which is zero if it has no rows to learn from."""
    totals = np.bincount(codes, weights)
    by_class = np.ones(len(classes))
    if isinstance(class_weight, dict):
        labels = classes.tolist()
        # A fold may lack a class, so keys that match nothing are a slip only if a class has none.
        unknown = [key for key in class_weight if key not in labels]
        if unknown and any(label not in class_weight for label in labels):
            raise ValueError(f"class_weight has {listing(unknown)}, but y has {listing(labels)}.")
        by_class = np.array([class_weight.get(label, 1) for label in labels], dtype=np.float64)
        _check_weights("class_weight", by_class)
    elif class_weight is not None:
        by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    by_class = by_class * (totals > 0)
    present = classes[by_class > 0]
    if len(present) < 2:
        raise ValueError(
            "Fitting needs at least two classes, but the rows with positive weight have "
            f"{f'only one class, {listing(present)}' if len(present) else 'none'}."
        )
    check_class_count(len(present))
    return np.asarray(by_class)


def check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"y has {count} classes, and the limit is {MOST_CLASSES}. Is it a measurement "
            "or an identifier?"
        )


def _check_weights(name: str, weights: Array) -> None:
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError(f"{name} must be finite and not negative.")
    if not weights.any():
        raise ValueError(f"{name} is zero everywhere: at least one weight must be above zero.")


def check_kernel_matrix(matrix: Array) -> None:
    """Refuse what plainly is not the kernel between the training rows."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix; its shape is {matrix.shape}."
        )
    probes = slice(None, None, len(matrix) // 64 + 1)
    lines = matrix[probes]
    if np.abs(lines - matrix[:, probes].T).max() > 1e-5 * np.abs(lines).max():
        raise ValueError("A precomputed kernel must be symmetric.")
    if lines.any() and not matrix.diagonal().any():
        raise ValueError("The precomputed kernel has a zero diagonal: are these distances?")
