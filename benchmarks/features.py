"""Every feature beside the default, where no peer does its job: `python -m benchmarks.features`."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone

import polymargin as pm
from benchmarks import data
from benchmarks.timing import duration, in_child

Margin, Likelihood = pm.MarginClassifier, pm.LikelihoodClassifier
_FORMS = "crammer_singer", "reinforced", "lee_lin_wahba", "angle"
_KERNELS = "linear", "polynomial", "laplacian", "matern", "cubic_spline", "periodic_spline"
_CRITERIA = {
    Likelihood: ("cv", "alo", "gacv", "rangacv"),
    Margin: ("alo", "xi_alpha"),
    pm.KernelRegressor: ("gcv", "rangcv"),
}
_SPARSE_ALPHA = 0.01


class Job(NamedTuple):
    """A model, the arguments of its `fit`, and the alpha of its fit without tuning."""

    model: Any
    arguments: tuple[Any, ...]
    alpha: float | None = None  # None if tuning is the point.

    @property
    def _key(self) -> str:
        return next(key for key in self.model.get_params() if key.endswith("alpha"))

    @property
    def is_tunable(self) -> bool:
        return bool(self.model.get_params()[self._key] == "auto")

    def untuned(self) -> Any:
        model = clone(self.model)
        return model if self.alpha is None else model.set_params(**{self._key: self.alpha})


def _estimators(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Job]]:
    rng = np.random.default_rng(0)
    target, arm = np.sin(X[:, 0]) + y + rng.normal(size=len(y)), rng.integers(3, size=len(y))
    ends = rng.random((len(y), 1))
    integrals = np.sin(5 * ends[:, 0]) + rng.normal(size=len(y)) / 20
    alpha = 1 / len(y)
    for job in (
        Job(Margin(), (X, y), alpha),
        Job(Likelihood(), (X, y), alpha / 8),
        Job(pm.KernelRegressor(), (X, target), alpha),
        Job(pm.AnovaClassifier(), (X, y)),
        Job(pm.AnovaRegressor(), (X, target)),
        Job(pm.RejectingClassifier(Margin()), (X, y), alpha),
        Job(pm.LocalClassifier(Margin(multiclass="reinforced", kernel="linear")), (X, y), alpha),
        Job(pm.TreatmentRule(), (X, arm, target + (arm == y)), alpha),
        Job(pm.InverseProblem(lambda t, s: s < t), (ends, integrals), 1e-6),
    ):
        yield type(job.model).__name__, job


def _parts(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Job]]:
    alpha, levels = 1 / len(y), np.round(X)
    for loss in pm.losses.NAMES:
        if loss not in ("hinge", "perceptron"):  # The default, and one that cannot stand alone.
            yield f"loss {loss}", Job(Margin(loss), (X, y), alpha)
    for form in _FORMS:
        yield f"form {form}", Job(Margin(multiclass=form), (X, y), alpha)
    for kernel in _KERNELS:
        yield f"kernel {kernel}", Job(Margin(kernel=kernel), (X, y), alpha)
    for kernel in "nominal", "ordinal":
        yield f"kernel {kernel}", Job(Margin(kernel=kernel), (levels, y), alpha)
    gram = pm.kernels.Gaussian()(X)
    yield "kernel precomputed", Job(Margin(kernel="precomputed"), (gram, y), alpha)
    for penalty in pm.penalties.NAMES:
        model = Likelihood(kernel="linear", penalty=penalty)
        yield f"penalty {penalty}, likelihood", Job(model, (X, y), _SPARSE_ALPHA)
    for penalty in "l1", "group_lasso":
        model = Margin(kernel="linear", penalty=penalty)
        yield f"penalty {penalty}, hinge", Job(model, (X, y), _SPARSE_ALPHA)
    yield "200 representers", Job(Margin(n_basis=200), (X, y), alpha)
    for estimator, names in _CRITERIA.items():
        for name in names:
            yield f"criterion {name}, {estimator.__name__}", Job(estimator(tuning=name), (X, y))
    yield "criterion early stopping", Job(Likelihood(early_stopping=True), (X, y))


def _inputs(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Job]]:
    rng, rows, alpha = np.random.default_rng(0), np.arange(len(y)), 1 / len(y)
    words = sparse.random_array((len(y), 5000), density=0.004, format="csr", rng=rng)
    ways = {
        "pandas": (pd.DataFrame(X).add_prefix("x"), y),
        "sparse": (sparse.csr_array(X), y),
        "sparse, 5,000 more columns": (sparse.hstack([sparse.csr_array(X), words], "csr"), y),
        "wide: a tenth of the rows, 5,000 columns": (
            np.hstack([X[::10], rng.normal(size=(len(X[::10]), 4990))]),
            y[::10],
        ),
        "30 classes": (X, 10 * y + np.digitize(X[:, 0], np.linspace(-2, 2, 9))),
        "a class of 2%": (X, (y == 0) & (rows % 16 == 0)),
        "40% wrong labels": (X, np.where(rows % 5 < 2, (y + 1) % 3, y)),
        "every row five times": (X[rows // 5], y[rows // 5]),
    }
    for name, arguments in ways.items():
        yield name, Job(Margin(), arguments, alpha)
    for name in "30 classes", "40% wrong labels":
        yield f"{name}, likelihood", Job(Likelihood(), ways[name], alpha / 8)
    for extreme in 1e-9, 1e3:
        yield f"alpha {extreme:g}", Job(Margin(alpha=extreme), (X, y), extreme)
        yield f"alpha {extreme:g}, likelihood", Job(Likelihood(alpha=extreme), (X, y), extreme)
    yield "Polars", Job(Margin(), (pl.DataFrame(X), y), alpha)


def _seconds(action: Callable[[], Any], repeats: int = 1) -> str:
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return duration((time.perf_counter() - start) / repeats)


def _measure(model: Any, arguments: tuple[Any, ...]) -> list[str]:
    """The times of a fit and of its predictions."""
    X = arguments[0]
    try:
        fit = _seconds(partial(model.fit, *arguments))
    except (ValueError, MemoryError):
        return ["refused", "", ""]
    is_fine = getattr(model, "converged_", True) or getattr(model, "early_stopping", False)
    model.predict(X[:1])
    return [
        fit if is_fine else f"{fit}, unconverged",
        _seconds(partial(model.predict, X)),
        _seconds(partial(model.predict, X[:1]), 20),
    ]


def _cells(job: Job, limit: float, tunes: bool) -> list[str]:
    """Predictions are of the tuned model, if there is one."""

    def limited(model: Any) -> list[str]:
        measure = partial(_measure, model, job.arguments)
        if isinstance(job.arguments[0], pl.DataFrame):  # Polars' threads do not survive a fork.
            return measure()
        return in_child(measure, limit) or [f"over {limit:g} s", "", ""]

    fixed = tuned = ["", "", ""]
    if job.alpha is not None:
        fixed = limited(job.untuned())
    if job.alpha is None or (tunes and job.is_tunable):
        tuned = limited(job.model)
    return [fixed[0], tuned[0], *(tuned if tuned[1] else fixed)[1:]]


def _command_line(X: np.ndarray, y: np.ndarray, limit: float) -> list[str]:
    """Whole processes, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        every, one, model = (Path(folder, name) for name in ("all.csv", "one.csv", "model"))
        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        table.to_csv(every, index=False)
        table[:1].to_csv(one, index=False)
        fit = "fit", every, "--target", "y", "--out"
        run = partial(subprocess.run, check=True, capture_output=True)
        commands = (
            [*fit, model, "--alpha", 1 / len(y)],
            [*fit, Path(folder, "tuned")],
            ["predict", model, every],
            ["predict", model, one],
        )
        lines = ([sys.executable, "-m", "polymargin", *map(str, words)] for words in commands)
        times = (in_child(partial(_seconds, partial(run, line)), limit) for line in lines)
        return [found or f"over {limit:g} s" for found in times]


def _jobs(n_rows: int, names: list[str]) -> Iterator[tuple[str, Job]]:
    X, y, *_ = data.load(f"synthetic {n_rows}×10×3", None).standardised()
    for group in _estimators, _parts, _inputs:
        yield from ((name, job) for name, job in group(X, y) if _is_chosen(name, names))


def _is_chosen(name: str, names: list[str]) -> bool:
    return not names or any(part in name for part in names)


def _warm_up(names: list[str]) -> None:
    """Compile or load every loop before forking. Some serve only from 1,500 rows."""
    for name, job in _jobs(150, names):
        if name != "Polars":
            _measure(job.untuned(), job.arguments)
    X, y, *_ = data.load("synthetic 1600×10×3", None).standardised()
    for model in Margin(), Likelihood(), Margin(kernel="laplacian"):
        _measure(model, (X, y))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the lines that contain one of these")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--limit", type=float, default=15, help="seconds for each fit")
    parser.add_argument("--untuned", action="store_true", help="tune only the plain estimators")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    _warm_up(options.names)
    print("| feature | fit | tuned fit | predict | one row |\n" + "| --- " * 5 + "|")

    def show(name: str, cells: list[str]) -> None:
        print("| " + " | ".join([name, *cells]) + " |", flush=True)

    if _is_chosen("command line", options.names):
        X, y, *_ = data.load(f"synthetic {options.rows}×10×3", None)
        show("command line", _command_line(X, y, options.limit))
    for name, job in _jobs(options.rows, options.names):
        tunes = not options.untuned or name == type(job.model).__name__
        show(name, _cells(job, options.limit, tunes))


if __name__ == "__main__":
    main()
