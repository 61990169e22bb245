"""`report.assess`, against scikit-learn's metrics and closed forms."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import make_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from polymargin import (
    AnovaClassifier,
    AnovaRegressor,
    InverseProblem,
    KernelRegressor,
    LikelihoodClassifier,
    LocalClassifier,
    MarginClassifier,
    RejectingClassifier,
    TreatmentRule,
    tables,
)
from polymargin.metrics import expected_cost
from polymargin.report import assess, wording


def soft(**parameters):
    return LikelihoodClassifier(**{"kernel": "linear", "alpha": 0.01} | parameters)


def values(found):
    return {name: score.value for name, score in found.scores.items()}


def numbers(found):
    return [[s.value, s.lower, s.upper, s.baseline] for s in found.scores.values()]


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that each copy learns from, and is asked about."""

    log = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.seen_ = np.unique(y), X[:, 0]
        return self

    def predict(self, X):
        self.log.append((set(self.seen_), set(X[:, 0])))
        return np.repeat(self.classes_[0], len(X))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("k", [2, 4])
def test_held_out_scores_are_those_of_scikit_learn(k, is_weighted):
    costs = 1 - np.eye(k) + np.tri(k, k, -1)
    model, (X, y) = soft(costs=costs).fit(*make_blobs(k)), make_blobs(k, 203, seed=1)
    w = np.random.default_rng(0).exponential(size=len(y)) if is_weighted else None
    found = assess(model, X, y, w, held_out=True)
    guesses, chances, by = model.predict(X), model.predict_proba(X), {"sample_weight": w}
    expected = {
        "accuracy": metrics.accuracy_score(y, guesses, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses, **by),
        "expected_cost": np.average(costs[y, guesses], weights=w),
        "log_loss": metrics.log_loss(y, chances, **by),
        "brier": metrics.brier_score_loss(y, chances, **by),
    } | ({"auc": metrics.roc_auc_score(y, chances[:, 1], **by)} if k == 2 else {})
    assert values(found) == pytest.approx(expected)
    assert_allclose(found.confusion.counts, metrics.confusion_matrix(y, guesses, **by))
    precision, recall, *_ = metrics.precision_recall_fscore_support(y, guesses, **by)
    assert_allclose([own.precision.value for own in found.classes], precision)
    assert_allclose([own.recall.value for own in found.classes], recall)

    shares = np.bincount(y, w) / np.bincount(y, w).sum()
    blind = {
        "accuracy": shares.max(),
        "balanced_accuracy": 1 / k,
        "expected_cost": (shares @ costs).min(),
        "log_loss": stats.entropy(shares),
        "brier": (1 - shares @ shares) / (2 if k == 2 else 1),
    }
    assert {name: found.scores[name].baseline for name in blind} == pytest.approx(blind)
    assert {score.verdict for score in found.scores.values()} == {"better"}


def test_the_interval_for_accuracy_is_the_exact_binomial_one():
    model, (X, y) = soft().fit(*make_blobs(3)), make_blobs(3, 90, seed=1)
    score = assess(model, X, y, held_out=True).scores["accuracy"]
    exact = stats.binomtest(int(np.sum(model.predict(X) == y)), 90).proportion_ci()
    assert_allclose([score.lower, score.upper], exact)


def test_calibration_is_scikit_learns_curve_and_notices_overconfidence():
    model, (X, y) = soft(alpha=1e-4).fit(*make_blobs(2, 2000)), make_blobs(2, 600, seed=1)
    found = assess(model, X, y, held_out=True).calibration
    observed, stated = calibration_curve(
        y, model.predict_proba(X)[:, 1], n_bins=10, strategy="quantile"
    )
    assert_allclose([own.predicted for own in found.bins], stated)
    assert_allclose([own.observed.value for own in found.bins], observed)
    assert found.error == pytest.approx(np.abs(observed - stated).mean())
    assert not found.is_off
    assert assess(model, 4 * X - [3, 0], y, held_out=True).calibration.is_off


def test_priors_weight_the_classes():
    priors, costs = [0.9, 0.1], [[0, 1], [5, 0]]
    model = soft(priors=priors, costs=costs).fit(*make_blobs(2))
    X, y = make_blobs(2, 200, seed=1)
    found, guesses = assess(model, X, y, held_out=True), model.predict(X)
    recalls = metrics.recall_score(y, guesses, average=None)
    assert found.scores["accuracy"].value == pytest.approx(recalls @ priors)
    assert found.scores["accuracy"].baseline == pytest.approx(0.9)
    cost = expected_cost(y, guesses, costs=costs, priors=priors)
    assert found.scores["expected_cost"].value == pytest.approx(cost)
    assert_array_equal(found.confusion.counts, metrics.confusion_matrix(y, guesses))


def test_regression_scores_are_those_of_scikit_learn():
    (X, _), noise = make_blobs(2, 200), np.random.default_rng(1).normal(size=200)
    y = X[:, 0] ** 2 + noise
    model = KernelRegressor(alpha=1e-3).fit(X[:100], y[:100])
    found, pair = assess(model, X[100:], y[100:], held_out=True), (y[100:], model.predict(X[100:]))
    assert values(found) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "r2": metrics.r2_score(*pair),
        }
    )
    assert found.scores["rmse"].baseline == pytest.approx(y[100:].std())


def test_a_rejecting_model_is_scored_on_what_it_rejects_and_accepts():
    model = RejectingClassifier(soft(), 0.2).fit(*make_blobs(3))
    X, y = make_blobs(4, 200, seed=1)
    found, guesses = assess(model, X, y, held_out=True), model.predict(X)
    is_accepted = guesses != -1
    assert found.scores["accuracy"].value == pytest.approx(model.score(X, y))
    assert found.scores["rejected"].value == pytest.approx(1 - is_accepted.mean())
    assert found.scores["accepted_error"].value == pytest.approx((guesses != y)[is_accepted].mean())
    assert_array_equal(found.confusion.rejected, np.bincount(y[~is_accepted]))


def test_a_treatment_rule_reports_its_value():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(400, 2)), rng.choice(["a", "b"], 400)
    reward = np.where(arm == "b", 2, -2) * X[:, 0] + rng.normal(size=400)
    rule = TreatmentRule(alpha=0.01, baseline=KernelRegressor(kernel="linear", alpha=0.1), cv=2)
    rule.fit(X[:200], arm[:200], reward[:200], 0.5)
    found = assess(rule, X[200:], reward[200:], held_out=True, treatment=arm[200:], propensity=0.5)
    truth = 2 * np.sqrt(2 / np.pi)  # E|2x|, which a perfect rule earns.
    assert found.scores["value"].lower < truth < found.scores["value"].upper
    assert (
        found.scores["gain"].lower == rule.value(X[200:], arm[200:], reward[200:], 0.5).gain.lower
    )
    assert "better than giving everyone" in found.finding
    own = assess(rule, X[:200], reward[:200], held_out=False, explain=True)
    assert own.scores["value"].value == rule.value_.doubly_robust.value
    assert (own.explanation.importances[0].name, own.explanation.importances[0].favours) == (
        "x0",
        "b",
    )
    with pytest.raises(ValueError, match="pass treatment"):
        assess(rule, X, reward, held_out=True)


def test_labels_unseen_in_training_are_errors_and_leave_the_log_loss_finite():
    model, (X, y) = soft().fit(*make_blobs(2)), make_blobs(3, 90, seed=1)
    found, is_known = assess(model, X, y, held_out=True), y < 2
    assert found.scores["accuracy"].value == pytest.approx(np.mean(model.predict(X) == y))
    loss = metrics.log_loss(y[is_known], model.predict_proba(X[is_known]))
    assert found.scores["log_loss"].value == pytest.approx(loss)
    assert (found.classes[2].recall.value, found.classes[2].precision) == (0, None)
    assert "For 30 rows the model had seen no example" in found.method.notes[0]


@pytest.mark.parametrize("k", [1, 2])
def test_a_class_of_one_row_is_held_out_like_any_other(k):
    X, y = make_blobs(k, 30)
    X[0], y[0] = 50, k
    found = assess(soft(costs=1 - np.eye(k + 1)).fit(X, y), X, y, held_out=False, explain=True)
    assert (found.method.n_scored, found.classes[k].recall.value) == (30, 0)
    assert found.scores["log_loss"].value < 1


def test_without_probabilities_the_margins_give_the_auc():
    model, (X, y) = MarginClassifier(alpha=0.01).fit(*make_blobs(2)), make_blobs(2, seed=1)
    found = assess(model, X, y, held_out=True)
    assert values(found).keys() == {"accuracy", "balanced_accuracy", "auc"}
    assert values(found)["auc"] == pytest.approx(
        metrics.roc_auc_score(y, model.decision_function(X))
    )
    assert found.calibration is None


@pytest.mark.parametrize("copies", [1, 3, 12])
def test_memorised_noise_is_not_mistaken_for_skill(copies):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)).repeat(copies, 0), rng.integers(2, size=100).repeat(copies)
    model = MarginClassifier(alpha=1e-6).fit(X, y)
    score = assess(model, X, y, held_out=False).scores["accuracy"]
    assert model.score(X, y) > 0.95
    assert score.lower < 0.5 < score.upper
    assert score.upper - score.lower > 0.19  # As for 100 rows.
    assert score.verdict != "better"


def test_cross_validation_with_a_fold_for_each_row_is_leave_one_out():
    X, y = make_blobs(3, 24)
    found = assess(KNeighborsClassifier(1).fit(X, y), X, y, held_out=False, cv=24)
    distances = metrics.pairwise_distances(X) + np.diag(np.full(24, np.inf))
    assert_array_equal(found.confusion.counts, metrics.confusion_matrix(y, y[distances.argmin(1)]))


def test_groups_stay_whole_and_folds_stop_once_enough_rows_are_scored():
    X, y = make_blobs(2, 100)
    X[:, 0] = groups = np.arange(100) // 5
    Spy.log.clear()
    found = assess(Spy().fit(X, y), X, y, held_out=False, groups=groups)
    # The first question only checks the columns, and goes to the model itself.
    assert [len(seen & asked) for seen, asked in Spy.log[1:]] == [0] * 5
    assert found.method.n_scored == 100
    few = assess(Spy().fit(X, y), X, y, held_out=False, enough_rows=30)
    assert (few.method.n_refits, few.method.n_scored) == (2, 40)
    assert "tested 40 rows" in few.to_dict()["method"]["description"]


def test_a_refit_does_not_learn_from_columns_that_the_model_never_had():
    X, y = make_blobs(2, 100)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = soft().fit(frame, y)
    leaky = assess(model, frame.assign(answer=y)[["answer", "b", "a"]], y, held_out=False)
    assert leaky.to_dict() == assess(model, frame, y, held_out=False).to_dict()


def test_a_weight_is_the_row_repeated_and_zero_is_no_row():
    model, (X, y) = soft().fit(*make_blobs(2)), make_blobs(2, 80, seed=1)
    w = np.arange(80) % 3
    weighted = assess(model, X, np.where(w, y, 7), w, held_out=True)
    repeated = assess(model, X.repeat(w, 0), y.repeat(w), held_out=True)
    assert_allclose(numbers(weighted), numbers(repeated))
    assert weighted.confusion == repeated.confusion


def test_a_table_of_counts_is_as_good_as_its_rows():
    X, y, counts = np.array([[0.0], [0], [1], [1]]), np.array([0, 1, 0, 1]), [400, 100, 100, 400]
    model = soft(alpha=1e-4).fit(X, y, counts)
    for held_out in True, False:
        found = assess(model, X, y, counts, held_out=held_out)
        score, exact = found.scores["accuracy"], stats.binomtest(800, 1000).proportion_ci()
        assert_allclose([score.value, score.lower, score.upper], [0.8, *exact])
        assert found.method.n_scored == 1000


def test_every_kind_of_table_gives_the_same_assessment():
    X, y = make_blobs(3, 9)
    columns = {"a": X[:, 0], "b": X[:, 1]}
    kinds = (
        X,
        sparse.csr_array(X),
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        tables.Table(columns),
    )
    first, *others = (assess(soft().fit(rows, y), rows, y, held_out=False, cv=9) for rows in kinds)
    for other in others:
        assert_allclose(numbers(other), numbers(first), rtol=1e-3)
    kernel = X @ X.T
    exact = soft(standardize=False).fit(X, y), soft(kernel="precomputed").fit(kernel, y)
    pair = [
        assess(m, rows, y, held_out=False, cv=9) for m, rows in zip(exact, (X, kernel), strict=True)
    ]
    assert_allclose(*(values(found)["log_loss"] for found in pair), rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (MarginClassifier(alpha=0.01), "shuffling"),
        (LikelihoodClassifier(alpha=0.01), "shuffling"),
        (soft(penalty="l1"), "coefficients"),
        (soft(alpha="auto", cv=list(KFold(2).split(range(80)))), "coefficients"),
        (AnovaClassifier(), "terms"),
        (AnovaRegressor(), "terms"),
        (KernelRegressor(alpha=0.01), "shuffling"),
        (KernelRegressor(kernel="linear", alpha=0.01), "coefficients"),
        (LocalClassifier(soft(), along="noise", bandwidth=3.0), "shuffling"),
        (RejectingClassifier(soft(), cv=2), "coefficients"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_every_estimator_is_assessed_and_the_column_that_matters_is_found(model, kind):
    X, y = make_blobs(2, 80)
    frame = pd.DataFrame(
        {"noise": 100 * X[:, 1], "signal": X[:, 0] / 100, "text": list("aabb") * 20}
    )
    frame["noise"] /= 100 if isinstance(model, LocalClassifier) else 1
    before = model.fit(frame, y).predict(frame)
    found = assess(model, frame, y, held_out=False, cv=2, explain=True)
    assert (found.explanation.kind, found.explanation.importances[0].name) == (kind, "signal")
    assert all(score.lower <= score.value <= score.upper for score in found.scores.values())
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False)) == found.to_dict()
    assert "relies most on 'signal'" in found.finding
    assert found.method.name == "cross_validation"
    assert_array_equal(model.predict(frame), before)


def test_pipelines_and_inverse_problems_are_assessed_too():
    X, y = make_blobs(2, 100)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    score = assess(pipeline, X.tolist(), y, held_out=False, explain=True).scores["accuracy"]
    assert score.lower < stats.norm.cdf(1) < score.upper
    t = np.linspace(0.05, 1, 30)
    problem = InverseProblem(lambda t, s: s < t, n_nodes=100).fit(t, t**2)
    assert assess(problem, t, t**2, held_out=False, cv=2).scores["r2"].value > 0.99


def test_shuffling_gives_the_closed_form_for_a_straight_line():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = KernelRegressor(kernel="polynomial", alpha=1e-6).fit(X[:50], 3 * X[:50, 0])
    first, second = assess(
        model, X, 3 * X[:, 0], held_out=True, explain=True
    ).explanation.importances
    assert first.lower < 2 * 3**2 < first.upper  # The variance of 3·(x − x′).
    assert second.size == pytest.approx(0, abs=1e-4)


def test_the_method_says_whether_tuning_was_repeated():
    X, y = make_blobs(2)
    tuned, fixed = (assess(m.fit(X, y), X, y, held_out=False) for m in (soft(alpha="auto"), soft()))
    assert "tuned and fitted afresh" in wording.method(tuned)
    assert "tuned" not in wording.method(fixed)


@pytest.mark.parametrize(
    "labels", [[False, True], [2.0, 10.0], ["a\x1b[2J\nb", "長い"], [-5, 2**60]]
)
def test_labels_come_back_as_they_were_and_cannot_steer_a_terminal(labels):
    X, y = make_blobs(2)
    y = np.array(labels)[y]
    found = assess(soft().fit(X, y), X, y, held_out=False, cv=2)
    assert json.dumps(found.to_dict()["confusion"]["labels"]) == json.dumps(labels)
    assert "\x1b" not in str(found)


def test_dates_can_be_labels():
    X, y = make_blobs(2)
    y = pd.Series(pd.to_datetime(["2020-01-01", "2021-06-30"])[y])
    found = assess(soft().fit(X, y), X, y, held_out=False, cv=2).to_dict()
    assert [label[:10] for label in found["confusion"]["labels"]] == ["2020-01-01", "2021-06-30"]
    assert found["scores"]["accuracy"]["verdict"] == "better"


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 2, 4]])
def test_a_handful_of_rows_proves_nothing(rows):
    X, y = make_blobs(2)
    for model in soft().fit(X, y), KernelRegressor(alpha=0.01).fit(X, y):
        found = assess(model, X[rows], y[rows], held_out=True, explain=True)
        assert json.dumps(found.to_dict(), allow_nan=False)
        assert "not clearly better" in found.finding


def test_two_groups_and_huge_weights_give_finite_intervals():
    X, y = make_blobs(2)
    model, cells = soft().fit(X, y), np.sign(X)
    found = assess(model, X, y, held_out=True, groups=np.arange(60) // 30)
    assert np.isfinite(numbers(found)).all()
    assert found.scores["accuracy"].lower < 0.1
    huge, plain = (assess(model, cells, y, w, held_out=False) for w in (1e30, 0.5))
    assert_allclose(numbers(huge), numbers(plain), rtol=1e-3)


def test_faults_are_named():
    X, y = make_blobs(2)
    model = soft().fit(X, y)
    with pytest.raises(NotFittedError):
        assess(soft(), X, y, held_out=True)
    for arguments, options, message in [
        ((X, y.astype(str)), {}, "y has the labels '0', '1', but the model's classes are 0, 1"),
        ((X, y[1:]), {}, "one value for each of the 60 rows"),
        ((X, y, -np.ones(60)), {}, "not negative"),
        ((X[:, :1], y), {"held_out": False}, "X has 1 features"),
        ((X, y), {"held_out": "no"}, "held_out must be True or False"),
        ((X, y), {"cv": 1}, "cv must be a number of folds"),
        ((X, y), {"held_out": False, "groups": np.zeros(60)}, "at least two different"),
        (make_blobs(3), {"held_out": False}, "not the model's training rows"),
        ((X, y), {"treatment": y}, "Only a treatment rule"),
    ]:
        with pytest.raises(ValueError, match=message):
            assess(model, *arguments, **{"held_out": True} | options)


def test_shares_are_not_rounded_to_all_or_nothing():
    shown = [wording.percent(share) for share in (0, 1e-6, 0.0004, 0.5, 0.9996, 1 - 1e-6, 1)]
    assert shown == ["0%", "<0.01%", "0.04%", "50.0%", "99.96%", ">99.99%", "100%"]


def test_a_class_that_is_never_found_is_named():
    X, y = np.zeros((30, 1)), np.array(["common"] * 24 + ["rare"] * 6)
    found = assess(DummyClassifier().fit(X, y), X, y, held_out=True)
    assert "It finds none of the 'rare' rows." in found.finding
