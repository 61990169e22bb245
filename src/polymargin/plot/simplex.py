"""The simplex that codes the classes, and where a classifier puts rows among its vertices."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
from matplotlib.patches import Arc, Wedge
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

from polymargin import tables
from polymargin.arrays import Array
from polymargin.estimators import truth
from polymargin.plot import canvas
from polymargin.risks.base import simplex

_MOST_DOTS = 3000


class SimplexDisplay:
    """The vertices W of two, three or four classes, and the region in which each is predicted.

    A row goes to the class whose vertex makes the least angle with f(x). Attributes are those
    given, `vertices` and, once drawn, `ax_` and `figure_`. Four classes need 3D axes.
    """

    def __init__(
        self, classes: Sequence[Any], points: Array | None = None, codes: Array | None = None
    ) -> None:
        """`points` are values of f, and `codes` their positions in `classes`."""
        if not 2 <= len(classes) <= 4:
            raise ValueError(f"The simplex can be drawn for 2 to 4 classes, not {len(classes)}.")
        self.classes, self.points, self.codes = list(classes), points, codes
        # With two classes f is positive for the second.
        self.vertices = simplex(len(classes)) * (-1 if len(classes) == 2 else 1)

    @classmethod
    def from_classes(
        cls, classes: int | Sequence[Any] = 3, *, point: Any = None, ax: Any = None
    ) -> Self:
        """`classes` is their number or their labels. `point` is an f whose angles to show."""
        labels = range(1, classes + 1) if isinstance(classes, int | np.integer) else classes
        return cls(labels).plot(ax, point=point)

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any = None, *, ax: Any = None) -> Self:
        """Rows are coloured by y, or else by their largest margin.

        The regions are those of the margins. Calibration and costs can move a prediction from them.
        """
        tables.refuse_lazy(X)
        margins, classes = estimator.margins(X), estimator.classes_.tolist()
        if not np.isfinite(margins).all():
            raise ValueError("A class had no weight in the fit, and so has no vertex.")
        display, k = cls(classes), len(classes)
        display.points = (k - 1) / k * margins @ display.vertices
        display.codes = margins.argmax(axis=1)
        if y is not None:
            display.codes = np.minimum(
                truth.positions(estimator.classes_, y, np.ones(len(margins)))[1], k
            )
        return display.plot(ax)

    def plot(self, ax: Any = None, *, point: Any = None) -> Self:
        k = len(self.classes)
        kind = {"projection": "3d"} if k == 4 else {}
        (self.ax_,) = canvas.panels(1, ax, (6.4, 2.2 if k == 2 else 4.8), **kind)
        if (self.ax_.name == "3d") != (k == 4):
            raise ValueError("Four classes, and only four, need axes with projection='3d'.")
        if point is not None and np.size(point) != k - 1:
            raise ValueError(f"point must have {k - 1} coordinates, one fewer than the classes.")
        self.figure_, colours = self.ax_.figure, canvas.colours(k)
        drawn = [np.ravel(a) for a in (1.0, point, self.points) if a is not None]
        reach = 1.25 * float(np.abs(np.concatenate(drawn)).max())
        self._regions(reach, colours)
        if self.points is not None and self.codes is not None:
            step = len(self.points) // _MOST_DOTS + 1
            dots = self._placed(self.points[::step])
            if k == 2:  # On one line they would hide each other.
                dots[:, 1] = reach / 5 * np.random.default_rng(0).uniform(-1, 1, len(dots))
            shades = np.vstack([colours, (0.4, 0.4, 0.4, 1)])[self.codes[::step]]
            self.ax_.scatter(*dots.T, c=shades, s=12, alpha=0.7, linewidths=0)
        self._vertices(colours, None if point is None else np.ravel(point).astype(float))
        limits = dict.fromkeys(("xlim", "ylim", "zlim")[: max(k - 1, 2)], (-reach, reach))
        self.ax_.set(
            **limits, **{f"{a}label": f"$f_{i + 1}$" for i, a in enumerate("xyz"[: k - 1])}
        )
        if k == 2:
            self.ax_.set(ylim=(-reach / 4, reach / 4), yticks=[])
        self.ax_.set_aspect("equal")
        canvas.legend(self.ax_, bbox_to_anchor=(1.1 if k == 4 else 1, 1))
        return self

    def _placed(self, points: Array) -> Array:
        """A line is drawn across a plane."""
        return np.column_stack([points, 0 * points]) if len(self.classes) == 2 else points

    def _regions(self, reach: float, colours: Any) -> None:
        vertices, k = self._placed(self.vertices), len(self.classes)
        if k < 4:
            for direction, colour in zip(_directions(vertices), colours, strict=True):
                sides = direction - 180 / k, direction + 180 / k
                self.ax_.add_artist(
                    Wedge((0, 0), 2 * reach, *sides, color=colour, alpha=0.12, lw=0)
                )
        for pair in combinations(range(k), 2):
            self.ax_.plot(*vertices[list(pair)].T, color="0.6", linewidth=0.6, linestyle=":")
            if k == 4:  # Two classes tie on the cone between the others' opposites.
                corners = np.vstack([np.zeros(3), -reach / 1.25 * np.delete(vertices, pair, 0)])
                self.ax_.add_collection3d(Poly3DCollection([corners], color="0.5", alpha=0.1))

    def _vertices(self, colours: Any, point: Array | None) -> None:
        vertices = self._placed(self.vertices)
        labels = [canvas.plain(label) for label in self.classes]
        if point is not None:
            angles = self.angles(point)
            labels = [f"{label}: {a:.0f}°" for label, a in zip(labels, angles, strict=True)]
        for vertex, label, colour in zip(vertices, labels, colours, strict=True):
            style = {"marker": "o", "markevery": [1], "markeredgecolor": "k", "linewidth": 2}
            self.ax_.plot(*np.outer(vertex, [0, 1]), color=colour, label=label, **style)
        if point is None:
            return
        tip = self._placed(point[None])
        self.ax_.plot(*np.outer(tip, [0, 1]), "k-*", markevery=[1], markersize=10, label="$f(x)$")
        if len(labels) == 3:
            (start,) = _directions(tip)
            turns = (_directions(vertices) - start + 180) % 360 - 180
            for index, (turn, colour) in enumerate(zip(turns, colours, strict=True)):
                size, (first, last) = 0.4 + 0.2 * index, sorted([start, start + turn])
                self.ax_.add_patch(Arc((0, 0), size, size, theta1=first, theta2=last, color=colour))

    def angles(self, point: Any) -> Array:
        """In degrees, between a value of f and each vertex."""
        if not (length := np.linalg.norm(point)):
            raise ValueError("The origin makes no angle with a vertex.")
        return np.degrees(np.arccos(np.clip(self.vertices @ np.ravel(point) / length, -1, 1)))


def _directions(points: Array) -> Array:
    return np.degrees(np.arctan2(points[:, 1], points[:, 0]))
