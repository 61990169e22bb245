"""The intervals cover the truth. Run this file, to print the table in the manual."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from polymargin import LikelihoodClassifier
from polymargin.report import assess

COSTS = np.array([[0, 1], [4, 0]])
SETTINGS = {
    "40 rows": {"n": 40},
    "400 rows": {"n": 400},
    "400 rows, 5% in one class": {"n": 400, "share": 0.05},
    "100 rows, 2% errors": {"n": 100, "gap": 4.0},
    "400 rows, log-normal weights": {"n": 400, "is_weighted": True},
    "100 rows, each 3 times": {"n": 100, "copies": 3},
    "20 groups of 20 like rows": {"n": 400, "group_size": 20},
}


class Bayes(ClassifierMixin, BaseEstimator):
    def __init__(self, gap, share, costs=COSTS):
        self.gap, self.share, self.costs = gap, share, costs

    def fit(self, X=None, y=None):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        logit = self.gap * (X[:, :1] - self.gap / 2) + np.log(self.share / (1 - self.share))
        return expit(logit * [-1, 1])

    def predict(self, X):
        return (self.predict_proba(X) @ self.costs).argmin(axis=1)


class Line(RegressorMixin, BaseEstimator):
    def fit(self, X=None, y=None):
        self.slope_ = 1.0
        return self

    def predict(self, X):
        return X[:, 0]


def draw(rng, n, gap=1.5, share=0.5, is_weighted=False, copies=1, group_size=1):
    y, groups = (rng.random(n) < share).astype(int), np.arange(n) // group_size
    noise = rng.normal(size=n)
    if group_size > 1:
        noise = (noise + rng.normal(size=n)[groups]) / np.sqrt(2)
    return SimpleNamespace(
        X=(gap * y + noise).repeat(copies)[:, None],
        y=y.repeat(copies),
        weights=rng.lognormal(size=n) if is_weighted else None,
        groups=groups if group_size > 1 else None,
    )


def truth_of(model, X, y):
    guesses, chances = model.predict(X), model.predict_proba(X)[:, 1]
    return {
        "accuracy": np.mean(guesses == y),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses),
        "expected_cost": COSTS[y, guesses].mean(),
        "auc": metrics.roc_auc_score(y, chances),
        "log_loss": metrics.log_loss(y, chances),
        "brier": metrics.brier_score_loss(y, chances),
    }


def covered(pairs):
    """For each score, the share of the assessments whose interval holds their truth."""
    hits = {}
    for found, truth in pairs:
        for name, score in found.scores.items():
            hits.setdefault(name, []).append(score.lower <= truth[name] <= score.upper)
    return {name: np.mean(own) for name, own in hits.items()}


def held_out_coverage(setting, n_trials, n_population=50_000):
    rng, gap, share = np.random.default_rng(0), setting.get("gap", 1.5), setting.get("share", 0.5)
    model, population = Bayes(gap, share).fit(), draw(rng, n_population, gap, share)
    truth = truth_of(model, population.X, population.y)
    samples = (draw(rng, **setting) for _ in range(n_trials))
    return covered(
        (assess(model, s.X, s.y, s.weights, held_out=True, groups=s.groups), truth) for s in samples
    )


def refit_coverage(n, n_noise, n_trials):
    """The truth is how the model that learnt from all n rows does on new ones."""
    rng = np.random.default_rng(0)

    def rows(count):
        sample = draw(rng, count)
        return np.column_stack([sample.X, rng.normal(size=(count, n_noise))]), sample.y

    def trial(X, y):
        model = LikelihoodClassifier(kernel="linear", costs=COSTS).fit(X, y)
        return assess(model, X, y, held_out=False), truth_of(model, *population)

    population = rows(50_000)
    return covered(trial(*rows(n)) for _ in range(n_trials))


def regression_coverage(n, n_trials):
    rng, truth = np.random.default_rng(0), {"rmse": 1, "mae": np.sqrt(2 / np.pi), "r2": 0.5}
    samples = (rng.normal(size=(n, 2)) for _ in range(n_trials))
    return covered((assess(Line().fit(), X, X.sum(axis=1), held_out=True), truth) for X in samples)


# Over 120 trials, 0.89 is three standard errors below 0.95.
@pytest.mark.parametrize("name", list(SETTINGS)[2:])
def test_a_classifiers_intervals_cover(name):
    assert min(held_out_coverage(SETTINGS[name], 120).values()) >= 0.89


def test_a_regressors_intervals_cover():
    assert min(regression_coverage(100, 120).values()) >= 0.89


def test_intervals_are_no_wider_than_need_be():
    rng, model = np.random.default_rng(0), Bayes(1.5, 0.5).fit()
    samples = (draw(rng, 1000) for _ in range(150))
    found = [assess(model, sample.X, sample.y, held_out=True).scores for sample in samples]
    for name in found[0]:
        width = np.mean([scores[name].upper - scores[name].lower for scores in found])
        assert width / np.std([scores[name].value for scores in found]) == pytest.approx(
            4, rel=0.25
        )


if __name__ == "__main__":
    for name, setting in SETTINGS.items():
        print(name, *(f"{k} {v:.3f}" for k, v in held_out_coverage(setting, 1000, 10**6).items()))
    print("regression, 100 rows", regression_coverage(100, 1000))
    print("cross-validated, 100 rows, 10 columns", refit_coverage(100, 9, 300))
