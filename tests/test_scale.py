"""Very many rows, in miniature: the limits are lowered so that small data take the same ways."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from polymargin import (
    KernelRegressor,
    LikelihoodClassifier,
    MarginClassifier,
    kernels,
    load,
    penalties,
    pool,
    save,
    threads,
)
from polymargin.bases import thinned
from polymargin.blocks import Block, LocalBlocks
from polymargin.estimators import inputs
from polymargin.solvers import gathering
from polymargin.tuning import cross_validation, doubling, growing, task

pytestmark = pytest.mark.usefixtures("small_limits")


def noisy(n, k=3, p=4, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    score = X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=n)
    return X * np.arange(1, p + 1) + 3, np.digitize(score, np.linspace(-2, 2, k + 1)[1:-1])


def held_whole(model, X, y, **arguments):
    """A splitter, which a fit with a given alpha never uses, keeps the rows in one array."""
    return clone(model).set_params(cv=[], tol=1e-6).fit(X, y, **arguments)


LINEAR = {
    "likelihood": LikelihoodClassifier(class_weight="balanced"),
    "reference": LikelihoodClassifier(reference=1),
    "hinge": MarginClassifier(),
    "crammer_singer": MarginClassifier(multiclass="crammer_singer"),
    "reinforced": MarginClassifier(multiclass="reinforced"),
    "dwd": MarginClassifier("dwd", "angle"),
    "power hinge": MarginClassifier("squared_hinge", "crammer_singer"),
    "lasso": LikelihoodClassifier(penalty="l1"),
    "groups": LikelihoodClassifier(penalty=penalties.GroupLasso(groups=[[0, 3], [1], [2]])),
    "sparse hinge": MarginClassifier(penalty="elastic_net"),
    "unpenalized": LikelihoodClassifier(kernel=kernels.Linear().on([1, 2]), unpenalized=[0]),
    "regression": KernelRegressor(),
}


@pytest.mark.parametrize("name", LINEAR)
def test_passes_reach_the_optimum_of_the_other_solvers(name):
    X, y = noisy(6000)
    model = clone(LINEAR[name]).set_params(alpha=0.02)
    model.set_params(kernel="linear" if model.kernel == "gaussian" else model.kernel)
    weights = np.random.default_rng(1).integers(3, size=len(y))
    expected = held_whole(model, X, y, sample_weight=weights)
    model.fit(X, y, weights)
    assert model.converged_
    assert_allclose(model.objective_, expected.objective_, rtol=1e-4)
    assert_allclose(model.coef_, expected.coef_, atol=0.03)
    if name in ("lasso", "groups"):
        assert_array_equal(model.coef_ == 0, expected.coef_ == 0)


def test_passes_agree_with_scikit_learn():
    X, y = noisy(6000, k=2)
    X[:, 3] = 1.7e9 + 1e6 * X[:, 3]
    fixed = {"kernel": "linear", "alpha": 0.01, "tol": 1e-10}
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    logit = LogisticRegression(C=1 / 60, tol=1e-10).fit(Z, y).decision_function(Z)
    assert_allclose(LikelihoodClassifier(**fixed).fit(X, y).decision_function(X), logit, atol=1e-4)
    ridge = Ridge(alpha=30).fit(Z, X[:, 0] * y).predict(Z)
    assert_allclose(KernelRegressor(**fixed).fit(X, X[:, 0] * y).predict(X), ridge, atol=1e-4)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.3), kernels.Matern(gamma=0.3)], ids=repr)
@pytest.mark.parametrize("model", [MarginClassifier(), LikelihoodClassifier()], ids=repr)
def test_features_in_tiles_give_the_fit_of_stored_ones(model, kernel, monkeypatch):
    X, y = noisy(1900)
    model = clone(model).set_params(kernel=kernel, alpha=1e-3, n_basis=40)
    tiled = clone(model).fit(X, y)
    monkeypatch.setattr(task, "_MOST_STORED_CELLS", 10**9)
    stored = model.set_params(tol=1e-7).fit(X, y)
    assert_array_equal(tiled.support_, stored.support_)
    assert_allclose(tiled.objective_, stored.objective_, rtol=1e-4)


def test_a_thinned_fit_to_passes_has_the_objective_that_it_reports():
    X, y = noisy(6000, k=2)
    model = LikelihoodClassifier(
        kernel=kernels.Gaussian(0.05), alpha=1e-3, n_basis=60, standardize=False
    ).fit(X, y)
    sections, coef = rbf_kernel(X, X[model.support_], 0.05), model.dual_coef_[0]
    f = sections @ coef + model.intercept_
    penalty = coef @ sections[model.support_] @ coef / 2
    assert_allclose(
        model.objective_, np.logaddexp(0, (1 - 2 * y) * f).mean() + 1e-3 * penalty, rtol=1e-6
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_few_support_rows_are_gathered_into_the_exact_svm(kernel):
    X, _ = noisy(6000, p=2)
    y = X[:, 0] + (X[:, 1] if kernel == "linear" else np.sin(X[:, 1]) + 3) > 6
    ours = "linear" if kernel == "linear" else kernels.Gaussian(0.5)
    model = MarginClassifier(kernel=ours, alpha=1 / 60_000, standardize=False, tol=1e-7).fit(X, y)
    svc = SVC(C=10, kernel=kernel, gamma=0.5, tol=1e-6).fit(X, y)
    assert model.n_basis_ == "all"
    assert_allclose(model.decision_function(X), svc.decision_function(X), atol=0.01, rtol=1e-3)
    if kernel == "rbf":
        assert len(np.setxor1d(model.support_, svc.support_)) <= 4


@pytest.mark.parametrize("model", [MarginClassifier(), LikelihoodClassifier()], ids=repr)
def test_the_default_thins_and_loses_no_accuracy(model, tmp_path):
    (X, y), (X_new, y_new) = noisy(8000), noisy(20_000, seed=1)
    model = clone(model).fit(X, y)
    assert model.n_basis_ == len(model.support_) <= 120
    assert model.tuning_ == "holdout"
    assert model.tuning_results_["chosen"].sum() == 1
    assert len(set(model.tuning_results_["n_rows"])) > 1
    exact = clone(model).fit(X[:900], y[:900])
    assert exact.n_basis_ == "all"
    assert model.score(X_new, y_new) > exact.score(X_new, y_new) - 0.002
    assert_allclose(model.predict_proba(X_new).mean(axis=0), np.bincount(y) / len(y), atol=0.015)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X_new), model.predict_proba(X_new))


def test_order_threads_and_copies_do_not_change_a_large_fit():
    X, y = noisy(5000)
    model = LikelihoodClassifier(alpha=1e-3, n_basis=50, tol=1e-9)
    order, counts = np.random.default_rng(0).permutation(len(y)), 1 + np.arange(len(y)) % 2
    expected = clone(model).fit(X, y, counts).predict_proba(X[:50])
    rows = np.repeat(order, counts[order])
    assert_allclose(
        model.set_params(n_jobs=1).fit(X[rows], y[rows]).predict_proba(X[:50]), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    "tuning",
    [{"cv": 3}, {"scoring": "f1_macro"}, {"tuning": "gacv"}, {"penalty": "scad"}, {}],
    ids=str,
)
def test_every_way_to_tune_works_on_the_pool(tuning):
    X, y = noisy(5000)
    model = LikelihoodClassifier(kernel="linear", **tuning).fit(X, y)
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.005


def test_many_rows_in_a_few_cells_are_fitted_exactly():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(20_000, 2))
    chances = rng.uniform(0.1, 0.9, (3, 3))[*X.T]
    y = rng.random(len(X)) < chances
    fixed = LikelihoodClassifier(alpha=1e-4, tol=1e-9)
    expected = held_whole(fixed.set_params(n_basis="all"), X, y).predict_proba(X[:99])
    assert_allclose(
        fixed.set_params(n_basis="auto").fit(X, y).predict_proba(X[:99]), expected, atol=1e-4
    )
    # Holding a cell out whole would leave only the mean, which is wrong by 0.2.
    tuned = LikelihoodClassifier().fit(X, y)
    assert tuned.n_basis_ == "all"
    assert np.abs(tuned.predict_proba(X)[:, 1] - chances).mean() < 0.03


def test_the_pool_keeps_a_rare_class_and_every_class_its_share():
    X, y = noisy(30_000, k=2)
    y[:7], weights = 2, np.ones(len(y))
    with threads.limit(2):
        rows, is_whole = pool.draw(
            LocalBlocks(Block(X, y, weights, range(len(y)))), np.bincount(y) * 1.0, 1000, 0
        )
    assert not is_whole
    assert 1000 <= len(rows.y) <= 1010
    assert_array_equal(rows.X, X[rows.positions])
    assert np.count_nonzero(rows.y == 2) == 7
    assert_allclose(np.bincount(rows.y, rows.weights) / rows.weights.sum(), np.bincount(y) / len(y))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_memory_map_is_never_copied_whole(dtype, tmp_path):
    X, y = noisy(150_000, k=2, p=100)
    np.save(tmp_path / "X.npy", X.astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = LikelihoodClassifier(kernel="linear", alpha=1e-3, n_jobs=2).fit(X[:40_000], y[:40_000])
    assert peak_of(lambda: model.fit(X, y).score(X, y)) < 8 * X.size / 4
    assert model.score(X, y) > 0.7


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_wide_array_is_predicted_a_block_at_a_time():
    X, y = noisy(4000, k=2, p=2000)
    X = X.astype("f4")
    model = LikelihoodClassifier(kernel="linear", alpha=1.0).fit(X[:50], y[:50])
    assert peak_of(lambda: model.predict(X)) < X.nbytes


@pytest.mark.parametrize(
    ("model", "p"),
    [
        (MarginClassifier(), 4),
        (LikelihoodClassifier(kernel="linear", penalty="l1", alpha=1e-3), 200),
        (LikelihoodClassifier(alpha=1e-3, n_basis=600), 4),
        (LikelihoodClassifier(alpha=1e-3, n_basis=300, basis_selection="greedy"), 4),
        (LikelihoodClassifier(kernel="polynomial", n_basis=100), 4),
    ],
    ids=["default", "lasso", "stored", "greedy", "polynomial"],
)
def test_too_little_memory_is_refused_with_a_setting_that_fits(model, p):
    X, y = noisy(5000, p=p)
    model = clone(model).set_params(max_memory=memory_needed(model, X, y))
    assert model.fit(X, y).converged_
    assert peak_of(lambda: model.fit(X, y)) < model.max_memory


@pytest.mark.parametrize(
    "given",
    [{"kernel": "linear"}, {"kernel": "linear", "penalty": "l1"}, {"n_basis": 40}, {}],
    ids=str,
)
def test_a_given_alpha_is_calibrated_on_margins_like_the_last_fit_s(given):
    X, y = noisy(30_000, k=2)
    model = MarginClassifier(alpha=0.05, calibrate=True, **given).fit(X, y)
    margins = model.margins(X)[:, 1:]
    best = LogisticRegression(C=1e6).fit(margins, y).predict_proba(margins)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, best) + 0.005


def test_a_refit_at_the_tuned_alpha_keeps_its_confidence():
    X, y = noisy(20_000, k=2, p=2, noise=0.03)
    tuned = MarginClassifier().fit(X, y)
    again = MarginClassifier(kernel=tuned.kernel_, alpha=tuned.alpha_, calibrate=True).fit(X, y)
    assert log_loss(y, again.predict_proba(X)) < 1.2 * log_loss(y, tuned.predict_proba(X))


def test_a_heavy_row_keeps_its_share_of_the_pool_as_copies_or_as_a_weight():
    X, y = noisy(30_000, k=2)
    rows = np.random.default_rng(0).permutation(np.append(np.arange(30_000), [0] * 2999))
    for block in (
        Block(X, y, np.bincount(rows) * 1.0, range(len(y))),
        Block(X[rows], y[rows], np.ones(len(rows)), range(len(rows))),
    ):
        drawn, _ = pool.draw(LocalBlocks(block), np.bincount(y[rows]) * 1.0, 1000, 0)
        share = drawn.weights @ (X[0] == drawn.X).all(axis=1) / drawn.weights.sum()
        assert_allclose(share, 3000 / len(rows))


@pytest.mark.parametrize("seed", range(3))
def test_a_crowded_row_does_not_bias_the_others_probabilities(seed):
    X, y = noisy(30_000, k=2)
    X[:15_000], y[:15_000] = [-3, 3, 3, 3], 0
    model = MarginClassifier(kernel="linear", random_state=seed).fit(X, y)
    assert_allclose(model.predict_proba(X[15_000:])[:, 1].mean(), y[15_000:].mean(), atol=0.01)


def test_a_heavily_weighted_class_does_not_hide_how_many_rows_there_are():
    X, y = noisy(30_000, k=2)
    y *= np.arange(len(y)) < 600
    model = LikelihoodClassifier(alpha=1e-3).fit(X, y, 1 + 5000 * y)
    assert model.n_basis_ != "all"


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_extreme_weights_do_not_overflow(weight):
    X, y = noisy(5000)
    model = MarginClassifier(kernel="linear")
    expected = log_loss(y, clone(model).fit(X, y).predict_proba(X))
    model.fit(X, y, np.full(len(y), weight))  # Weights count as rows, so tuning may differ.
    assert_allclose(log_loss(y, model.predict_proba(X)), expected, rtol=0.02)


@pytest.mark.parametrize(
    "model",
    [
        LikelihoodClassifier(kernel="linear", penalty="l1", alpha=2e-6),
        KernelRegressor(kernel=kernels.Linear().on([0]), unpenalized="linear", alpha=1e-3),
    ],
    ids=["lasso", "unpenalized"],
)
def test_levels_that_miss_the_pool_are_fitted(model):
    X, y = noisy(6000)
    X = np.column_stack([X, np.eye(len(y), 8)])
    y = y + 100.0 * X[:, 4:].sum(axis=1) if isinstance(model, KernelRegressor) else y
    model = clone(model).set_params(standardize=False)
    assert_allclose(model.fit(X, y).objective_, held_whole(model, X, y).objective_, rtol=3e-4)


def test_rows_that_differ_only_in_unpenalized_columns_are_gathered_apart():
    rows = Block(np.ones((3, 2)), np.zeros(3, int), np.ones(3), range(3), np.c_[[1.0, 2.0, 1.0]])
    first, second, third = pool.keys(rows)
    assert first == third != second


def test_a_hinge_that_gives_up_on_a_rare_class_does_not_gather_every_row(monkeypatch):
    X, _ = noisy(40_000)
    y, sizes, build = np.arange(len(X)) < 4, [], gathering.bases.build
    monkeypatch.setattr(
        gathering.bases, "build", lambda k, X, *a, **b: sizes.append(len(X)) or build(k, X, *a, **b)
    )
    model = MarginClassifier(kernel=kernels.Gaussian(0.05), alpha=1e-3).fit(X, y)
    assert model.n_basis_ == "all"
    assert max(sizes) < len(X) / 2
    assert_allclose(model.objective_, 2 * y.mean(), rtol=1e-3)  # That of the constant −1.


def chequered(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, (6 * X + 0.08 * rng.normal(size=X.shape)).astype(int).sum(axis=1) % 2


FINE = {"kernel": kernels.Gaussian(12.0), "alpha": 1e-4}


@pytest.fixture
def no_step_beyond(monkeypatch):
    monkeypatch.setattr(doubling, "_MOST_TO_STEP", 0)


@pytest.mark.usefixtures("no_step_beyond")
@pytest.mark.parametrize("model", [MarginClassifier, LikelihoodClassifier])
def test_pursued_representers_are_as_accurate_as_all_and_beat_clustered_ones(model):
    (X, y), new = chequered(5000), chequered(20_000, seed=1)
    thin, exact, clustered = (model(**FINE, n_basis=n).fit(X, y) for n in ("auto", "all", 120))
    assert thin.converged_
    assert thin.n_basis_ == 120
    assert thin.score(*new) > exact.score(*new) - 0.003
    assert exact.objective_ < thin.objective_ < clustered.objective_


@pytest.mark.parametrize("cv", [[], None], ids=["in one array", "pooled"])
def test_a_step_beyond_too_small_a_basis_gains_and_reports_its_objective(cv, monkeypatch):
    X, y = make_classification(
        13_000,
        12,
        n_informative=12,
        n_redundant=0,
        n_classes=3,
        n_clusters_per_class=8,
        random_state=0,
    )
    X, y, *new = X[:3000], y[:3000], X[3000:], y[3000:]
    model = LikelihoodClassifier(
        kernel=kernels.Gaussian(0.04), alpha=1e-4, standardize=False, cv=cv
    )
    stepped = clone(model).fit(X, y)
    monkeypatch.setattr(doubling, "_MOST_TO_STEP", 0)
    thin, exact = clone(model).fit(X, y), model.set_params(n_basis="all").fit(X, y)
    assert thin.n_basis_ == 120 < stepped.n_basis_ == len(stepped.support_)
    assert stepped.score(*new) > (thin.score(*new) + exact.score(*new)) / 2
    assert exact.objective_ < stepped.objective_ < thin.objective_
    coef, gram = stepped.dual_coef_, rbf_kernel(X[stepped.support_], gamma=0.04)
    penalty = 1e-4 * 2 / 3 * np.vdot(coef, coef @ gram) / 2
    assert_allclose(stepped.objective_, log_loss(y, stepped.predict_proba(X)) + penalty, rtol=1e-5)


def test_order_threads_and_memory_do_not_change_what_is_pursued():
    X, y = chequered(5000)
    rng, model = np.random.default_rng(0), MarginClassifier(**FINE)
    order, weights = rng.permutation(len(y)), rng.uniform(0.5, 2, len(y))
    first = clone(model).fit(X, y, weights)
    second = model.set_params(n_jobs=1, max_memory="16MB").fit(X[order], y[order], weights[order])
    assert first.n_basis_ != "all"
    assert_array_equal(np.sort(order[second.support_]), first.support_)


@pytest.mark.usefixtures("no_step_beyond")
def test_a_given_tol_holds_for_a_thinned_hinge():
    X, y = chequered(5000)
    loose, close = (MarginClassifier(**FINE, tol=tol).fit(X, y) for tol in ("auto", 1e-5))
    assert close.duality_gap_ <= 1e-5
    assert close.objective_ <= loose.objective_ < 1.01 * close.objective_


@pytest.mark.usefixtures("no_step_beyond")
def test_folds_are_not_scored_on_representers_that_their_labels_picked():
    X, y = chequered(5000)
    model = LikelihoodClassifier(**FINE, tuning="cv").fit(X, y)
    blind = clone(model).set_params(n_basis=model.n_basis_).fit(X, y)
    assert_allclose(model.tuning_results_["loss"], blind.tuning_results_["loss"], rtol=2e-3)
    assert model.objective_ < blind.objective_


def clusters(n):
    """Rows to fit, and new ones, which want far more representers than the largest basis has."""
    X, y = make_classification(
        n + 10_000, 16, n_informative=16, n_redundant=0, n_clusters_per_class=16, random_state=1
    )
    return (X[:n], y[:n]), (X[n:], y[n:])


def test_a_step_beyond_is_calibrated_on_margins_that_took_it():
    rows, (X, y) = clusters(6000)
    model = MarginClassifier(kernel=kernels.Gaussian(0.125), alpha=1e-4, calibrate=True, cv=[])
    assert model.fit(*rows).n_basis_ > 120
    margins = model.margins(X)[:, 1:]
    best = LogisticRegression(C=1e6).fit(margins, y).predict_proba(margins)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, best) + 0.003


def test_folds_take_the_step_beyond_that_the_last_fit_will():
    rows, new = clusters(3000)
    model = LikelihoodClassifier(kernel=kernels.Gaussian(0.125), alpha=1e-4, tuning="cv")
    model.set_params(cv=list(KFold(10).split(rows[0]))).fit(*rows)
    assert model.n_basis_ > 120
    assert_allclose(model.tuning_results_["accuracy"], model.score(*new), atol=0.03)


def test_a_single_fit_s_criterion_leaves_the_step_beyond_to_the_last_fit():
    rows, _ = clusters(3000)
    model = LikelihoodClassifier(kernel=kernels.Gaussian(0.125), alpha=1e-4, tuning="alo")
    blind = clone(model).set_params(n_basis=120).fit(*rows)
    assert model.fit(*rows).n_basis_ > 120
    assert_allclose(model.tuning_results_["alo"], blind.tuning_results_["alo"], rtol=1e-3)


def test_pursuit_is_led_only_by_slopes_that_margins_can_follow(monkeypatch):
    widths, pursued = set(), doubling.pursuit.pursued

    def watched(kernel, features, slopes, *others):
        widths.add(np.linalg.matrix_rank(slopes))
        return pursued(kernel, features, slopes, *others)

    monkeypatch.setattr(doubling.pursuit, "pursued", watched)
    MarginClassifier(multiclass="lee_lin_wahba", alpha=1e-3).fit(*noisy(3000, k=4))
    assert widths == {3}  # Four margins that sum to zero.


@pytest.mark.filterwarnings("error")
def test_a_kernel_that_is_zero_leaves_nothing_to_pursue():
    X, y = noisy(3000)
    model = KernelRegressor(kernel=lambda a, b: 0 * a @ b.T, alpha=1e-3).fit(X, y)
    assert_allclose(model.predict(X[:5]), y.mean(), rtol=1e-3)


def memory_needed(model, X, y):
    with pytest.raises(MemoryError, match="set max_memory=") as refusal:
        clone(model).set_params(max_memory="1MB").fit(X, y)
    return 10**6 * int(str(refusal.value).split("'")[1].removesuffix("MB"))


@pytest.mark.parametrize(("k", "p"), [(20, 4), (2, 250)], ids=["classes", "columns"])
def test_a_basis_grows_and_is_stepped_beyond_within_the_memory_asked_for(k, p, monkeypatch):
    for name, value in {"_WORTH_TRYING": -9, "_WORTH_DOUBLING": -9, "_MEMORY": 2**20}.items():
        monkeypatch.setattr(doubling, name, value)
    monkeypatch.setattr(inputs, "POOL_ROWS", 8000)
    X, y = noisy(8000 if k > 2 else 9000, k)
    X = X @ np.random.default_rng(0).normal(size=(4, p))
    model = (MarginClassifier if k > 2 else LikelihoodClassifier)(alpha=1e-3, n_jobs=1)
    clone(model).fit(X[:2500], y[:2500])  # Compiling takes memory too.
    model.set_params(max_memory=memory_needed(model, X, y))
    assert peak_of(lambda: model.fit(X, y)) < model.max_memory
    assert model.n_basis_ > 120


def test_early_stopping_reserves_nothing_for_a_basis_that_it_never_grows():
    X, y = noisy(5000)
    model = LikelihoodClassifier(early_stopping=True)
    exact = clone(model).set_params(n_basis="all")
    assert memory_needed(model, X, y) == memory_needed(exact, X, y)


def test_the_least_memory_does_not_starve_the_fits_that_decide_whether_to_thin(monkeypatch):
    monkeypatch.setattr(doubling, "SIZES", (30, 60, 700))  # As in earnest, most is for the basis.
    monkeypatch.setattr(growing, "_FIRST_ROWS", 2400)
    monkeypatch.setattr(thinned, "LEADING", 700)
    monkeypatch.setattr(cross_validation, "_MOST_ROUNDS", 4)
    rows, _ = clusters(3000)
    model = MarginClassifier(kernel=kernels.Gaussian(0.5), alpha=1e-4, cv=[])
    least = clone(model).set_params(max_memory=memory_needed(model, *rows))
    assert least.fit(*rows).n_basis_ == model.fit(*rows).n_basis_ != "all"
