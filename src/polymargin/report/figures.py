"""The page's drawings, as SVG images that carry their own data."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from polymargin.arrays import Array
from polymargin.plot import ComponentDisplay, TuningDisplay
from polymargin.plot.anova import panels_of
from polymargin.plot.canvas import plain
from polymargin.report.classification import Calibration
from polymargin.report.intervals import LEVEL

# Text is left to the browser, whose fonts cover every script. The salt makes pages repeatable.
_STYLE = {
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "polymargin",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
}
_MOST_DOTS, _MOST_VECTOR_DOTS = 1500, 250


def image(draw: Callable[[Any], object], size: tuple[float, float] = (4.6, 3.4)) -> str:
    """The address of what `draw` puts on new axes. No browser runs a script in an image."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure, svg = Figure(size, layout="constrained"), io.BytesIO()
        draw(ax := figure.add_subplot())
        # As vectors, surfaces and crowds of dots would take megabytes.
        for part in [*ax.collections, *ax.lines]:
            is_crowd = isinstance(part, Line2D) and np.size(part.get_xdata()) > _MOST_VECTOR_DOTS
            part.set_rasterized(is_crowd or isinstance(part, QuadMesh))
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    drawing = svg.getvalue()
    drawing = drawing[drawing.index(b"<svg") :]
    return "data:image/svg+xml;base64," + base64.b64encode(drawing).decode()


def calibration(found: Calibration) -> str:
    def draw(ax: Any) -> None:
        lines = [
            (b.predicted, b.observed.value, b.observed.lower, b.observed.upper) for b in found.bins
        ]
        stated, value, lower, upper = np.transpose(lines)
        top = min(1.15 * max(stated.max(), value.max()), 1) if stated.max() else 1
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
        ax.errorbar(stated, value, np.abs([value - lower, upper - value]), fmt="none", linewidth=1)
        sizes = np.array([own.n_rows for own in found.bins])
        ax.scatter(stated, value, 10 + 60 * sizes / sizes.max(), "C0", clip_on=False)
        subject = "its likeliest class" if found.label is None else f"'{plain(found.label, 20)}'"
        ax.set(xlabel=f"chance that it gave to {subject}", ylabel="how often that was so")
        ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.2 else None))

    return image(draw)


def agreement(y: Array, predicted: Array) -> str:
    def draw(ax: Any) -> None:
        shown = np.random.default_rng(0).permutation(len(y))[:_MOST_DOTS]
        ax.plot(predicted[shown], y[shown], ".", alpha=0.5, markeredgewidth=0)
        ax.axline((y.mean(), y.mean()), slope=1, color="0.4", linestyle="--", linewidth=1)
        ax.set(xlabel="predicted", ylabel="true")

    return image(draw)


def tuning(results: dict[str, Array]) -> str | None:
    display = TuningDisplay(results)
    return None if display.setting is None else image(display.plot, (5.2, 3.4))


def component(model: Any, term: str) -> list[str]:
    """One image for each panel, so that they can flow down a narrow page."""
    panels, quantity = panels_of(model, term, LEVEL, None)
    alone = (ComponentDisplay([panel], quantity) for panel in panels)
    return [image(one.plot, (4.2, 3.1)) for one in alone]
