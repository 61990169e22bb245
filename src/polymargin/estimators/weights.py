"""The weights of rows, terms and classes, checked and made floats."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from polymargin import parts
from polymargin.arrays import Array
from polymargin.estimators.validation import check_length
from polymargin.tables import listing

MOST_CLASSES = 1000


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
