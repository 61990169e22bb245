"""Laws that every loss and every risk obeys, and their optima against cvxpy and SciPy."""

import laws
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from polymargin import LikelihoodClassifier, MarginClassifier, kernels, losses, multiclass
from polymargin.risks import Multinomial, Rounding


class Huberised(losses.Loss):
    def value(self, margin):
        short = np.maximum(1 - margin, 0)
        return np.where(short < 1, short**2 / 2, short - 0.5)

    def slope(self, margin):
        return -np.clip(1 - margin, 0, 1)


class OwnHinge(losses.Loss):
    has_kink = True

    def value(self, margin):
        return np.maximum(1 - margin, 0)

    def slope(self, margin):
        return -1.0 * (margin < 1)


LOSSES = [kind() for kind in losses.NAMES.values() if not issubclass(kind, losses.Robust)] + [
    losses.Hinge(2.5),
    losses.PowerHinge(1.005),
    losses.PowerHinge(1.1),
    losses.PowerHinge(3),
    losses.LUM(0.5, 10),
    losses.Hybrid(2),
    Huberised(),
    OwnHinge(),
]
NAMED = [
    name
    for name, kind in losses.NAMES.items()
    if name != "perceptron" and not issubclass(kind, losses.Robust)
]
FORMS = ["angle", "reinforced", "lee_lin_wahba", "weston_watkins", "crammer_singer"]
GRID = np.linspace(-3.01, 4.02, 57)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_slope_and_curvature_match_differences(loss):
    for function, derivative in (loss.value, loss.slope), (loss.slope, loss.curvature):
        secants = (function(GRID + 1e-6) - function(GRID - 1e-6)) / 2e-6
        assert_allclose(derivative(GRID), secants, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("step", [1e-3, 0.7, 300])
def test_prox_minimises_its_objective(loss, step):
    def objective(u, point):
        return step * loss.value(np.array([u]))[0] + (u - point) ** 2 / 2

    for point, nearest in zip(GRID[::8], loss.prox(GRID[::8].copy(), step), strict=True):
        best = minimize_scalar(objective, bounds=(-9, 40), args=(point,), options={"xatol": 1e-9})
        assert objective(nearest, point) <= best.fun + 1e-10


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_extreme_margins_stay_finite(loss):
    margins = np.array([-1e6, -800, 800, 1e6])
    assert np.isfinite([loss.value(margins), loss.slope(margins), loss.curvature(margins)]).all()


def test_known_values():
    assert_allclose(losses.DWD().value(np.array([-1, 0.5, 2])), [2, 0.5, 0.125])
    assert_allclose([losses.Hybrid(1).end, losses.Hybrid(2).end], [2.1648, 3.0648], atol=1e-4)


def every_risk():
    yield from (Multinomial(4), Multinomial(4, reference=2))
    for loss in losses.Logistic(), losses.Hinge(), losses.Hybrid(), losses.PowerHinge():
        yield multiclass.Pairwise().risk(loss, 1 - np.eye(2))
        yield from (multiclass.resolve(form).risk(loss, 1 - np.eye(4)) for form in FORMS)


@pytest.mark.parametrize("risk", list(every_risk()), ids=lambda risk: type(risk).__name__)
def test_a_risks_curvature_is_the_slope_of_its_gradient(risk):
    rng = np.random.default_rng(0)
    margins, moves = rng.normal(size=(2, 200, risk.n_margins))
    labels = rng.integers(max(risk.n_margins, 2), size=200)
    rounding = Rounding(2.0, risk.expand(-margins, labels, Rounding(1.0)).multipliers)
    here, above, below = (
        risk.expand(margins + h * moves, labels, rounding) for h in (0, 1e-7, -1e-7)
    )
    secants = (above.gradient - below.gradient) / 2e-7
    assert_allclose(here.curvature.times(moves), secants, atol=1e-4)
    # The plane with that gradient, lowered by the slack, lies under the risk everywhere.
    plane = here.values - here.slack + np.sum(here.gradient * moves, axis=1)
    assert (plane <= risk.values(margins + moves, labels) + 1e-9).all()


def problem(blobs, k, kernel):
    X, y = blobs(k, n=36)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    features = X if kernel == "linear" else oracle.root(rbf_kernel(X, gamma=0.5))
    kernel = kernel if kernel == "linear" else kernels.Gaussian(0.5)
    return X, y, weights, features, {"kernel": kernel, "alpha": 0.01, "standardize": False}


def assert_optimal(model, data, optimum):
    for tol, error in (1e-4, 1e-4), (1e-8, 1e-6):
        fitted = model.set_params(tol=tol).fit(*data)
        assert fitted.objective_ == pytest.approx(optimum, rel=error)
        assert fitted.objective_ * (1 - fitted.duality_gap_) <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize(("k", "form"), [(2, "auto")] + [(3, form) for form in FORMS])
@pytest.mark.parametrize("loss", NAMED[1:])
def test_optima_match_cvxpy(blobs, loss, k, form, kernel):
    X, y, weights, features, settings = problem(blobs, k, kernel)
    model = MarginClassifier(loss, form, **settings)
    if (loss, form) == ("least_squares", "crammer_singer"):
        # Not convex: its part that is, the squared hinge, bounds it from below.
        floor = laws.optimum(features, y, weights, 0.01, "squared_hinge", form)
        assert floor <= model.fit(X, y, weights).objective_ < 1
    else:
        assert_optimal(model, (X, y, weights), laws.optimum(features, y, weights, 0.01, loss, form))


def test_least_squares_of_type_two_ends_at_a_local_minimum(blobs):
    X, y, weights, _, settings = problem(blobs, 3, "linear")
    model = MarginClassifier("least_squares", "crammer_singer", **settings, tol=1e-9)
    model.fit(X, y, weights)

    def objective(flat):
        coef = flat.reshape(3, 3) - flat.reshape(3, 3).mean(axis=0)
        margins = X @ coef[:, :2].T + coef[:, 2]
        leads = margins[np.arange(36), y] - np.where(np.eye(3)[y], -np.inf, margins).max(axis=1)
        return np.average((1 - leads) ** 2, weights=weights) + 0.01 / 3 * np.sum(coef[:, :2] ** 2)

    found = np.column_stack([model.coef_, model.intercept_]).ravel()
    assert objective(found) == pytest.approx(model.objective_)
    nudges = 1e-3 * np.random.default_rng(0).normal(size=(500, 9))
    assert min(objective(found + nudge) for nudge in nudges) > model.objective_ - 1e-9


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize(
    ("own", "other"),
    [("hinge", "perceptron"), ("perceptron", "hinge"), ("logistic", "hinge"), ("dwd", "hybrid")],
)
def test_two_losses_in_type_one(blobs, own, other, kernel):
    X, y, weights, features, settings = problem(blobs, 4, kernel)
    model = MarginClassifier(own, multiclass.Absolute(0.3, other), **settings)
    optimum = laws.optimum(features, y, weights, 0.01, own, 0.3, other_loss=other)
    assert_optimal(model, (X, y, weights), optimum)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("k", [2, 3, 5])
def test_likelihoods_match_cvxpy(blobs, k, kernel):
    X, y, weights, features, settings = problem(blobs, k, kernel)
    optimum = laws.optimum(features, y, weights, 0.01, "logistic", "multinomial")
    assert_optimal(LikelihoodClassifier(**settings), (X, y, weights), optimum)


@pytest.mark.parametrize("k", [2, 4])
def test_the_linear_likelihood_is_scikit_learns(blobs, k):
    X, y, weights, _, settings = problem(blobs, k, "linear")
    ours = LikelihoodClassifier(**settings, tol=1e-12).fit(X, y, weights)
    C = (1 if k == 2 else k / (k - 1)) / (0.01 * weights.sum())
    theirs = LogisticRegression(C=C, tol=1e-10, max_iter=1000).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_reference_coding_matches_scipy(blobs):
    X, y, weights, _, settings = problem(blobs, 3, "linear")

    def objective(flat):
        logits = np.insert(X @ flat[:4].reshape(2, 2) + flat[4:], 1, 0, axis=1)
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(36), y]
        return np.average(losses, weights=weights) + 0.01 / 2 * np.sum(flat[:4] ** 2)

    model = LikelihoodClassifier(reference="b", **settings, tol=1e-10)
    model.fit(X, np.array(list("abc"))[y], weights)
    assert model.objective_ == pytest.approx(minimize(objective, np.zeros(6)).fun, rel=1e-7)
    assert not model.margins(X)[:, 1].any()


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_unpenalised_functions(blobs, loss, form):
    X, y, weights, features, settings = problem(blobs, 3, "gaussian")
    free = np.column_stack([X[:, 1], np.cos(X[:, 0])])
    model = MarginClassifier(
        loss, form, **settings, unpenalized=lambda X: np.c_[X[:, 1], np.cos(X[:, 0]), 2 * X[:, 1]]
    )
    optimum = laws.optimum(features, y, weights, 0.01, loss, form, free=free)
    assert_optimal(model, (X, y, weights), optimum)
    expansion = rbf_kernel(X, X[model.support_], gamma=0.5) @ model.dual_coef_.T
    trend = model.unpenalized(X) @ model.unpenalized_coef_.T
    assert_allclose(model.margins(X), expansion + trend + model.intercept_, atol=1e-9)


def test_unpenalised_functions_that_separate_the_classes_are_reported(blobs):
    X, y = blobs(2)
    with pytest.warns(ConvergenceWarning, match="separate the classes"):
        model = LikelihoodClassifier(unpenalized="linear", alpha=0.1).fit(X + 50 * y[:, None], y)
    assert model.score(X + 50 * y[:, None], y) == 1


@pytest.mark.parametrize("form", FORMS)
def test_a_users_own_loss(blobs, form):
    X, y, weights, _, settings = problem(blobs, 3, "gaussian")
    hinge = MarginClassifier(losses.Hinge(1), form, **settings, tol=1e-8).fit(X, y, weights)
    assert_optimal(
        MarginClassifier(OwnHinge(), form, **settings), (X, y, weights), hinge.objective_
    )
    assert MarginClassifier(Huberised(), form).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"slope": lambda _, u: -np.clip(1 - u, 0, 2)}, "not the derivative"),
        ({"value": lambda _, u: 1 - np.tanh(u)}, "not convex"),
        ({"value": lambda _, u: -u}, "not negative"),
        ({"value": lambda _, u: 1.0}, "element by element"),
    ],
)
def test_a_slip_in_a_users_loss_is_named(blobs, methods, message):
    with pytest.raises(ValueError, match=message):
        MarginClassifier(type("Mine", (Huberised,), methods)()).fit(*blobs(2))


@pytest.mark.parametrize("form", FORMS)
def test_the_perceptron_alone_is_refused(blobs, form):
    with pytest.raises(ValueError, match="optimum is f = 0"):
        MarginClassifier("perceptron", form).fit(*blobs(3))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", NAMED)
def test_weights_are_repeats_and_names_only_permute(blobs, loss, form):
    X, y = blobs(3, n=30)
    counts, names = np.random.default_rng(1).integers(0, 4, 30), np.array([2, 0, 1])
    model = MarginClassifier(loss, form, alpha=0.01)
    repeated = model.fit(X.repeat(counts, axis=0), names[y].repeat(counts)).margins(X)
    assert_allclose(model.fit(X, y, counts).margins(X), repeated[:, names], atol=1e-9)


def test_float32_and_dropped_curvature_do_not_move_a_large_fit(blobs):
    X, y = blobs(4, n=1500, p=12)
    model = LikelihoodClassifier(kernel=kernels.Gaussian(0.05), alpha=1e-5, standardize=False)
    model.fit(X, y)
    K = rbf_kernel(X, gamma=0.05)
    coef = np.zeros((1500, 4))
    coef[model.support_] = model.dual_coef_.T
    margins = K @ coef + model.intercept_
    totals = np.logaddexp.reduce(margins, axis=1)
    penalty = 1e-5 * 3 / 4
    objective = np.mean(totals - margins[np.arange(1500), y]) + penalty / 2 * np.sum(
        coef * (K @ coef)
    )
    gradient = coef + (np.exp(margins - totals[:, None]) - np.eye(4)[y]) / (1500 * penalty)
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert penalty / 2 * np.sum(gradient * (K @ gradient)) < 1e-4 * objective


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_converge(seed):
    rng = np.random.default_rng(seed)
    k, n, p = rng.integers(2, 7), rng.integers(10, 250), rng.integers(1, 12)
    y = np.append(np.arange(k), rng.choice(k, n - k, p=rng.dirichlet(np.ones(k))))
    X = rng.normal(size=(n, p)) + rng.normal(size=(k, p))[y] * rng.uniform(0, 3)
    X = X.round(rng.choice([0, 9])) * 10 ** rng.uniform(-3, 3, p)
    settings = {
        "kernel": str(rng.choice(["gaussian", "linear", "matern", "polynomial", "cubic_spline"])),
        "alpha": 10 ** rng.uniform(-6, 2),
        "tol": 1e-4 if seed % 3 else 1e-7,
    }
    model = MarginClassifier(str(rng.choice(NAMED[1:])), str(rng.choice(FORMS)), **settings)
    model = model if seed % 4 else LikelihoodClassifier(**settings)
    model.fit(X, y, 10 ** rng.uniform(-2, 2, n) if seed % 2 else None)
    assert model.duality_gap_ <= model.tol
