"""Every feature beside the default, where no peer does its job: `python -m benchmarks.features`."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone

import polymargin as pm
from benchmarks import data
from benchmarks.timing import duration, in_child

_LIMIT = 15.0
Margin, Likelihood = pm.MarginClassifier, pm.LikelihoodClassifier
LOSSES = [name for name in pm.losses.NAMES if name not in ("hinge", "perceptron")]
FORMS = "crammer_singer", "reinforced", "lee_lin_wahba", "angle"
KERNELS = "linear", "polynomial", "laplacian", "matern", "cubic_spline"
PENALTIES = "l1", "elastic_net", "group_lasso", "scad", "group_mcp", "lq", "l0"
MODELS = {
    "MarginClassifier": Margin(),
    "LikelihoodClassifier": Likelihood(),
    "KernelRegressor": pm.KernelRegressor(),
    "AnovaClassifier": pm.AnovaClassifier(),
    "AnovaRegressor": pm.AnovaRegressor(),
    "RejectingClassifier": pm.RejectingClassifier(Margin()),
    "LocalClassifier": pm.LocalClassifier(Likelihood(kernel="linear"), along=0),
    **{f"loss {name}": Margin(name) for name in LOSSES},
    **{f"form {name}": Margin(multiclass=name) for name in FORMS},
    **{f"kernel {name}": Margin(kernel=name) for name in KERNELS},
    **{f"likelihood, {name}": Likelihood(kernel="linear", penalty=name) for name in PENALTIES},
    **{f"hinge, {name}": Margin(kernel="linear", penalty=name) for name in ("l1", "group_lasso")},
    **{f"likelihood, {name}": Likelihood(tuning=name) for name in ("alo", "gacv", "rangacv")},
    "hinge, xi_alpha": Margin(tuning="xi_alpha"),
    "early stopping": Likelihood(early_stopping=True),
    "200 representers": Margin(n_basis=200),
}
_COLUMNS = list("abcdefghij")
WAYS: dict[str, Callable[[np.ndarray, np.ndarray], tuple[Any, np.ndarray]]] = {
    "pandas": lambda X, y: (pd.DataFrame(X, columns=_COLUMNS), y),
    "Polars": lambda X, y: (pl.DataFrame(X, schema=_COLUMNS), y),
    "sparse": lambda X, y: (sparse.csr_array(X), y),
    "30 classes": lambda X, y: (X, 10 * y + np.digitize(X[:, 0], np.linspace(-2, 2, 9))),
    "a class of 2%": lambda X, y: (X, (y == 0) & (np.arange(len(y)) % 16 == 0)),
    "40% wrong labels": lambda X, y: (X, np.where(np.arange(len(y)) % 5 < 2, (y + 1) % 3, y)),
    "every row five times": lambda X, y: (X[np.arange(len(y)) // 5], y[np.arange(len(y)) // 5]),
}


def _seconds(action: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def _times(model: Any, X: Any, y: np.ndarray) -> list[str]:
    model = clone(model)
    tuned = _seconds(partial(model.fit, X, y))
    times = [
        tuned,
        _seconds(partial(model.predict, X)),
        _seconds(partial(model.predict, X[:1]), 20),
    ]
    return [*map(duration, times), "" if getattr(model, "converged_", True) else "no"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("names", nargs="*", help="only the lines that contain one of these")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y, *_ = data.load(f"synthetic {options.rows}×10×3", None).standardised()
    jobs = {name: (model, X, y) for name, model in MODELS.items()}
    jobs |= {name: (Margin(), *convert(X, y)) for name, convert in WAYS.items()}
    for alpha in 1e-9, 1e3:
        jobs[f"alpha {alpha:g}"] = Margin(alpha=alpha), X, y
    print("| feature | fit | predict | one row | converged |\n" + "| --- " * 5 + "|")
    for name, (model, X, y) in jobs.items():
        if not options.names or any(part in name for part in options.names):
            clone(model).fit(X[:120], y[:120])  # It compiles.
            job = partial(_times, model, X, y)
            # Polars' threads do not survive a fork.
            cells = (job() if name == "Polars" else in_child(job, _LIMIT)) or [
                f"over {_LIMIT:g} s",
                "",
                "",
                "",
            ]
            print("| " + " | ".join([name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
