"""The jobs that polymargin and its peers are timed on."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from benchmarks.data import Split
from benchmarks.timing import Contest, Entry, timed
from polymargin import LikelihoodClassifier, MarginClassifier, kernels

PEERS = {"SVC": SVC}
with suppress(ImportError):  # It exists only for x86.
    from sklearnex.svm import SVC as IntelSVC

    PEERS["intelex"] = IntelSVC


def _accuracy(model: Any, data: Split) -> str:
    return f"accuracy {model.score(data.X_test, data.y_test):.4f}"


def _objective(model: Any, data: Split, C: float, gamma: float) -> str:
    """The binary primal, by one formula for all."""
    coef, vectors = np.ravel(model.dual_coef_), data.X[model.support_]
    batches = np.array_split(data.X, len(data.X) // 1000 + 1)
    h = np.concatenate([rbf_kernel(batch, vectors, gamma=gamma) @ coef for batch in batches])
    hinge = np.maximum(1 - (2 * data.y - 1) * (h + model.intercept_[0]), 0)
    return f"objective {C * hinge.sum() + coef @ h[model.support_] / 2:.2f}"


def _ours(data: Split, C: float, gamma: float, form: str = "auto") -> MarginClassifier:
    kernel, alpha, k = kernels.Gaussian(gamma), 1 / (C * len(data.y)), data.y.max() + 1
    if form in ("weston_watkins", "crammer_singer", "auto") and k > 2:
        alpha *= 2 * k / (k - 1)  # This poses SVC's problem to any two classes on their own.
    return MarginClassifier(multiclass=form, kernel=kernel, alpha=alpha, standardize=False)


def fit(
    data: Split, C: float, gamma: float, forms: tuple[str, ...] = ("auto",)
) -> Iterator[Contest]:
    """One fit at fixed parameters."""
    data = data.standardised()

    def enter(model: Any) -> Entry:
        seconds, _ = timed(partial(model.fit, data.X, data.y))
        is_binary = data.y.max() == 1
        return Entry(
            seconds, _objective(model, data, C, gamma) if is_binary else _accuracy(model, data)
        )

    peers = {name: enter(peer(C=C, gamma=gamma)) for name, peer in PEERS.items()}
    for form in forms:
        yield Contest("fit" if form == "auto" else form, enter(_ours(data, C, gamma, form)), peers)


def predict(data: Split, C: float, gamma: float) -> Iterator[Contest]:
    """Predicting the test rows, and one of them."""
    data = data.standardised()
    models = {name: peer(C=C, gamma=gamma) for name, peer in PEERS.items()}
    models["ours"] = _ours(data, C, gamma)
    quality = {name: _accuracy(model.fit(data.X, data.y), data) for name, model in models.items()}
    for job, X in (f"{len(data.X_test)} rows", data.X_test), ("one row", data.X_test[:1]):
        entries = {
            name: Entry(timed(partial(model.predict, X))[0], quality[name])
            for name, model in models.items()
        }
        yield Contest(job, entries.pop("ours"), entries)


def probabilities(data: Split, C: float, gamma: float) -> Iterator[Contest]:
    """A model with probabilities, at fixed parameters."""
    data = data.standardised()

    def enter(model: Any) -> Entry:
        seconds, _ = timed(partial(model.fit, data.X, data.y))
        loss = log_loss(data.y_test, model.predict_proba(data.X_test), labels=model.classes_)
        return Entry(seconds, f"log-loss {loss:.3f}")

    peers = {
        name: enter(CalibratedClassifierCV(peer(C=C, gamma=gamma), ensemble=False, n_jobs=-1))
        for name, peer in PEERS.items()
    }
    hinge = _ours(data, C, gamma).set_params(calibrate=True)
    soft = LikelihoodClassifier(kernel=hinge.kernel, alpha=1 / (C * len(data.y)), standardize=False)
    yield Contest("likelihood", enter(soft), peers)
    yield Contest("calibrated hinge", enter(hinge), peers)


def _grid_search(peer: Any, data: Split) -> Entry:
    grid = {"C": 10.0 ** np.arange(-1, 4), "gamma": 4.0 ** np.arange(-2, 3) / data.X.shape[1]}
    scaled = data.standardised()
    seconds, search = timed(
        partial(GridSearchCV(peer(), grid, cv=5, n_jobs=-1).fit, scaled.X, data.y)
    )
    return Entry(seconds, _accuracy(search, scaled))


def tune(data: Split) -> Iterator[Contest]:
    """The default fits against a 5 × 5 grid search."""
    peers = {name: _grid_search(peer, data) for name, peer in PEERS.items()}
    for estimator in MarginClassifier, LikelihoodClassifier:
        seconds, model = timed(partial(estimator().fit, data.X, data.y))
        yield Contest(estimator.__name__, Entry(seconds, _accuracy(model, data)), peers)


def _process(*arguments: Any, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    )
    return done.stdout


def command_line(data: Split) -> Iterator[Contest]:
    """`polymargin fit` with no options, as a whole process, against the same grid search."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, model = (Path(folder, name) for name in ("train.csv", "test.csv", "model"))
        pd.DataFrame(data.X).add_prefix("x").assign(y=data.y).to_csv(train, index=False)
        pd.DataFrame(data.X_test).add_prefix("x").to_csv(test, index=False)
        seconds, _ = timed(
            partial(_process, "-m", "polymargin", "fit", train, "--target", "y", "--out", model)
        )
        predictions = np.array(
            _process("-m", "polymargin", "predict", model, test).split()[1:], int
        )
    ours = Entry(seconds, f"accuracy {np.mean(predictions == data.y_test):.4f}")
    yield Contest("polymargin fit", ours, {"SVC": _grid_search(SVC, data)})


def start_up(data: Split) -> Iterator[Contest]:
    """A process that imports, fits and predicts, with an empty compile cache and a full one."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "data.npz"), X=data.X, y=data.y)

        def script(module: str, model: str) -> str:
            imports = f"import numpy; from {module} import {model.split('(')[0]}"
            work = f"{model}.fit(d['X'], d['y']).predict(d['X'])"
            return f"{imports}; d = numpy.load({str(path)!r}); {work}"

        peers = {
            "SVC": Entry(timed(partial(_process, "-c", script("sklearn.svm", "SVC()")))[0], "")
        }
        for job, model in (
            ("one fit", "MarginClassifier(alpha=1e-3)"),
            ("tuned", "MarginClassifier()"),
        ):
            cache = str(Path(folder, job))
            run = partial(_process, "-c", script("polymargin", model), NUMBA_CACHE_DIR=cache)
            start = time.perf_counter()
            run()
            yield Contest(
                f"{job}, first process ever", Entry(time.perf_counter() - start, ""), peers
            )
            yield Contest(f"{job}, later process", Entry(timed(run)[0], ""), peers)
