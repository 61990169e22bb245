"""The true labels of new rows, matched to a fitted model's classes."""

from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.estimators import validation
from polymargin.tables import listing


def positions(classes: Array, y: Any, weights: Array) -> tuple[list[Any], Array]:
    """The classes followed by any labels that are new, and each row's position among them."""
    found, codes = validation.encode_labels(y, len(weights))
    places, is_used = validation.positions_among(classes, found), np.bincount(codes, weights) > 0
    new = found[is_new := is_used & (places < 0)].tolist()
    if len(new) == is_used.sum() or len(new) > validation.MOST_CLASSES:
        raise ValueError(
            f"y has the labels {listing(new)}, but the model's classes are {listing(classes)}."
        )
    places[is_new] = len(classes) + np.arange(len(new))
    return classes.tolist() + new, np.maximum(places, 0)[codes]  # A row with no weight may be any.
