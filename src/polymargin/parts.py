"""What losses, forms, penalties and kernels share: nested parameters, names and checks."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from polymargin.arrays import Array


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
    unaltered(part, names.values()).check()
    return part


def unaltered(part: AnyPart, built_ins: Collection[Any]) -> AnyPart:
    """Refuse a new formula in a subclass of a built-in part, which the solvers would ignore."""
    own = type(part)
    parent = next((base for base in own.__mro__ if base in built_ins), own)
    if parent is own:
        return part
    formulas = {name for base in own.__mro__ for name in getattr(base, "__abstractmethods__", ())}
    if any(getattr(own, name) is not getattr(parent, name) for name in formulas):
        raise ValueError(
            f"{own.__name__} changes the formula of {parent.__name__}, whose shortcuts would not "
            f"follow. Subclass {own.__mro__[own.__mro__.index(Part) - 1].__name__} instead."
        )
    return part


def tabulate(
    part: Part, methods: tuple[str, str], grid: Array, *arguments: Array
) -> tuple[Array, Array]:
    """Two methods of a user's part on a grid, which they must take element by element."""
    first, second = (np.asarray(getattr(part, name)(grid, *arguments), float) for name in methods)
    names = " and ".join(f"{type(part).__name__}.{name}" for name in methods)
    if first.shape != grid.shape or second.shape != grid.shape:
        raise ValueError(f"{names} must work element by element on arrays.")
    if not (np.isfinite(first).all() and np.isfinite(second).all() and first.min() >= 0):
        raise ValueError(f"{names} must be finite, and the {methods[0]} not negative.")
    return first, second


def check_shape(part: Part, grid: Array, values: Array, slopes: Array, *, is_convex: bool) -> None:
    """A slip in a user's formula would otherwise show only as a wrong or unfinished fit."""
    name, sign = type(part).__name__, 1 if is_convex else -1
    secants, slopes = sign * np.diff(values) / np.diff(grid), sign * slopes
    rounding = 1e-6 * (1 + np.abs(secants))
    if (np.diff(secants) < -rounding[1:]).any():
        raise ValueError(
            f"{name} is not convex."
            if is_convex
            else f"{name} is not concave. If it is convex, set is_convex = True on the class."
        )
    if ((secants < slopes[:-1] - rounding) | (secants > slopes[1:] + rounding)).any():
        raise ValueError(f"{name}.slope is not the derivative of {name}.value.")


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
