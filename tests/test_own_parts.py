"""A loss, penalty or kernel from outside the package, against cvxpy or its built-in twin."""

import pickle

import cvxpy as cp
import laws
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from polymargin import (
    LikelihoodClassifier,
    MarginClassifier,
    kernels,
    losses,
    penalties,
    regularization_path,
)


class ShortSquares(losses.Loss):
    def __init__(self, target=1.0):
        self.target = target

    def value(self, margin):
        return np.maximum(self.target - margin, 0) ** 2

    def slope(self, margin):
        return -2 * np.maximum(self.target - margin, 0)


class LogOfLogistic(losses.Robust):
    convex = losses.Logistic()

    def value(self, margin):
        return np.log1p(self.convex.value(margin))

    def weight(self, margin):
        return 1 / (1 + self.convex.value(margin))


class Flattening(penalties.Penalty):
    def __init__(self, a=3.0):
        self.a = a

    def value(self, size, alpha):
        return np.where(
            size < self.a * alpha, alpha * size - size**2 / 2 / self.a, self.a * alpha**2 / 2
        )

    def slope(self, size, alpha):
        return np.maximum(alpha - size / self.a, 0)


class Norms(penalties.Penalty):
    groups, is_convex = True, True

    def value(self, size, alpha):
        return alpha * size

    def slope(self, size, alpha):
        return alpha


class Huber(penalties.Penalty):
    is_convex = True

    def value(self, size, alpha):
        return alpha * np.where(size < 0.2, size**2, 0.4 * size - 0.04)

    def slope(self, size, alpha):
        return 2 * alpha * np.minimum(size, 0.2)


class Bell(kernels.Radial):
    def of(self, distances):
        return np.exp(-distances)


class Manhattan(kernels.Kernel):
    standardizes = True

    def __init__(self, gamma=0.5):
        self.gamma = gamma

    def gram(self, X, Y):
        return np.exp(-self.gamma * cdist(X, Y, "cityblock"))


class Intersection(kernels.Kernel):
    def gram(self, X, Y):
        return np.minimum(X[:, None], Y).sum(axis=2)


def machine(parameter, part, **options):
    settings = {"loss": "logistic", "kernel": "linear", "tol": 1e-6} | options
    return MarginClassifier(**settings | {parameter: part})


TWINS = [
    ("loss", ShortSquares(), losses.SquaredHinge()),
    ("loss", losses.Truncated(ShortSquares()), losses.Truncated("squared_hinge")),
    ("loss", LogOfLogistic(), losses.Adaptive("logistic", iterate=True)),
    ("penalty", Flattening(), penalties.MCP()),
    ("penalty", Norms(), penalties.GroupLasso()),
    ("kernel", Bell(), kernels.Gaussian()),
    (
        "kernel",
        Bell().on(0) * Manhattan().on(1),
        kernels.Gaussian().on(0) * kernels.Laplacian(0.5).on(1),
    ),
]


@pytest.mark.parametrize(("parameter", "own", "twin"), TWINS, ids=lambda part: str(part)[:20])
def test_tuning_and_paths_are_those_of_the_twin(blobs, parameter, own, twin):
    X, y = blobs(3, p=3)
    mine, theirs = (clone(machine(parameter, part)).fit(X, y) for part in (own, twin))
    assert mine.alpha_ == pytest.approx(theirs.alpha_)
    assert mine.objective_ == pytest.approx(theirs.objective_, rel=1e-5)
    revived = pickle.loads(pickle.dumps(mine))
    assert_allclose(revived.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    alphas = [0.3, 0.1, 0.03]
    ours, built_in = (regularization_path(model, X, y, alphas) for model in (mine, theirs))
    assert_allclose(ours.objectives, built_in.objectives, rtol=1e-5)


@pytest.mark.parametrize(
    ("parameter", "own", "twin", "name"),
    [
        ("loss", ShortSquares(), losses.SquaredHinge(), "target"),
        ("penalty", Flattening(), penalties.MCP(), "a"),
        ("kernel", Manhattan(), kernels.Laplacian(), "gamma"),
    ],
    ids=["loss", "penalty", "kernel"],
)
def test_a_search_reaches_the_parts_parameters(blobs, parameter, own, twin, name):
    def objective(model, *_):
        return model.objective_

    grid = {f"{parameter}__{name}": [2.0, 9.0]}
    searches = (
        GridSearchCV(machine(parameter, part, alpha=0.05), grid, cv=2, scoring=objective)
        for part in (own, twin)
    )
    mine, theirs = (s.fit(*blobs(3)).cv_results_["mean_test_score"] for s in searches)
    assert_allclose(mine, theirs, rtol=1e-5)
    assert mine[0] != pytest.approx(mine[1], rel=0.01)


@pytest.mark.parametrize("form", ["weston_watkins", "crammer_singer", "lee_lin_wahba"])
def test_a_loss_and_a_kernel_reach_cvxpys_optimum(blobs, form):
    X, y = blobs(3, n=30)
    X = np.exp(X / 3)
    model = MarginClassifier(ShortSquares(), form, kernel=Intersection(), alpha=0.02, tol=1e-7)
    features = oracle.root(Intersection().gram(X, X))
    optimum = laws.optimum(features, y, np.ones(30), 0.02, "squared_hinge", form)
    assert model.fit(X, y).objective_ == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("k", [2, 3])
def test_a_penalty_with_no_twin_reaches_cvxpys_optimum_along_its_path(blobs, k):
    X, y = blobs(k, n=30, p=3)
    model = LikelihoodClassifier(kernel="linear", penalty=Huber(), standardize=False, tol=1e-7)
    path = regularization_path(model, X, y, alphas=5)
    for alpha, objective in zip(path.alphas[1:4], path.objectives[1:4], strict=True):
        problem = X, y, np.ones(30), alpha, "logistic", "multinomial"
        optimum = laws.optimum(*problem, penalty=lambda coef: cp.sum(cp.huber(coef, 0.2)))
        assert objective == pytest.approx(optimum, rel=1e-5)


def test_a_radial_kernel_takes_sparse_rows_and_thinning():
    X = sparse.random_array((60, 20_000), density=0.01, random_state=0, format="csr")
    mine, theirs = (
        LikelihoodClassifier(kernel=kernel, alpha=0.01, n_basis=20).fit(X, np.arange(60) % 3)
        for kernel in (Bell(), kernels.Gaussian())
    )
    assert_allclose(mine.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def altered(base, **methods):
    return type("Mine", (base,), methods)()


@pytest.mark.parametrize(
    ("parameter", "part", "message"),
    [
        ("loss", altered(losses.Hinge, value=ShortSquares.value), "Subclass Loss instead"),
        ("loss", altered(LogOfLogistic, weight=lambda _, u: 0.5 + 0 * u), "weight that function's"),
        ("loss", altered(LogOfLogistic, convex=losses.Bounded()), "takes a convex loss"),
        ("penalty", altered(Huber, is_convex=False), "set is_convex = True"),
        ("penalty", altered(Flattening, is_convex=True), "not convex"),
        ("penalty", altered(Norms, slope=lambda _, size, alpha: 2 * alpha), "not the derivative"),
        ("penalty", altered(Norms, slope=lambda *_: 1.0), "element by element"),
        ("penalty", altered(Norms, value=lambda _, size, a: 1 + a * size), "0 at a size of 0"),
        ("kernel", altered(kernels.Gaussian, of=lambda _, d: 1 / (1 + d)).on(0), "Subclass Kernel"),
        ("kernel", altered(Bell, of=lambda _, d: 1 + d), "not positive semidefinite"),
        ("kernel", altered(Intersection, gram=lambda _, X, Y: X @ X.T), "each pair of rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_slip_is_named(blobs, parameter, part, message):
    with pytest.raises(ValueError, match=message):
        machine(parameter, part, alpha=0.1).fit(*blobs(3))
