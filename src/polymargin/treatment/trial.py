"""The patients: their columns, the arms that they got, how likely that was, and their rewards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin import stakes, tables
from polymargin.arrays import Array


@dataclass(frozen=True)
class Trial:
    X: Any
    arms: Array
    given: Array  # Positions in `arms`.
    rewards: Array
    chances: Array | None  # Of the arm that each was given, if they are known.

    def take(self, rows: Array) -> "Trial":
        chances = None if self.chances is None else self.chances[rows]
        return Trial(
            tables.take(self.X, rows), self.arms, self.given[rows], self.rewards[rows], chances
        )


def known_chances(propensity: Any, arms: Array, given: Array) -> Array:
    """Of the arm that each was given, from any form that `propensity` may take."""
    n_rows, labels = len(given), arms.tolist()
    if len(propensity if np.ndim(propensity) else ()) != n_rows:
        propensity = stakes.as_mapping(propensity)
    if hasattr(propensity, "columns") and set(propensity.columns) == set(labels):
        propensity = np.transpose([propensity[label] for label in labels])
    if isinstance(propensity, Mapping):
        if set(propensity) != set(labels):
            raise ValueError(
                f"propensity needs a value for each of the arms: {tables.listing(labels)}."
            )
        propensity = [propensity[label] for label in labels]
    values = np.asarray(propensity, float)
    if values.shape in ((len(arms),), (n_rows, len(arms))):
        if not np.allclose(values.sum(axis=-1), 1, atol=0.011):
            raise ValueError("The propensities of the arms must sum to 1.")
        if not (values > 0).all():
            raise ValueError(
                "Every patient must have had a chance of every arm, but a propensity is 0."
            )
        values = np.broadcast_to(values, (n_rows, len(arms)))[np.arange(n_rows), given]
    if values.shape not in ((), (n_rows,)) or not ((values > 0) & (values <= 1)).all():
        raise ValueError(
            "propensity must be above 0 and at most 1: one number, one for each arm, one for each "
            "row (of the arm that it got), or one for each row and arm."
        )
    # Inverse propensities make each arm stand for all the patients.
    weights = (given == np.arange(len(arms))[:, None]) / values
    spreads = np.sqrt(np.maximum(weights.var(axis=1), len(arms)) / n_rows)
    if (is_off := np.abs(weights.mean(axis=1) - 1) > 0.1 + 4 * spreads).any():
        raise ValueError(
            f"These propensities do not fit how many patients got {labels[is_off.argmax()]!r}. "
            "Give one for each arm, or for each row that of the arm which it got."
        )
    return np.broadcast_to(values, n_rows).copy()
