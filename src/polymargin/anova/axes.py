"""Local bases on one variable: at any value only a few neighbouring functions are not zero."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import null_space

from polymargin.anova import runs
from polymargin.arrays import Array

GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)  # Of the two-point rule on [0, 1].


@dataclass(frozen=True)
class Axis:
    """Raw functions, and the combinations of them that matter.

    `line` gives the unpenalised function, if there is one. `smooth` gives functions that are
    orthonormal in the kernel's norm. With neither `breaks` nor `table`, the raw functions are the
    indicators of levels or, if there is only a line, that line.
    """

    line: Array
    smooth: Array
    breaks: Array | None = None
    table: Array | None = None  # By interval, power and B-spline. The outer two are straight.

    @property
    def size(self) -> int:
        return len(self.smooth)

    def __call__(self, units: Array) -> tuple[Array, Array]:
        """For each value, its first raw function, and the values of those from there on."""
        if self.breaks is not None and self.table is not None:
            return runs.splines(self.breaks, self.table, units)
        if self.line.size:
            return np.zeros(len(units), np.int32), units[:, None] - 0.5
        return np.nan_to_num(units).astype(np.int32), ~np.isnan(units)[:, None] * 1.0


def knots(distinct: Array, count: int) -> Array:
    """Some of the sorted values, spaced as the root of their density, so that tails get a few."""
    if len(distinct) <= count:
        return distinct
    marks = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), 8 * count)).astype(int)]
    gaps = np.sqrt(np.diff(marks))
    lengths = np.append(0, np.cumsum(np.minimum(gaps, 8 * np.median(gaps))))
    places = np.interp(np.linspace(0, lengths[-1], count), lengths, np.arange(len(marks)))
    # Where a gap would take several knots, the spare ones go to its neighbours.
    steps = np.arange(count)
    spare = np.maximum.accumulate(np.round(places).astype(int) - steps)
    return np.asarray(marks[np.minimum(spare, len(marks) - count) + steps])


def spline(breaks: Array, *, is_periodic: bool) -> Axis:
    """The natural, or periodic, cubic splines that meet the side conditions on [0, 1].

    They are built up from their second derivatives, which are sums of hats. Those are nearly
    orthogonal however uneven the knots, where the B-splines' own penalty would be ill-conditioned.
    """
    gaps, size = np.diff(breaks), len(breaks)
    areas = (np.append(gaps, 0) + np.append(0, gaps)) / 2
    norms = np.diag(2 * areas / 3) + np.diag(gaps / 6, 1) + np.diag(gaps / 6, -1)
    hats = np.eye(size) if is_periodic else np.eye(size)[:, 1:-1]
    bends = hats @ np.linalg.inv(np.linalg.cholesky(hats.T @ norms @ hats)).T
    if is_periodic:  # The slope must come back to where it began.
        bends = bends @ null_space((areas @ bends)[None])
    padded = np.pad(breaks, 3, "edge")
    spans = (padded[4:-1] - padded[1:-4]) / 3
    slopes = np.cumsum(np.vstack([0 * bends[0], areas[:, None] * bends]), axis=0)
    smooth = np.cumsum(np.vstack([0 * bends[0], spans[:, None] * slopes]), axis=0)
    line, table = np.append(0, np.cumsum(spans))[:, None] + breaks[0] - 0.5, polynomials(breaks)

    # Take out what the mean and the mean slope on [0, 1] hold of each.
    edges = np.concatenate([[0], breaks, [1]])
    nodes = np.append((edges[:-1, None] + np.diff(edges)[:, None] * GAUSS_POINTS).ravel(), [0, 1])
    starts, values = runs.splines(breaks, table, nodes)
    *inside, first, last = np.einsum("ia,iaj->ij", values, smooth[starts[:, None] + np.arange(4)])
    smooth = smooth - np.diff(edges).repeat(2) @ np.array(inside) / 2 - line * (last - first)
    return Axis(line[:, : not is_periodic], smooth, breaks, table)


def polynomials(breaks: Array) -> Array:
    """An axis's `table`."""
    splines = BSpline.construct_fast(np.pad(breaks, 3, "edge"), np.eye(len(breaks) + 2), 3)
    origins, intervals = np.append(breaks[0], breaks), np.arange(len(breaks) + 1)
    powers = [splines(origins, nu) / factorial for nu, factorial in enumerate((1, 1, 2, 6))]
    columns = np.clip(intervals - 1, 0, len(breaks) - 2)[:, None, None] + np.arange(4)
    table = np.take_along_axis(np.stack(powers, axis=1), columns, axis=2)
    table[[0, -1], 2:] = 0
    return np.ascontiguousarray(table)
