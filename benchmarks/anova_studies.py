"""How well the ANOVA models predict, smooth and cover."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import entr, expit, softmax
from sklearn.metrics import log_loss

from polymargin import AnovaClassifier

_FORMULAS = {
    "wesdr": "dur * bmi + linear(gly)",
    "saheart": None,
    "pima": None,
    "flchain_10y": ".",
}
_VARIANTS = {"REML": {}, "GACV": {"tuning": "gacv"}, "select=True": {"select": True}}


def saved_folds(folder: Path) -> pd.DataFrame:
    """Mean log-loss, beside the saved results of mgcv."""
    saved, lines = pd.read_csv(folder / "reference/cv_by_fold.csv").query("model == 'mgcv'"), {}
    for name, formula in _FORMULAS.items():
        data = pd.read_csv(folder / f"{name}.csv")
        folds, X, y = (
            pd.read_csv(folder / f"reference/folds/{name}.csv").fold,
            data.iloc[:, :-1],
            data.iloc[:, -1],
        )
        X = X.assign(**np.log(X.filter(regex="flc_|creatinine")))
        losses = pd.DataFrame({"mgcv": saved[saved.data == name].set_index("fold").log_loss})
        for fold in losses.index:
            for variant, options in _VARIANTS.items():
                test, model = folds == fold, AnovaClassifier(formula, missing="impute", **options)
                chances = model.fit(X[~test], y[~test]).predict_proba(X[test])
                losses.loc[fold, variant] = log_loss(y[test], chances)
        lines[name] = {**losses.mean(), "paired standard error": (losses.REML - losses.mgcv).sem()}
    return pd.DataFrame(lines).T


def small_samples(_: Path) -> pd.DataFrame:
    """True log-loss over 30 samples, with three uniform columns of which the first matters."""
    designs = {
        "40 rows, 2 sin 7x": (40, lambda x: 2 * np.sin(7 * x)),
        "100 rows, 2 sin 7x": (100, lambda x: 2 * np.sin(7 * x)),
        "100 rows, 12 sin 7x": (100, lambda x: 12 * np.sin(7 * x)),
        "60 rows, 30(x − ½)": (60, lambda x: 30 * (x - 0.5)),
        "60 rows, separated by the sign of sin 7x": (60, lambda x: 100 * np.sign(np.sin(7 * x))),
        "100 rows, no signal": (100, lambda x: 0 * x),
    }
    lines = []
    for name, (n, logit) in designs.items():
        for seed in range(100, 130):
            rng = np.random.default_rng(seed)
            X = rng.random((n + 2000, 3))
            truth = expit(logit(X[:, 0]))
            line, y = (
                {"design": name, "the truth": np.mean(entr(truth) + entr(1 - truth))},
                rng.random(n) < truth[:n],
            )
            for variant, options in _VARIANTS.items():
                f = AnovaClassifier(**options).fit(X[:n], y).decision_function(X[n:])
                line[variant] = np.mean(np.logaddexp(0, f) - truth[n:] * f)
            lines.append(line)
    table = pd.DataFrame(lines).groupby("design", sort=False)
    return table.mean().assign(**{"REML's worst": table.REML.max()})


def coverage(_: Path) -> pd.DataFrame:
    """The share of true values within 95% intervals, over 100 samples."""
    lines = []
    for k, n, seed in ((k, n, seed) for k in (2, 4) for n in (300, 3000) for seed in range(100)):
        rng = np.random.default_rng(1000 + seed)
        X, turn = rng.random((n, 3)), 2 * np.pi * np.arange(k) / k
        logits = np.cos(6 * X[:, :1] + turn) + 2 * (X[:, 1:2] - 0.5) * np.cos(3 * X[:, :1] + turn)
        truth = softmax(logits, axis=1)
        model = AnovaClassifier("x0 * x1 + x2").fit(
            X, (rng.random((n, 1)) > truth.cumsum(axis=1)).sum(axis=1)
        )
        truth = truth[:200, 1] if k == 2 else truth[:200]
        pairs = {
            "probability": (model.predict_interval(X[:200]), truth),
            "risk difference": (
                model.risk_difference(X[:100], X[100:200]),
                truth[100:] - truth[:100],
            ),
        }
        hits = {
            key: np.mean((e.lower <= true) & (true <= e.upper)) for key, (e, true) in pairs.items()
        }
        lines.append({"design": f"{k} classes, {n} rows", **hits})
    return pd.DataFrame(lines).groupby("design", sort=False).mean()


STUDIES = {"anova-folds": saved_folds, "anova-small": small_samples, "anova-coverage": coverage}
