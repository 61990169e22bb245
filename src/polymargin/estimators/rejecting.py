"""`RejectingClassifier`: a classifier that may answer "none of the above"."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from polymargin import parts, tables
from polymargin.arrays import Array
from polymargin.estimators import doubts, truth, validation
from polymargin.estimators.base import Wrapper
from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.margin import MarginClassifier
from polymargin.estimators.outcomes import encode_groups, encode_labels
from polymargin.estimators.weights import row_weights
from polymargin.sample import Sample
from polymargin.tuning import folds


def _delegates(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self._template()), method))


class RejectingClassifier(ClassifierMixin, MetaEstimatorMixin, Wrapper):
    """Abstains where a decision is weak, or the row is far from all rows of its predicted class.

    Both are judged against held-out rows, so that about `reject_rate` of rows like the training
    rows are rejected, in rare classes as in common ones.

    Parameters
    ----------
    estimator : classifier, optional
        Any with `decision_function` or `predict_proba`; by default `MarginClassifier()`.
    reject_rate : float in [0, 1)
    unknown_label : optional
        What `predict` gives for a rejected row; by default "unknown", or −1 among numbers.
    by_distance : bool
        Whether to test distance, on standardised columns. A remote row can otherwise look strong.
    cv : int, splitter or iterable of splits, optional
        By default five stratified folds.
    random_state : int
        Shuffles those.

    Attributes
    ----------
    estimator_ : the estimator, fitted to all rows.
    classes_ : array, without the unknown label.
    unknown_label_ : the label used.
    threshold_ : float
        A row of lower `strength` is rejected.
    held_out_strength_ : array
        Of the held-out rows.
    """

    def __init__(
        self,
        estimator: Any = None,
        reject_rate: float = 0.05,
        unknown_label: Any = None,
        *,
        by_distance: bool = True,
        cv: Any = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.reject_rate = reject_rate
        self.unknown_label = unknown_label
        self.by_distance = by_distance
        self.cv = cv
        self.random_state = random_state

    threshold_: float

    @tables.expecting_unseen_levels()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the estimator to each fold and to all rows. Rows of one group stay in one fold."""
        self._check()
        X = tables.by_rows(X)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if not n_rows:
            raise ValueError("X is empty: it has 0 rows.")
        classes, codes = encode_labels(y, n_rows)
        unknown_label = _unknown_label(self.unknown_label, classes)
        labels = y if getattr(y, "ndim", 1) == 1 and hasattr(y, "to_numpy") else classes[codes]
        weights = row_weights(sample_weight, n_rows)
        groups = None if groups is None else encode_groups(groups, n_rows)

        def fitted(estimator: Any, rows: Array | slice) -> Any:
            extras = {} if sample_weight is None else {"sample_weight": weights[rows]}
            if groups is not None and isinstance(estimator, KernelEstimator):
                extras["groups"] = groups[rows]
            return estimator.fit(tables.take(X, rows), tables.take(labels, rows), **extras)

        estimator = fitted(clone(self._template()), slice(None))
        space = doubts.Space.learn(X, codes, weights, estimator) if self.by_distance else None
        places = np.arange(n_rows, dtype=np.float64)[:, None] if space is None else space.rows
        sample, found = Sample.of(places, codes, weights), []
        for fold in folds.make(sample, self.cv, X, codes, groups, self.random_state):
            train, test = fold.caller_split(sample)
            if len(test):
                # A class with no weight stays, or the folds' scores would be on another scale.
                seen = np.union1d(train, np.flatnonzero(weights == 0))
                trial, rows = fitted(_as_tuned(estimator), seen), tables.take(X, test)
                predicted, *kinds = doubts.weakness(trial, rows, classes)
                if space is not None:
                    kinds += [
                        doubts.remoteness(places[test], predicted, places[train], codes[train])
                    ]
                found.append((np.column_stack(kinds), predicted, weights[test]))
        if not found:
            raise ValueError("No row can be held out, because every class has only one.")
        kinds_of_doubt, predicted, held = map(np.concatenate, zip(*found, strict=True))
        reference = doubts.Reference(kinds_of_doubt, predicted, held / held.mean())
        # A row beyond every held-out one is rejected, however few those are.
        threshold = max(self._quantile(reference.own_strength, reference.weights), 1e-12)
        space = None if space is None else space.only(weights > 0)
        self._adopt(
            estimator, space, reference, classes, unknown_label, threshold * bool(self.reject_rate)
        )
        if self.reject_rate:
            self._allow_for_ties(X, weights)
        return self

    def _allow_for_ties(self, X: Any, weights: Array) -> None:
        """Equal rows are rejected together, and a crowded cell must not overshoot the rate."""
        _, weakness = doubts.weakness(self.estimator_, X, self.classes_)
        if len(np.unique(weakness)) < len(weakness) / 2:
            self.threshold_ = min(self.threshold_, self._quantile(self.strength(X), weights))

    def _quantile(self, strength: Array, weights: Array) -> float:
        rate = self.reject_rate
        return float(np.quantile(strength, rate, weights=weights, method="inverted_cdf"))

    def strength(self, X: Any) -> Array:
        """The share of held-out rows that were as weak, or as remote if that is less."""
        return self._judge(X)[1]

    def rejects(self, X: Any) -> Array:
        """Whether each row is rejected."""
        return np.asarray(self.strength(X) < self.threshold_)

    def predict(self, X: Any) -> Array:
        """The estimator's class, or the unknown label."""
        predicted, strength = self._judge(X)
        labels, kinds = [*self.classes_.tolist(), self.unknown_label_], {self.classes_.dtype.kind}
        kinds.add(np.asarray(self.unknown_label_).dtype.kind)
        is_uniform = kinds == {"U"} or kinds <= set("iuf")
        codes = np.where(strength < self.threshold_, len(self.classes_), predicted)
        return np.array(labels, dtype=None if is_uniform else object)[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, where rejecting is right for, and only for, a class unseen in training."""
        predicted, strength = self._judge(X)
        answers = np.where(strength < self.threshold_, -1, predicted)
        return truth.accuracy(self.classes_, answers, y, sample_weight)

    @_delegates("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """The estimator's probabilities of the known classes, for rejected rows too."""
        self._admit(X)
        return np.asarray(self.estimator_.predict_proba(X))

    @_delegates("decision_function")
    def decision_function(self, X: Any) -> Array:
        """The estimator's scores."""
        self._admit(X)
        return np.asarray(self.estimator_.decision_function(X))

    def _template(self) -> Any:
        return MarginClassifier() if self.estimator is None else self.estimator

    def _check(self) -> None:
        validation.check_parameters(vars(self))
        if not (parts.is_number(self.reject_rate) and 0 <= self.reject_rate < 1):
            raise ValueError(f"reject_rate must be from 0 to below 1; got {self.reject_rate!r}.")
        if not (
            hasattr(template := self._template(), "decision_function")
            or hasattr(template, "predict_proba")
        ):
            raise ValueError(
                "estimator must be a classifier with decision_function or predict_proba."
            )
        if get_tags(template).input_tags.pairwise:
            raise ValueError("RejectingClassifier needs rows of columns, not a precomputed kernel.")

    def _adopt(
        self,
        estimator: Any,
        space: doubts.Space | None,
        reference: doubts.Reference,
        classes: Array,
        unknown_label: Any,
        threshold: float,
    ) -> None:
        self._wrap(estimator)
        self._space, self._reference = space, reference
        self.classes_, self.unknown_label_ = classes, unknown_label
        self.threshold_ = threshold
        self.held_out_strength_ = reference.own_strength

    def _judge(self, X: Any) -> tuple[Array, Array]:
        self._admit(X)
        predicted, *kinds = doubts.weakness(self.estimator_, X, self.classes_)
        if self._space is not None:
            kinds.append(self._space.remoteness(X, predicted))
        return predicted, self._reference.strength(np.column_stack(kinds), predicted)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template()).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags


def _as_tuned(estimator: Any) -> Any:
    """An unfitted copy, which need not repeat the search if it is one of ours."""
    copy = clone(estimator)
    if isinstance(estimator, KernelEstimator):
        is_calibrated = estimator._fitted().rule.calibration is not None and isinstance(
            copy, MarginClassifier
        )
        tuned = {
            "alpha": estimator.alpha_,
            "kernel": estimator.kernel_,
            "n_basis": estimator.n_basis_,
        }
        copy.set_params(**tuned, calibrate=is_calibrated or copy.calibrate, cv=None)
    return copy


def _unknown_label(label: Any, classes: Array) -> Any:
    known = classes.tolist()
    if label is None:
        label = min(-1, known[0] - 1) if parts.is_number(known[0]) else "unknown"
    if label in known:
        raise ValueError(f"{label!r} is one of the classes. Give another unknown_label.")
    return label
