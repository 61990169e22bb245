"""What `polymargin fit` says about the model, as text and as JSON."""

import math
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from polymargin.cli.terminal import count
from polymargin.labels import printable
from polymargin.tables import listing

_MOST_CLASSES = 12


def describe(
    model: Any, n_rows: int, labels: Counter[str], out: Path
) -> tuple[str, dict[str, Any]]:
    core = getattr(model, "estimator_", model)
    settings = _settings(core)
    if hasattr(model, "arms_"):  # The rule's own classes are a device, and their accuracy is moot.
        settings.pop("tuning_accuracy", None)
    facts = {
        "model": type(model).__name__,
        "n_rows": n_rows,
        "n_columns": model.n_features_in_,
        "columns": getattr(model, "feature_names_in_", None),
        "arms" if hasattr(model, "arms_") else "classes": dict(sorted(labels.items())) or None,
        **settings,
        "reject_rate": getattr(model, "reject_rate", None),
        "value": asdict(model.value_) if hasattr(model, "value_") else None,
        "saved": str(out),
    }
    facts = {name: _plain(fact) for name, fact in facts.items() if fact is not None}
    text = "\n".join(f"{name:<10} {line}" for name, line in _lines(facts).items() if line)
    if hasattr(core, "summary"):
        table = core.summary()
        facts |= _plain({"terms": table.terms, "effects": table.effects})
        text += f"\n\n{table}"
    return text + (f"\n\n{model.value_}" if hasattr(model, "value_") else ""), facts


def _settings(core: Any) -> dict[str, Any]:
    names = "alpha", "bandwidth", "objective", "duality_gap", "converged", "tuning"
    facts = {name: getattr(core, f"{name}_", None) for name in names}
    if hasattr(core, "kernel_"):
        facts["kernel"] = type(core.kernel_).__name__
        facts["gamma"] = getattr(core.kernel_, "gamma", None)
    if hasattr(core, "support_"):
        facts["n_support"] = len(core.support_)
    if getattr(core, "penalty", "l2") != "l2":
        facts["selected"] = getattr(core, "selected_features_", None)
    if "alpha" in (results := core.tuning_results_):
        facts["n_candidates"] = len(results["alpha"])
    if "accuracy" in results:
        name = "accuracy" if getattr(core, "class_weight", None) is None else "balanced_accuracy"
        facts[f"tuning_{name}"] = results["accuracy"][results["chosen"]][0]
    return facts


def _lines(facts: dict[str, Any]) -> dict[str, str]:
    lines = {"Data": f"{facts['n_rows']} rows, {count(facts['n_columns'], 'column')}"}
    for kind in facts.keys() & {"classes", "arms"}:
        shown = [f"{printable(label)} ({size})" for label, size in facts[kind].items()]
        rest = f" and {len(shown) - _MOST_CLASSES} more" if shown[_MOST_CLASSES:] else ""
        lines[kind.title()] = ", ".join(shown[:_MOST_CLASSES]) + rest
    settings = [facts["model"], *([f"{facts['kernel']} kernel"] if "kernel" in facts else [])]
    settings += [
        f"{name.replace('_', ' ')} {facts[name]:.4g}"
        for name in ("alpha", "gamma", "bandwidth", "reject_rate")
        if isinstance(facts.get(name), int | float)
    ]
    if "n_support" in facts:
        settings.append(count(facts["n_support"], "support row"))
    lines["Model"] = ", ".join(settings)
    if "selected" in facts:
        lines["Selected"] = listing(facts["selected"], 20) or "no column"
    if facts.get("duality_gap") is not None:
        gap = facts["duality_gap"]
        lines["Objective"] = f"{facts['objective']:.6g}, within {gap:.2g} of the optimum"
    if "n_candidates" in facts:
        lines["Tuning"] = count(facts["n_candidates"], "candidate")
        for name in "accuracy", "balanced accuracy":
            if (score := facts.get(f"tuning_{name.replace(' ', '_')}")) is not None:
                lines["Tuning"] += f", the best with a cross-validated {name} of {score:.3f}"
    return lines | {"Saved": facts["saved"]}


def _plain(value: Any) -> Any:
    """As JSON values, of which NaN is none."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
