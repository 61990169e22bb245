"""Every kind of estimator behind one interface, for tests of what all must do."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import polymargin as pm


def trial(y):
    """Arms given in turn to the rows of each class, and a reward where the arm is the class."""
    arms, codes = np.unique(np.asarray(y), return_inverse=True)
    turns = np.array([np.count_nonzero(codes[:i] == code) for i, code in enumerate(codes)])
    given = turns % len(arms)
    return arms[given], 1.0 * (given == codes), 1 / len(arms)


class Subject(NamedTuple):
    make: Callable  # From the parameters that all share, such as `alpha` and `missing`.
    traits: set

    def fit(self, X, y, weights=None, *, alpha=0.01, **parameters):
        model = self.make(alpha=alpha, **parameters)
        return model.fit(X, *trial(y)) if "trial" in self.traits else model.fit(X, y, weights)


def scores(model, X):
    """The numbers behind its answers: a column for each class, or one for regression."""
    if isinstance(model, pm.RejectingClassifier):
        return model.predict_proba(X)
    return model.margins(X) if hasattr(model, "margins") else model.predict(X)[:, None]


def _local(**parameters):
    return pm.LocalClassifier(pm.LikelihoodClassifier(kernel="linear", **parameters), 1, 1e9)


def _rejecting(**parameters):
    return pm.RejectingClassifier(pm.LikelihoodClassifier(**parameters), 0, cv=2)


def _treatment(**parameters):
    missing = parameters.get("missing", "error")
    baseline = pm.KernelRegressor(kernel="linear", alpha=1.0, missing=missing)
    return pm.TreatmentRule(baseline=baseline, cv=2, **parameters)


def _with(estimator, **own):
    return lambda **parameters: estimator(**own, **parameters)


_CLASSIFIER = {"classes", "weights", "probabilities"}
SUBJECTS = {
    "margin": Subject(pm.MarginClassifier, _CLASSIFIER | {"kernel"}),
    "robust": Subject(_with(pm.MarginClassifier, loss="truncated_hinge"), _CLASSIFIER),
    "likelihood": Subject(pm.LikelihoodClassifier, _CLASSIFIER | {"kernel"}),
    "spline": Subject(_with(pm.LikelihoodClassifier, kernel="cubic_spline"), _CLASSIFIER),
    "lasso": Subject(_with(pm.LikelihoodClassifier, kernel="linear", penalty="l1"), _CLASSIFIER),
    "regressor": Subject(pm.KernelRegressor, {"weights", "kernel"}),
    "anova": Subject(pm.AnovaClassifier, _CLASSIFIER),
    "anova_regressor": Subject(pm.AnovaRegressor, {"weights"}),
    "local": Subject(_local, _CLASSIFIER),
    "rejecting": Subject(_rejecting, _CLASSIFIER),
    "treatment": Subject(_treatment, {"classes", "trial"}),
}


def each(*traits, only=None):
    """Runs a test for every subject that has these traits."""
    names = [name for name in only or SUBJECTS if SUBJECTS[name].traits >= set(traits)]
    return pytest.mark.parametrize("subject", [SUBJECTS[name] for name in names], ids=names)
