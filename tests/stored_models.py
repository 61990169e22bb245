"""A small fit of each kind, and all that a user can ask of it.

Running this file adds to tests/data the cases that it lacks. It never replaces a stored one.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import polymargin as pm
from polymargin import kernels, penalties
from polymargin.model_file import VERSION

STORED = Path(__file__).parent / "data"
NEW_ROWS = pd.DataFrame(
    {
        "age": [25.0, 47.5, 66.0, 95.0],
        "dose": [0.3, -1.2, 0.8, 2.0],
        "hour": [1.0, 9.5, 17.0, 23.0],
        "site": ["north", "south", "west", "north"],
        "stage": [1, 3, 2, 2],
    }
)


def patients(n=90):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n).round(),
            "dose": rng.normal(size=n),
            "hour": rng.uniform(0, 24, n),
            "site": rng.choice(["north", "south", "west"], n),
            "stage": rng.integers(1, 4, n),
        }
    )
    score = ((X.age - 50) / 20) ** 2 + X.dose + (X.site == "west") + 0.5 * rng.normal(size=n)
    return X, score.to_numpy(), np.array(["low", "mid", "high"])[np.digitize(score, [0.5, 1.7])]


def fit(name):
    X, score, grade = patients()
    soft = pm.LikelihoodClassifier(kernel="linear", alpha=0.01)
    match name:
        case "anova_classifier":
            formula = "age + linear(dose) * site + ordinal(stage) + periodic(hour, 24)"
            return pm.AnovaClassifier(formula, n_basis=5, reference="low").fit(X, grade)
        case "anova_regressor":
            return pm.AnovaRegressor("age * dose + site", n_basis=4).fit(X, score)
        case "anova_exact":
            return pm.AnovaClassifier("age + site", n_basis="all").fit(X[:40], score[:40] > 1)
        case "penalised":
            return soft.set_params(penalty=penalties.GroupLasso(), alpha=0.05).fit(X, grade)
        case "local":
            return pm.LocalClassifier(soft, "age", 60.0).fit(X, grade)
        case "rejecting":
            return pm.RejectingClassifier(soft, 0.2, cv=3).fit(X, grade)
        case "treatment":
            arms, linear = np.arange(len(X)) % 2, pm.KernelRegressor(kernel="linear", alpha=0.1)
            rule = pm.TreatmentRule(alpha=0.01, baseline=linear, propensity_model=soft, cv=2)
            return rule.fit(X, np.array(["drug", "placebo"])[arms], score + arms * X.dose)
        case "inverse":
            t = X.hour.to_numpy() / 24
            return pm.InverseProblem(kernels.Gaussian(30), n_nodes=30).fit(t, t**2 + score / 50)


NAMES = [
    "anova_classifier",
    "anova_regressor",
    "anova_exact",
    "penalised",
    "local",
    "rejecting",
    "treatment",
    "inverse",
]


def answers(model):
    """As plain JSON values."""
    X = NEW_ROWS.hour.to_numpy() / 24 if isinstance(model, pm.InverseProblem) else NEW_ROWS
    methods = "predict", "predict_proba", "margins", "predict_interval", "strength", "solution"
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    if hasattr(model, "summary"):
        found["component"] = model.component("age", X)
        found["importances"] = list(model.importances_.values())
        found["effects"] = model.summary().effects["upper"]
    if hasattr(model, "value"):
        later = model.value(X, ["drug", "placebo"] * 2, [1.0, 0.0, 2.0, 0.5])
        found["value"] = [model.value().gain, later.doubly_robust]
    return {
        name: np.asarray(value[:4] if isinstance(value, tuple) else value).tolist()
        for name, value in found.items()
    }


if __name__ == "__main__":
    for name in NAMES:
        if not (path := STORED / f"format_{VERSION}_{name}.model").exists():
            pm.save(model := fit(name), path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")
