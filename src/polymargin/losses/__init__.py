"""Losses: functions of a margin, which never see the data."""

from typing import Any

import numpy as np

from polymargin import parts
from polymargin.losses.convex import (
    DWD,
    LUM,
    Exponential,
    Hinge,
    Hybrid,
    LeastSquares,
    Logistic,
    Loss,
    Perceptron,
    PowerHinge,
    SquaredHinge,
)
from polymargin.losses.robust import Adaptive, Bounded, Robust, Truncated

__all__ = [
    "DWD",
    "LUM",
    "Adaptive",
    "Bounded",
    "Exponential",
    "Hinge",
    "Hybrid",
    "LeastSquares",
    "Logistic",
    "Loss",
    "Perceptron",
    "PowerHinge",
    "Robust",
    "SquaredHinge",
    "Truncated",
]

NAMES: dict[str, type[Loss]] = {
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
    "power_hinge": PowerHinge,
    "least_squares": LeastSquares,
    "logistic": Logistic,
    "exponential": Exponential,
    "lum": LUM,
    "dwd": DWD,
    "hybrid": Hybrid,
    "perceptron": Perceptron,
    "truncated_hinge": Truncated,
    "bounded": Bounded,
    "adaptive_hinge": Adaptive,
}


def resolve(loss: Any, parameter: str = "loss") -> Loss:
    """The loss that a name or an object stands for."""
    part = parts.resolve(parameter, loss, Loss, NAMES)  # type: ignore[type-abstract]
    if isinstance(part, Truncated | Adaptive):
        inner = resolve(part.loss, f"The loss inside {type(part).__name__}")
        if isinstance(inner, Robust):
            raise ValueError(f"{type(part).__name__} takes a convex loss, not {inner!r}.")
    elif type(part) not in NAMES.values():
        _check_laws(part)
    return part


def _check_laws(loss: Loss) -> None:
    """A slip in a user's loss would otherwise show only as a fit that does not converge."""
    grid, name = np.linspace(-4, 4, 801), type(loss).__name__
    values, slopes = (np.asarray(method(grid), float) for method in (loss.value, loss.slope))
    if values.shape != grid.shape or slopes.shape != grid.shape:
        raise ValueError(f"{name}.value and {name}.slope must work element by element on arrays.")
    if not (np.isfinite(values).all() and np.isfinite(slopes).all() and values.min() >= 0):
        raise ValueError(f"{name} must be finite and not negative.")
    secants = np.diff(values) / np.diff(grid)
    rounding = 1e-6 * (1 + np.abs(secants))
    if (np.diff(secants) < -rounding[1:]).any():
        raise ValueError(f"{name} is not convex.")
    if ((secants < slopes[:-1] - rounding) | (secants > slopes[1:] + rounding)).any():
        raise ValueError(f"{name}.slope is not the derivative of {name}.value.")
