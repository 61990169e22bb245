"""Linear fits and sparse paths, beside scikit-learn, ReHLine, skglm, adelie and glmnet."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from benchmarks import data
from benchmarks.timing import HAS_R, Contest, Entry, timed, timed_in_r, within_limit
from polymargin import LikelihoodClassifier, MarginClassifier, regularization_path

SHAPES = {"tall": (1_000_000, 50), "wide": (200, 50_000), "text": (100_000, 100_000)}


def simulate(shape: str, k: int) -> tuple[Any, np.ndarray]:
    """Standardised columns, a few of which matter. Dense ones correlate; words are Zipf's."""
    (n, p), rng = SHAPES[shape], np.random.default_rng(0)
    if shape == "text":
        chances = 1 / (np.arange(p) + 1000.0)
        words = rng.choice(p, n * 100, p=chances / chances.sum()).astype(np.int32)
        X = sparse.csr_matrix(
            (np.ones(n * 100), words, np.arange(n + 1, dtype=np.int32) * 100), (n, p)
        )
        X.sum_duplicates()
        X, n_true = StandardScaler(with_mean=False).fit_transform(X), 2000
    else:
        X, n_true = (
            StandardScaler().fit_transform(rng.normal(size=(n, p)) + rng.normal(0, 0.5, (n, 1))),
            20,
        )
    coef = rng.normal(size=(n_true, k)) * 3 / np.sqrt(n_true)
    return X, np.argmax(X[:, :n_true] @ coef + rng.gumbel(size=(n, k)), axis=1)


def _sets(folder: Path | None, public: list[str]) -> Iterator[tuple[str, Any, np.ndarray]]:
    for name in public if folder else []:
        if name == "srbct":
            table = pd.read_csv(folder / "srbct.csv.gz").query("split == 'train'")
            X = StandardScaler().fit_transform(
                table.drop(columns=["sample", "split", "tumour"]).to_numpy()
            )
            yield name, np.ascontiguousarray(X), pd.factorize(table.tumour)[0]
        else:
            yield name, *data.load(name, folder).standardised()[:2]
    for shape in SHAPES:
        for k in 2, 20:
            yield f"{shape}, {k} classes", *simulate(shape, k)


def _margins(X: Any, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    margins = X @ np.atleast_2d(coef).T + intercept
    return margins if margins.shape[1] > 1 else np.hstack([0 * margins, margins])


def _deviance(margins: np.ndarray, y: np.ndarray) -> float:
    return np.mean(logsumexp(margins, axis=1) - margins[np.arange(len(y)), y])


def _hinge(margins: np.ndarray, y: np.ndarray) -> float:
    own = margins[np.arange(len(y)), y]
    return np.mean(np.max(margins + (np.arange(margins.shape[1]) != y[:, None]), axis=1) - own)


def _ridge_contest(
    job: str, ours: Any, peers: dict[str, Callable], loss: Callable, X: Any, y: Any
) -> Contest:
    """At C = 1. A peer's tolerance is tightened until its objective is within 1e-4 of ours."""

    def enter(model: Any) -> tuple[float, float]:
        seconds, _ = timed(partial(model.fit, X, y))
        penalty = np.sum(model.coef_**2) / (2 * len(y))
        return seconds, loss(_margins(X, model.coef_, model.intercept_), y) + penalty

    k, entries = y.max() + 1, {}
    alpha = (k / (k - 1) if k > 2 else 1) / len(y)
    seconds, best = enter(ours.set_params(kernel="linear", alpha=alpha, standardize=False))
    for name, peer in peers.items():
        for tol in 1e-4, 1e-6, 1e-8:
            time, objective = within_limit(partial(enter, peer(tol=tol)), seconds)
            if objective is None or objective <= best * (1 + 1e-4) or job == "hinge":
                break
        entries[name] = Entry(
            time, "stopped" if objective is None else f"objective {objective:.5g}"
        )
    return Contest(job, Entry(seconds, f"objective {best:.5g}"), entries)


def fits(folder: Path | None) -> Iterator[tuple[str, Contest]]:
    warnings.filterwarnings("ignore", module="sklearn")
    for name, X, y in _sets(folder, ["satellite", "letter", "spam"]):
        is_small = X.shape[1] * (y.max() + 1) < 600
        solvers = ["lbfgs", "newton-cg"] + ["newton-cholesky"] * bool(is_small)
        peers = {s: partial(LogisticRegression, solver=s, max_iter=10_000) for s in solvers}
        yield name, _ridge_contest("likelihood", LikelihoodClassifier(), peers, _deviance, X, y)
        form = "crammer_singer" if y.max() > 1 else "ovr"
        peers = {"LinearSVC": partial(LinearSVC, loss="hinge", multi_class=form)}
        if y.max() == 1 and not sparse.issparse(X) and find_spec("rehline"):
            from rehline import plq_Ridge_Classifier

            peers["ReHLine"] = partial(plq_Ridge_Classifier, loss={"name": "svm"}, C=1.0)
        yield (
            name,
            _ridge_contest(
                "hinge", MarginClassifier("hinge", "crammer_singer"), peers, _hinge, X, y
            ),
        )


def _adelie(X: Any, y: np.ndarray, lambdas: np.ndarray) -> tuple[float, list]:
    import adelie

    k, p = y.max() + 1, X.shape[1]
    family = adelie.glm.multinomial(np.eye(k)[y]) if k > 2 else adelie.glm.binomial(y * 1.0)
    X = adelie.matrix.sparse(X.tocsc(), n_threads=2) if sparse.issparse(X) else np.asfortranarray(X)
    counts = (1, 2) if len(y) * p < 10**7 else (2,)  # Threads slow it down on small problems.
    # Its multinomial loss is divided by k, and its groups are weighted by the root of k.
    options = {
        "lmda_path": lambdas / (k**1.5 if k > 2 else 1),
        "early_exit": False,
        "progress_bar": False,
    }
    seconds, state = min(
        (timed(partial(adelie.grpnet, X, family, n_threads=n, **options)) for n in counts),
        key=lambda found: found[0],
    )
    return seconds, [state.betas[-1].toarray().reshape(p, -1).T, state.intercepts[-1]]


def _skglm(X: Any, y: np.ndarray, lambdas: np.ndarray) -> tuple[float, list]:
    from skglm import SparseLogisticRegression

    X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)

    def path() -> Any:
        model = SparseLogisticRegression(warm_start=True)
        for alpha in lambdas:
            model.set_params(alpha=alpha, tol=min(1e-4, alpha / 30)).fit(X, y)
        return model

    SparseLogisticRegression(lambdas[1]).fit(X[:100], y[:100])  # It compiles.
    seconds, model = timed(path)
    return seconds, [model.coef_, model.intercept_]


def _glmnet(X: Any, y: np.ndarray, lambdas: np.ndarray) -> tuple[float, list]:
    arrays, shape = {"y": y, "lambdas": lambdas}, f"c({X.shape[0]}, {X.shape[1]})"
    if sparse.issparse(X):
        arrays |= {"x": (X := X.tocsc()).data, "i": X.indices, "p": X.indptr}
        setup = f"X <- sparseMatrix(i = i, p = p, x = x, dims = {shape}, index1 = FALSE)"
    else:
        arrays, setup = arrays | {"X": X.T}, f"dim(X) <- {shape}"
    family = '"multinomial", type.multinomial = "grouped"' if y.max() > 1 else '"binomial"'
    fit = f"glmnet(X, y, {family}, lambda = lambdas, standardize = FALSE)"
    answer = "sapply(c(coef(model, s = min(lambdas))), as.vector)"
    seconds, coef = timed_in_r("glmnet", fit, answer, arrays, setup)
    return seconds, [coef[1:].T, coef[0]]


def _path_contest(X: Any, y: np.ndarray) -> Contest:
    """The lasso for two classes and the group lasso for more, judged at the last of 50 alphas."""
    k = y.max() + 1
    model = LikelihoodClassifier(kernel="linear", penalty="group_lasso", standardize=False)
    seconds, path = timed(partial(regularization_path, model, X, y))
    lambdas = path.alphas * (np.sqrt((k - 1) / k) if k > 2 else 1)

    def enter(seconds: float, last: list | None) -> Entry:
        if last is None:
            return Entry(seconds, "stopped")
        penalty = lambdas[-1] * np.linalg.norm(np.atleast_2d(last[0]), axis=0).sum()
        return Entry(seconds, f"objective {_deviance(_margins(X, *last), y) + penalty:.6g}")

    peers = {"glmnet": HAS_R and _glmnet, "adelie": find_spec("adelie") and _adelie}
    peers["skglm"] = k == 2 and find_spec("skglm") and _skglm
    entries = {
        name: enter(*within_limit(partial(peer, X, y, lambdas), seconds))
        for name, peer in peers.items()
        if peer
    }
    return Contest("path", enter(seconds, [path.coefs[-1], path.intercepts[-1]]), entries)


def paths(folder: Path | None) -> Iterator[tuple[str, Contest]]:
    for name, X, y in _sets(folder, ["srbct", "spam", "dna"]):
        yield name, _path_contest(X, y)
