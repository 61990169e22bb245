"""Recovering a function from its integrals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from polymargin import InverseProblem, kernels

T, S = np.linspace(0.02, 2, 60), np.linspace(0, 2, 801)
TRUTH = np.sin(3 * S) + S


def blur(t, s):
    return np.exp(-((t - s) ** 2) / 0.02)


def observe(operator, seed=0):
    exact = np.trapezoid(operator(T[:, None], S) * TRUTH, S)
    return exact + np.random.default_rng(seed).normal(0, 0.01, len(T))


def test_it_matches_a_finite_difference_solution_and_its_gcv():
    y, step = observe(blur), S[1]
    model = InverseProblem(blur, (0, 2)).fit(T, y)
    design = blur(T[:, None], S) * np.r_[0.5, np.ones(len(S) - 2), 0.5] * step
    bends = np.diff(np.eye(len(S)), 2, axis=0) / (step / 2) ** 1.5  # On [0, 1].

    def solve(alpha):
        stacked = np.vstack([design, np.sqrt(len(T) * alpha / 2) * bends])
        smoother = np.linalg.pinv(stacked)[:, : len(T)]
        hat = design @ smoother
        return smoother @ y, np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / len(T)) ** 2

    f, gcv = solve(model.alpha_)
    assert_allclose(model.solution(S).value, f, atol=1e-4)
    assert_allclose(model.predict(T), design @ f, atol=1e-5)
    assert model.gcv_ == pytest.approx(gcv, rel=1e-4)
    assert gcv < min(solve(model.alpha_ * 1.3)[1], solve(model.alpha_ / 1.3)[1])


@pytest.mark.parametrize("operator", [blur, lambda t, s: s < t])
def test_the_band_covers_the_truth(operator):
    hits = []
    for seed in range(20):
        found = (
            InverseProblem(operator, (0, 2), n_nodes=400)
            .fit(T, observe(operator, seed))
            .solution(S)
        )
        hits.append(np.mean((found.lower < TRUTH) & (found.upper > TRUTH)))
    assert 0.9 < np.mean(hits) < 0.995


@pytest.mark.parametrize("kernel", ["gaussian", kernels.Matern(gamma=1.0)])
def test_other_kernels_and_cross_validation(kernel):
    model = InverseProblem(blur, (0, 2), kernel=kernel, tuning="reml")
    assert np.abs(model.fit(T, observe(blur)).solution(S).value - TRUTH).mean() < 0.04
    order = np.random.default_rng(0).permutation(len(T))
    assert cross_val_score(model, T[order, None], observe(blur)[order], cv=3).mean() > 0.98


@pytest.mark.parametrize(
    ("operator", "message"),
    [(None, "a function"), (lambda t, s: t, "of shape"), (lambda t, s: t + 0 * s, "blind")],
)
def test_bad_operators(operator, message):
    with pytest.raises(ValueError, match=message):
        InverseProblem(operator).fit(T, T)


def test_a_severely_ill_posed_problem_does_not_blow_up():
    def decay(t, s):
        return np.exp(-2.5 * t * s)

    fits = (
        InverseProblem(decay, (0, 2), n_nodes=100).fit(T, observe(decay, seed))
        for seed in range(40)
    )
    assert max(np.std(fit.solution(S).value - TRUTH) for fit in fits) < 1.5


def test_copies_and_weights_count_in_the_band_and_not_in_tuning():
    y = observe(blur)
    once = InverseProblem(blur, (0, 2)).fit(T, y).solution(S)
    tiled = InverseProblem(blur, (0, 2)).fit(np.tile(T, 4), np.tile(y, 4)).solution(S)
    assert_allclose(
        InverseProblem(blur, (0, 2)).fit(T, y, np.full(60, 4)).solution(S)[:2], tiled[:2], atol=1e-5
    )
    assert_allclose(tiled.value, once.value, atol=1e-5)
    assert_allclose(tiled.se, once.se / 2, rtol=0.15)
