"""A task whose rows are weighted by their nearness to a target value, for many such values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.solvers import Settings, Solution, solve
from polymargin.tuning.task import Candidate, Task

_KNOTS_PER_BANDWIDTH, _MOST_KNOTS = 3, 200
_LEAST_ROWS = 2  # Of each class, in a window.


def blend(knots: Array, values: Array) -> Iterator[tuple[int, Array, Array]]:
    """For each knot, the values that lie next to it, and its share in each."""
    places = np.interp(values, knots, np.arange(len(knots)))
    order = np.argsort(places)
    for knot in range(len(knots)):
        low = np.searchsorted(places, knot - 1, "right", order)
        if len(rows := order[low : np.searchsorted(places, knot + 1, "left", order)]):
            yield knot, rows, 1 - np.abs(places[rows] - knot)[:, None]


@dataclass(kw_only=True)
class LocalTask(Task):
    """A solution's margins blend those of the two nearest knots, and its `path` has each knot's."""

    targets: Array
    window: str
    bandwidth: float

    def knots(self, *, is_rough: bool) -> Array:
        distinct = np.unique(self.targets)
        density = 1 if is_rough else _KNOTS_PER_BANDWIDTH
        count = min(int(np.ceil(density * np.ptp(distinct) / self.bandwidth)) + 1, _MOST_KNOTS)
        return distinct if len(distinct) <= count else np.linspace(distinct[0], distinct[-1], count)

    def nearness(self, knot: float, weights: Array) -> Array:
        """The window, widened until it holds some rows of every class."""
        distances, width = np.abs(self.targets - knot), self.bandwidth
        for label in range(len(self.class_weights)):
            own = distances[(self.sample.labels == label) & (weights > 0)]
            width = max(
                width, 1.2 * np.partition(own, min(_LEAST_ROWS, len(own)) - 1)[:_LEAST_ROWS].max()
            )
        squares = (distances / width) ** 2
        return (
            np.exp(-squares / 2) * (squares < 25)
            if self.window == "gaussian"
            else np.maximum(1 - squares, 0)
        )

    def solve(
        self,
        candidate: Candidate,
        weightings: Sequence[Array],
        starts: Sequence[Solution],
        settings: Settings,
    ) -> list[Solution]:
        basis, knots = self.basis(candidate), self.knots(is_rough=not settings.certify)
        each = self.settings_for(min(threads.count(), len(weightings)), settings)

        def sweep(index: int) -> Solution:
            weights = weightings[index]
            fits: list[Any] = starts[index].path[:1] if starts else [None]
            margins = np.zeros((len(weights), self.risk.n_margins), order="F")
            neighbours = {knot: rest for knot, *rest in blend(knots, self.targets)}
            for number, knot in enumerate(knots):
                problem = self.problem(candidate, weights * self.nearness(knot, weights))
                fits.append(solve(problem, basis, each, fits[-1]))
                if number in neighbours:
                    rows, shares = neighbours[number]
                    margins[rows] += shares * fits[-1].margins[rows]
            worst = max(fits[1:], key=lambda fit: fit.gap)
            return replace(worst, margins=margins, multipliers=(), path=fits[1:], reweighting=None)

        return threads.run(sweep, range(len(weightings)))
