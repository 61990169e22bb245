"""Treatment rules, on trials whose truth is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor

from polymargin import TreatmentRule
from polymargin.datasets import make_trial


def true_value(rule, new):
    return new.expected[np.arange(len(new.X)), rule.predict(new.X)].mean()


@pytest.mark.parametrize(
    ("k", "loss", "options"),
    [
        (2, "hinge", {}),
        (3, "bounded", {}),
        (4, "logistic", {"tail": 2.5}),
        (3, "logistic", {"confounding": 0.7}),
    ],
)
def test_the_rule_nears_the_optimum_and_its_interval_covers_it(k, loss, options):
    trial, new = make_trial(2000, k, **options), make_trial(50_000, k, random_state=1)
    rule = TreatmentRule(loss).fit(*trial[:3], None if "confounding" in options else 1 / k)
    best, single = new.expected.max(axis=1).mean(), new.expected.mean(axis=0).max()
    assert true_value(rule, new) - single > 0.9 * (best - single)
    for found in rule.value().doubly_robust, rule.value().ipw:
        assert abs(found.value - true_value(rule, new)) < 3 * found.se
    assert rule.value().gain.lower > 0
    assert rule.value(*new[:4]).doubly_robust.value == pytest.approx(
        true_value(rule, new), abs=0.04
    )


def test_a_rule_that_memorises_noise_is_not_credited_for_it():
    trial = make_trial(300)
    noise = np.random.default_rng(1).normal(size=300)
    rule = TreatmentRule(kernel="gaussian", alpha=1e-6).fit(trial.X, trial.treatment, noise, 1 / 3)
    assert rule.value(trial.X, trial.treatment, noise, 1 / 3).gain.lower > 0
    assert "is not shown to beat" in repr(rule.value())


def test_negative_rewards_keep_the_best_arm():
    """Weighting the arm's own reversed loss would pick the second."""
    arms, rewards = np.tile([0, 0, 1, 1, 2, 2], 20), np.tile([3, -1, 1, 0, 0.5, -2], 20)
    rule = TreatmentRule(baseline=None, alpha=1).fit(np.zeros((120, 1)), arms, rewards, 1 / 3)
    assert rule.predict([[0]]) == 0


@pytest.mark.parametrize("loss", ["logistic", "bounded"])
def test_outcome_ratios(loss):
    arms, means = np.arange(90) % 3, np.array([4.0, 5, 3])
    rule = TreatmentRule(loss, baseline=None, alpha=1).fit(
        np.zeros((90, 1)), arms, means[arms], 1 / 3
    )
    assert_allclose(rule.outcome_ratios([[0]])[0], means / 5, atol=0.02)
    with pytest.raises(ValueError, match="baseline=None"):
        rule.set_params(baseline="auto").fit(
            np.zeros((90, 1)), arms, means[arms], 1 / 3
        ).outcome_ratios([[0]])


def test_frames_labels_and_ways_of_giving_propensities():
    trial, names = make_trial(150), np.array(["b", "c", "a"])
    table = pd.DataFrame(trial.X).add_prefix("x").assign(sex=np.where(trial.X[:, 4] > 0, "F", "M"))
    rule = TreatmentRule(alpha=0.01, cv=2)
    ways = (
        1 / 3,
        dict.fromkeys(names, 1 / 3),
        np.full(150, 1 / 3),
        pd.DataFrame(trial.propensity, columns=names),
    )
    values = [rule.fit(table, names[trial.treatment], trial.reward, way).value_.ipw for way in ways]
    assert_allclose(values, [values[0]] * 4)
    assert_array_equal(pickle.loads(pickle.dumps(rule)).predict(table), rule.predict(table))
    forest = TreatmentRule(baseline=RandomForestRegressor(5, random_state=0), alpha=0.01)
    forest.fit(table.drop(columns="sex"), names[trial.treatment], trial.reward)
    assert np.mean(forest.predict(table) == rule.predict(table)) > 0.6


def test_actg175_shows_no_gain_over_the_best_arm(public_data):
    data = pd.read_csv(public_data("actg175.csv"))
    X = data[["age", "wtkg", "karnof", "cd40", "cd80", "hemo", "homo", "drugs", "race", "symptom"]]
    value = TreatmentRule().fit(X, data.arm, data.cd4_change, 0.25).value()
    assert value.best_arm == "ZDV+ddI"
    assert value.arms["ZDV+ddI"][:2] == pytest.approx((53.463, 5.808), rel=0.05)
    assert value.gain.lower < 0 < value.gain.upper


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": np.zeros(200)}, "2 to 50 arms"),
        ({"treatment": np.arange(200) < 3}, "has 3 patients"),
        ({"treatment": make_trial(200).X[:, 0] > 0, "propensity": None}, "overlap too little"),
        ({"reward": np.full(200, np.nan)}, "reward must have a finite number"),
        ({"reward": np.ones(200)}, "Every reward is the same"),
        ({"propensity": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"propensity": [0.5, 0.5, 0]}, "a chance of every arm"),
        ({"propensity": 0.05}, "do not fit how many"),
        ({"propensity": 33}, "at most 1"),
    ],
)
def test_refusals(change, message):
    arguments = make_trial(200)._asdict() | {"propensity": None} | change
    del arguments["expected"]
    with pytest.raises(ValueError, match=message):
        TreatmentRule().fit(**arguments)


def test_a_rare_severe_harm_counts_in_full():
    rng, doses = np.random.default_rng(0), np.arange(2000) % 2 / 2
    rewards = rng.normal(size=2000) + 2 * doses * (0.5 - 100 * (rng.random(2000) < 0.02))
    X = rng.normal(size=(2000, 2))
    assert np.mean(TreatmentRule(cv=2).fit(X, doses, rewards, 0.5).predict(X) == 0) > 0.8


def test_an_arm_that_never_earns_anything():
    X, arms = make_trial(100).X, np.arange(100) % 2
    assert (TreatmentRule(baseline=None, cv=2).fit(X, arms, 1.0 * arms, 0.5).predict(X) == 1).all()
