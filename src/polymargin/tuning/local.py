"""A task whose rows are weighted by their nearness to a target value, for many such values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases import Basis
from polymargin.solvers import Problem, Settings, Solution, solve
from polymargin.solvers.restriction import Restriction
from polymargin.tuning.task import Candidate, Task

_KNOTS_PER_BANDWIDTH, _MOST_KNOTS = 3, 200
_LEAST_ROWS, _TRACE = 2, 0.02  # Of each class, in a window, and their least weight.
_FEW_CELLS = 10**5  # Smaller linear fits are mostly Python, in which threads only queue.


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
    """A solution's margins blend those of the two nearest knots, and `by_knot` has each knot's."""

    targets: Array
    window: str
    bandwidth: float

    def knots(self, *, is_rough: bool) -> Array:
        """Points of an even grid, wherever there are rows beside them."""
        distinct = np.unique(self.targets)
        step = self.bandwidth / (1 if is_rough else _KNOTS_PER_BANDWIDTH)
        while True:
            cells = np.unique((distinct - distinct[0]) // step)
            knots = np.unique(
                np.minimum(distinct[0] + step * np.union1d(cells, cells + 1), distinct[-1])
            )
            if len(knots) <= _MOST_KNOTS:
                return distinct if len(distinct) <= len(knots) else knots
            step *= 1.2

    def nearness(self, knot: float, weights: Array) -> Array:
        """The window. A class that it misses keeps a trace of its nearest rows."""
        squares = ((self.targets - knot) / self.bandwidth) ** 2
        is_gaussian = self.window == "gaussian"
        window = (
            np.exp(-squares / 2) * (squares < 25) if is_gaussian else np.maximum(1 - squares, 0)
        )
        for label in range(len(self.class_weights)):
            rows = np.flatnonzero((self.sample.labels == label) & (weights > 0))
            nearest = rows[
                np.argpartition(squares[rows], min(_LEAST_ROWS, len(rows)) - 1)[:_LEAST_ROWS]
            ]
            window[nearest] = np.maximum(window[nearest], _TRACE)
        return window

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
            fits: list[Any] = [*starts[index].by_knot[:1]] if starts else [None]
            margins = np.zeros((len(weights), self.risk.n_margins), order="F")
            neighbours = {knot: rest for knot, *rest in blend(knots, self.targets)}
            for number, knot in enumerate(knots):
                problem = self.problem(candidate, weights * self.nearness(knot, weights))
                fits.append(_solve_window(problem, basis, each, fits[-1]))
                if number in neighbours:
                    rows, shares = neighbours[number]
                    margins[rows] += shares * fits[-1].margins[rows]
            worst = max(fits[1:], key=lambda fit: fit.gap)
            return replace(
                worst, margins=margins, multipliers=(), by_knot=fits[1:], reweighting=None
            )

        if self.is_linear and self.binding.X.size < _FEW_CELLS:
            return [sweep(index) for index in range(len(weightings))]
        return threads.run(sweep, range(len(weightings)))


def _solve_window(
    problem: Problem, basis: Basis, settings: Settings, start: Solution | None
) -> Solution:
    """The hinge's solvers would otherwise visit all the rows outside the window at every step."""
    if problem.risk.hinges is None or problem.charges is not None:
        return solve(problem, basis, settings, start)
    some = Restriction(problem, basis, settings)
    found = solve(some.problem, some.basis, settings, some.narrowed(start))
    return some.widened(replace(found, reweighting=None))
