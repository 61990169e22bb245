import os
from pathlib import Path

import numpy as np
import pytest

os.environ["MPLBACKEND"] = "agg"
REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"


def make_blobs(k, n=60, p=2, seed=0):
    """k overlapping normal classes along the first column."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    X = rng.normal(size=(n, p))
    X[:, 0] += 2 * y
    return X, y


@pytest.fixture
def blobs():
    return make_blobs


@pytest.fixture
def public_data():
    """The path of a public data set, whose licence keeps it out of this repository."""

    def locate(name):
        if not (REFERENCE_DATA / name).exists():
            pytest.skip(f"the public data set {name} is not on this machine")
        return REFERENCE_DATA / name

    return locate


@pytest.fixture
def small_limits(monkeypatch):
    """Lowers the sizes at which fits pool, grow, thin and stream, so that small data reach them."""
    from polymargin.bases import thinned
    from polymargin.estimators import inputs
    from polymargin.tuning import doubling, growing, task

    limits = {
        inputs: {"EXACT_ROWS": 2000, "POOL_ROWS": 2000},
        thinned: {"LEADING": 60, "BATCH": 25},
        task: {"_MOST_STORED_CELLS": 2**14},
        doubling: {"SIZES": (30, 60, 120)},
        growing: {
            "MANY_ROWS": 1000,
            "_FIRST_ROWS": 400,
            "_TRIAL_SUPPORT": 500,
            "FINAL_SUPPORT": 1500,
        },
    }
    for module, values in limits.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)
