"""Where the training rows lie, so that estimates elsewhere can be flagged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from polymargin.anova.terms import Term
from polymargin.anova.variables import Levels, Spline
from polymargin.arrays import Array

_FAR = 0.1  # From every training row, as a share of the ranges of two variables.


@dataclass(frozen=True)
class Coverage:
    rows: Array  # Some or all of the training rows.
    weights: Array  # Of those, summing to the number of cases.
    low: Array
    high: Array

    def is_outside(self, X: Array, terms: Sequence[Term]) -> Array:
        """Whether a value is beyond its range or unseen, or an interaction has no rows near it."""
        is_outside = np.zeros(len(X), bool)
        for term in terms:
            cycles = [v for v in term.variables if isinstance(v, Spline) and v.is_periodic]
            for cycle in cycles:
                phases = KDTree(np.unique(cycle.units(self.rows) % 1)[:, None], boxsize=1)
                is_outside |= phases.query(cycle.units(X)[:, None])[0] > _FAR
            variables = [variable for variable in term.variables if variable not in cycles]
            is_factor = [isinstance(variable, Levels) for variable in variables]
            is_outside |= self.is_far(X, [variable.column for variable in variables], is_factor)
        return is_outside

    def is_far(self, X: Array, columns: list[int], is_factor: list[bool]) -> Array:
        """The same, for one set of columns."""
        values, low, high = X[:, columns], self.low[columns], self.high[columns]
        is_far = np.asarray(~((low <= values) & (values <= high)).all(axis=1))
        if len(columns) > 1:
            scale = np.where(is_factor | (high == low), 1, high - low)
            tree = KDTree(np.unique(self.rows[:, columns], axis=0) / scale)
            distances, _ = tree.query(values[~is_far] / scale)
            is_far[~is_far] = distances > _FAR * np.sqrt(len(columns) / 2)
        return is_far
