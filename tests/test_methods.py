"""Every call in the manual's table of the papers' methods runs, and learns from its data."""

import re
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "methods.md").read_text(encoding="utf-8")
LINES = re.findall(r"^\| (?!method \||---)(.*) \| (.*) \|$", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def names():
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], found := {})
    return found


@pytest.mark.parametrize("call", [pytest.param(call, id=method) for method, call in LINES])
def test_a_method_runs(names, call):
    call = re.fullmatch("`(.*)`", call)[1]
    result = eval(call, dict(names))
    if isinstance(result, np.ndarray):
        assert np.isfinite(result).all()
    elif hasattr(result, "arms_"):
        trial = names["trial"]
        rewards = trial.expected[np.arange(len(trial.X)), result.predict(trial.X)]
        assert rewards.mean() > trial.expected.mean(axis=0).max()
    elif hasattr(result, "score"):
        # The commonest class scores 0.7 at most, and a constant has an R² of 0.
        X, y = eval(re.search(r"\.fit\((.*?)(, \w+_weight=.*)?\)$", call)[1], dict(names))
        assert result.score(X, y) > 0.8
    elif hasattr(result, "objectives"):  # A path.
        assert (np.diff(result.objectives[np.argsort(result.alphas)]) > 0).all()
    elif hasattr(result, "se"):  # An estimate, of an effect that is real.
        assert (result.lower * result.upper > 0).all()
    else:
        assert result.is_consistent
