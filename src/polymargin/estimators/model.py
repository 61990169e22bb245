"""A fitted model: everything between new rows and their outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin import kernels, tables
from polymargin.arrays import Array, Matrix, is_plain_array
from polymargin.bases.functions import Function
from polymargin.rule import Rule
from polymargin.scaling import Scaling, side_by_side
from polymargin.trend import Trend

_BATCH_CELLS = 2**20


@dataclass(frozen=True)
class Evidence:
    """How the fit went."""

    objective: float
    duality_gap: float
    converged: bool
    n_iter: int
    criterion: str | None = None  # What tuned it.
    n_basis: int | None = None  # How many representers it kept, if it thinned them.


@dataclass(frozen=True)
class Trust:
    """What a robust loss made of the training rows."""

    weights: Array  # By row and class.
    objectives: Array  # By round.


@dataclass(frozen=True)
class Model:
    """There is one output for regression and for two classes, and otherwise one for each class.

    A class that had no weight has an intercept of −∞.
    """

    columns: tables.Columns
    scalings: tuple[Scaling, ...]  # Empty for a precomputed kernel.
    kernel: kernels.Kernel
    alpha: float
    support: Array | None  # The caller's rows; None for the linear kernel.
    function: Function
    trend: tuple[Trend, Array] | None  # With its coefficients.
    intercept: Array
    rule: Rule | None  # None for regression.
    evidence: Evidence
    tuning_results: dict[str, Array]
    trust: Trust | None = None

    def outputs(self, X: Any, owner: str) -> Array:
        """f at the rows of X."""
        if not (is_plain_array(X) and X.size > _BATCH_CELLS):
            return self.at(self.columns.matrix(X, owner))
        values, step = np.empty((len(X), len(self.intercept))), max(_BATCH_CELLS // X.shape[1], 1)
        for start in range(0, len(X), step):
            values[start : start + step] = self.at(
                self.columns.matrix(X[start : start + step], owner)
            )
        return values

    def at(self, matrix: Matrix) -> Array:
        values = np.empty((matrix.shape[0], len(self.intercept)))
        stays_sparse = all(scaling.is_sparse for scaling in self.scalings) and self.scalings
        step = 2**14 if stays_sparse and not self.trend else max(_BATCH_CELLS // matrix.shape[1], 1)
        for start in range(0, len(values), step):
            batch = matrix[start : start + step]
            values[start : start + step] = self.function(side_by_side(self.scalings, batch))
            if self.trend is not None:
                values[start : start + step] += self.trend[0](batch) @ self.trend[1]
        return values + self.intercept

    def linear_form(self, out: Array | None = None) -> tuple[Array, Array]:
        """For the linear kernel, coefficients and an intercept in the units of X."""
        (scaling,), width = self.scalings, len(self.columns.is_indicator)
        coef = np.zeros((len(self.intercept), width)) if out is None else out
        slopes = self.function.coef * scaling.factor[:, None]
        parts = [(scaling.columns, slopes)]
        if self.trend is not None and self.trend[0].function is None:
            parts.append((self.trend[0].scaling.columns, self.trend[1]))
        for columns, part in parts:
            if columns is None:
                coef += part.T
            else:
                np.add.at(coef.T, columns, part)
        return coef, self.intercept - scaling.centre @ slopes
