"""The rows that are assessed: checked, cut down to the model's columns, and told apart."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import indexable

from polymargin import tables
from polymargin.arrays import Array, Matrix
from polymargin.estimators import truth
from polymargin.estimators.base import Estimator
from polymargin.estimators.outcomes import encode_groups, read_targets
from polymargin.estimators.rejecting import RejectingClassifier
from polymargin.estimators.treatment import TreatmentRule
from polymargin.estimators.weights import row_weights
from polymargin.report.intervals import Weighting
from polymargin.sample import Sample, typical_weight
from polymargin.tables.text import factorised

_FEW_CELLS = 25
_MOST_CASES = 1e12  # Larger floats are soon all whole numbers, and are no counts.


def inner(model: Any) -> Any:
    """The estimator that makes a wrapper's decisions."""
    is_wrapper = isinstance(model, RejectingClassifier | TreatmentRule)
    return inner(model.estimator_) if is_wrapper else model


@dataclass(frozen=True)
class Cases:
    """A classifier's `y` holds positions in `labels`: its classes, then any that are new to it."""

    X: Any
    y: Array
    labels: list[Any] | None
    weighting: Weighting
    sample: Sample
    is_weighted: bool

    @classmethod
    def of(
        cls, model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, *, is_training: bool
    ) -> Self:
        X = own_columns(model, X, is_training=is_training)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        weights = row_weights(sample_weight, n_rows)
        if is_classifier(model):
            labels, y = truth.positions(model.classes_, y, weights)
            sample = Sample.of(_as_numbers(X), y, weights)
        else:
            labels, y = None, read_targets(y, n_rows)
            sample = Sample.of(_as_numbers(X), np.zeros(n_rows, np.intp), weights, y)
        groups = None if groups is None else encode_groups(groups, n_rows)
        weighting = _weighting(sample, y, groups)
        return cls(X, y, labels, weighting, sample, sample_weight is not None)

    def targets(self, model: Any) -> Array:
        """y as the model took it in training."""
        return self.y if self.labels is None else model.classes_[self.y]

    @property
    def rows(self) -> Array:
        """Those that have any weight."""
        return np.flatnonzero(self.weighting.weights)

    @property
    def has_counts(self) -> bool:
        return bool(self.weighting.counts.max() > 1)

    @property
    def has_copies(self) -> bool:
        units = self.weighting.units[self.rows]
        return not self.weighting.is_grouped and len(np.unique(units)) < len(units)

    def dealt(self, n_folds: int) -> tuple[Self, list[Array]]:
        """Each row once for each fold, with its count shared out at random; and the folds' rows."""
        counts = self.weighting.weights.astype(np.int64)
        dealt = np.random.default_rng(0).multinomial(counts, np.full(n_folds, 1 / n_folds))
        rows, fold_of = np.nonzero(dealt + (counts == 0)[:, None])
        weights = dealt[rows, fold_of].astype(np.float64)
        weighting = Weighting(weights, np.arange(len(rows)), np.maximum(weights, 1))
        cases = replace(self, X=tables.take(self.X, rows), y=self.y[rows], weighting=weighting)
        return cases, [np.flatnonzero((fold_of == f) & (weights > 0)) for f in range(n_folds)]


def own_columns(model: Any, X: Any, *, is_training: bool) -> Any:
    """Only the columns that the model was fitted on, or a refit might learn from the answer."""
    if not isinstance(inner(model), Estimator):
        return X if isinstance(X, tables.Table) else indexable(X)[0]
    names = getattr(model, "feature_names_in_", None)
    data = tables.read(X, names, is_training=is_training)
    if names is None:
        return data
    if not isinstance(data, tables.Table):
        is_whole = isinstance(data, np.ndarray) and data.shape[1] == len(names)
        return tables.Table(zip(names, data.T, strict=True)) if is_whole else data
    if absent := [name for name in names if name not in data]:
        raise ValueError(f"The data lack columns that the model needs: {tables.listing(absent)}.")
    return data.changed({name: data[name] for name in names})


def _as_numbers(X: Any) -> Matrix:
    """A matrix whose rows are equal where those of X are."""
    is_flat = not isinstance(X, tables.Table) and np.ndim(X) == 1
    data = tables.from_mapping({"x": X}) if is_flat else tables.read(X)
    if not isinstance(data, tables.Table):
        return data
    return np.column_stack(
        [c.numbers(factorised(c.spellings)[0]) if c.dtype == object else c for c in data.values()]
    )


def _weighting(sample: Sample, y: Array, groups: Array | None) -> Weighting:
    """Equal rows are one case, unless they look like separate cases in a few cells."""
    weights, ones = sample.row_weights, np.ones(len(y))
    if groups is not None:
        if len(np.unique(groups[weights > 0])) < 2:
            raise ValueError("An interval needs at least two different groups.")
        return Weighting(weights, groups, ones, is_grouped=True)
    points, is_used = sample.points[sample.owners], weights > 0
    n_points = sample.points.max() + 1
    # Many crowded cells that never disagree may be copies after all, and must not flatter.
    is_doubtful = n_points > _FEW_CELLS and n_points == len(sample.points)
    if is_doubtful or not sample.repeats_are_natural:
        return Weighting(weights, points, ones)
    typical = typical_weight(points[is_used], y[is_used], weights[is_used])
    are_whole = (weights == np.round(weights)).all() and weights.sum() < _MOST_CASES
    are_counts = are_whole and typical == (1, 1)
    return Weighting(weights, np.arange(len(y)), np.maximum(weights, 1) if are_counts else ones)
