"""Two reasons to doubt a decision, and how unusual a doubt is among held-out rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import gen_batches

from polymargin import losses, multiclass, tables
from polymargin.arrays import Array, Matrix, squared_distances
from polymargin.calibration import by_class
from polymargin.estimators.margin import MarginClassifier
from polymargin.scaling import Scaling

# A class's own held-out rows are joined by all rows together, counted as this many.
_POOLED_ROWS = 10
_BATCH_CELLS = 2**20


def weakness(estimator: Any, X: Any, classes: Array) -> tuple[Array, Array]:
    """Each row's predicted class, as a position in `classes`, and how weak that decision is.

    The type I hinge aims at a code for each class, and Wahba's weakness is the loss from that code.
    Elsewhere it is how close the runner-up came.
    """
    while isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    own = estimator.classes_
    if _aims_at_codes(estimator):
        margins = estimator.margins(X)
        predicted = np.searchsorted(own, estimator._predictions(margins))
        losses_from_codes = estimator._rule().weakness(margins, predicted)
        return np.searchsorted(classes, own)[predicted], losses_from_codes
    method = getattr(estimator, "decision_function", None) or estimator.predict_proba
    predicted = np.searchsorted(own, estimator.predict(X))
    scores = by_class(np.array(method(X), dtype=np.float64).reshape(len(predicted), -1))
    winners = np.arange(len(predicted)), predicted
    leads, scores[winners] = scores[winners], -np.inf
    return np.searchsorted(classes, own)[predicted], scores.max(axis=1) - leads


def _aims_at_codes(estimator: Any) -> bool:
    if not isinstance(estimator, MarginClassifier) or (method := estimator._rule().method) is None:
        return False
    is_absolute = isinstance(method.form, multiclass.Absolute) and method.form.own_weight < 1
    return is_absolute and isinstance(method.loss, losses.Hinge) and len(estimator.classes_) > 2


def remoteness(X: Matrix, predicted: Array, known: Matrix, codes: Array) -> Array:
    """The squared distance from each row to the nearest known row of its predicted class."""
    squares = np.full(len(predicted), np.inf)
    for code in np.intersect1d(predicted, codes):
        rows, members = np.flatnonzero(predicted == code), known[codes == code]
        for batch in gen_batches(len(rows), max(_BATCH_CELLS // members.shape[0], 16)):
            squares[rows[batch]] = squared_distances(X[rows[batch]], members).min(axis=1)
    return squares


@dataclass(frozen=True)
class Space:
    """Training rows and their classes, on the scale in which distance is measured."""

    columns: tables.Columns
    scaling: Scaling
    rows: Matrix
    codes: Array

    @classmethod
    def learn(cls, X: Any, codes: Array, weights: Array, estimator: Any) -> "Space":
        """On the columns that the fitted `estimator` uses."""
        table = tables.read(X, getattr(estimator, "feature_names_in_", None), is_training=True)
        columns = tables.Columns.learn(table, is_kept := weights > 0, allows_missing=True)
        matrix = columns.encode(table, "RejectingClassifier")
        standardize = getattr(estimator, "standardize", True) & ~columns.is_indicator
        scaling = Scaling.learn(matrix[is_kept], weights[is_kept], None, standardize, True)
        return cls(columns, scaling, scaling.apply(matrix), codes)

    def only(self, rows: Array) -> "Space":
        return replace(self, rows=self.rows[rows], codes=self.codes[rows])

    def remoteness(self, X: Any, predicted: Array) -> Array:
        rows = self.scaling.apply(self.columns.matrix(X, "RejectingClassifier"))
        return remoteness(rows, predicted, self.rows, self.codes)


@dataclass(frozen=True)
class Reference:
    """The doubts of held-out rows, a column for each kind, with weights of mean 1."""

    doubts: Array
    predicted: Array
    weights: Array

    def strength(self, doubts: Array, predicted: Array, own: Array | float = 0.0) -> Array:
        """The share of held-out rows that are as doubtful, in the kind where that is least.

        Rows are compared with those of the same predicted class, or a rare class would bear most
        rejections. `own` is the weight that a row itself has among them, to be left out.
        """
        own = np.broadcast_to(own, len(predicted))[:, None]
        among_all = self._as_doubtful(doubts, np.ones(len(self.weights), bool))
        pooled = (among_all - own) / np.maximum(self.weights.sum() - own, 1)
        shares = np.empty(doubts.shape)
        for code in np.unique(predicted):
            rows, peers = predicted == code, self.predicted == code
            count = self._as_doubtful(doubts[rows], peers) - own[rows] + _POOLED_ROWS * pooled[rows]
            shares[rows] = count / (self.weights[peers].sum() - own[rows] + _POOLED_ROWS)
        return np.asarray(np.clip(shares.min(axis=1), 0, 1).round(12))

    @cached_property
    def own_strength(self) -> Array:
        """Of each held-out row among the others."""
        return self.strength(self.doubts, self.predicted, self.weights)

    def _as_doubtful(self, doubts: Array, peers: Array) -> Array:
        counts = np.empty(doubts.shape)
        for kind, values in enumerate(self.doubts[peers].T):
            order = np.argsort(-values)
            totals = np.append(0, np.cumsum(self.weights[peers][order]))
            places = np.searchsorted(-values[order], -doubts[:, kind], side="right")
            counts[:, kind] = totals[places]
        return counts
