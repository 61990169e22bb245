"""What losses, forms and kernels share: nested parameters, and names that stand for them."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator


class Part(BaseEstimator):
    """One symbol of the objective. Its parameters nest, as in `kernel__gamma`."""

    def check(self) -> None:
        """Raise `ValueError` if a parameter is out of range."""

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Part) and type(other) is type(self)):
            return False
        mine, theirs = (part.get_params(deep=False).values() for part in (self, other))
        pairs = (
            (np.array(a, object), np.array(b, object)) for a, b in zip(mine, theirs, strict=True)
        )
        return all(np.array_equal(a, b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash(type(self))


AnyPart = TypeVar("AnyPart", bound=Part)


def resolve(
    parameter: str, value: Any, kind: type[AnyPart], names: Mapping[str, Callable[[], AnyPart]]
) -> AnyPart:
    """The checked part that `value`, a name or a part, stands for."""
    part = names[value]() if isinstance(value, str) and value in names else value
    if not isinstance(part, kind):
        choices = ", ".join(map(repr, names))
        raise ValueError(
            f"{parameter} must be one of {choices} or an object from {kind.__module__}; "
            f"got {value!r}."
        )
    part.check()
    return part


def is_number(value: Any) -> bool:
    """Whether `value` is a finite real number, and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_positive(value: Any) -> bool:
    """Whether `value` is a finite number above zero."""
    return is_number(value) and bool(value > 0)


def is_auto(value: Any) -> bool:
    """Whether `value` asks for the automatic choice."""
    return isinstance(value, str) and value == "auto"


def check_number(parameter: str, value: Any, least: float = -math.inf) -> None:
    """Refuse anything but finite numbers from `least` up."""
    if not (is_number(value) and value >= least):
        limit = f" of at least {least:g}" if math.isfinite(least) else ""
        raise ValueError(f"{parameter} must be a number{limit}; got {value!r}.")


def check_positive(parameter: str, value: Any) -> None:
    """Refuse anything but positive numbers."""
    if not is_positive(value):
        raise ValueError(f"{parameter} must be a positive number; got {value!r}.")


def check_positive_or_auto(parameter: str, value: Any) -> None:
    """Refuse anything but "auto" and positive numbers."""
    if not (is_auto(value) or is_positive(value)):
        raise ValueError(f"{parameter} must be 'auto' or a positive number; got {value!r}.")
