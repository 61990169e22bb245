"""Axes to draw on, and labels that stay text."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps

from polymargin.labels import printable

_LONGEST_LABEL = 32  # A longer one would squeeze the axes to nothing.


def panels(
    count: int, ax: Any = None, size: tuple[float, float] = (4.2, 3.2), **kind: Any
) -> list[Any]:
    """The given axes, or new ones in a grid."""
    if ax is not None:
        if len(axes := list(np.ravel(ax))) != count:
            raise ValueError(f"This plot has {count} panels, but ax holds {len(axes)}.")
        return axes
    import matplotlib.pyplot as plt  # It chooses a backend, which a report has no use for.

    n_columns = min(count, max(3, math.ceil(math.sqrt(count)))) if count != 4 else 2
    n_lines = math.ceil(count / n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_lines), layout="constrained")
    return [figure.add_subplot(n_lines, n_columns, index + 1, **kind) for index in range(count)]


def plain(label: Any, most: int = _LONGEST_LABEL) -> str:
    """Text from the data, which Matplotlib must not read as a formula or as a hidden entry."""
    text = printable(label, most).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def legend(ax: Any, **style: Any) -> None:
    """A legend beside the axes, in as many columns as keep it within their height."""
    if n_entries := len(ax.get_legend_handles_labels()[0]):
        style = {"ncols": math.ceil(n_entries / 14), "fontsize": "small", "frameon": False} | style
        ax.legend(**{"loc": "upper left", "bbox_to_anchor": (1, 1)} | style)


def colours(count: int) -> Any:
    if count <= 20:
        return colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    return colormaps["turbo"](np.linspace(0, 1, count))
