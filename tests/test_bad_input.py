"""Mistakes get a message that names the cause, before any solver starts."""

import numpy as np
import pandas as pd
import pytest

from polymargin import MarginClassifier, kernels, losses, multiclass
from polymargin.tuning.task import Task


@pytest.fixture
def no_solver(monkeypatch):
    monkeypatch.setattr(Task, "solve", lambda *_: pytest.fail("the solver started"))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kernel": "gausian"}, "kernel must be one of 'gaussian'.*got 'gausian'"),
        ({"kernel": kernels.Gaussian(-1)}, "gamma must be"),
        ({"loss": "log"}, "loss must be one of 'hinge'"),
        ({"loss": losses.Hinge("1")}, "target must be"),
        ({"loss": losses.Hinge(0)}, "optimum is f = 0"),
        ({"multiclass": "ovr"}, "multiclass must be one of .*'crammer_singer'"),
        ({"multiclass": multiclass.Absolute(1.5)}, "own_weight must be between 0 and 1"),
        ({"multiclass": multiclass.Absolute(other_loss="x")}, "other_loss must be"),
        ({"penalty": "l3"}, "penalty must be"),
        *[({"alpha": bad}, "alpha must be") for bad in (0, -1, np.nan, np.inf, "best", None, [1])],
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0.5}, "max_iter must be"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [([0, 1, 2], [99])]}, "cv must give positions"),
        ({"cv": [([0, 1, 2], [])]}, "cv holds out no row"),
        ({"calibrate": "yes"}, "calibrate must be"),
        ({"standardize": "no"}, "standardize must be"),
        ({"missing": "drop"}, "missing must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"max_memory": "lots"}, "max_memory must be"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"class_weight": {0: -1}}, "class_weight must be finite and not negative"),
        ({"class_weight": {7: 2}}, "class_weight has 7, but y has 0, 1, 2"),
        ({"kernel": "precomputed"}, "must be a square matrix"),
    ],
    ids=str,
)
def test_bad_parameters(blobs, no_solver, parameters, message):
    with pytest.raises(ValueError, match=message):
        MarginClassifier(**parameters).fit(*blobs(3))


def spoil(array, value):
    array = np.array(array, dtype=object if value is None or isinstance(value, str) else float)
    array.flat[7] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (spoil(X, np.nan), y), r"missing values \(NaN\) in these columns: 1\."),
        (lambda X, y: (pd.DataFrame(spoil(X, np.inf), columns=["a", "b"]), y), "infinity .*'b'"),
        (lambda X, y: (X * 1e200, y), "squares overflow"),
        (lambda X, y: (X[:, 0], y), "Expected 2D array"),
        (lambda X, y: (X, y[:-1]), "y must have one value for each of the 60 rows"),
        (lambda X, y: (X, 0 * y), "only one class, 0"),
        (lambda X, y: (X, spoil(y, np.nan)), "y contains NaN or infinity, first in row 7"),
        (lambda X, y: (X, spoil(y, None)), "y contains missing labels"),
        (lambda X, y: (X, spoil(y, "a")), "y mixes text and numbers"),
        (lambda X, y: (X, X[:, 0]), "continuous"),
        (lambda X, y: (X, y, spoil(y + 1, -1)), "sample_weight must be finite and not negative"),
        (lambda X, y: (X, y, spoil(y + 1, np.nan)), "sample_weight must be finite"),
        (lambda X, y: (X, y, 0 * y), "sample_weight is zero everywhere"),
        (lambda X, y: (X, y, y == 2), "only one class, 2"),
        (lambda X, y: (X, y, None, y[:5]), "groups must have one value for each"),
        (lambda X, y: (X, y, None, spoil(y, None)), "groups has missing values"),
        (lambda X, y: (X, y, None, 0 * y), "two different groups"),
    ],
)
def test_bad_data(blobs, no_solver, change, message):
    with pytest.raises(ValueError, match=message):
        MarginClassifier().fit(*change(*blobs(3)))


def test_matrices_that_are_not_kernels(blobs, no_solver):
    X, y = blobs(3)
    with pytest.raises(ValueError, match="symmetric"):
        MarginClassifier(kernel="precomputed").fit(X @ X[::-1].T, y)
    with pytest.raises(ValueError, match="are these distances"):
        MarginClassifier(kernel="precomputed").fit(np.abs(X[:, :1] - X[:, 0]), y)


def test_a_kernel_lost_to_rounding(blobs):
    X, y = blobs(3)
    with pytest.raises(ValueError, match="too large for the spread of X"):
        MarginClassifier(kernel=kernels.Gaussian(1.0), standardize=False).fit(X * 1e9, y)


def test_too_little_memory_is_refused_with_a_setting_that_works(blobs):
    X, y = blobs(3, n=500)
    with pytest.raises(MemoryError, match="set max_memory=") as refusal:
        MarginClassifier(max_memory="100kB").fit(X, y)
    assert MarginClassifier(max_memory=str(refusal.value).split("'")[1]).fit(X, y).converged_


def test_bad_rows_to_predict(blobs):
    X, y = blobs(3)
    model = MarginClassifier(alpha=0.01).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    with pytest.raises(ValueError, match="X has 1 features, but MarginClassifier is expecting 2"):
        model.predict(X[:, :1])
    with pytest.raises(ValueError, match="lack columns that the model needs: 'b'"):
        model.predict(pd.DataFrame({"a": [1.0], "c": [2.0]}))
    with pytest.raises(ValueError, match="'b' must hold numbers, but has the text 'high'"):
        model.predict(pd.DataFrame({"a": [1.0], "b": ["high"]}))
    with pytest.raises(ValueError, match=r"NaN\) in these columns: 'a'"):
        model.predict([[np.nan, 1.0]])


def test_a_nested_parameter_of_a_name():
    with pytest.raises(ValueError, match="kernel__gamma needs kernel to be an object"):
        MarginClassifier().set_params(kernel__gamma=1.0)
