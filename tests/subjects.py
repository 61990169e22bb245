"""Every kind of estimator behind one interface, for tests of what all must do."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import polymargin as pm


def trial(y):
    """Arms given in turn to the rows of each class, and a reward where the arm is the class."""
    codes, arms = pd.factorize(np.asarray(y))
    given = pd.Series(codes).groupby(codes).cumcount().to_numpy() % len(arms)
    return arms[given], 1.0 * (given == codes), 1 / len(arms)


class Subject(NamedTuple):
    make: Callable  # From the parameters that all share, such as `alpha` and `missing`.
    traits: set

    def fit(self, X, y, weights=None, *, alpha=0.01, **parameters):
        if "trial" in self.traits:
            return self.make(alpha=alpha, **parameters).fit(X, *trial(y))
        # Margins are only within about the root of `tol`, and those at a fixed alpha are compared.
        model = self.make(alpha=alpha, tol=1e-4 if alpha == "auto" else 1e-8, **parameters)
        # Searching for a bandwidth is slow, so only the smallest samples do it.
        used = np.flatnonzero(weights if np.any(weights) else np.ones(len(y)))
        if isinstance(model, pm.LocalClassifier) and (alpha != "auto" or len(used) > 41):
            along = np.asarray(X.toarray() if sparse.issparse(X) else X)[used, 1].astype(float)
            model.bandwidth = np.ptp(along) or 1.0
        return model.fit(X, y, weights)


def scores(model, X):
    """The numbers behind its answers: a column for each class, or one for regression."""
    if isinstance(model, pm.RejectingClassifier):
        return model.predict_proba(X)
    if not hasattr(model, "margins"):
        return model.predict(X)[:, None]
    return (margins := model.margins(X)) - margins.mean(axis=1, keepdims=True)


def _local(**parameters):
    return pm.LocalClassifier(pm.LikelihoodClassifier(kernel="linear", **parameters), 1)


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
    "margin": Subject(pm.MarginClassifier, _CLASSIFIER),
    "robust": Subject(_with(pm.MarginClassifier, loss="truncated_hinge"), _CLASSIFIER),
    "likelihood": Subject(pm.LikelihoodClassifier, _CLASSIFIER),
    "spline": Subject(_with(pm.LikelihoodClassifier, kernel="cubic_spline"), _CLASSIFIER),
    "lasso": Subject(_with(pm.LikelihoodClassifier, kernel="linear", penalty="l1"), _CLASSIFIER),
    "regressor": Subject(pm.KernelRegressor, {"weights"}),
    "anova": Subject(pm.AnovaClassifier, _CLASSIFIER),
    "anova_regressor": Subject(pm.AnovaRegressor, {"weights"}),
    "local": Subject(_local, _CLASSIFIER),
    "rejecting": Subject(_rejecting, _CLASSIFIER),
    "treatment": Subject(_treatment, {"classes", "trial"}),
}


def each(*traits, only=None, but=()):
    """Runs a test for every subject that has these traits."""
    names = [name for name in only or SUBJECTS if SUBJECTS[name].traits >= set(traits)]
    names = [name for name in names if name not in but]
    return pytest.mark.parametrize("subject", [SUBJECTS[name] for name in names], ids=names)
