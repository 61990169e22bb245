"""The hard inputs that any estimator may meet, for every one of them."""

import multiprocessing
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from subjects import SUBJECTS, each, scores

from polymargin import (
    AnovaClassifier,
    InverseProblem,
    LikelihoodClassifier,
    RejectingClassifier,
    kernels,
    load,
    save,
)

# Tuning takes time. These share their search with "likelihood", or are in test_hard_inputs.py.
TUNED_ELSEWHERE = "margin", "robust", "spline", "lasso"


def assert_close(found, expected, tolerance=1e-6):
    assert_allclose(found, expected, atol=tolerance, equal_nan=False)


@each()
def test_units_and_origins_do_not_matter(subject, blobs):
    X, y = blobs(3)
    expected = scores(subject.fit(X, y), X)
    stamps = X * [1e5, 1e6] + [0, 1.7e9]
    assert_close(scores(subject.fit(stamps, y), stamps), expected, 1e-3)
    shifted = (X + 1e4).astype("f4")
    assert_close(scores(subject.fit(shifted, y), shifted), expected, 0.03)


@each()
def test_a_constant_column_changes_nothing(subject, blobs):
    X, y = blobs(3)
    wider = np.column_stack([X, np.full(60, 1234.567)])
    assert_close(scores(subject.fit(wider, y), wider), scores(subject.fit(X, y), X), 1e-3)


@each("probabilities", but=TUNED_ELSEWHERE)
def test_labels_are_the_likeliest_classes_even_with_three_rows_in_one(subject, blobs):
    X, y = blobs(3)
    kept = (y > 0) | (np.arange(60) < 9)
    model = subject.fit(X[kept], y[kept], alpha="auto")
    assert_close((chances := model.predict_proba(X)).sum(axis=1), 1)
    assert_array_equal(model.predict(X), chances.argmax(axis=1))
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


@each("classes")
def test_renaming_classes_only_permutes_the_scores(subject, blobs):
    X, y = blobs(3)
    names = np.array(["c", "a", "b"])
    plain, renamed = subject.fit(X, y), subject.fit(X, names[y])
    assert_close(scores(renamed, X), scores(plain, X)[:, np.argsort(names)], 1e-3)


@each()
def test_a_row_does_not_depend_on_its_batch(subject, blobs):
    X, y = blobs(3)
    model = subject.fit(X, y)
    assert_close([scores(model, row[None])[0] for row in X[:9]], scores(model, X)[:9], 1e-12)


@each("classes", "weights", but=TUNED_ELSEWHERE)
def test_a_class_of_weight_zero_is_as_if_deleted(subject, blobs):
    X, y = blobs(3)
    kept = y != 1
    weighted, deleted = (
        subject.fit(X, y, kept, alpha="auto"),
        subject.fit(X[kept], y[kept], alpha="auto"),
    )
    assert_close(weighted.predict_proba(X), np.insert(deleted.predict_proba(X), 1, 0, axis=1))
    assert_array_equal(weighted.predict(X), deleted.predict(X))


@each("weights", but=["spline"])
def test_a_row_of_weight_zero_is_no_row_whatever_it_holds(subject, blobs):
    X, y = blobs(2)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(site=["north", "north", "south"] * 20)
    X.loc[0] = 1e9, -1e9, "nowhere"
    weighted, deleted = subject.fit(X, y, X.index > 0), subject.fit(X[1:], y[1:])
    assert_close(scores(weighted, X[1:]), scores(deleted, X[1:]))


@each("weights")
def test_weights_with_no_meaning_are_refused(subject, blobs):
    X, y = blobs(2)
    for weights in np.arange(60) - 1, np.r_[np.nan, y[1:]], np.r_[np.inf, y[1:]], 0 * y:
        with pytest.raises(ValueError, match=r"sample_weight (must be finite|is zero everywhere)"):
            subject.fit(X, y, weights)


@each("weights", but=TUNED_ELSEWHERE)
def test_copies_of_every_row_do_not_flatter_the_tuning(subject, blobs):
    X, y = blobs(2, n=600, p=5)
    once = subject.fit(X[:80], y[:80], alpha="auto")
    thrice = subject.fit(np.tile(X[:80], (3, 1)), np.tile(y[:80], 3), alpha="auto")
    assert thrice.score(X[80:], y[80:]) > once.score(X[80:], y[80:]) - 0.03


@each("probabilities", but=TUNED_ELSEWHERE)
def test_a_few_distinct_rows_are_tuned_as_cells(subject):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 2, size=(400, 2))
    y = cells[:, 0] ^ (rng.random(400) < 0.15)
    chances = subject.fit(cells, y, alpha="auto").predict_proba([[0, 0], [1, 1]])[:, 1]
    assert_close(chances, [y[cells[:, 0] == side].mean() for side in (0, 1)], 0.05)


@each("probabilities", but=TUNED_ELSEWHERE)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_rare_positives_keep_their_risk(subject, class_weight):
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 20 == 0
    X = rng.normal(size=(3000, 2)) + 1.5 * y[:, None] * [1, 0]
    model = subject.fit(X[:400], y[:400], alpha="auto", class_weight=class_weight)
    assert model.predict_proba(X[400:])[:, 1].mean() == pytest.approx(0.05, abs=0.015)


@each("probabilities", but=TUNED_ELSEWHERE)
@pytest.mark.parametrize("n_rare", [1, 2])
def test_a_tiny_class_can_be_tuned(subject, blobs, n_rare):
    X, y = blobs(3)
    kept = (y > 0) | (np.arange(60) < 3 * n_rare)
    model = subject.fit(X[kept], y[kept], alpha="auto")
    assert (model.predict_proba(X) > 0).all()
    assert model.score(X[kept], y[kept]) > 0.75


@each(but=TUNED_ELSEWHERE)
def test_identical_rows_with_different_outcomes(subject):
    y = 1 * (np.arange(80) % 4 == 0)
    model = subject.fit(np.ones((80, 2)), y, alpha="auto")
    if "probabilities" in subject.traits:
        assert_close(model.predict_proba([[1.0, 1.0]]), [[0.75, 0.25]], 0.02)
    else:
        assert_close(model.predict([[1.0, 1.0]]), 0 if "trial" in subject.traits else 0.25)


@each(only=["likelihood", "spline", "anova", "local", "rejecting"])
def test_separable_classes_get_sensible_probabilities_even_far_away(subject, blobs):
    X, y = blobs(3)
    X[:, 0] += 50 * y
    model = subject.fit(X, y, alpha="auto")
    own = model.predict_proba(X)[np.arange(60), y]
    assert 0.8 < own.mean() < 1 - 1e-6
    assert_close(model.predict_proba([[-1e6, 0], [1e12, -1e12]]).sum(axis=1), 1)


@each(but=["spline"])
def test_levels_match_by_value_and_an_unseen_one_is_named(subject, blobs):
    X, y = blobs(3)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(code=np.array([1, 2, 100])[np.sort(y)])
    model = subject.fit(X.astype({"code": "category"}), y)
    lettered = X.assign(code=X.code.map({1: "p", 100: "q", 2: "r"}))
    expected = scores(subject.fit(lettered, y), lettered)
    assert_close(scores(model, X[40:].astype(float)), expected[40:])
    with pytest.warns(UserWarning, match="'code' has levels unseen in training.*'3', '77'"):
        unseen = scores(model, X.iloc[[0, 0]].assign(code=[3, 77]))
    assert_close(unseen[0], unseen[1], 1e-12)


@each(only=["spline", "anova", "anova_regressor"])
def test_a_spline_goes_on_straight_beyond_its_range(subject, blobs):
    X, y = blobs(3)
    far = scores(subject.fit(X, y, alpha=1e-5), np.array([[20.0, 0], [30, 0], [40, 0]]))
    assert_close(np.diff(far, 2, axis=0), 0)
    assert np.abs(np.diff(far, axis=0)).max() > 0.1


@each(only=["anova", "anova_regressor"])
@pytest.mark.parametrize("sentinel", [-1e6, 999_999_999, 1e30])
@pytest.mark.parametrize("n_marked", [1, 40])
def test_a_huge_outlier_does_not_hide_a_smooth_column(subject, blobs, tmp_path, sentinel, n_marked):
    (X, y), new = blobs(2, n=300), blobs(2, n=1000, seed=1)
    clean = subject.fit(X, y, alpha="auto").score(*new)
    X[:n_marked, 0] = sentinel
    save(subject.fit(X, y, alpha="auto"), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(*new) > clean - 0.02
    if n_marked > 1:  # These rows say nothing of the outcome.
        assert_close(model.predict_interval([[sentinel, 0.0]]).value, 0.5, 0.05)


@each(but=["local"])
def test_one_column_with_three_values(subject):
    X = np.arange(90.0)[:, None] // 30
    y = X[:, 0].astype(int) // 2
    assert_close(subject.fit(X, y, alpha="auto").predict([[0.0], [2.0]]), [0, 1], 0.2)


@each()
def test_read_only_maps_and_untidy_sparse_rows_are_taken_as_they_are(subject, blobs, tmp_path):
    X, y = blobs(3)
    X[::7] = 0
    expected = scores(subject.fit(X, y), X)
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    tidy = sparse.csr_array(X[:, ::-1])
    parts = tidy.data, 1 - tidy.indices.astype(np.int64), tidy.indptr.astype(np.int64)
    untidy = sparse.csr_array(parts, shape=X.shape)
    for part in y, untidy.data, untidy.indices, untidy.indptr:
        part.flags.writeable = False
    for given in np.load(tmp_path / "X.npy", mmap_mode="r"), untidy:
        assert_close(scores(subject.fit(given, y), given), expected)


@each("weights")
def test_too_little_memory_is_refused_with_what_to_set(subject, blobs):
    with pytest.raises(MemoryError, match="max_memory"):
        subject.fit(*blobs(3), max_memory="1kB")


@each()
def test_fits_on_several_threads_give_one_model(subject, blobs):
    X, y = blobs(3)
    expected = scores(subject.fit(X, y), X)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: scores(subject.fit(X, y), X), range(3)):
            assert_array_equal(found, expected)


def scores_of_all(X, y):
    return [scores(subject.fit(X, y), X) for subject in SUBJECTS.values()]


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_fits_after_fork(blobs):
    expected = scores_of_all(*blobs(2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, of forking threads.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found = pool.apply_async(scores_of_all, blobs(2)).get(60)
    assert_array_equal(np.hstack(found), np.hstack(expected))


def test_rejection_ignores_names_units_constants_batches_and_weightless_rows(blobs):
    X, y = blobs(3, n=120)
    new, kept = blobs(4, seed=1)[0], y != 1
    model = RejectingClassifier(LikelihoodClassifier(alpha=0.01, tol=1e-10), 0.1)
    expected = model.fit(X[kept], y[kept]).strength(new)
    assert_array_equal([model.strength(row[None])[0] for row in new], expected)
    assert_close(model.fit(X, y, kept).strength(new), expected)
    assert_close(model.fit(X[kept], np.array(["b", "", "a"])[y[kept]]).strength(new), expected)
    stamps, new_stamps = (np.insert(rows * 1e6 + 1.7e9, 2, 7.7, axis=1) for rows in (X, new))
    assert_close(model.fit(stamps[kept], y[kept]).strength(new_stamps), expected)


@pytest.mark.parametrize("seed", range(2))
def test_a_treatment_rule_ignores_the_units_of_the_reward(seed):
    rng = np.random.default_rng(seed)
    X, arms = rng.normal(size=(80, 2)), np.arange(80) % rng.integers(2, 4)
    reward, unit = X[:, 0] * (arms == 1) + rng.normal(size=80), 10 ** rng.uniform(-6, 6)
    plain, scaled = (
        SUBJECTS["treatment"].make(alpha=0.01).fit(X, arms, values)
        for values in (reward, unit * (reward + 50))
    )
    assert_close(scaled.margins(X), plain.margins(X), 1e-3)
    assert_close(np.divide(scaled.value_.gain, unit), plain.value_.gain, 1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_an_inverse_problem_ignores_units_and_takes_weights_as_repeats(seed):
    rng = np.random.default_rng(seed)
    n, unit, span = rng.integers(10, 60), 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(-3, 6)
    t, counts, s = rng.random(n), rng.integers(0, 4, n), np.linspace(0.1, 0.9, 5)
    y, rows = np.sin(5 * t) + rng.normal(0, 0.01, n), rng.permutation(np.arange(n).repeat(counts))
    origin = 1e4 * span
    model = InverseProblem(kernels.Gaussian(40), n_nodes=60)
    expected = model.fit(t[rows], y[rows]).solution(s)
    assert_close(model.fit(t, y, counts).solution(s), expected, 1e-3)
    model.set_params(operator=lambda t, s: np.exp(-40 * ((t - s) / span) ** 2) / span)
    model.set_params(domain=(origin, origin + span)).fit(origin + span * t, unit * y, counts)
    assert_close(np.divide(model.solution(origin + span * s)[:4], unit), expected[:4], 0.01)
    with pytest.raises(ValueError, match="sample_weight must be finite and not negative"):
        model.fit(t, y, counts - 1)


@each("weights")
@pytest.mark.parametrize("seed", range(3))
def test_weights_are_repeats_in_any_order_shape_and_scale(subject, seed):
    rng = np.random.default_rng(seed)
    k, n, p = rng.integers(2, 5), rng.integers(15, 80), rng.integers(2, 6)
    y = np.append(np.arange(k), rng.choice(k, n - k, p=rng.dirichlet(np.full(k, 3))))
    X = rng.normal(size=(n, p)) + rng.normal(size=(k, p))[y] * rng.uniform(0, 2)
    X = X.round(rng.choice([0, 9])) * 10 ** rng.uniform(-4, 4, p)
    counts = np.append(np.ones(k, int), rng.integers(0, 4, n - k))
    rows, alpha = rng.permutation(np.arange(n).repeat(counts)), 10 ** rng.uniform(-4, 0)
    weighted = subject.fit(X, y, counts, alpha=alpha)
    repeated = subject.fit(X[rows], y[rows], alpha=alpha)
    assert_close(scores(weighted, X[rows]), scores(repeated, X[rows]), 2e-3)


@each("weights")
@pytest.mark.parametrize("seed", range(2))
def test_only_the_ratios_of_weights_matter(subject, blobs, seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(rng.integers(2, 5), rng.integers(20, 80), rng.integers(2, 5), seed)
    weights, unit = 10 ** rng.uniform(-1, 1, len(y)), 10 ** rng.uniform(-9, 9)
    assert_close(
        scores(subject.fit(X, y, weights * unit), X), scores(subject.fit(X, y, weights), X), 1e-3
    )


# The smoothing parameters of 28 go round in a cycle unless their steps shrink.
@pytest.mark.parametrize("seed", [*range(8), 28])
def test_an_anova_model_settles_on_awkward_tables(seed):
    rng = np.random.default_rng(seed)
    k, n = rng.integers(2, 6), rng.choice([4, 8, 15, 40, 120])
    k = min(k, n)
    y = np.append(np.arange(k), rng.choice(k, n - k, p=rng.dirichlet(np.ones(k))))
    signal = (rng.normal(size=n) + y * rng.uniform(0, 4)).round(rng.choice([0, 9]))
    X = pd.DataFrame({"a": signal * 10 ** rng.uniform(-9, 9), "b": rng.standard_cauchy(n)})
    X["c"] = rng.choice(list("abcdefg")[: rng.integers(1, 7)], n)
    X["d"] = rng.random(n) < rng.random()
    X.loc[rng.random(n) < rng.choice([0, 0.3, 1], p=[0.5, 0.4, 0.1]), rng.choice(["a", "c"])] = None
    model = AnovaClassifier(missing="impute").fit(X, y)
    assert model.converged_
    # With a free intercept, the optimum's mean probabilities are the classes' shares.
    assert_close(model.predict_proba(X).mean(axis=0), np.bincount(y) / n, 1e-3)
