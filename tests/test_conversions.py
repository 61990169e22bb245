"""Each line of docs/conversions.md gives the peer's model. R's fits come from data/r_peers.R."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from polymargin import (
    AnovaClassifier,
    AnovaRegressor,
    KernelRegressor,
    LikelihoodClassifier,
    MarginClassifier,
    kernels,
    losses,
    penalties,
)

R = pd.read_csv(Path(__file__).parent / "data" / "r_peers.csv")
X, N = R[["a", "b", "c"]].to_numpy(), len(R)
RAW = {"standardize": False, "tol": 1e-10}


def test_svc_with_its_default_gamma():
    theirs = SVC(C=3, tol=1e-9).fit(X, R.two)
    kernel = kernels.Gaussian(1 / (X.shape[1] * X.var()))
    ours = MarginClassifier(kernel=kernel, alpha=1 / (3 * N), **RAW).fit(X, R.two)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(("y", "factor"), [(R.two, 1), (R.three, 3 / 2)], ids=["two", "three"])
def test_logistic_regression(y, factor):
    theirs = LogisticRegression(C=0.2, solver="newton-cg", tol=1e-10).fit(X, y)
    ours = LikelihoodClassifier(kernel="linear", alpha=factor / (0.2 * N), **RAW).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def test_lasso():
    ours = KernelRegressor(kernel="linear", penalty="l1", alpha=2 * 0.1, **RAW).fit(X, R.number)
    assert_allclose(ours.coef_, Lasso(0.1, tol=1e-12).fit(X, R.number).coef_, atol=1e-6)


def test_kernel_ridge_once_the_intercept_is_taken_out():
    ours = KernelRegressor(kernel=kernels.Gaussian(0.1), alpha=2 * 0.5 / N, **RAW).fit(X, R.number)
    gram = rbf_kernel(X, gamma=0.1)
    theirs = KernelRidge(0.5, kernel="precomputed").fit(gram, R.number - ours.intercept_)
    assert_allclose(ours.predict(X), theirs.predict(gram) + ours.intercept_, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "y", "penalty", "factor", "column"),
    [
        ("binomial", "two", penalties.ElasticNet(0.6), 1, 1),
        ("multinomial", "three", "l1", 1, 0),
        ("grouped", "three", "group_lasso", np.sqrt(3 / 2), 0),
    ],
)
def test_glmnet(name, y, penalty, factor, column):
    ours = LikelihoodClassifier(kernel="linear", penalty=penalty, alpha=0.04 * factor, tol=1e-9)
    assert_allclose(ours.fit(X, R[y]).predict_proba(X)[:, column], R[f"glmnet_{name}"], atol=1e-5)


def spline(y, formula, alpha):
    """The fitted function, at the conversion's alpha: twice as large in regression."""
    if y == "two":
        model = AnovaClassifier(formula, alpha=alpha, n_basis="all").fit(R, R.two)
        return model.predict_interval(R, scale="logit").value
    return AnovaRegressor(formula, alpha=2 * alpha, n_basis="all").fit(R, R.number).predict(R)


@pytest.mark.parametrize("y", ["number", "two"])
def test_gss(y):
    alpha = 10 ** (R[f"gss_{y}_nlambda"][0] - R[f"gss_{y}_theta"][0]) / N
    assert_allclose(spline(y, "a", alpha), R[f"gss_{y}"], atol=1e-4)


@pytest.mark.parametrize("y", ["number", "two"])
def test_mgcv(y):
    alpha = R[f"mgcv_{y}_sp"][0] / R[f"mgcv_{y}_scale"][0] / (N * (1.1 * np.ptp(R.a)) ** 3)
    assert_allclose(spline(y, "a", alpha), R[f"mgcv_{y}"], atol=1e-4)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_abclasss_objective_written_out(is_grouped):
    vertices = np.vstack([np.full(2, 0.5**0.5), 1.5**0.5 * np.eye(2) - (1 + 3**0.5) / 2**1.5])
    slopes, intercept = cp.Variable((3, 2)), cp.Variable((1, 2))
    f = X @ slopes + np.ones((N, 1)) @ intercept
    loss = cp.mean(cp.logistic(-cp.sum(cp.multiply(f, vertices[R.three]), axis=1)))
    sizes = cp.norm(slopes, axis=1) if is_grouped else cp.abs(slopes)
    penalty = 0.6 * cp.sum(sizes) + 0.4 / 2 * cp.sum_squares(slopes)
    cp.Problem(cp.Minimize(loss + 0.04 * penalty)).solve(cp.CLARABEL)
    net = penalties.ElasticNet(0.6, **{"groups": True} if is_grouped else {"on": "simplex"})
    ours = MarginClassifier(
        losses.Logistic(), "angle", kernel="linear", penalty=net, alpha=0.04, **RAW
    )
    assert_allclose(ours.fit(X, R.three).margins(X), f.value @ vertices.T, atol=1e-3)


@pytest.mark.parametrize(
    ("loss", "term", "factor"), [("hinge", cp.pos, 3 / 2), ("least_squares", cp.square, 3)]
)
def test_wahbas_equation_10_written_out(loss, term, factor):
    slopes, intercept = cp.Variable((3, 3)), cp.Variable((1, 3))
    f, others = X @ slopes + np.ones((N, 1)) @ intercept, 1 - np.eye(3)[R.three]
    objective = cp.sum(cp.multiply(others, term(f + 1 / 2))) / N + 0.1 * cp.sum_squares(slopes)
    constraints = [cp.sum(slopes, axis=1) == 0, cp.sum(intercept) == 0]
    cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)
    ours = MarginClassifier(loss, "lee_lin_wahba", kernel="linear", alpha=0.1 * factor, **RAW)
    assert_allclose(ours.fit(X, R.three).coef_ / 2, slopes.value.T, atol=1e-4)
