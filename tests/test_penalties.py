"""Sparse penalties and their paths, against cvxpy, scikit-learn and the optimality conditions."""

from itertools import product

import cvxpy as cp
import laws
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LogisticRegression

from polymargin import (
    KernelRegressor,
    LikelihoodClassifier,
    MarginClassifier,
    load,
    multiclass,
    penalties,
    plot,
    regularization_path,
    save,
)
from polymargin.solvers.proximal import modelling, spectral, sweeps

LINEAR = {"kernel": "linear", "standardize": False}
FORMS = "weston_watkins", "crammer_singer", "angle", "reinforced", "lee_lin_wahba"
GROUPS, FACTORS = np.array([0, 1, 0, 2, 2, 2, 3, 4]), np.array([0, 1, 2, 0.5, 1, 1, 3, 1])
NORM = np.sqrt(2 / 3)  # Of f's coefficients over the margins', for three classes.
CONVEX = {
    "l1": (penalties.L1(), lambda B: cp.sum(cp.abs(B))),
    "factors": (penalties.L1(factors=FACTORS), lambda B: cp.sum(FACTORS @ cp.abs(B))),
    "simplex": (
        penalties.L1(on="simplex"),
        lambda B: cp.sum(cp.abs(B @ multiclass.simplex(3))) * 2 / 3,
    ),
    "ridge": (penalties.L2(factors=FACTORS), lambda B: cp.sum(FACTORS @ cp.square(B)) / 3),
    "net": (
        penalties.ElasticNet(0.7),
        lambda B: 0.7 * cp.sum(cp.abs(B)) + 0.1 * cp.sum_squares(B),
    ),
    "feature": (penalties.GroupLasso(), lambda B: NORM * cp.sum(cp.norm(B, axis=1))),
    "groups": (
        penalties.GroupLasso(GROUPS),
        lambda B: (
            NORM
            * sum(np.sqrt(np.sum(g == GROUPS)) * cp.norm(B[g == GROUPS], "fro") for g in range(5))
        ),
    ),
    "q=1.5": (penalties.Lq(1.5), lambda B: cp.sum(cp.abs(B) ** 1.5)),
    "q=3": (penalties.Lq(3), lambda B: cp.sum(cp.abs(B) ** 3)),
}


def sample(k, n=60, p=8, seed=0, signal=1.0):
    """Unbalanced classes, correlated columns, and three that matter."""
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(k), rng.choice(k, n - k, p=np.arange(1, k + 1) / (k * (k + 1) / 2)))
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    X[:, :3] += signal * np.cos(2 * np.pi * y[:, None] / k + [0, 0.7, 2.5])
    return X, y


def classifier(loss, form, **options):
    if form == "multinomial":
        return LikelihoodClassifier(**LINEAR, **options)
    return MarginClassifier(loss, form, **LINEAR, **options)


@pytest.fixture(params=["matrix", "columns"])
def either_hessian(request, monkeypatch):
    if request.param == "columns":
        monkeypatch.setattr(modelling, "_MOST_UNKNOWNS", 0)


def check_optimum(k, loss, form, penalty, charge):
    (X, y), weights = sample(k), np.random.default_rng(1).uniform(0.5, 2, 60)
    model = classifier(loss, form, penalty=penalty, alpha=0.02).fit(X, y, weights)
    assert model.objective_ == pytest.approx(
        laws.optimum(X, y, weights, 0.02, loss, form, penalty=charge), rel=1e-4
    )


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize(
    ("loss", "form"), [*product(["hinge", "logistic"], FORMS), ("logistic", "multinomial")]
)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # It must still agree.
def test_every_convex_penalty_in_every_form(name, loss, form):
    check_optimum(3, loss, form, *CONVEX[name])


@pytest.mark.usefixtures("either_hessian")
@pytest.mark.parametrize("loss", sorted(set(laws.LOSSES) - {"perceptron"}))
def test_every_loss(loss):
    check_optimum(2, loss, "angle", *CONVEX["l1"])
    check_optimum(3, loss, "reinforced", *CONVEX["factors"])
    check_optimum(3, loss, "weston_watkins", *CONVEX["groups"])


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_the_likelihoods_lasso_is_scikit_learns(k, ratio):
    (X, y), ridge = sample(k), (1 - ratio) * ((k - 1) / k if k > 2 else 1)
    model = classifier(
        "", "multinomial", penalty=penalties.ElasticNet(ratio), alpha=0.03, tol=1e-9
    ).fit(X, y)
    strength = ratio + ridge
    peer = LogisticRegression(
        C=1 / (60 * 0.03 * strength),
        l1_ratio=ratio / strength,
        solver="saga",
        tol=1e-12,
        max_iter=10**5,
    )
    if getattr(peer, "penalty", None) == "l2":  # Before scikit-learn 1.8.
        peer.set_params(penalty="elasticnet")
    assert_allclose(model.coef_, peer.fit(X, y).coef_, atol=1e-6)
    assert_array_equal(model.coef_ == 0, peer.coef_ == 0)


def test_regression_is_the_lasso():
    X, y = sample(3)
    target = 1e3 * (y + X[:, 4])
    model = KernelRegressor(**LINEAR, penalty="l1", alpha=200, tol=1e-9).fit(X, target)
    assert_allclose(model.coef_, Lasso(100, tol=1e-12).fit(X, target).coef_, atol=1e-4)


@pytest.mark.usefixtures("either_hessian")
@pytest.mark.parametrize(("n", "p"), [(40, 300), (300, 20)])
@pytest.mark.parametrize("penalty", ["l1", "group_lasso"])
def test_optimality_along_a_whole_path(n, p, penalty):
    X, y = sample(4, n, p)
    path = regularization_path(classifier("", "multinomial", penalty=penalty), X, y)
    assert path.coefs.shape == (50, 4, p)
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        misses = softmax(X @ coef.T + intercept, axis=1) - np.eye(4)[y]
        pulls, sizes = -misses.T @ X / n / alpha, np.abs(coef)
        if penalty == "group_lasso":
            pulls, sizes = pulls / np.sqrt(3 / 4), np.linalg.norm(coef, axis=0) + 0 * coef
        assert np.abs(misses.mean(axis=0)).max() < 1e-4
        assert_allclose(pulls[sizes > 0], coef[sizes > 0] / sizes[sizes > 0], atol=0.015)
        assert (np.abs(pulls) if penalty == "l1" else np.linalg.norm(pulls, axis=0)).max() < 1.015


@pytest.mark.parametrize("penalty", ["l1", "group_lasso", "elastic_net", "scad", "l0"])
@pytest.mark.parametrize(
    ("k", "loss", "form"),
    [
        (2, "dwd", "angle"),
        (3, "", "multinomial"),
        (3, "logistic", "reinforced"),
        (3, "hinge", "weston_watkins"),
    ],
)
def test_a_path_begins_where_everything_is_zero(k, loss, form, penalty):
    X, y = sample(k, signal=2)
    path = regularization_path(classifier(loss, form, penalty=penalty), X, y, 4)
    assert path.n_features[0] == 0 < path.n_features[-1]
    assert not classifier(loss, form, penalty=penalty, alpha=path.alphas[0]).fit(X, y).coef_.any()
    if loss != "hinge" and penalty != "l0":
        assert (
            classifier(loss, form, penalty=penalty, alpha=0.97 * path.alphas[0])
            .fit(X, y)
            .coef_.any()
        )


@pytest.mark.parametrize(
    "options", [{"kernel": "linear", "penalty": "l1"}, {"kernel": "linear"}, {}]
)
@pytest.mark.parametrize("p", [8, 3000])
def test_a_path_is_its_single_fits(options, p):
    X, y = sample(3, p=p)
    X, alphas = 10 * X + 3, [0.01, 0.1, 0.003]
    path = regularization_path(MarginClassifier("dwd", tol=1e-8, **options), X, y, alphas)
    for index, alpha in enumerate(alphas):
        model = MarginClassifier("dwd", alpha=alpha, tol=1e-8, **options).fit(X, y)
        assert path.objectives[index] == pytest.approx(model.objective_, rel=1e-6)
        if options:
            assert_allclose(
                X @ path.coefs[index].T + path.intercepts[index], model.margins(X), atol=0.01
            )


@pytest.mark.parametrize(
    "penalty", [penalties.SCAD(), penalties.MCP(), penalties.Lq(0.5), penalties.L0()], ids=repr
)
def test_a_concave_penalty_ends_stationary_and_below_its_start(penalty):
    (X, y), alpha = sample(2, 200, 30), 0.03
    model = classifier("", "multinomial", penalty=penalty, alpha=alpha, tol=1e-7).fit(X, y)
    start = classifier("", "multinomial", penalty="l1", alpha=penalty.lasso_alpha(alpha)).fit(X, y)

    def objective(coef, intercept):
        losses = np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept))
        return losses.mean() + penalty.value(np.abs(coef), alpha).sum()

    best = objective(model.coef_[0], model.intercept_)
    assert model.objective_ == pytest.approx(best)
    assert best < objective(start.coef_[0], start.intercept_)
    assert model.coef_.any()
    for nudge in 1e-4 * np.vstack([np.eye(30), -np.eye(30)]):
        assert objective(model.coef_[0] + nudge, model.intercept_) > best - 1e-10


@pytest.mark.parametrize("penalty", ["scad", "group_mcp", "lq", "l0"])
@pytest.mark.parametrize("form", FORMS)
def test_concave_penalties_take_the_hinge_in_every_form(penalty, form):
    (X, y), penalty = sample(3, signal=2), penalties.resolve(penalty)
    model = classifier("hinge", form, penalty=penalty, alpha=0.05).fit(X, y)
    lasso = penalties.GroupLasso() if penalty.groups else penalties.L1()
    start = classifier("hinge", form, penalty=lasso, alpha=penalty.lasso_alpha(0.05)).fit(X, y)
    sizes = NORM * np.linalg.norm(start.coef_, axis=0) if penalty.groups else np.abs(start.coef_)
    loss = start.objective_ - start.alpha * sizes.sum()
    assert model.objective_ <= (loss + penalty.value(sizes, 0.05).sum()) * (1 + 1e-4)
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("penalty", penalties.NAMES)
def test_a_penaltys_slope_is_its_derivative(penalty):
    penalty, sizes = penalties.resolve(penalty), np.linspace(0.013, 3, 50)
    secants = (penalty.value(sizes + 1e-7, 0.5) - penalty.value(sizes - 1e-7, 0.5)) / 2e-7
    assert_allclose(penalty.slope(sizes, np.array(0.5)), secants, atol=1e-6)


def test_a_penalty_of_your_own():
    class Log(penalties.Penalty):
        def value(self, size, alpha):
            return alpha * np.log1p(size)

        def slope(self, size, alpha):
            return alpha / (1 + size)

    X, y = sample(2)
    model = classifier("", "multinomial", penalty=Log(), alpha=0.05, tol=1e-8).fit(X, y)
    pulls, coef = (y - expit(model.decision_function(X))) @ X / 60, model.coef_[0]
    assert_allclose(
        pulls[coef != 0], (0.05 * np.sign(coef) / (1 + np.abs(coef)))[coef != 0], atol=1e-6
    )


@pytest.mark.parametrize("penalty", ["scad", "mcp"])
def test_folded_penalties_recover_the_true_features(penalty):
    exact = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 200))
        y = rng.logistic(size=400) < X[:, :4] @ [2, -2, 1.5, 1.5]
        model = LikelihoodClassifier(kernel="linear", penalty=penalty, tuning="one_se").fit(X, y)
        exact += model.selected_features_.tolist() == [0, 1, 2, 3]
    assert exact >= 4


@pytest.mark.parametrize("estimator", [LikelihoodClassifier, MarginClassifier])
def test_tuning_along_the_path(estimator):
    X, y = sample(3, 150, 40, signal=1.5)
    best, simple = (
        estimator(kernel="linear", penalty="group_lasso", tuning=t).fit(X, y)
        for t in ("auto", "one_se")
    )
    assert simple.alpha_ > best.alpha_
    assert {0, 1, 2} <= set(simple.selected_features_)
    assert len(simple.selected_features_) <= len(best.selected_features_) < 30
    results = pd.DataFrame(simple.tuning_results_).rename(columns={"brier": "loss"})
    assert (
        results.loss[results.chosen].item()
        <= (results.loss + results.se)[results.loss.idxmin()] * 1.003
    )
    assert_array_equal(best.predict(X), best.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("penalty", ["l1", "group_lasso", "scad"])
def test_renaming_classes_only_permutes(penalty):
    X, y = sample(3)
    first, second = (
        classifier("dwd", "angle", penalty=penalty, alpha=0.02).fit(X, v) for v in (y, (y + 1) % 3)
    )
    assert_allclose(first.coef_, second.coef_[[1, 2, 0]], atol=1e-9)


def test_frames_name_the_features_and_keep_a_factors_levels_together(tmp_path):
    X, y = sample(3, 200)
    table = (
        pd.DataFrame(X).add_prefix("g").assign(site=np.array(list("abcd"))[(y + (X[:, 7] > 1)) % 4])
    )
    penalty = penalties.GroupLasso([["g0", "g5"]], factors={"g6": 0})
    model = LikelihoodClassifier(kernel="linear", penalty=penalty, alpha=0.08).fit(table, y)
    assert (
        {"g0", "g5", "g6", "site"}
        <= set(model.selected_features_)
        <= {"g0", "g1", "g2", "g5", "g6", "site"}
    )
    assert model.coef_[:, -4:].all()
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").selected_features_, model.selected_features_)
    assert load(tmp_path / "model").penalty == penalty
    display = plot.PathDisplay.from_estimator(model, table, y, alphas=10, n_labels=20)
    assert {"g6", "site=a", "chosen alpha"} <= {
        text.get_text() for text in display.ax_.get_legend().texts
    }
    plt.close("all")


def test_select_from_model():
    X, y = sample(3, 100, 30)
    selector = SelectFromModel(LikelihoodClassifier(kernel="linear", penalty="l1", alpha=0.05)).fit(
        X, y
    )
    assert_array_equal(selector.get_support(indices=True), selector.estimator_.selected_features_)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("k", "loss", "form", "penalty"),
    [
        (2, "logistic", "angle", "l1"),
        (3, "squared_hinge", "weston_watkins", "group_lasso"),
        (2, "hinge", "angle", "l2"),
        (3, "hinge", "crammer_singer", "l2"),
        (3, "hinge", "weston_watkins", "l2"),
        (3, "hinge", "reinforced", "l2"),
    ],
)
def test_large_sparse_input_is_standardised_as_dense_input_is(layout, k, loss, form, penalty):
    rng = np.random.default_rng(0)
    X = (rng.random((3200, 1050)) < 0.01) * rng.exponential(size=(3200, 1050))
    y = np.argmax(X[:, :300] @ rng.normal(size=(300, k)) + rng.gumbel(size=(3200, k)), axis=1)
    model = MarginClassifier(loss, form, kernel="linear", penalty=penalty, alpha=0.03)
    assert model.fit(layout(X), y).objective_ == pytest.approx(model.fit(X, y).objective_, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "l1"}, "needs kernel='linear'"),
        ({"penalty": "lasso"}, "penalty must be one of"),
        ({**LINEAR, "penalty": "l1", "tuning": "alo"}, "takes tuning="),
        ({**LINEAR, "penalty": "l1", "n_basis": 5}, "n_basis"),
        ({**LINEAR, "penalty": penalties.L1(factors=[1, 2])}, "each of the 8 columns"),
        ({**LINEAR, "penalty": penalties.L1(factors={0: -1})}, "at least 0"),
        ({**LINEAR, "penalty": penalties.GroupLasso([[0, 1], [1, 2]])}, "overlap"),
        (
            {**LINEAR, "penalty": penalties.GroupLasso([[0, 1]], factors={0: 2})},
            "same penalty factor",
        ),
        ({**LINEAR, "penalty": penalties.SCAD(1.5)}, "above 2"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        MarginClassifier(**options).fit(*sample(2))


def test_a_constant_hinge_has_exact_zeros_and_tuning_goes_past_it(public_data):
    data = pd.read_csv(public_data("saheart.csv"))
    X, y, model = (
        data.iloc[:, :-1],
        data.iloc[:, -1],
        MarginClassifier(kernel="linear", penalty="l1"),
    )
    sizes = np.abs(regularization_path(model, X, y).coefs[:12]).max(axis=(1, 2))
    assert ((sizes == 0) | (sizes > 1e-3)).all()
    assert all(model.set_params(random_state=seed).fit(X, y).score(X, y) > 0.7 for seed in range(3))


@pytest.mark.parametrize("estimator", [LikelihoodClassifier, MarginClassifier])
def test_a_timestamp_does_not_end_the_path_early(blobs, estimator):
    X, y = blobs(3)
    X = np.column_stack([X, 1.7e9 + 1e6 * np.random.default_rng(0).random(60)])
    assert estimator(**LINEAR, penalty="l1").fit(X, y).score(X, y) > 0.8


def test_series_and_dicts_go_by_name():
    X, y = sample(3)
    table = pd.DataFrame(X).add_prefix("g")
    factors = pd.Series([1] * 7 + [1000], table.columns[::-1])
    for groups in {"g1": "a", "g7": "a"}, [["g1", "g7"], "g2"]:
        model = LikelihoodClassifier(
            kernel="linear", penalty=penalties.GroupLasso(groups, factors=factors), alpha=0.05
        )
        assert set(model.fit(table, y).selected_features_) & {"g0", "g1", "g7"} == {"g1", "g7"}


@pytest.mark.parametrize("penalty", ["group_lasso", "l1", "elastic_net"])
def test_whole_products_on_sparse_columns_reach_the_dense_optimum(penalty, monkeypatch):
    rng = np.random.default_rng(0)
    X = (rng.random((2500, 430)) < 0.03) * rng.integers(1, 4, (2500, 430)) * 1.0
    y = np.argmax(X[:, :40] @ rng.normal(size=(40, 4)) + rng.gumbel(size=(2500, 4)), axis=1)
    model = LikelihoodClassifier(kernel="linear", penalty=penalty, alpha=0.01, tol=1e-7)
    expected, steps = clone(model).fit(X, y), []
    monkeypatch.setattr(modelling, "_MOST_UNKNOWNS", 0)
    monkeypatch.setattr(spectral, "shrink", lambda *given: steps.append(1) or sweeps.shrink(*given))
    model.fit(sparse.csr_array(X), y)
    assert steps
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-8)
    assert_array_equal(model.selected_features_, expected.selected_features_)


def test_nearly_equal_columns_on_which_whole_products_stall(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1)) + 0.01 * np.cumsum(rng.normal(size=(80, 40)), axis=1)
    y = np.argmax(100 * np.diff(X[:, :20:6]) + rng.gumbel(size=(80, 3)), axis=1)
    model = LikelihoodClassifier(kernel="linear", penalty="group_lasso", alpha=1e-3, max_iter=150)
    expected = clone(model).fit(X, y).objective_
    monkeypatch.setattr(modelling, "_MOST_UNKNOWNS", 0)
    assert model.fit(X, y).objective_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", [1, 12, 13])
def test_a_steep_penalty_on_margins_that_sum_to_zero_converges_under_the_hinge(seed):
    model = classifier("hinge", "angle", penalty=penalties.Lq(4), alpha=0.02)
    assert model.fit(*sample(3, seed=seed), np.random.default_rng(1).uniform(0.5, 2, 60)).converged_
