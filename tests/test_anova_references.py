"""Smoothing-spline ANOVA against R's saved fits, closed forms and dense calculations."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from polymargin import AnovaClassifier, AnovaRegressor, LikelihoodClassifier, kernels
from polymargin.anova import criteria

WESDR = "dur * bmi + linear(gly)"


def cubic(s, t):
    """R₁ on [0, 1], from the Bernoulli polynomials."""
    s, t = s[:, None] - 0.5, t - 0.5
    gap = np.abs(s - t) - 0.5
    return (s**2 - 1 / 12) * (t**2 - 1 / 12) / 4 - (gap**4 - gap**2 / 2 + 7 / 240) / 24


def curves(n, k, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    logits = np.sin(5 * X[:, :1] + 1.5 * np.arange(k)) + np.arange(k) / k * 2 * (X[:, 1:] - 0.5)
    chances = softmax(logits, axis=1)
    return X, (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1), chances


def test_wesdr_at_gss_parameters(public_data):
    data = pd.read_csv(public_data("wesdr.csv"))
    saved = json.loads(public_data("reference/gss_parameters.json").read_text())["wesdr_fixed"]
    pieces = "dur", "bmi", "dur:linear(bmi)", "linear(dur):bmi", "dur:bmi"
    alphas = 10.0 ** (saved["log10_nlambda"] - np.array(saved["log10_theta"])) / len(data)
    model = AnovaClassifier(
        WESDR, alpha=dict(zip(pieces, alphas, strict=True)), n_basis="all", tuning="gacv"
    )
    model.fit(data, data.progression)
    assert model.criterion_ == pytest.approx(saved["gacv"], abs=1e-7)
    assert 1 + sum(model.edf_.values()) == pytest.approx(saved["edf"], abs=1e-4)
    assert np.log(model.summary().effects["odds ratio"][0]) == pytest.approx(
        saved["gly_slope"], abs=1e-6
    )
    for part in "rows", "grid":
        gss = pd.read_csv(public_data(f"reference/wesdr_gss_fixed_{part}.csv"))
        whole = model.predict_interval(gss, scale="logit")
        assert_allclose(whole.value, gss.logit, rtol=0, atol=1e-6)
        assert_allclose(whole.se, gss.exact_se, rtol=0, atol=1e-4)
        for term in "dur", "bmi", "dur:bmi":
            found, key = model.component(term, gss), term.replace(":", "_")
            assert_allclose(found.value, gss[f"f_{key}"], rtol=0, atol=1e-6)
            assert_allclose(found.se, gss[f"exact_se_{key}"], rtol=0, atol=1e-4)


def test_wesdr_search_by_gacv(public_data):
    data = pd.read_csv(public_data("wesdr.csv"))
    model = AnovaClassifier(WESDR, tuning="gacv").fit(data, data.progression)
    gss = pd.read_csv(public_data("reference/wesdr_gss_thinned_rows.csv"))
    assert model.criterion_ <= 0.57220
    assert np.abs(model.predict_proba(data)[:, 1] - expit(gss.logit)).max() < 0.02


@pytest.mark.parametrize(
    ("formula", "name", "gcv"),
    [("equi", "equi", 52.06929552), ("comp * equi", "comp_equi", 12.55972226)],
)
def test_nox_by_gcv(public_data, formula, name, gcv):
    gss = pd.read_csv(public_data(f"reference/nox_gss_{name}.csv"))
    model = AnovaRegressor(formula, tuning="gcv", n_basis="all").fit(gss, gss.nox)
    assert model.criterion_ == pytest.approx(gcv, rel=1e-6)
    assert_allclose(model.predict(gss), gss.fit, rtol=0, atol=0.02)
    assert_allclose(model.predict_interval(gss).se, gss.se, rtol=0.01)


@pytest.mark.parametrize("by_class", [False, True])
def test_flchain_lies_within_mgcvs_uncertainty(public_data, by_class):
    data, mgcv = (
        pd.read_csv(public_data(name)).eval("k = log(flc_kappa)").eval("l = log(flc_lambda)")
        for name in ("flchain_10y.csv", "reference/flchain_mgcv_by_age.csv")
    )
    model = AnovaClassifier("age + k * l", by_class=by_class).fit(data, data.status_10y)
    assert model.reference_ == "alive"
    assert (
        np.abs(model.predict_proba(mgcv) - mgcv.filter(regex="^p_").to_numpy())
        < mgcv.filter(regex="^se_")
    ).all(axis=None)


@pytest.mark.parametrize(("name", "formula"), [("wesdr", WESDR), ("saheart", None), ("pima", None)])
def test_log_loss_is_no_worse_than_mgcvs(public_data, name, formula):
    data, folds = (
        pd.read_csv(public_data(f"{path}{name}.csv")) for path in ("", "reference/folds/")
    )
    saved = pd.read_csv(public_data("reference/cv_by_fold.csv")).query(
        "data == @name and model == 'mgcv'"
    )
    X, y, excess = data.iloc[:, :-1], data.iloc[:, -1], []
    for fold, theirs in zip(saved.fold, saved.log_loss, strict=True):
        test = folds.fold == fold
        model = AnovaClassifier(formula, missing="impute").fit(X[~test], y[~test])
        excess.append(log_loss(y[test], model.predict_proba(X[test])) - theirs)
    assert np.mean(excess) < 2 * np.std(excess, ddof=1) / np.sqrt(len(excess))


@pytest.mark.parametrize(("n_basis", "error"), [("all", 1e-6), (60, 1e-6), ("auto", 0.01)])
def test_one_variable_is_the_classical_smoothing_spline(n_basis, error):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(60))
    y, weights = np.sin(6 * x) + rng.normal(0, 0.3, 60), rng.uniform(0.5, 2, 60)
    model = AnovaRegressor("cubic(x0, domain=(0, 1))", alpha=1e-4, n_basis=n_basis).fit(
        x[:, None], y, weights
    )
    spline = make_smoothing_spline(x, y, weights, lam=1e-4 * weights.sum() / 2)
    assert_allclose(model.predict(x[:, None]), spline(x), rtol=0, atol=error)
    far = np.array([2.0, 30.0])
    assert_allclose(
        model.predict(far[:, None]),
        spline(x[-1]) + spline(x[-1], 1) * (far - x[-1]),
        rtol=10 * error,
    )


def test_reml_and_standard_errors_are_those_of_the_gaussian_process():
    rng = np.random.default_rng(1)
    x, new = rng.random(50), np.linspace(0, 1, 7)
    y, lines = 5 * np.sin(6 * x) + rng.normal(size=50), np.column_stack([np.ones(50), x])
    contrasts = np.linalg.svd(lines)[0][:, 2:]

    def reml(log_alpha):
        spread = contrasts.T @ (np.eye(50) + cubic(x, x) * 2 / (50 * np.exp(log_alpha))) @ contrasts
        squares = y @ contrasts @ np.linalg.solve(spread, contrasts.T @ y)
        return 48 * np.log(squares) + np.linalg.slogdet(spread)[1]

    model = AnovaRegressor("cubic(x0, domain=(0, 1))", n_basis="all").fit(x[:, None], y)
    assert np.log(model.alpha_["x0"]) == pytest.approx(
        minimize_scalar(reml, bounds=(-20, 0)).x, abs=0.01
    )

    def prior(s, t):  # A huge variance stands in for the flat prior on lines.
        return cubic(s, t) * 2 / (50 * model.alpha_["x0"]) + 1e7 * (1 + np.outer(s, t))

    seen = np.linalg.solve(prior(x, x) + np.eye(50), prior(x, new))
    covariance = model.noise_variance_ * (prior(new, new) - prior(new, x) @ seen)
    assert_allclose(model.predict_interval(new[:, None]).se ** 2, covariance.diagonal(), rtol=1e-4)
    change = model.difference({"x0": 0.0}, {"x0": new})
    assert_allclose(
        change.se**2,
        covariance.diagonal() + covariance[0, 0] - 2 * covariance[0],
        rtol=1e-4,
        atol=1e-9,
    )


@pytest.mark.parametrize("k", [2, 4])
def test_linear_terms_are_logistic_regression(k):
    X, y, _ = curves(400, k, 0)
    model = AnovaClassifier("linear(x0) + linear(x1)", reference=0).fit(X, y)
    peer = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-12).fit(X, y)
    chances, Z = peer.predict_proba(X), np.column_stack([np.ones(400), X])
    assert_allclose(model.predict_proba(X), chances, atol=1e-7)
    blocks = chances[:, 1:, None] * (np.eye(k - 1) - chances[:, None, 1:])
    information = np.einsum("iab,ij,il->ajbl", blocks, Z, Z).reshape(3 * (k - 1), -1)
    errors = np.sqrt(np.linalg.inv(information).diagonal()).reshape(-1, 3)[:, 1:].T.ravel()
    slopes, effects = (
        (peer.coef_[1:] - peer.coef_[0] if k > 2 else peer.coef_).T.ravel(),
        model.summary().effects,
    )
    assert_allclose(np.log(effects["odds ratio"]), slopes, atol=1e-6)
    assert_allclose(np.log(effects["upper"]), slopes + 1.959964 * errors, atol=1e-3)


@pytest.mark.parametrize("n_basis", ["all", 30])
def test_factors_periods_and_interactions_pose_the_kernel_problem(n_basis):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.integers(12, size=150), rng.integers(3, size=150), rng.integers(4, size=150)]
    )
    y = (rng.integers(2, size=150) + (X[:, 0] > 5) + (X[:, 1] == X[:, 2])) % 3
    formula = "periodic(x0, period=12) * nominal(x1) + ordinal(x2) + nominal(x1):ordinal(x2)"
    month, group, grade = (
        kernels.PeriodicSpline(12).on(0),
        kernels.Nominal().on(1),
        kernels.Ordinal().on(2),
    )
    kernel = month + group + grade + month * group + group * grade
    peer = LikelihoodClassifier(kernel=kernel, alpha=0.002, tol=1e-12).fit(X, y)
    model = AnovaClassifier(formula, alpha=0.002, n_basis=n_basis).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    assert model.objective_ == pytest.approx(peer.objective_, rel=1e-7)


@pytest.mark.parametrize(
    ("k", "tuning"), [(1, "gcv"), (2, "gacv"), (2, "rangacv"), (4, "gacv"), (3, "rangacv")]
)
def test_the_criteria_have_exact_slopes(k, tuning, monkeypatch):
    compared = []

    def check(criterion, start, refit, n_cases):
        position = start.prior.position + 1

        def at(move):
            return criterion(refit(start, start.prior.at(position + move)))

        secants = [(at(step)[0] - at(-step)[0]) / 2e-4 for step in 1e-4 * np.eye(len(position))]
        compared.append((at(0)[1], secants))
        return start, [criterion(start)[0]]

    monkeypatch.setattr(criteria, "search", check)
    X, y, _ = curves(200, max(k, 2), 0)
    kind = AnovaRegressor if k == 1 else AnovaClassifier
    kind("x0 * x1", tuning=tuning, n_basis=6, tol=1e-9).fit(X, y, 1 + np.arange(200) % 3)
    assert_allclose(*compared[0], rtol=1e-3, atol=1e-7)


def test_randomised_gacv_is_gacv_on_average():
    X, y, _ = curves(300, 3, 0)
    exact = AnovaClassifier(alpha=1e-5, tuning="gacv").fit(X, y).criterion_
    draws = [
        AnovaClassifier(alpha=1e-5, tuning="rangacv", random_state=s).fit(X, y).criterion_
        for s in range(40)
    ]
    assert abs(np.mean(draws) - exact) < 3 * np.std(draws) / np.sqrt(40)


@pytest.mark.parametrize("k", [2, 4])
def test_bands_cover_the_truth(k):
    hits = []
    for seed in range(60):
        X, y, truth = curves(600, k, seed)
        model, truth = AnovaClassifier().fit(X, y), truth[:100, 1] if k == 2 else truth[:100]
        bands, change = model.predict_interval(X[:100]), model.risk_difference(X[:50], X[50:100])
        pairs = (bands, truth), (change, truth[50:] - truth[:50])
        hits.append([np.mean((e.lower <= true) & (true <= e.upper)) for e, true in pairs])
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.025)
