"""The true labels of new rows, matched to a fitted model's classes."""

from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.estimators.outcomes import encode_labels
from polymargin.estimators.weights import MOST_CLASSES, row_weights
from polymargin.tables import listing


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


def positions(classes: Array, y: Any, weights: Array) -> tuple[list[Any], Array]:
    """The classes followed by any labels that are new, and each row's position among them."""
    found, codes = encode_labels(y, len(weights))
    places, is_used = positions_among(classes, found), np.bincount(codes, weights) > 0
    new = found[is_new := is_used & (places < 0)].tolist()
    if len(new) == is_used.sum() or len(new) > MOST_CLASSES:
        raise ValueError(
            f"y has the labels {listing(new)}, but the model's classes are {listing(classes)}."
        )
    places[is_new] = len(classes) + np.arange(len(new))
    return classes.tolist() + new, np.maximum(places, 0)[codes]  # A row with no weight may be any.
