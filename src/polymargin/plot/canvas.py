"""Axes to draw on, and labels that stay text."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np


def panels(count: int, ax: Any = None, size: tuple[float, float] = (4.2, 3.2)) -> list[Any]:
    """The given axes, or new ones in a grid."""
    if ax is not None:
        if len(axes := list(np.ravel(ax))) != count:
            raise ValueError(f"This plot has {count} panels, but ax holds {len(axes)}.")
        return axes
    n_columns = min(count, max(3, math.ceil(math.sqrt(count)))) if count != 4 else 2
    n_lines = math.ceil(count / n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_lines), layout="constrained")
    return [figure.add_subplot(n_lines, n_columns, index + 1) for index in range(count)]


def plain(label: Any) -> str:
    """Text from the data, which Matplotlib must not read as a formula or as a hidden entry."""
    text = "(missing)" if label is None else str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def colours(count: int) -> Any:
    if count <= 20:
        return plt.get_cmap("tab10" if count <= 10 else "tab20")(np.arange(count))
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))
