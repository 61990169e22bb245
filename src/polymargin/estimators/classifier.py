"""What the classifiers share: margins, probabilities, and decisions under costs."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from polymargin import tables
from polymargin.arrays import Array
from polymargin.calibration import by_class
from polymargin.estimators import truth
from polymargin.estimators.base import Estimator
from polymargin.rule import Rule
from polymargin.stakes import Stakes


def _has_probabilities(estimator: "Classifier") -> bool:
    is_fitted = estimator.__sklearn_is_fitted__()
    if estimator._rule().has_probabilities if is_fitted else estimator._will_have_probabilities():
        return True
    raise AttributeError("Probabilities need calibration: use calibrate=True, or alpha='auto'.")


class Classifier(ClassifierMixin, Estimator):
    """The methods that take `costs` and `priors` use the estimator's own unless given others.

    Those may have a first axis more, to differ for each row of X.
    """

    costs: Any
    priors: Any

    def margins(self, X: Any) -> Array:
        """The k margins of each row: (−f, f) for two classes."""
        return self._answers(X, _margins)

    def decision_function(self, X: Any, costs: Any = None, priors: Any = None) -> Array:
        """The score behind `predict`: margins, calibrated ones, or minus the expected costs."""
        return self._answers(X, _decisions, costs, priors)

    def predict(self, X: Any, costs: Any = None, priors: Any = None) -> Array:
        """The likeliest class or, with costs, the cheapest."""
        return self._answers(X, _predictions, costs, priors)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, priors: Any = None) -> Array:
        """The probability of each class, in the population that `priors` describe."""
        return self._answers(X, _probabilities, priors)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, priors: Any = None) -> Array:
        """The logarithm of `predict_proba`."""
        return self._answers(X, _log_probabilities, priors)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, for labels of any type that `fit` takes."""
        if tables.is_dask(X):
            from polymargin.estimators import census

            return census.accuracy(self._for_workers(), self._partitions(X, y, sample_weight))
        predicted = np.searchsorted(self._rule().classes, self.predict(X))
        return truth.accuracy(self.classes_, predicted, y, sample_weight)

    def _predictions(self, margins: Array, costs: Any = None, priors: Any = None) -> Array:
        return self._rule().predictions(margins, self._stakes(len(margins), costs, priors))

    def _probabilities(self, margins: Array, priors: Any = None) -> Array:
        return np.asarray(softmax(self._log_odds(margins, priors), axis=1))

    def _log_odds(self, margins: Array, priors: Any) -> Array:
        return self._rule().log_odds(margins, self._stakes(len(margins), None, priors).priors)

    def _stakes(self, n_rows: int, costs: Any, priors: Any) -> Stakes:
        costs = self.costs if costs is None else costs
        priors = self.priors if priors is None else priors
        return Stakes.of(costs, priors, self.classes_, n_rows)

    def _rule(self) -> Rule:
        rule = self._fitted().rule
        assert rule is not None
        return rule

    def _will_have_probabilities(self) -> bool:
        return True

    def _adopt(self, model: Any) -> None:
        super()._adopt(model)
        self.classes_ = self._rule().classes


def _margins(_: Classifier, outputs: Array) -> Array:
    return by_class(outputs)


def _decisions(model: Classifier, outputs: Array, costs: Any, priors: Any) -> Array:
    return model._rule().decision(by_class(outputs), model._stakes(len(outputs), costs, priors))


def _predictions(model: Classifier, outputs: Array, costs: Any, priors: Any) -> Array:
    return model._predictions(by_class(outputs), costs, priors)


def _probabilities(model: Classifier, outputs: Array, priors: Any) -> Array:
    return model._probabilities(by_class(outputs), priors)


def _log_probabilities(model: Classifier, outputs: Array, priors: Any) -> Array:
    return np.asarray(log_softmax(model._log_odds(by_class(outputs), priors), axis=1))
