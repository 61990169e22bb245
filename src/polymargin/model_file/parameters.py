"""An estimator's parameters as JSON. Only classes named here can come out of a file."""

import datetime
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import model_selection

from polymargin import kernels, losses, metrics, multiclass, penalties, stakes
from polymargin.estimators.anova import AnovaClassifier, AnovaRegressor
from polymargin.estimators.inverse import InverseProblem
from polymargin.estimators.likelihood import LikelihoodClassifier
from polymargin.estimators.local import LocalClassifier
from polymargin.estimators.margin import MarginClassifier
from polymargin.estimators.regressor import KernelRegressor
from polymargin.estimators.rejecting import RejectingClassifier
from polymargin.estimators.treatment import TreatmentRule
from polymargin.kernels.dot_product import About

ESTIMATORS: dict[str, Any] = {
    "AnovaClassifier": AnovaClassifier,
    "AnovaRegressor": AnovaRegressor,
    "InverseProblem": InverseProblem,
    "KernelRegressor": KernelRegressor,
    "LikelihoodClassifier": LikelihoodClassifier,
    "LocalClassifier": LocalClassifier,
    "MarginClassifier": MarginClassifier,
    "RejectingClassifier": RejectingClassifier,
    "TreatmentRule": TreatmentRule,
}
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)
_TYPES: dict[str, type] = {
    **{f"estimator/{name}": kind for name, kind in ESTIMATORS.items()},
    **{f"loss/{name}": kind for name, kind in losses.NAMES.items()},
    **{f"penalty/{name}": kind for name, kind in penalties.NAMES.items() if isinstance(kind, type)},
    "scorer/cost": metrics.CostScorer,
    "form/absolute": multiclass.Absolute,
    "form/pairwise": multiclass.Pairwise,
    "form/relative": multiclass.Relative,
    "kernel/gaussian": kernels.Gaussian,
    "kernel/laplacian": kernels.Laplacian,
    "kernel/matern": kernels.Matern,
    "kernel/linear": kernels.Linear,
    "kernel/polynomial": kernels.Polynomial,
    "kernel/cubic_spline": kernels.CubicSpline,
    "kernel/periodic_spline": kernels.PeriodicSpline,
    "kernel/nominal": kernels.Nominal,
    "kernel/ordinal": kernels.Ordinal,
    "kernel/sum": kernels.Sum,
    "kernel/product": kernels.Product,
    "kernel/scaled": kernels.Scaled,
    "kernel/on": kernels.On,
    "kernel/about": About,
    "kernel/precomputed": kernels.Precomputed,
    **{f"splitter/{name}": getattr(model_selection, name) for name in _SPLITTERS},
}
_TAGS = {kind: tag for tag, kind in _TYPES.items()}
# A datetime is also a date, so it comes first.
_TIMES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date}
_KEYED = "costs", "priors", "factors", "groups"
_OUTSIDE_THE_FIT = "cv", "scoring", "operator"


def encode_all(owner: Any, within: str) -> dict[str, Any]:
    """The arguments that `owner`, which is the parameter `within`, was constructed with."""
    values = getattr(owner, "cvargs", {}) | vars(owner)  # Repeated splitters keep some apart.
    names = inspect.signature(type(owner)).parameters
    return {name: encode(values[name], f"{within}__{name}".lstrip("_")) for name in names}


def encode(value: Any, name: str) -> Any:
    """`value` as JSON, or a refusal that names the parameter."""
    value = stakes.as_mapping(value) if name.rpartition("__")[2] in _KEYED else value
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range):
        return [encode(item, name) for item in value]
    if type(value) in _TAGS:
        return {"type": _TAGS[type(value)], "parameters": encode_all(value, name)}
    for tag, kind in _TIMES.items():
        if isinstance(value, kind):
            return {"type": tag, "text": value.isoformat()}
    tag, items = _collection(value, name)
    return {"type": tag, "items": encode(items, name)}


def _collection(value: Any, name: str) -> tuple[str, Any]:
    if isinstance(value, tuple | bytes):
        return "tuple" if isinstance(value, tuple) else "bytes", list(value)
    if isinstance(value, Mapping):
        return "mapping", [list(pair) for pair in value.items()]
    if isinstance(value, np.random.RandomState):
        return "random_state", list(value.get_state())
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return "objects" if array.dtype == object else "array", array.tolist()
    raise refusal(value, name)


def refusal(value: Any, name: str) -> ValueError:
    reset = f"Reset it with set_params({name}=None), which leaves the fit as it is, or use"
    remedy = reset if name in _OUTSIDE_THE_FIT else "Use"
    return ValueError(f"A model file cannot hold {name}={value!r}. {remedy} pickle.")


def decode_all(encoded: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `encode_all`."""
    return {name: decode(value) for name, value in encoded.items()}


def decode(value: Any) -> Any:
    """The inverse of `encode`; a range comes back as a list."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return _COLLECTIONS[value["type"]](decode(list(value["items"])))
    if "text" in value:
        return _TIMES[value["type"]].fromisoformat(value["text"])
    return _TYPES[value["type"]](**decode_all(value["parameters"]))


def _random_state(state: list[Any]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):  # NumPy trusts this position among the keys.
        raise ValueError("random_state is out of range")
    generator = np.random.RandomState()
    generator.set_state(tuple(state))
    return generator


_COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "bytes": bytes,
    "mapping": lambda pairs: {tuple(k) if isinstance(k, list) else k: v for k, v in pairs},
    "random_state": _random_state,
    "array": np.array,
    "objects": lambda items: np.array(items, dtype=object),
}
