"""An estimator's parameters as JSON. Only classes named here can come out of a file."""

import inspect
from typing import Any

import numpy as np
from sklearn import model_selection

from polymargin import kernels, losses, metrics, multiclass, penalties, stakes
from polymargin.kernels.dot_product import About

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
_PARTS_OF_THE_FIT = (
    "kernel",
    "kernels",
    "loss",
    "other_loss",
    "multiclass",
    "unpenalized",
    "penalty",
)
_TAGS = {kind: tag for tag, kind in _TYPES.items()}


def encode_all(owner: Any) -> dict[str, Any]:
    """The arguments that `owner` was constructed with."""
    values = getattr(owner, "cvargs", {}) | vars(owner)  # Repeated splitters keep some apart.
    names = inspect.signature(type(owner)).parameters
    return {name: encode(values[name], name) for name in names}


def encode(value: Any, name: str) -> Any:
    """`value` as JSON, or a refusal that names the parameter."""
    value = stakes.as_mapping(value) if name in ("costs", "priors", "factors", "groups") else value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        return [encode(item, name) for item in value]
    if isinstance(value, dict):
        return {"type": "mapping", "items": encode(list(value.items()), name)}
    if type(value) in _TAGS:
        return {"type": _TAGS[type(value)], "parameters": encode_all(value)}
    reset = f"Reset it with set_params({name}=None), which leaves the fit as it is, or use"
    remedy = "Use" if name in _PARTS_OF_THE_FIT else reset
    raise ValueError(f"A model file cannot hold {name}={value!r}. {remedy} pickle.")


def decode_all(encoded: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `encode_all`."""
    return {name: decode(value) for name, value in encoded.items()}


def decode(value: Any) -> Any:
    """The inverse of `encode`; sequences come back as lists."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value["type"] == "mapping":
        return {tuple(k) if isinstance(k, list) else k: v for k, v in decode(value["items"])}
    return _TYPES[value["type"]](**decode_all(value["parameters"]))
