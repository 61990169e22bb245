"""Spline kernels, whose squared norm is ∫f″² on [0, 1]. On several columns they are additive."""

from collections.abc import Sequence
from typing import Any, final

import numpy as np

from polymargin import parts
from polymargin.arrays import Array, Matrix, dense
from polymargin.kernels.algebra import Kernel


def _k2(t: Array) -> Array:
    return ((t - 0.5) ** 2 - 1 / 12) / 2


def _k4(t: Array) -> Array:
    return ((t * (1 - t)) ** 2 - 1 / 30) / 24


def _k3(t: Array) -> Array:
    """The slope of k₄."""
    return t * (1 - t) * (0.5 - t) / 6


def cubic(s: Array, t: Array) -> Array:
    """The cubic spline's kernel without its lines, continued straight beyond [0, 1]."""
    u, v = np.clip(s, 0, 1), np.clip(t, 0, 1)
    past_u, past_v, gap = s - u, t - v, np.abs(u - v)
    gram = (_k2(u) + past_u * (u - 0.5)) * (_k2(v) + past_v * (v - 0.5)) - _k4(gap)
    if past_u.any() or past_v.any():
        gram += past_u * past_v * _k2(gap) - (past_u - past_v) * np.sign(u - v) * _k3(gap)
    return np.asarray(gram)


def periodic(s: Array, t: Array) -> Array:
    """The periodic spline's kernel, between phases in [0, 1]."""
    return -_k4(np.abs(s - t))


def _periodic_sum(S: Array, T: Array) -> Array:
    """`periodic` between all pairs of rows, summed over their columns."""
    from polymargin.kernels import differences

    return np.asarray((S.shape[1] / 30 - differences.bumps(S, T)) * (1 / 24))


def natural_period(distinct: Array) -> float:
    """The range plus the mean spacing, so that the last value comes just before the first."""
    count = len(distinct)
    return float(np.ptp(distinct) * count / (count - 1)) if count > 1 else 1.0


def _check_width(name: str, value: Any, shape: tuple[int, ...], X: Matrix) -> None:
    if np.shape(value) not in (shape, (X.shape[1], *shape)):
        raise ValueError(f"{name} must be given once, or for each of the {X.shape[1]} columns.")


@final
class CubicSpline(Kernel):
    """The cubic smoothing spline's kernel. Its functions go on straight beyond the domain.

    Parameters
    ----------
    domain : (low, high), or a list of them with one for each column, optional
        What maps to [0, 1]; by default the range of the training rows.
    linear : bool
        Whether straight lines are in the kernel. Without them, ``unpenalized="linear"`` gives the
        classical smoothing spline.
    """

    def __init__(self, domain: Sequence[Any] | None = None, linear: bool = True) -> None:
        self.domain = domain
        self.linear = linear

    def check(self) -> None:
        if self.domain is None:
            return
        ends = np.array(self.domain, dtype=object)
        is_pairs = ends.shape[-1:] == (2,) and all(map(parts.is_number, ends.flat))
        if not (is_pairs and np.all(ends[..., 0] < ends[..., 1])):
            raise ValueError(f"domain must be (low, high), with low < high; got {self.domain!r}.")

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        if self.domain is not None:
            _check_width("domain", self.domain, (2,), X)
            return self
        low, high = dense(X).min(axis=0), dense(X).max(axis=0)
        ends = np.column_stack([low, np.where(high > low, high, low + 1 + np.abs(low))])
        return CubicSpline(np.squeeze(ends).tolist(), self.linear)

    def _unit(self, X: Matrix) -> Array:
        low, high = np.transpose(self.domain)  # type: ignore[arg-type]
        return np.asarray((dense(X) - low) / (high - low))

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        S, T = self._unit(X), self._unit(Y)
        U, V = np.clip(S, 0, 1), np.clip(T, 0, 1)
        gram = _periodic_sum(U, V) + self._features(U) @ self._features(V).T
        self._continue(gram, S, U, T)
        self._continue(gram.T, T, V, U)
        return np.asarray(gram)

    def _continue(self, gram: Array, S: Array, clipped: Array, T: Array) -> None:
        """Add what the few cells of S that lie beyond the domain gain over their clipped values."""
        for column in np.flatnonzero((clipped != S).any(axis=0)):
            rows, t = np.flatnonzero(clipped[:, column] != S[:, column]), T[:, column]
            s, end = S[rows, column, None], clipped[rows, column, None]
            gram[rows] += self._one(s, t) - self._one(end, t)

    def _features(self, S: Array) -> Array:
        return np.hstack([_k2(S), S - 0.5]) if self.linear else _k2(S)

    def diagonal(self, X: Matrix) -> Array:
        return np.asarray(self._one(self._unit(X), self._unit(X)).sum(axis=1))

    def _one(self, s: Array, t: Array) -> Array:
        return cubic(s, t) + (s - 0.5) * (t - 0.5) if self.linear else cubic(s, t)


@final
class PeriodicSpline(Kernel):
    """The periodic cubic spline's kernel.

    Parameters
    ----------
    period : float, or a list with one for each column, optional
        12 for months, say. By default it is the range of the training rows plus their mean spacing,
        so that the last value comes just before the first.
    """

    def __init__(self, period: float | Sequence[float] | None = None) -> None:
        self.period = period

    def check(self) -> None:
        for period in () if self.period is None else np.array(self.period, dtype=object).flat:
            parts.check_positive("period", period)

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        if self.period is not None:
            _check_width("period", self.period, (), X)
            return self
        periods = [natural_period(np.unique(column)) for column in dense(X).T]
        return PeriodicSpline(np.squeeze(periods).tolist())

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return _periodic_sum(dense(X) / self.period % 1, dense(Y) / self.period % 1)

    def diagonal(self, X: Matrix) -> Array:
        return np.full(X.shape[0], X.shape[1] / 720)
