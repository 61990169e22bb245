"""Checks of parameters, made before any long work."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from polymargin import parts
from polymargin.arrays import Array


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_splitter(value: Any) -> bool:
    return not isinstance(value, str) and (hasattr(value, "split") or hasattr(value, "__iter__"))


def is_count(value: Any) -> bool:
    return _is_integer(value) and value > 0


def _is_size(value: Any) -> bool:
    if isinstance(value, str):
        return value in ("auto", "all")
    return is_count(value) or (np.ndim(value) == 1 and len(value) > 0 and all(map(is_count, value)))


def one_of(*names: str) -> tuple[str, Callable[[Any], bool]]:
    *others, last = map(repr, names)
    expected = f"{', '.join(others)} or {last}" if others else last
    return expected, lambda value: isinstance(value, str) and value in names


POSITIVE_OR_AUTO = "'auto' or a positive number", lambda v: parts.is_auto(v) or parts.is_positive(v)
BOOLEAN = "True or False", _is_boolean
_RULES = {
    "unpenalized": (
        "None, 'linear', a list of columns or a function",
        lambda v: v is None or callable(v) or (v == "linear" if isinstance(v, str) else np.ndim(v)),
    ),
    "n_basis": ("'auto', 'all', a positive integer or a list of them", _is_size),
    "basis_selection": one_of("auto", "cluster", "random", "greedy"),
    "tuning": one_of("auto", "cv", "one_se", "alo", "gcv", "gacv", "rangcv", "rangacv", "xi_alpha"),
    "scoring": (
        "None, a scorer's name or a scorer",
        lambda v: isinstance(v, str | None) or callable(v),
    ),
    "early_stopping": BOOLEAN,
    "alpha": POSITIVE_OR_AUTO,
    "cv": (
        "None, a number of folds above 1, or a splitter",
        lambda v: v is None or (_is_integer(v) and v > 1) or _is_splitter(v),
    ),
    "calibrate": ("'auto', True or False", lambda v: parts.is_auto(v) or _is_boolean(v)),
    "standardize": BOOLEAN,
    "missing": one_of("error", "impute"),
    "class_weight": (
        "None, 'balanced' or a dict",
        lambda v: v is None or isinstance(v, dict) or (isinstance(v, str) and v == "balanced"),
    ),
    "tol": (
        "'auto' or a number between 0 and 1",
        lambda v: parts.is_auto(v) or (parts.is_positive(v) and v < 1),
    ),
    "max_iter": ("a positive integer", is_count),
    "n_jobs": (
        "None or an integer other than 0",
        lambda v: v is None or (_is_integer(v) and v != 0),
    ),
    "random_state": (
        "None, an integer from 0 to 2³² − 1, or a RandomState",
        lambda v: (
            v is None or isinstance(v, np.random.RandomState) or (_is_integer(v) and 0 <= v < 2**32)
        ),
    ),
    "verbose": ("True or False", lambda v: _is_boolean(v) or _is_integer(v)),
}


def check_parameters(parameters: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> None:
    """Refuse a parameter whose value has no meaning, by the shared rules or the estimator's own."""
    for name, (expected, is_valid) in {**_RULES, **(own or {})}.items():
        if name in parameters and not is_valid(parameters[name]):
            raise ValueError(f"{name} must be {expected}; got {parameters[name]!r}.")


def tolerance(tol: Any) -> float:
    return 1e-4 if parts.is_auto(tol) else float(tol)


def seed(random_state: Any) -> int:
    is_given = parts.is_number(random_state)
    return int(random_state if is_given else check_random_state(random_state).randint(2**31))


def check_length(name: str, values: Array, n_rows: int) -> None:
    """Refuse anything but one value for each row."""
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows} rows of X; "
            f"its shape is {values.shape}."
        )
