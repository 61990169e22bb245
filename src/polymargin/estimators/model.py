"""A fitted classifier: everything between new rows and their scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from polymargin import kernels, tables
from polymargin.arrays import Array
from polymargin.bases.functions import Function
from polymargin.calibration import Calibration, by_class
from polymargin.scaling import Scaling

_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Evidence:
    """How the fit went."""

    objective: float
    duality_gap: float
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class CsvStyle:
    """How the training file spelled things, where that was not the default."""

    decimal: str | None = None
    missing: list[str] | None = None


@dataclass(frozen=True)
class Model:
    """The function has one output for two classes, and otherwise one for each class.

    A class that had no weight has an intercept of −∞.
    """

    classes: Array
    columns: tables.Columns
    scaling: Scaling | None  # None for a precomputed kernel.
    kernel: kernels.Kernel
    alpha: float
    support: Array | None  # The caller's rows; None for the linear kernel.
    function: Function
    intercept: Array
    calibration: Calibration | None
    class_weights: Array
    evidence: Evidence
    tuning_results: dict[str, Array]
    csv: CsvStyle = field(default_factory=CsvStyle)

    def margins(self, X: Any, owner: str) -> Array:
        """The margins of the rows of X, a column for each class."""
        if any(self.columns.levels) and not (isinstance(X, tables.Table) or hasattr(X, "columns")):
            raise ValueError("This model has text columns, so X must be a data frame.")
        matrix = self.columns.encode(tables.read(X, self.columns.names), owner)
        values = np.empty((len(matrix), len(self.intercept)))
        step = max(_BATCH_CELLS // matrix.shape[1], 1)
        for start in range(0, len(matrix), step):
            batch = matrix[start : start + step]
            values[start : start + step] = self.function(
                self.scaling.apply(batch) if self.scaling else batch
            )
        return by_class(values + self.intercept)

    def log_odds(self, margins: Array) -> Array:
        """Log-probabilities in the population, up to a constant for each row."""
        assert self.calibration is not None
        is_possible = self.class_weights > 0
        return np.where(
            is_possible, self.calibration.scores(np.where(is_possible, margins, 0)), -np.inf
        )

    def probabilities(self, margins: Array) -> Array:
        """The probability of each class."""
        return np.asarray(softmax(self.log_odds(margins), axis=1))

    def predictions(self, margins: Array) -> Array:
        """The class with the highest score."""
        scores = self.decision(margins)
        codes = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes[codes]

    def decision(self, margins: Array) -> Array:
        """The score whose largest entry is the prediction; for two classes, that of the second."""
        if self.calibration is None:
            return margins[:, 1] if len(self.classes) == 2 else margins
        # Calibration undid the class weights' pull on the margins, so the decision restores it.
        scores = self.log_odds(margins) + np.log(
            np.where(self.class_weights > 0, self.class_weights, 1)
        )
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores
