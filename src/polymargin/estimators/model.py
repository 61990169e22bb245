"""A fitted model: everything between new rows and their outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin import kernels, tables
from polymargin.arrays import Array, Matrix, in_batches
from polymargin.bases.functions import Function
from polymargin.rule import Rule
from polymargin.scaling import Scaling, side_by_side
from polymargin.trend import Trend

_SPARSE_BATCH_ROWS = 2**14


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
        return self.at(self.columns.matrix(X, owner))

    def at(self, matrix: Matrix) -> Array:
        stays_sparse = self.scalings and all(scaling.is_sparse for scaling in self.scalings)
        step = _SPARSE_BATCH_ROWS if stays_sparse and not self.trend else None
        return in_batches(self._at_batch, matrix, step)

    def _at_batch(self, matrix: Matrix) -> Array:
        values = self.function(side_by_side(self.scalings, matrix)) + self.intercept
        return values if self.trend is None else values + self.trend[0](matrix) @ self.trend[1]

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
