"""The true labels of new rows, matched to a fitted model's classes."""

from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.estimators import validation
from polymargin.tables import listing


def positions(classes: list[Any], y: Any, weights: Array) -> tuple[list[Any], Array]:
    """The classes followed by any labels that are new, and each row's position among them."""
    found, codes = validation.encode_labels(y, len(weights))
    is_used = np.bincount(codes, weights) > 0
    position = {label: code for code, label in enumerate(classes)}
    new = [label for label in found[is_used].tolist() if label not in position]
    if len(new) == is_used.sum() or len(new) > validation.MOST_CLASSES:
        raise ValueError(
            f"y has the labels {listing(new)}, but the model's classes are {listing(classes)}."
        )
    position |= {label: code for code, label in enumerate(new, len(classes))}
    return classes + new, np.array([position.get(label, 0) for label in found.tolist()])[codes]
