"""From `fit`'s options to an estimator."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polymargin
from polymargin import kernels, losses, multiclass, penalties
from polymargin.cli import stakes
from polymargin.cli.terminal import UsageError

_KINDS = {
    "margin": ("MarginClassifier", "a margin model"),
    "likelihood": ("LikelihoodClassifier", "a likelihood model"),
    "anova": ("AnovaClassifier", "an ANOVA model"),
    "regression": ("KernelRegressor", "kernel regression"),
    "anova regression": ("AnovaRegressor", "ANOVA regression"),
    "treatment": ("TreatmentRule", "a treatment rule"),
}
_PARTS: dict[str, Any] = {
    "loss": losses,
    "multiclass": multiclass,
    "kernel": kernels,
    "penalty": penalties,
}
# An option applies to the estimators that have its parameter.
_PLAIN = {
    name: name
    for name in (
        *("formula", "select", "alpha", "tuning", "cv", "n_basis", "tol", "max_iter"),
        *("calibrate", "max_memory"),
    )
} | {"seed": "random_state", "jobs": "n_jobs"}
_OTHERS = {name: name for name in _PARTS} | {
    "gamma": "kernel",
    "no_standardize": "standardize",
    "balanced": "class_weight",
    "cost": "costs",
    "prior": "priors",
    "reference": "reference",
}
_ONLY_FOR: dict[str, Collection[str]] = {
    "along": ("margin", "likelihood"),
    "reject": ("margin", "likelihood", "anova"),
    "treatment": ("treatment",),
    "propensity": ("treatment",),
    "weight": _KINDS.keys() - {"treatment"},
    "group": _KINDS.keys() - {"treatment"},
}
_NEEDS = {"bandwidth": "along", "unknown_label": "reject"}


@dataclass(frozen=True)
class Plan:
    """An unfitted `model`, and the estimator at its `core`, which a wrapper may hold."""

    model: Any
    core: Any
    kind: str
    given: Mapping[str, Any]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Plan":
        """`given` has only the options that the user gave."""
        kind = _kind(given)
        core = getattr(polymargin, _KINDS[kind][0])(missing="impute")
        _check(given, kind, core.get_params())
        model = core.set_params(**_parameters(given, kind))
        if "along" in given:
            model = polymargin.LocalClassifier(
                model, given["along"], given.get("bandwidth", "auto")
            )
        if "reject" in given:
            folds = {"cv": given.get("cv"), "random_state": given.get("seed", 0)}
            model = polymargin.RejectingClassifier(
                model, given["reject"], given.get("unknown_label"), **folds
            )
        return cls(model, core, kind, given)

    def learn_classes(self, classes: list[str]) -> None:
        """Set what the user gave by label."""
        costs, priors = (self.given.get(name, []) for name in ("cost", "prior"))
        self.core.set_params(**stakes.parse(costs, priors, classes))
        if "reference" in self.given:
            self.core.set_params(reference=self.given["reference"])


def _kind(given: Mapping[str, Any]) -> str:
    implied = "treatment" if "treatment" in given else "anova" if "formula" in given else "margin"
    kind = given.get("model", implied)
    return "anova regression" if kind == "regression" and "formula" in given else str(kind)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _check(given: Mapping[str, Any], kind: str, parameters: Mapping[str, Any]) -> None:
    lacking = [option for option, name in (_PLAIN | _OTHERS).items() if name not in parameters]
    lacking += [option for option, kinds in _ONLY_FOR.items() if kind not in kinds]
    if refused := [_flag(option) for option in lacking if option in given]:
        verb = "does" if len(refused) == 1 else "do"
        raise UsageError(f"{', '.join(refused)} {verb} not apply to {_KINDS[kind][1]}.")
    for option, needed in _NEEDS.items():
        if option in given and needed not in given:
            raise UsageError(f"{_flag(option)} needs {_flag(needed)}.")
    if kind == "treatment" and "treatment" not in given:
        raise UsageError("A treatment rule needs --treatment, the arm that each row got.")


def _parameters(given: Mapping[str, Any], kind: str) -> dict[str, Any]:
    parameters = {name: given[option] for option, name in _PLAIN.items() if option in given}
    parameters |= {name: _part(name, given[name]) for name in _PARTS if name in given}
    if "no_standardize" in given:
        parameters["standardize"] = False
    if "balanced" in given:
        parameters["class_weight"] = "balanced"
    if "formula" in given:
        left, tilde, right = given["formula"].partition("~")
        if tilde and left.strip(" `") == given.get("target"):
            parameters["formula"] = right.strip()
    if "along" in given and kind == "margin":  # As `LocalClassifier` does by default.
        parameters.setdefault("multiclass", "reinforced")
    if "along" in given or not given.get("penalty", "l2").startswith("l2") or kind == "treatment":
        parameters.setdefault("kernel", "linear")
    if "gamma" in given:
        kernel = kernels.resolve(parameters.get("kernel", "gaussian"))
        if "gamma" not in kernel.get_params():
            raise UsageError(f"--gamma does not apply to the kernel {type(kernel).__name__}.")
        parameters["kernel"] = kernel.set_params(gamma=given["gamma"])
    return parameters


def _part(option: str, text: str) -> Any:
    """A name as it is, and `lum:a=1,c=10` as an object."""
    name, _, settings = text.partition(":")
    name, module = name.strip().replace("-", "_"), _PARTS[option]
    if name not in module.NAMES or name == "precomputed":
        known = ", ".join(name for name in module.NAMES if name != "precomputed")
        raise UsageError(f"--{option} must be one of {known}; got {name!r}.")
    if not settings:
        return name
    part = module.NAMES[name]()
    for setting in settings.split(","):
        key, is_set, value = map(str.strip, setting.partition("="))
        if not is_set or key not in part.get_params():
            known = ", ".join(f"{key}=…" for key in part.get_params()) or "no settings"
            raise UsageError(f"--{option} {name} takes {known}; got {setting!r}.")
        part.set_params(**{key: _value(value)})
    try:
        return module.resolve(part)
    except ValueError as fault:
        raise UsageError(f"--{option} {text}: {fault}") from fault


def _value(text: str) -> Any:
    for parse in int, float, json.loads:
        with suppress(ValueError):
            return parse(text.lower())
    return text
