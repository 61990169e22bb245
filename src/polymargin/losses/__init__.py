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
        _convex_inside(part, part.loss)
    elif type(part) not in NAMES.values():
        _check_laws(part)
    return part


def _check_laws(loss: Loss) -> None:
    grid = np.linspace(-4, 4, 801)
    values, slopes = parts.tabulate(loss, ("value", "slope"), grid)
    if not isinstance(loss, Robust):
        parts.check_shape(loss, grid, values, slopes, is_convex=True)
        return
    name, (weights, _) = type(loss).__name__, parts.tabulate(loss, ("weight", "slope"), grid)
    inner = _convex_inside(loss, loss.convex).value(grid)
    # Each weight must give a line, in the convex loss, that the robust one never passes.
    lines = values[:, None] + weights[:, None] * (inner - inner[:, None])
    if weights.max() > 1 or (values > lines + 1e-9 * (1 + inner + inner[:, None])).any():
        raise ValueError(
            f"{name}.value must be a concave function of its convex loss, and {name}.weight that "
            "function's derivative, from 0 to 1."
        )


def _convex_inside(outer: Robust, loss: Any) -> Loss:
    inner = resolve(loss, f"The loss inside {type(outer).__name__}")
    if isinstance(inner, Robust):
        raise ValueError(f"{type(outer).__name__} takes a convex loss, not {inner!r}.")
    return inner
