"""Inputs that make classifiers go wrong silently."""

import tracemalloc

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from polymargin import MarginClassifier, kernels

both_kernels = pytest.mark.parametrize("kernel", ["gaussian", "linear"])
two_and_three = pytest.mark.parametrize("k", [2, 3])


@two_and_three
def test_a_linear_kernel_on_huge_unscaled_values(blobs, k):
    X, y = blobs(k)
    huge = MarginClassifier(kernel="linear", alpha=0.01, standardize=False).fit(X * 1e5, y)
    plain = MarginClassifier(kernel="linear", alpha=1e-12, standardize=False).fit(X, y)
    assert huge.objective_ == pytest.approx(plain.objective_, rel=1e-4)


@two_and_three
def test_a_timestamp_column_does_not_hide_the_optimum(blobs, k):
    X, y = blobs(k)
    stamps = 1.7e9 + 1e6 * np.random.default_rng(1).random((60, 1))
    model = MarginClassifier(kernel="linear", alpha=0.01, standardize=False)
    model.fit(np.hstack([X, stamps]), y)
    # On this scale the column's penalty is as negligible, and cvxpy can cope.
    features, weights = np.hstack([X, (stamps - stamps.mean()) / 1e3]), np.ones(60)
    if k == 2:
        optimum = oracle.binary_optimum(features, y, weights, 0.01)
    else:
        optimum = oracle.sum_to_zero_optimum(features, y, weights, 0.01, "weston_watkins")
    assert model.objective_ == pytest.approx(optimum, rel=1e-4)


@both_kernels
@pytest.mark.parametrize("standardize", [True, False])
def test_float32_far_from_the_origin(blobs, kernel, standardize):
    X, y = blobs(3)
    shifted = (X + 1e4).astype("f4")
    model = MarginClassifier(kernel=kernel, alpha=0.01, standardize=standardize)
    assert_allclose(model.fit(shifted, y).margins(shifted), model.fit(X, y).margins(X), atol=0.03)


@both_kernels
@pytest.mark.parametrize("standardize", [True, False])
def test_a_constant_column_changes_nothing(blobs, kernel, standardize):
    X, y = blobs(3)
    wider = np.column_stack([np.full(60, 1234.567), X])
    model = MarginClassifier(kernel=kernel, standardize=standardize)
    assert_allclose(
        model.fit(wider, y).predict_proba(wider), model.fit(X, y).predict_proba(X), atol=1e-3
    )


@both_kernels
@two_and_three
def test_renaming_classes_and_shuffling_rows_only_permute_the_result(blobs, kernel, k):
    X, y = blobs(k)
    names, order = np.array(["c", "a", "b"])[:k], np.random.default_rng(0).permutation(60)
    plain = MarginClassifier(kernel=kernel).fit(X, y)
    renamed = MarginClassifier(kernel=kernel).fit(X[order], names[y[order]])
    assert_allclose(
        renamed.predict_proba(X), plain.predict_proba(X)[:, np.argsort(names)], atol=1e-12
    )
    assert_array_equal(renamed.predict(X), names[plain.predict(X)])


def test_a_row_does_not_depend_on_its_batch_in_float32(blobs):
    X, y = blobs(3, n=1500, p=20)
    model = MarginClassifier(alpha=1e-3).fit(X, y)
    exact = MarginClassifier(alpha=1e-3, tol=1e-9).fit(X, y)
    assert (model._model.function.precision, exact._model.function.precision) == (
        "float32",
        "float64",
    )
    alone = np.vstack([model.margins(row[None]) for row in X[:70]])
    assert_array_equal(alone, model.margins(X)[:70])
    assert_allclose(model.margins(X), exact.margins(X), atol=0.01)


@pytest.mark.parametrize("distance", [1e6, 1e25, 1e300])
def test_a_row_far_from_all_others_scores_the_intercept(blobs, distance):
    model = MarginClassifier(alpha=1e-3).fit(*blobs(3, n=1500, p=20))
    assert_allclose(model.margins(np.full((1, 20), distance))[0], model.intercept_, atol=1e-9)


@both_kernels
@pytest.mark.parametrize("k", [3, 4])
def test_a_class_of_weight_zero_is_as_if_deleted(blobs, kernel, k):
    X, y = blobs(k)
    kept = y != 1
    weighted = MarginClassifier(kernel=kernel).fit(X, y, kept)
    deleted = MarginClassifier(kernel=kernel).fit(X[kept], y[kept])
    assert_allclose(weighted.predict_proba(X), np.insert(deleted.predict_proba(X), 1, 0, axis=1))
    assert_array_equal(weighted.predict(X), deleted.predict(X))
    if kernel == "gaussian":
        assert_array_equal(weighted.support_, np.flatnonzero(kept)[deleted.support_])


@both_kernels
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}], ids=str)
def test_integer_weights_equal_repeated_rows(blobs, kernel, class_weight):
    X, y = blobs(3)
    counts = np.random.default_rng(1).integers(0, 4, 60)
    model = MarginClassifier(kernel=kernel, alpha=0.01, class_weight=class_weight)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).margins(X)
    assert_allclose(model.fit(X, y, counts).margins(X), repeated, atol=1e-12)


@both_kernels
def test_class_weights_are_row_weights(blobs, kernel):
    X, y = blobs(3)
    by_class = MarginClassifier(kernel=kernel, alpha=0.01, class_weight={0: 4, 2: 0.5}).fit(X, y)
    by_row = MarginClassifier(kernel=kernel, alpha=0.01).fit(X, y, np.array([4, 1, 0.5])[y])
    assert_allclose(by_class.margins(X), by_row.margins(X), atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "precomputed"])
def test_copies_of_every_row_do_not_flatter_the_tuning(blobs, kernel):
    X, y = blobs(2, n=150, p=8)
    tripled = np.tile(X, (3, 1))
    if kernel == "precomputed":
        X, tripled = (np.exp(-np.square(Z[:, None] - Z).sum(axis=2) / 8) for Z in (X, tripled))
    once = MarginClassifier(kernel=kernel).fit(X, y)
    thrice = MarginClassifier(kernel=kernel).fit(tripled, np.tile(y, 3))
    # The folds differ, but copies split between them would bring the score to nearly zero.
    assert thrice.tuning_results_["brier"].min() > 0.9 * once.tuning_results_["brier"].min()


@pytest.mark.parametrize("noise", [0, 0.15])
def test_a_few_distinct_rows_are_tuned_as_cells(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, size=(600, 3))
    parity = X.sum(axis=1) % 2
    model = MarginClassifier().fit(X, parity ^ (rng.random(600) < noise))
    assert_array_equal(model.predict(X), parity)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(1 - noise, abs=0.04)


@both_kernels
@pytest.mark.parametrize("shift", [0.7, 2.0])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_rare_positives_keep_their_risk(kernel, shift, class_weight):
    rng = np.random.default_rng(0)
    y = np.arange(6000) % 20 == 0
    X = rng.normal(size=(6000, 2)) + shift * y[:, None] * [1, 0]
    model = MarginClassifier(kernel=kernel, class_weight=class_weight).fit(X[:2000], y[:2000])
    assert model.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(0.05, abs=0.01)
    if class_weight:
        assert model.predict(X[2000:])[y[2000:]].mean() > 0.5


@both_kernels
@two_and_three
@pytest.mark.parametrize("n_rare", [1, 2, 3])
def test_a_tiny_class_can_be_tuned(blobs, kernel, k, n_rare):
    X, y = blobs(k)
    kept = (y > 0) | (np.arange(60) < k * n_rare)
    model = MarginClassifier(kernel=kernel).fit(X[kept], y[kept])
    assert np.isfinite(model.tuning_results_["brier"]).all()
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.score(X[kept], y[kept]) > 0.75


@both_kernels
def test_identical_rows_with_different_labels(kernel):
    model = MarginClassifier(kernel=kernel).fit(np.ones((200, 2)), np.arange(200) % 4 == 0)
    assert_allclose(model.predict_proba([[1.0, 1.0]]), [[0.75, 0.25]], atol=0.01)


@both_kernels
def test_two_rows(kernel):
    assert_array_equal(
        MarginClassifier(kernel=kernel).fit([[0], [1]], ["a", "b"]).predict([[0], [1]]), ["a", "b"]
    )


@both_kernels
def test_separable_classes_get_sensible_probabilities(blobs, kernel):
    X, y = blobs(3)
    X[:, 0] += 50 * y
    own = MarginClassifier(kernel=kernel).fit(X, y).predict_proba(X)[np.arange(60), y]
    assert 0.85 < own.mean() < 0.99


@pytest.mark.parametrize("kernel", ["gaussian", "linear", "precomputed"])
def test_read_only_memory_maps_in_any_order(blobs, kernel, tmp_path):
    X, y = blobs(3)
    X = X @ X.T if kernel == "precomputed" else X
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = MarginClassifier(kernel=kernel, alpha=0.01)
    assert_allclose(model.fit(mapped, y).margins(mapped), model.fit(X, y).margins(X), atol=1e-9)


def peak_memory(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("k", [2, 4])
def test_little_memory_changes_the_tiling_and_not_the_model(blobs, k):
    X, y = blobs(k, n=3000, p=10)
    parameters = {"kernel": kernels.Gaussian(0.5), "alpha": 1e-4}
    roomy = MarginClassifier(**parameters).fit(X, y)
    tight = MarginClassifier(**parameters, max_memory="8MB")
    assert peak_memory(lambda: tight.fit(X, y)) < 8e6 < 4 * len(roomy.support_) ** 2
    assert tight.objective_ == pytest.approx(roomy.objective_, rel=1e-4)


def test_the_linear_kernel_needs_no_square_matrix(blobs):
    X, y = blobs(3, n=50_000, p=5)
    model = MarginClassifier(kernel="linear", alpha=1e-3).fit(X[:100], y[:100])
    assert peak_memory(lambda: model.fit(X, y)) < 25 * X.nbytes


@pytest.mark.parametrize("form", ["angle", "reinforced", "weston_watkins", "crammer_singer"])
def test_class_weights_seven_orders_apart(blobs, form):
    weights = {0: 1e3, 1: 1e-4, 2: 1e-4}
    assert (
        MarginClassifier(multiclass=form, alpha=0.01, class_weight=weights)
        .fit(*blobs(3))
        .converged_
    )


@pytest.mark.parametrize("seed", range(80))
def test_random_problems_converge(seed):
    rng = np.random.default_rng(seed)
    k, n, p = rng.integers(2, 7), rng.integers(10, 400), rng.integers(1, 12)
    y = np.append(np.arange(k), rng.choice(k, n - k, p=rng.dirichlet(np.ones(k))))
    X = rng.normal(size=(n, p)) + rng.normal(size=(k, p))[y] * rng.uniform(0, 3)
    X = X.round(rng.choice([0, 9])) * 10 ** rng.uniform(-3, 3, p)
    model = MarginClassifier(
        multiclass=rng.choice(["angle", "reinforced", "lee_lin_wahba", "auto", "crammer_singer"]),
        kernel=rng.choice(["gaussian", "linear"]),
        alpha=10 ** rng.uniform(-7, 2),
        tol=1e-4 if seed % 3 else 1e-7,
    ).fit(X, y, 10 ** rng.uniform(-2, 2, n) if seed % 2 else None)
    assert model.duality_gap_ <= model.tol


def test_an_indefinite_kernel_is_not_reported_as_solved(blobs):
    X, y = blobs(3)
    with pytest.warns(ConvergenceWarning, match="positive semidefinite"):
        MarginClassifier(kernel="precomputed", alpha=0.001).fit(np.tanh(X @ X.T), y)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: pd.Series(y > 0, dtype="boolean"),
        lambda y: pd.Series(y + 2**53, dtype="Int64"),
        lambda y: pd.Series(y.astype(str), dtype="category"),
        lambda y: y.astype(np.dtypes.StringDType()),
    ],
)
def test_labels_come_back_as_they_were_given(blobs, convert):
    X, y = blobs(3)
    classes = MarginClassifier(alpha=0.01).fit(X, convert(y)).classes_
    assert repr(classes.tolist()) == repr(sorted(set(convert(y).tolist())))
