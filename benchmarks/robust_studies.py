"""Robust losses, treatment rules and local rules."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import data
from polymargin import LocalClassifier, MarginClassifier, TreatmentRule, datasets, losses


def _fits(X, y, X_test, y_test) -> dict[str, float]:
    line = {}
    for name, loss in (
        ("plain", "hinge"),
        ("adaptive", "adaptive_hinge"),
        ("truncated", "truncated_hinge"),
    ):
        start = time.perf_counter()
        model = MarginClassifier(loss, missing="impute").fit(X, y)
        line[f"{name}, seconds"] = time.perf_counter() - start
        line[name] = model.score(X_test, y_test)
    return line


def wrong_labels(folder: Path) -> pd.DataFrame:
    """Accuracy on clean labels, after training with a share moved to another class at random."""
    lines, split = [], data.load("dna", folder)
    saved = pd.read_csv(folder / "reference/dna_noisy_labels.csv")
    _fits(*split)  # This compiles.
    lines.append({"data": "dna", "wrong": 0.0, **_fits(*split)})
    for draw in range(3):
        y = pd.factorize(saved[f"noise20_{draw}"], sort=True)[0]
        lines.append({"data": "dna", "wrong": 0.2, **_fits(split.X, y, *split[2:])})
    for name in "vehicle", "pima", "penguins", "spam", "satellite":
        table = pd.read_csv(next(folder.glob(f"{name}.csv*"))).drop(
            columns="split", errors="ignore"
        )
        X, labels = table.iloc[:, :-1], pd.factorize(table.iloc[:, -1])[0]
        for seed, share in ((seed, share) for share in (0.0, 0.2) for seed in range(5)):
            sizes = {
                "train_size": min(len(X) * 2 // 3, 1000),
                "stratify": labels,
                "random_state": seed,
            }
            train, test, y, y_test = train_test_split(X, labels, **sizes)
            rng, k = np.random.default_rng(seed), labels.max() + 1
            y = (y + (rng.random(len(y)) < share) * rng.integers(1, k, len(y))) % k
            lines.append({"data": name, "wrong": share, **_fits(train, y, test, y_test)})
    table = pd.DataFrame(lines).groupby(["wrong", "data"]).mean()
    for share in 0.0, 0.2:
        table.loc[(share, "mean"), :] = table.loc[share].mean()
    plain = table.pop("plain, seconds")
    for name in "adaptive", "truncated":
        table[f"{name}, time over plain"] = table.pop(f"{name}, seconds") / plain
    table = table.sort_index(level=0, sort_remaining=False)
    return table.set_axis([f"{name}, {share:.0%} wrong" for share, name in table.index])


def outliers(_: Path) -> pd.DataFrame:
    """Test error on the three-class circle, 150 rows, linear, alpha 0.05, over 50 samples."""
    lines, test = [], datasets.make_circle(20_000, random_state=999)
    variants = {"plain": "hinge", "one step": losses.Adaptive(), "truncated": "truncated_hinge"}
    for seed, share in ((seed, share) for share in (0.15, 0.0) for seed in range(50)):
        X, y = datasets.make_circle(150, random_state=seed)
        far = slice(round(150 * share))
        X[far], y[far] = 3 * X[far], (y[far] + 1) % 3  # Far out, on another class's side.
        for form in "reinforced", "crammer_singer":
            options = {"kernel": "linear", "alpha": 0.05, "standardize": False}
            fits = {
                name: MarginClassifier(loss, form, **options).fit(X, y)
                for name, loss in variants.items()
            }
            errors = {name: 1 - fit.score(*test) for name, fit in fits.items()}
            lines.append({"design": f"{form}, {share:.0%} outliers", **errors})
    return pd.DataFrame(lines).groupby("design", sort=False).mean()


def trials(_: Path) -> pd.DataFrame:
    """The share of the possible gain that a rule wins, and how often its interval covers."""
    lines = []
    for k, n, n_samples, options in (
        (3, 300, 20, {}),
        (3, 3000, 10, {}),
        (4, 1000, 20, {"tail": 2.5}),
        (4, 1000, 20, {"confounding": 0.7}),
    ):
        new = datasets.make_trial(100_000, k, random_state=999)
        best, single = new.expected.max(axis=1).mean(), new.expected.mean(axis=0).max()
        for seed in range(n_samples):
            trial = datasets.make_trial(n, k, random_state=seed, **options)
            rule = TreatmentRule().fit(*trial[:3], None if "confounding" in options else 1 / k)
            truth, found = (
                new.expected[np.arange(100_000), rule.predict(new.X)].mean(),
                rule.value_.doubly_robust,
            )
            design = ", ".join(
                [f"{k} arms", f"{n} rows", *(f"{a}={b}" for a, b in options.items())]
            )
            line = {
                "gain won": (truth - single) / (best - single),
                "covered": found.lower < truth < found.upper,
            }
            lines.append({"design": design, "samples": n_samples, **line})
    return pd.DataFrame(lines).groupby("design", sort=False).mean()


def actg175(folder: Path) -> pd.DataFrame:
    """The cross-fitted change in CD4 count."""
    table, lines = pd.read_csv(folder / "actg175.csv"), {}
    X = table["age wtkg karnof cd40 cd80 hemo homo drugs race gender str2 symptom".split()]  # noqa: SIM905
    for loss in "logistic", "bounded":
        value = TreatmentRule(loss).fit(X, table.arm, table.cd4_change, 0.25).value_
        numbers = value.ipw.value, *value.doubly_robust[:2], *value.gain[:2]
        lines[loss] = dict(
            zip(["IPW", "doubly robust", "its se", "gain", "the gain's se"], numbers, strict=True)
        )
    return pd.DataFrame(lines).T


def rotating(_: Path) -> pd.DataFrame:
    """Test error on the circle that turns by πt, over 10 samples of 300 rows."""
    test, pooled = (
        datasets.make_circle(20_000, turn=np.pi, random_state=999),
        MarginClassifier(multiclass="reinforced", kernel="linear"),
    )
    models = {
        "pooled": pooled,
        "bandwidth 0.15": LocalClassifier(bandwidth=0.15),
        "tuned": LocalClassifier(),
    }
    samples = [datasets.make_circle(300, turn=np.pi, random_state=seed) for seed in range(10)]
    errors = {
        name: np.mean([1 - model.fit(*rows).score(*test) for rows in samples])
        for name, model in models.items()
    }
    return pd.DataFrame([errors], index=["error"])


STUDIES = {
    "wrong-labels": wrong_labels,
    "outliers": outliers,
    "trials": trials,
    "actg175": actg175,
    "rotating": rotating,
}
