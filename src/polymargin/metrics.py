"""Scores for classifiers whose errors have different costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from polymargin.stakes import Stakes

__all__ = ["cost_scorer", "expected_cost"]


def expected_cost(
    y_true: Any,
    y_pred: Any,
    *,
    costs: Any = None,
    priors: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
) -> float:
    """The mean cost of a prediction: Σ prior × cost × confusion rate.

    Parameters
    ----------
    costs, priors : as for the classifiers
        By default every error costs 1, and the priors are the shares in `y_true`. A class that
        `y_true` lacks has no confusion rates, so the others' priors grow to fill its place.
    labels : list, optional
        The order of the classes in arrays of costs and priors; by default those seen, sorted.
    """
    seen = unique_labels(y_true, y_pred)
    classes = seen if labels is None else np.asarray(labels)
    if not np.isin(seen, classes).all():
        raise ValueError("labels must list every class in y_true and y_pred.")
    stakes = Stakes.of(costs, priors, classes)
    counts = confusion_matrix(y_true, y_pred, labels=classes, sample_weight=sample_weight)
    totals = counts.sum(axis=1)
    spent = np.sum(counts * (1 - np.eye(len(classes)) if costs is None else stakes.costs), axis=1)
    population = totals if stakes.priors is None else stakes.priors * (totals > 0)
    return float(np.average(spent / np.where(totals > 0, totals, 1), weights=population))


def cost_scorer(costs: Any = None, priors: Any = None, labels: Any = None) -> Any:
    """Minus `expected_cost`, for the `scoring` of these estimators or of scikit-learn's tools."""
    return CostScorer(costs, priors, labels)


@dataclass(frozen=True, eq=False)
class CostScorer:
    costs: Any
    priors: Any
    labels: Any

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        # A fold can lack a class that the costs name, but the estimator knows them all.
        labels = unique_labels(estimator.classes_, y) if self.labels is None else self.labels
        stakes = {"costs": self.costs, "priors": self.priors, "labels": labels}
        return -expected_cost(y, estimator.predict(X), sample_weight=sample_weight, **stakes)
