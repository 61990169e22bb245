"""Smoothing-spline ANOVA with its smoothing chosen, beside R's gss and mgcv."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss

from benchmarks.timing import HAS_R, Contest, Entry, timed, timed_in_r
from polymargin import AnovaClassifier

_RESPONSE = 'predict(model, test, type = "response")'


def simulate(n_rows: int, n_columns: int, seed: int) -> pd.DataFrame:
    """Smooth effects of three shapes in turn, every fourth column idle, and one interaction."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    shapes = [
        lambda x: np.sin(np.pi * x) - 2 / np.pi,
        lambda x: (np.exp(2 * x) - 3.2) / 3,
        lambda x: (1e5 * x**11 * (1 - x) ** 6 + 1e3 * x**3 * (1 - x) ** 10) / 2 - 0.3,
        lambda x: 0 * x,
    ]
    logit = sum(shapes[j % 4](x) for j, x in enumerate(X.T)) * (4 / n_columns) ** 0.5
    logit += np.cos(np.pi * X[:, 0]) * np.sin(2 * np.pi * X[:, 1])
    return pd.DataFrame(X).add_prefix("x").assign(y=1 * (rng.random(n_rows) < expit(logit)))


def _contest(
    formula: str, peers: dict[str, tuple[str, str, str]], train: pd.DataFrame, test: pd.DataFrame
) -> Contest:
    def enter(seconds: float, chances: np.ndarray) -> Entry:
        chances = chances / chances.sum(axis=1, keepdims=True) if chances.ndim > 1 else chances
        return Entry(seconds, f"log-loss {log_loss(test.y, chances):.4f}")

    seconds, model = timed(partial(AnovaClassifier(formula).fit, train, train.y))
    entries = {
        name: enter(*timed_in_r(*job, {"train": train, "test": test}))
        for name, job in peers.items()
        if HAS_R
    }
    return Contest("fit", enter(seconds, model.predict_proba(test)), entries)


def _peers(smooths: str, gss: str, names: str) -> dict[str, tuple[str, str, str]]:
    model = f"y ~ {smooths}, family = binomial, data = train"
    jobs = {
        "gss": (
            "gss",
            f'gssanova({gss}, family = "binomial", data = train, seed = 1)',
            "plogis(predict(model, test))",
        ),
        "gam": ("mgcv", f'gam({model}, method = "REML")', _RESPONSE),
        "bam": ("mgcv", f"bam({model}, discrete = TRUE)", _RESPONSE),
        "bam, 2 threads": ("mgcv", f"bam({model}, discrete = TRUE, nthreads = 2)", _RESPONSE),
    }
    return {name: job for name, job in jobs.items() if name[:3] in names}


def contests(folder: Path | None) -> Iterator[tuple[str, Contest]]:
    if folder is not None:
        data = pd.read_csv(folder / "wesdr.csv")
        data["y"] = 1 * (data.progression == "yes")
        peers = _peers(
            "s(dur) + gly + s(bmi) + ti(dur, bmi)", "y ~ dur * bmi, partial = ~gly", "gss gam bam"
        )
        yield "WESDR, 669 rows", _contest("dur * bmi + linear(gly)", peers, data, data)
        data = pd.read_csv(folder / "flchain_10y.csv")
        data = data.assign(k=np.log(data.flc_kappa), l=np.log(data.flc_lambda))
        data["y"] = pd.factorize(data.status_10y, sort=True)[0]
        smooths = "~ s(age, k = 6) + s(k, k = 6) + s(l, k = 6) + ti(k, l, k = 4)"
        model = f"list(y {smooths}, {smooths}, {smooths}), family = multinom(K = 3)"
        fit = f'gam({model}, data = train, optimizer = "efs")'
        yield (
            "flchain, 4 outcomes",
            _contest("age + k * l", {"gam": ("mgcv", fit, _RESPONSE)}, data, data),
        )
    for n_rows, n_columns, names in (
        (10_000, 4, "gss gam bam"),
        (100_000, 4, "bam"),
        (1_000_000, 4, "bam"),
        (5_000, 29, "bam"),
        (100_000, 29, "bam"),
    ):
        columns = [f"x{j}" for j in range(n_columns)]
        formula, smooths = " + ".join([*columns, "x0:x1"]), " + ".join(f"s({x})" for x in columns)
        peers = _peers(f"{smooths} + ti(x0, x1)", f"y ~ {formula}", names)
        train, test = simulate(n_rows, n_columns, 0), simulate(50_000, n_columns, 1)
        yield f"{n_rows:,} rows, {n_columns + 1} terms", _contest(formula, peers, train, test)
