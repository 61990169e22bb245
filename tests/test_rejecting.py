"""None of the above."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from polymargin import AnovaClassifier, LikelihoodClassifier, MarginClassifier, RejectingClassifier

ESTIMATORS = [
    None,
    LikelihoodClassifier(kernel="linear"),
    make_pipeline(StandardScaler(), MarginClassifier(multiclass="lee_lin_wahba", alpha=1e-3)),
    RandomForestClassifier(30, min_samples_leaf=5, random_state=0),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("k", [2, 3])
def test_the_rate_holds_on_new_rows_and_remote_ones_are_rejected(blobs, estimator, k):
    X, y = blobs(k, n=5800)
    model = RejectingClassifier(estimator, 0.1).fit(X[:800], y[:800])
    rejected, predicted = model.rejects(X[800:]), model.predict(X[800:])
    assert rejected.mean() == pytest.approx(0.1, abs=0.035)
    assert_array_equal(predicted, np.where(rejected, -1, model.estimator_.predict(X[800:])))
    assert model.rejects(np.array([[60.0, 0], [-60, 0], [0, 1e9]])).all()
    assert_allclose(model.strength(X[800:801]), model.strength(X[800:])[0])


def test_folds_keep_a_class_of_weight_zero_for_its_prior(blobs):
    X, y = blobs(3)
    inner = LikelihoodClassifier(alpha=0.01, priors=[0.5, 0.3, 0.2])
    model = RejectingClassifier(inner, 0).fit(X, y, y < 2)
    assert model.predict(X).tolist() == inner.fit(X, y, y < 2).predict(X).tolist()


def test_a_remote_row_looks_strong_unless_distance_counts(blobs):
    X, y = blobs(2, n=400)
    y = X[:, 0] > 2.2  # The intercept then favours the large class strongly.
    model = RejectingClassifier(LikelihoodClassifier(kernel="linear"), by_distance=False).fit(X, y)
    assert model.strength([[-500.0, 0]]) == 1
    assert model.set_params(by_distance=True).fit(X, y).strength([[-500.0, 0]]) == 0


def test_rejecting_weak_decisions_lowers_the_error(blobs):
    X, y = blobs(3, n=3600)
    model = RejectingClassifier(reject_rate=0.3, by_distance=False).fit(X[:600], y[:600])
    is_wrong, rejected = model.estimator_.predict(X[600:]) != y[600:], model.rejects(X[600:])
    # The best that can be done is to reject where the true top probability is least.
    top = softmax(-((X[600:, :1] - [0, 2, 4]) ** 2) / 2, axis=1).max(axis=1)
    least = 1 - np.sort(top)[rejected.sum() :].mean()
    assert is_wrong[~rejected].mean() < least + 0.04 < is_wrong.mean()


def test_a_digit_left_out_of_training_is_mostly_rejected():
    X, y = load_digits(return_X_y=True)
    is_train = (y != 4) & (np.arange(len(y)) % 2 == 0)
    model = RejectingClassifier(LikelihoodClassifier()).fit(X[is_train], y[is_train])
    assert model.rejects(X[y == 4]).mean() > 0.7
    assert model.rejects(X[~is_train & (y != 4)]).mean() < 0.08
    assert model.score(X[y == 4], y[y == 4]) == model.rejects(X[y == 4]).mean()


def test_a_rare_scattered_class_does_not_bear_the_rejections():
    rng = np.random.default_rng(0)
    y = rng.random(22_000) < 0.04
    X = rng.normal(size=(22_000, 3)) * (1 + y[:, None]) + 5 * y[:, None]
    rejected = RejectingClassifier().fit(X[:2000], y[:2000]).rejects(X[2000:])
    assert rejected[~y[2000:]].mean() == pytest.approx(0.05, abs=0.02)
    assert rejected[y[2000:]].mean() < 0.15


def test_weakness_is_wahbas_for_her_machine(blobs):
    X, y = blobs(3)
    model = MarginClassifier(multiclass="lee_lin_wahba", alpha=0.01).fit(X, y)
    margins, predicted = model.margins(X), model.predict(X)
    expected = np.sum(np.maximum(margins + 1, 0) * (1 - np.eye(3)[predicted]), axis=1)
    strength = RejectingClassifier(model, by_distance=False).fit(X, y).strength(X)
    for label in range(3):
        assert (
            np.diff(strength[predicted == label][np.argsort(expected[predicted == label])]) <= 0
        ).all()


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (["a", "b"], None, "unknown"),
        ([-1, 1], None, -2),
        ([0, 1], "other", "other"),
        ([False, True], None, "unknown"),
    ],
)
def test_labels_keep_their_type(blobs, labels, given, expected):
    X, y = blobs(2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(
        kind=np.array(["u", "v", "w"])[np.arange(60) % 3]
    )
    model = RejectingClassifier(unknown_label=given).fit(frame, np.array(labels)[y])
    new = pd.DataFrame({"kind": "u", "b": [0, 0, 1e3], "a": [-0.5, 2.5, 0]})
    assert repr(model.predict(new).tolist()) == repr([*labels, expected])


def test_rows_of_weight_zero_are_not_known_rows(blobs):
    X, y = blobs(3)
    X[:6] += 100
    weighted = RejectingClassifier().fit(X, y, np.arange(60) >= 6)
    assert_allclose(weighted.strength(X), RejectingClassifier().fit(X[6:], y[6:]).strength(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"reject_rate": 5}, "reject_rate must be"),
        ({"unknown_label": 1}, "1 is one of the classes"),
        ({"estimator": StandardScaler()}, "must be a classifier"),
        ({"estimator": MarginClassifier(kernel="precomputed")}, "not a precomputed"),
    ],
    ids=str,
)
def test_bad_parameters(blobs, parameters, message):
    with pytest.raises(ValueError, match=message):
        RejectingClassifier(**parameters).fit(*blobs(3))


def test_crowded_cells_do_not_carry_the_rate_past_its_mark():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 2, (600, 3))
        y = rng.logistic(size=600) < X @ [1, 1, -1]
        assert (
            RejectingClassifier(LikelihoodClassifier(alpha=0.01)).fit(X, y).rejects(X).mean()
            <= 0.05
        )


def test_columns_that_the_estimator_ignores_are_no_distance(blobs):
    X, y = blobs(2, n=100)
    table = pd.DataFrame({"x": X[:, 0], "id": np.arange(100), "seen": pd.Timestamp("2020-01-01")})
    model = RejectingClassifier(AnovaClassifier("x")).fit(table, y)
    assert (model.rejects(table.assign(id=5000)) == model.rejects(table)).all()
