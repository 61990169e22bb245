"""Millions of rows: beside Nystroem's features and SVC, and how time and memory grow."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from benchmarks import data
from benchmarks.timing import Contest, Entry, duration, in_child, within_limit
from polymargin import AnovaClassifier, LikelihoodClassifier, MarginClassifier, kernels

MILLION, N_TEST = 10**6, 50_000


@cache
def simulate(n_rows: int = MILLION) -> data.Split:
    """Five overlapping classes of four clusters each, in 20 standardised columns."""
    X, y, *_ = data.load(f"synthetic {n_rows + N_TEST}×20×5", None).standardised()
    return data.Split(X[N_TEST:], y[N_TEST:], X[:N_TEST], y[:N_TEST])


def measured(action: Callable[[], Any]) -> tuple[float, float, Any]:
    """Seconds, the most resident megabytes that it added, and its result."""
    process, is_done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not is_done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start, result = time.perf_counter(), action()
    is_done.set()
    return time.perf_counter() - start, (max(sizes) - sizes[0]) / 1e6, result


def _enter(model: Any, n_rows: int, split: data.Split) -> tuple[float, str]:
    seconds, size, _ = measured(partial(model.fit, split.X[:n_rows], split.y[:n_rows]))
    return (
        seconds,
        f"accuracy {model.score(split.X_test, split.y_test):.4f}, {size:.0f} MB{_basis(model)}",
    )


def _basis(model: Any) -> str:
    if not hasattr(model, "n_basis_") or not hasattr(model, "dual_coef_"):
        return ""
    return f", {len(model.support_)} {'support rows' if model.n_basis_ == 'all' else 'kept'}"


def _warm_up() -> None:
    X, y, *_ = simulate()
    for model in MarginClassifier(), LikelihoodClassifier():
        model.set_params(alpha=1e-4, n_basis=100).fit(X[:140_000], y[:140_000])
        model.set_params(alpha="auto", n_basis="auto").fit(X[:1500], y[:1500])
    AnovaClassifier().fit(X[:2000, :4], y[:2000] > 1)


def _nystroem(solver: str, split: data.Split, gamma: float) -> tuple[float, str]:
    """In float32, without which the features alone take 16 GB."""
    mapper, X = Nystroem(gamma=gamma, n_components=2000, random_state=0), split.X.astype("f4")
    model = LogisticRegression(C=10, solver=solver, max_iter=10_000)

    def fit() -> None:
        features = np.empty((len(X), 2000), "f4")
        mapper.fit(X)
        for start in range(0, len(X), 20_000):
            features[start : start + 20_000] = mapper.transform(X[start : start + 20_000])
        model.fit(features, split.y)

    seconds, size, _ = measured(fit)
    return seconds, _quality(
        model.decision_function(mapper.transform(split.X_test)), split.y_test, size
    )


def _quality(scores: np.ndarray, y: np.ndarray, size: float) -> str:
    loss = np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
    return f"accuracy {np.mean(scores.argmax(axis=1) == y):.4f}, log-loss {loss:.4f}, {size:.0f} MB"


def thinned(_: Path | None) -> Iterator[tuple[str, Contest]]:
    warnings.filterwarnings("ignore", module="sklearn")
    split, gamma = simulate(), 1 / 40
    _warm_up()

    def ours() -> tuple[float, str]:
        fixed = {
            "kernel": kernels.Gaussian(gamma),
            "alpha": 1.25 / (10 * MILLION),
            "standardize": False,
        }
        model = LikelihoodClassifier(n_basis=2000, **fixed)
        seconds, size, _ = measured(partial(model.fit, split.X, split.y))
        return seconds, _quality(model.decision_function(split.X_test), split.y_test, size)

    entry, peers = Entry(*in_child(ours)), {}
    for solver in "lbfgs", "newton-cg":
        seconds, quality = within_limit(partial(_nystroem, solver, split, gamma), 3 * entry.seconds)
        peers[f"Nystroem, {solver}"] = Entry(seconds, quality or "stopped")
    yield "1,000,000 × 20, 5 classes", Contest("2,000 representers", entry, peers)


def defaults(_: Path | None) -> Iterator[tuple[str, Contest]]:
    split = simulate()
    _warm_up()
    seconds, size, svc = measured(partial(SVC().fit, split.X[:100_000], split.y[:100_000]))
    accuracy = svc.score(split.X_test[:10_000], split.y_test[:10_000])  # It is slow to predict.
    peer = {"SVC on 100,000": Entry(seconds, f"accuracy {accuracy:.4f}, {size:.0f} MB")}
    for model in MarginClassifier(), LikelihoodClassifier():
        ours = Entry(*in_child(partial(_enter, model, MILLION, split)))
        yield "1,000,000 × 20, 5 classes", Contest(type(model).__name__, ours, peer)


def growth() -> None:
    """A table of its own, for there is no peer."""
    _warm_up()
    fixed = {"kernel": kernels.Gaussian(1 / 40), "n_basis": 1000, "alpha": 1e-6}
    models = {
        "`MarginClassifier()`": (MarginClassifier(), 5),
        "`LikelihoodClassifier()`": (LikelihoodClassifier(), 5),
        "likelihood, 1,000 representers": (LikelihoodClassifier(**fixed), 6),
        "linear hinge": (MarginClassifier(kernel="linear", alpha=1e-5), 7),
        "linear likelihood": (LikelihoodClassifier(kernel="linear", alpha=1e-5), 7),
        "ANOVA, 5 smooths, 2 classes": (AnovaClassifier("x0 + x1 + x2 + x3 + x4"), 7),
    }
    print("\n### growth\n\n| model | 10⁴ rows | 10⁵ | 10⁶ | 10⁷ |\n" + "| --- " * 5 + "|")
    for name, (model, most) in models.items():
        cells = []
        for power in range(4, most + 1):
            split = simulate(max(10**power, MILLION))
            if isinstance(model, AnovaClassifier):
                split = split._replace(y=split.y > 1, y_test=split.y_test > 1)
            seconds, quality = in_child(partial(_enter, model, 10**power, split))
            cells.append(f"{duration(seconds)}, {quality}")
        print("| " + " | ".join([name, *cells, *[""] * (7 - most)]) + " |", flush=True)


def _jittered(name: str, folder: Path, n_rows: int) -> data.Split:
    """Rows of a public set, drawn again with noise of 0.3 deviations."""
    (X, y, *_), rng = data.load(name, folder).standardised(), np.random.default_rng(0)
    rows = rng.integers(len(y), size=n_rows + N_TEST)
    X, y = X[rows] + rng.normal(0, 0.3, (len(rows), X.shape[1])), y[rows]
    return data.Split(X[N_TEST:], y[N_TEST:], X[:N_TEST], y[:N_TEST])


def against_exact(folder: Path) -> pd.DataFrame:
    """What thinning loses at about the first size at which the default thins."""
    letter = _jittered("letter", folder, 61_000)
    cases = [
        ("5 classes, likelihood", LikelihoodClassifier(), 61_000, simulate()),
        ("letter with noise, likelihood", LikelihoodClassifier(), 61_000, letter),
        ("5 classes, hinge", MarginClassifier(), 100_000, simulate()),
    ]
    lines = {}
    for name, model, n_rows, (X, y, X_test, y_test) in cases:
        fits = [
            clone(model).set_params(n_basis=size).fit(X[:n_rows], y[:n_rows])
            for size in ("auto", "all")
        ]
        thin, exact = (fit.predict(X_test) == y_test for fit in fits)
        error = np.std(thin * 1.0 - exact) / np.sqrt(N_TEST)
        lines[f"{name}, {n_rows:,} rows"] = {
            "n_basis_": fits[0].n_basis_,
            "thinned": thin.mean(),
            "exact": exact.mean(),
            "paired standard error": error,
        }
    return pd.DataFrame(lines).T
