"""Probabilities from margins, and decisions under costs and priors."""

import laws
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import softmax

from polymargin import LikelihoodClassifier, MarginClassifier, losses, metrics, multiclass
from polymargin.risks import Rounding

SMOOTH = ["logistic", "exponential", "dwd", "lum", "least_squares", "squared_hinge", "power_hinge"]
FORMS = ["angle", "reinforced", "lee_lin_wahba", "weston_watkins"]
COSTS = np.array([[0, 1, 4], [2, 0, 1], [6, 3, 0.0]])


def population_margins(risk, chances):
    k = len(chances)

    def expected(f):
        found = risk.expand(risk.margins(np.tile(f, (k, 1))), np.arange(k), Rounding(1e9))
        return chances @ found.values, chances @ found.gradient @ risk.code

    f = minimize(expected, np.zeros(risk.code.shape[1]), jac=True, options={"gtol": 1e-11}).x
    return risk.margins(f[None]) * ([-1, 1] if k == 2 else 1)


@pytest.mark.parametrize("chances", [[0.3, 0.7], [0.5, 0.3, 0.2], [0.1, 0.35, 0.3, 0.25]], ids=str)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", SMOOTH)
def test_probabilities_are_recovered_from_the_population_optimum(loss, form, chances):
    risk = multiclass.resolve(form).risk(losses.resolve(loss), 1 - np.eye(len(chances)))
    margins = population_margins(risk, np.array(chances))
    assert_allclose(softmax(risk.log_odds(margins))[0], chances, atol=1e-4)


def test_probabilities_are_recovered_under_costs():
    risk, chances = multiclass.Absolute(0).risk(losses.Logistic(), COSTS), np.array([0.5, 0.3, 0.2])
    margins = population_margins(risk, chances)
    assert_allclose(softmax(risk.log_odds(margins))[0], chances, atol=1e-5)
    assert margins.argmax() == (chances @ COSTS).argmin()


def test_the_hybrid_tells_probabilities_up_to_its_ceiling():
    risk = multiclass.Pairwise().risk(losses.Hybrid(1), 1 - np.eye(2))
    assert_allclose(
        softmax(risk.log_odds(population_margins(risk, np.array([0.25, 0.75]))))[0, 1],
        0.75,
        atol=1e-5,
    )
    assert_allclose(softmax(risk.log_odds(np.array([[-9.0, 9]])))[0, 1], 0.7693, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", SMOOTH)
def test_any_margins_give_a_distribution_in_their_order(loss, form):
    rng = np.random.default_rng(0)
    risk = multiclass.resolve(form).risk(losses.resolve(loss), 1 - np.eye(4))
    margins = risk.margins(rng.normal(size=(500, 3)) * 10 ** rng.uniform(-2, 3, (500, 1)))
    log_odds = risk.log_odds(np.sort(margins, axis=1))
    assert np.isfinite(log_odds).all()
    assert (np.diff(softmax(log_odds, axis=1), axis=1) > -1e-9).all()


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    t = rng.uniform(-1, 1, (n, 1))
    truth = softmax(np.hstack([np.sin(3 * t), t**2, -t]), axis=1)
    return t, (truth.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1), truth


@pytest.mark.parametrize(
    ("loss", "form"),
    [
        (None, None),
        ("logistic", "weston_watkins"),
        ("exponential", "angle"),
        ("lum", "reinforced"),
        ("least_squares", "lee_lin_wahba"),
    ],
)
def test_recovered_probabilities_approach_the_truth(loss, form):
    model, errors = MarginClassifier(loss, form) if loss else LikelihoodClassifier(), []
    for n in 500, 50_000:
        t, y, truth = simulate(n)
        model.set_params(kernel="cubic_spline", alpha=1e-3 / n, n_basis=15).fit(t, y)
        errors.append(np.abs(model.predict_proba(t) - truth).mean())
    assert errors[1] < min(0.01, errors[0] / 3)


@pytest.mark.parametrize("form", [*FORMS, "crammer_singer"])
@pytest.mark.parametrize("loss", ["logistic", "dwd", "squared_hinge"])
def test_tuned_models_are_well_calibrated(blobs, loss, form):
    X, y = blobs(3, n=4300, p=4)
    model = MarginClassifier(loss, form).fit(X[:300], y[:300])
    chances = model.predict_proba(X[300:])
    assert_array_equal(chances.argmax(axis=1), model.predict(X[300:]))
    assert chances.max(axis=1).mean() == pytest.approx(model.score(X[300:], y[300:]), abs=0.06)


def test_which_models_have_probabilities(blobs):
    for loss, form, k, expected in [
        ("hinge", "auto", 2, False),
        ("hybrid", "auto", 2, True),
        ("hybrid", "auto", 3, False),
        ("dwd", "crammer_singer", 3, False),
        ("dwd", "angle", 3, True),
    ]:
        model = MarginClassifier(loss, form, alpha=0.01)
        assert hasattr(model, "predict_proba") == (expected and k == 3)
        assert hasattr(model.fit(*blobs(k)), "predict_proba") == expected


@pytest.mark.parametrize("model", [LikelihoodClassifier(), MarginClassifier("logistic")], ids=str)
@pytest.mark.parametrize("k", [2, 3])
def test_class_weights_move_decisions_and_not_probabilities(blobs, model, k):
    X, y = blobs(k, n=6000)
    plain = model.set_params(alpha=1e-5, n_basis=20, class_weight=None).fit(X, y)
    chances, n_first = plain.predict_proba(X), np.sum(plain.predict(X) == 0)
    weighted = model.set_params(class_weight={0: 5}).fit(X, y)
    assert np.abs(weighted.predict_proba(X) - chances).mean() < 0.01
    assert np.sum(weighted.predict(X) == 0) > 1.2 * n_first


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("k", [2, 3])
def test_costs_and_priors_inside_the_loss_match_cvxpy(blobs, k, loss):
    X, y = blobs(k, n=61)
    costs, priors, weights = COSTS[:k, :k], np.arange(1, k + 1) / (k * (k + 1) / 2), 1.0 + y
    L = costs * (priors / (np.bincount(y, weights) / weights.sum()))[:, None]
    model = MarginClassifier(loss, "lee_lin_wahba", kernel="linear", alpha=0.01, standardize=False)
    model.set_params(costs=costs + np.arange(k)[:, None], priors=priors, tol=1e-8).fit(
        X, y, weights
    )
    optimum = laws.optimum(X, y, weights, 0.01, loss, "lee_lin_wahba", costs=L)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)
    assert_array_equal(model.predict(X), model.margins(X).argmax(axis=1))


@pytest.mark.parametrize(
    "model",
    [
        LikelihoodClassifier(),
        MarginClassifier(),
        MarginClassifier(alpha=1e-3),
        MarginClassifier(multiclass="lee_lin_wahba"),
    ],
    ids=str,
)
def test_decisions_come_near_the_bayes_risk(blobs, model):
    priors, ratios = np.array([0.7, 0.2, 0.1]), []
    stakes = {"costs": COSTS, "priors": priors}
    for seed in range(3):  # Tuning on 600 rows is noisy.
        X, y = blobs(3, n=9600, seed=seed)
        model.set_params(**stakes).fit(X[:600], y[:600])
        best = (softmax(-((X[600:, :1] - [0, 2, 4]) ** 2) / 2, axis=1) * priors @ COSTS).argmin(
            axis=1
        )
        spent, least = (
            metrics.expected_cost(y[600:], p, **stakes) for p in (model.predict(X[600:]), best)
        )
        ratios.append(spent / least)
    assert np.mean(ratios) < 1.1
    assert_array_equal(model.predict(X), (model.predict_proba(X) @ COSTS).argmin(axis=1))
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


def test_tuning_avoids_margins_that_calibrate_badly_under_costs(blobs):
    priors, new = np.array([0.7, 0.2, 0.1]), blobs(3, n=6000, seed=99)[0]
    risks = softmax(-((new[:, :1] - [0, 2, 4]) ** 2) / 2, axis=1) * priors @ COSTS
    model = MarginClassifier(multiclass="lee_lin_wahba", costs=COSTS, priors=priors)
    # On these, the candidates that suit a calibration weighted by the costs pay 8% too much.
    choices = [model.fit(*blobs(3, n=600, seed=seed)).predict(new) for seed in (1, 12, 27)]
    assert risks[np.arange(6000), choices].mean() < 1.05 * risks.min(axis=1).mean()


@pytest.mark.parametrize("k", [2, 3])
def test_costs_and_priors_change_after_fitting_and_by_row(blobs, k):
    X, y = blobs(k)
    model, rng = LikelihoodClassifier().fit(X, y), np.random.default_rng(0)
    costs, priors = rng.uniform(0.1, 9, (60, k, k)) * (1 - np.eye(k)), rng.dirichlet(np.ones(k), 60)
    chances = model.predict_proba(X) * priors
    assert_allclose(model.predict_proba(X, priors), chances / chances.sum(axis=1, keepdims=True))
    cheapest = np.einsum("ij,ijl->il", chances, costs).argmin(axis=1)
    assert_array_equal(model.predict(X, costs=costs, priors=priors), cheapest)
    changed = model.set_params(costs=costs[0], priors=priors[0]).predict(X)
    assert_array_equal(changed, model.fit(X, y).predict(X))


def test_new_costs_without_probabilities_are_refused(blobs):
    X, y = blobs(2)
    model = MarginClassifier(alpha=0.01, costs=COSTS[:2, :2]).fit(X, y)
    for change in (
        lambda: model.predict(X, costs=1 - np.eye(2)),
        lambda: model.set_params(costs=None).predict(X),
    ):
        with pytest.raises(ValueError, match="need probabilities"):
            change()


def test_costs_and_priors_keyed_by_label(blobs):
    (X, y), names = blobs(3), np.array(["sick", "dead", "well"])
    settings = {"multiclass": "lee_lin_wahba", "alpha": 0.01}
    expected = names[
        MarginClassifier(**settings, costs=COSTS, priors=[0.2, 0.1, 0.7]).fit(X, y).predict(X)
    ]
    frame, priors = pd.DataFrame(COSTS, names, names), {"well": 0.7, "sick": 0.2, "dead": 0.1}
    pairs = {cell: cost for cell, cost in frame.stack().items() if cost > 1}
    for costs in (
        frame.iloc[::-1],
        frame.to_dict("index"),
        pairs,
        pl.DataFrame(COSTS, list(names), orient="row"),
    ):
        for given in priors, pd.Series(priors):
            model = MarginClassifier(**settings, costs=costs, priors=given).fit(X, names[y])
            assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    "model", [LikelihoodClassifier(), MarginClassifier("dwd", "lee_lin_wahba", alpha=0.01)], ids=str
)
def test_a_class_of_weight_zero_under_costs(blobs, model):
    (X, y), kept = blobs(3), [0, 2]
    whole = model.set_params(costs=COSTS, priors=[0.2, 0.2, 0.6]).fit(X, y, y != 1)
    predictions, chances = whole.predict(X), whole.predict_proba(X)
    model.set_params(costs=COSTS[np.ix_(kept, kept)], priors=[0.25, 0.75]).fit(X[y != 1], y[y != 1])
    assert_array_equal(predictions, model.predict(X))
    assert_allclose(chances, np.insert(model.predict_proba(X), 1, 0, axis=1), atol=1e-9)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"costs": np.ones((2, 2))}, r"shape \(3, 3\)"),
        ({"costs": np.eye(3)}, "Are these rewards"),
        ({"costs": COSTS * np.nan}, "finite"),
        ({"costs": {(0, "1"): 5}}, "costs has '1', but the classes are 0, 1, 2"),
        ({"costs": {0: 5}}, "A mapping of costs"),
        ({"costs": COSTS * [1, 0, 1], "multiclass": "lee_lin_wahba"}, "1 is never a mistake"),
        ({"costs": COSTS, "calibrate": False}, "act through probabilities"),
        ({"priors": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"priors": {0: 0.5, 1: 0.5}}, "lacks the classes 2"),
        ({"priors": "equal"}, "must hold numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_costs_and_priors(blobs, parameters, message):
    with pytest.raises(ValueError, match=message):
        MarginClassifier(**parameters).fit(*blobs(3))


def test_expected_cost_by_hand():
    truth, guess = list("aabbbbc"), list("abbbbca")
    assert metrics.expected_cost(truth, guess) == pytest.approx(3 / 7)
    assert metrics.expected_cost(truth, guess, costs=COSTS) == pytest.approx((1 + 1 + 6) / 7)
    weighted = metrics.expected_cost(truth, guess, costs=COSTS, priors=[0.5, 0.4, 0.1])
    assert weighted == pytest.approx(0.5 / 2 + 0.4 / 4 + 0.1 * 6)


def test_the_cost_scorer_knows_a_class_that_a_fold_lacks(blobs):
    X, y = blobs(3)
    y[:2] = 9
    model = LikelihoodClassifier(scoring=metrics.cost_scorer({(9, 0): 5})).fit(X, y)
    assert np.isfinite(model.tuning_results_["score"]).all()
