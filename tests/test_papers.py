"""The papers' simulations, and the examples that redraw their figures."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from polymargin import MarginClassifier, datasets, kernels

EXAMPLES = Path(__file__).parents[1] / "examples"
GRID = (np.arange(2000)[:, None] + 0.5) / 2000
# A width of σ = ¼ in exp(−d²/2σ²), and λ = 2⁻⁸.
SETTINGS = {"kernel": kernels.Gaussian(8.0), "alpha": 2.0**-8, "standardize": False}


@pytest.fixture
def example(monkeypatch):
    """Run a script, and give its variables."""
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("name", ["tent", "three_classes", "progression", "mortality"])
def test_classes_are_drawn_from_the_truth(name):
    make = getattr(datasets, f"make_{name}")
    X, y, names, truth = make(40_000)
    chances, is_class = truth(X), y[:, None] == np.unique(y)
    assert X.shape == (40_000, len(names))
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1)
    for rows in np.array_split(np.argsort(chances[:, 0]), 4):  # 0.02 is four standard errors.
        assert_allclose(is_class[rows].mean(axis=0), chances[rows].mean(axis=0), atol=0.02)
    assert (make().y == make().y).all()
    assert (make().y != make(random_state=1).y).any()


@pytest.mark.parametrize(
    ("make", "error"), [(datasets.make_tent, 0.25), (datasets.make_three_classes, 0.394)]
)
def test_the_bayes_errors_are_the_published_ones(make, error):
    assert 1 - make().truth(GRID).max(axis=1).mean() == pytest.approx(error, abs=1e-4)


def test_the_joint_machine_finds_the_class_that_one_versus_rest_loses():
    joint, separate = [], []
    for seed in range(100):
        t, y, _, truth = datasets.make_three_classes(random_state=seed)
        machine = MarginClassifier(multiclass="lee_lin_wahba", **SETTINGS).fit(t, y)
        joint.append(machine.predict(GRID) - 1)
        rest = [MarginClassifier(**SETTINGS).fit(t, y == j) for j in (1, 2, 3)]
        separate.append(np.argmax([one.decision_function(GRID) for one in rest], axis=0))
    chances, rules = truth(GRID), (np.array(joint), np.array(separate))
    errors = [1 - chances[np.arange(len(GRID)), rule].mean() for rule in rules]
    found = [np.mean(rule[:, chances.argmax(axis=1) == 1] == 1) for rule in rules]
    assert abs(errors[0] - 0.403) < 0.004
    assert errors[1] > errors[0] + 0.015
    assert found[0] > 0.7
    assert found[1] < 0.5


def test_lins_panels_come_nearest_the_sign_where_the_paper_says(example):
    names = example("tent_panels")
    misses = {power: np.abs(f - names["sign"]).mean() for power, f in names["fits"].items()}
    assert -18 <= min(misses, key=misses.get) <= -13


def test_only_the_joint_machine_sees_the_middle_class(example):
    curves = example("three_classes")["curves"]
    assert set(curves["joint, at a good λ"].argmax(axis=1)) == {0, 1, 2}
    assert_allclose(curves["each against the rest"][:, 1], -1, atol=0.01)


@pytest.mark.parametrize("name", ["risk_surface", "stacked_risks"])
def test_the_drawn_risks_are_near_the_truth(example, name):
    names = example(name)
    chances = names["truth"](names["X"])
    miss = np.abs(names["model"].predict_proba(names["table"]) - chances).mean()
    assert miss < np.abs(chances - chances.mean(axis=0)).mean() / 3


def test_the_hinge_is_drawn_beside_the_likelihood(example):
    curves = {
        line.get_label(): line.get_data() for line in example("loss_comparison")["axes"][0].lines
    }
    (margins, hinge), (_, likelihood) = curves["SVM"], curves["likelihood"]
    assert_allclose(hinge, np.maximum(1 - margins, 0))
    assert_allclose(likelihood, np.logaddexp(0, -margins))


def test_the_simplex_shows_a_good_fit(example):
    X, y = datasets.make_circle(2000, random_state=1)
    assert example("simplex")["model"].score(X, y + 1) > 0.9  # The Bayes rule scores 0.926.
