"""Tuning and calibration, judged against known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

from polymargin import MarginClassifier, calibration, kernels
from polymargin.sample import Sample
from polymargin.tuning import folds
from polymargin.tuning.search import Point, Result, Search


def test_the_search_follows_a_valley_far_from_its_start():
    def attempt(point, _):
        along, across = point.narrowness + 5, point.freedom - 10 + 2 * (point.narrowness + 5)
        return Result(1 + along**2 + across**2, 1)

    search = Search(attempt)
    search.explore(tune_width=True, tune_alpha=True)
    assert search.refine(tune_width=True, tune_alpha=True) == Point(-5, 10)


def test_tuning_finds_a_width_far_narrower_than_the_default():
    X = np.random.default_rng(0).uniform(0, 6, size=(3000, 2))
    y = X.astype(int).sum(axis=1) % 2
    assert MarginClassifier(alpha=1e-4).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) < 0.7
    assert MarginClassifier().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.92


@pytest.mark.parametrize("kernel", ["linear", "precomputed", kernels.Gaussian(0.25)], ids=str)
def test_results_make_a_frame_and_name_the_choice(blobs, kernel):
    X, y = blobs(3, n=150)
    model = MarginClassifier(kernel=kernel).fit(X @ X.T if kernel == "precomputed" else X, y)
    results = pd.DataFrame(model.tuning_results_)
    (chosen,) = results[results.chosen].itertuples()
    assert chosen.alpha == model.alpha_
    assert chosen.brier <= 1.01 * results.brier.min()
    assert model.kernel_ == kernels.resolve(kernel)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_the_tuned_model_is_the_fit_at_its_chosen_values(blobs, kernel):
    X, y = blobs(3, n=200)
    tuned = MarginClassifier(kernel=kernel, tol=1e-8).fit(X, y)
    fixed = MarginClassifier(kernel=tuned.kernel_, alpha=tuned.alpha_, tol=1e-8).fit(X, y)
    assert tuned.objective_ == pytest.approx(fixed.objective_, rel=1e-7)


@pytest.mark.parametrize("k", [2, 3, 5])
def test_tuned_probabilities_are_near_the_truth(blobs, k):
    X, y = blobs(k, n=3000)
    truth = softmax(-((X[1500:, :1] - 2 * np.arange(k)) ** 2) / 2, axis=1)
    probabilities = MarginClassifier().fit(X[:1500], y[:1500]).predict_proba(X[1500:])
    assert np.abs(probabilities - truth).mean() < 0.04


@pytest.mark.parametrize("k", [2, 3, 5])
@pytest.mark.parametrize("parameters", [{}, {"alpha": 1e-3, "calibrate": True}], ids=str)
def test_one_score_stands_behind_labels_and_probabilities(blobs, k, parameters):
    X, y = blobs(k, n=300)
    model = MarginClassifier(**parameters).fit(X, y)
    probabilities, scores = model.predict_proba(X), model.decision_function(X)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    scores = np.column_stack([0 * scores, scores]) if k == 2 else scores
    assert_allclose(softmax(scores, axis=1), probabilities, atol=1e-12)


def test_calibration_is_logistic_regression_on_out_of_fold_margins(blobs):
    X, y = blobs(2, n=2000)
    cv = KFold(4, shuffle=True, random_state=0)
    plain = MarginClassifier(kernel=kernels.Gaussian(2.0), alpha=1e-5, standardize=False)
    held_out = cross_val_predict(plain, X, y, cv=cv, method="decision_function")
    platt = LogisticRegression(C=1e9).fit(held_out[:, None], y)
    expected = platt.predict_proba(plain.fit(X, y).decision_function(X)[:, None])
    assert_allclose(
        plain.set_params(calibrate=True, cv=cv).fit(X, y).predict_proba(X), expected, atol=0.01
    )


def test_misleading_margins_calibrate_to_the_class_shares():
    labels = np.repeat([0, 1], [3000, 1000])
    margins = calibration.by_class((1.0 - 2 * labels)[:, None])
    fitted = calibration.fit(margins, labels, np.ones(4000), np.bincount(labels))
    assert fitted.scale > 0
    assert_allclose(softmax(fitted.scores(margins), axis=1), [[0.75, 0.25]] * 4000, atol=1e-3)


def test_probabilities_need_calibration(blobs):
    X, y = blobs(3)
    for parameters in {"alpha": 0.01}, {"calibrate": False}:
        model = MarginClassifier(**parameters).fit(X, y)
        assert not hasattr(model, "predict_proba")
        assert_array_equal(model.decision_function(X), model.margins(X))


def test_default_folds_are_five_stratified_ones():
    y = np.repeat([0, 1, 2], [50, 25, 10])
    X = np.random.default_rng(0).normal(size=(85, 2))
    sample = Sample.of(X, y, np.ones(85))
    made = folds.make(sample, None, X, y, None, seed=0)
    assert_array_equal(sum(fold.test for fold in made), 1)
    for fold in made:
        assert_array_equal(fold.train + fold.test, 1)
        assert_array_equal(np.bincount(y[sample.rows], fold.test), [10, 5, 2])


@pytest.mark.parametrize("cv", [None, GroupKFold(4)], ids=str)
def test_groups_stop_near_copies_from_flattering_the_score(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    X = rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(300, 4))
    y = groups % 2
    assert MarginClassifier().fit(X, y).tuning_results_["accuracy"].max() > 0.95
    assert MarginClassifier(cv=cv).fit(X, y, groups=groups).tuning_results_["accuracy"].max() < 0.75


def test_verbose_shows_a_bar_on_standard_error(blobs, capsys):
    MarginClassifier().fit(*blobs(3))
    assert capsys.readouterr() == ("", "")
    MarginClassifier(verbose=True).fit(*blobs(3))
    printed = capsys.readouterr()
    assert "fitted" in printed.err
    assert not printed.out


@pytest.mark.parametrize("seed", range(50, 60))
def test_a_hinge_that_gives_up_on_a_rare_class_still_reports_its_share(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(3000) < 0.05
    X = rng.normal(size=(3000, 5)) + 1.2 * y[:, None] * np.eye(5)[0]
    risks = MarginClassifier(kernel="linear").fit(X, y).predict_proba(X)[:, 1]
    assert risks.mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_class_of_one_row_does_not_reward_memorising(blobs):
    X, y = blobs(2, n=200, seed=4)
    model = MarginClassifier(class_weight="balanced").fit(np.vstack([X, [[1, 0]]]), np.append(y, 2))
    without = MarginClassifier(class_weight="balanced").fit(X, y)
    assert model.kernel_.gamma <= 4 * without.kernel_.gamma


def test_margins_still_decide_when_three_rows_a_class_calibrate_nothing(blobs):
    X, y = blobs(3, n=9, seed=4)
    assert MarginClassifier().fit(X, y).score(X, y) > 0.8


def test_a_class_that_cv_never_tests_keeps_its_share(blobs):
    X, y = blobs(3, n=300)
    is_test = (np.arange(300) >= 150) & (y != 2)
    model = MarginClassifier(cv=[(np.flatnonzero(~is_test), np.flatnonzero(is_test))]).fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), 1 / 3, atol=0.08)


@pytest.mark.parametrize("groups", [None, np.arange(60) // 4], ids=["rows", "groups"])
def test_class_names_do_not_matter_when_equal_rows_disagree(blobs, groups):
    X, y = blobs(3, seed=1)
    plain, renamed = (MarginClassifier().fit(X.round(), z, groups=groups) for z in (y, 2 - y))
    assert_allclose(renamed.predict_proba(X)[:, ::-1], plain.predict_proba(X), atol=1e-12)


def test_rows_of_weight_zero_do_not_shape_grouped_folds(blobs):
    (X, y), groups = blobs(3), np.arange(60) // 3
    weighted = MarginClassifier().fit(X, y, np.arange(60) < 12, groups)
    deleted = MarginClassifier().fit(X[:12], y[:12], groups=groups[:12])
    assert_allclose(weighted.predict_proba(X), deleted.predict_proba(X), atol=1e-12)
