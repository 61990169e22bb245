"""The example of Lee, Lin and Wahba, in which the middle class never has a majority."""

import numpy as np

from polymargin import MarginClassifier, kernels

GRID = (np.arange(2000)[:, None] + 0.5) / 2000
# A width of σ = ¼ in exp(−d²/2σ²), and λ = 2⁻⁸.
SETTINGS = {"kernel": kernels.Gaussian(8.0), "alpha": 2.0**-8, "standardize": False}


def probabilities(t):
    first, last = 0.97 * np.exp(-3 * t), np.exp(-2.5 * (t - 1.2) ** 2)
    return np.hstack([first, 1 - first - last, last])


def true_error(predictions):
    return 1 - probabilities(GRID)[np.arange(len(GRID)), predictions].mean()


def test_the_joint_machine_finds_the_class_that_one_versus_rest_loses():
    rng = np.random.default_rng(0)
    joint, separate = [], []
    for _ in range(100):
        t = rng.random((200, 1))
        y = (rng.random((200, 1)) > probabilities(t).cumsum(axis=1)[:, :2]).sum(axis=1)
        joint.append(
            MarginClassifier(multiclass="lee_lin_wahba", **SETTINGS).fit(t, y).predict(GRID)
        )
        rest = [
            MarginClassifier(**SETTINGS).fit(t, y == j).decision_function(GRID) for j in range(3)
        ]
        separate.append(np.argmax(rest, axis=0))
    is_middle = probabilities(GRID).argmax(axis=1) == 1
    errors = [np.mean([true_error(rule) for rule in rules]) for rules in (joint, separate)]
    found = [np.mean(np.array(rules)[:, is_middle] == 1) for rules in (joint, separate)]
    print(f"errors {errors}; share of the middle region found {found}")
    assert abs(errors[0] - 0.403) < 0.004
    assert errors[1] > errors[0] + 0.015
    assert found[0] > 0.7
    assert found[1] < 0.5
