"""Means over rows, with 95% intervals that allow for weights and for rows that belong together."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from polymargin.arrays import Array

LEVEL = 0.95


@dataclass(frozen=True)
class Score:
    """An estimate, its 95% interval, and what could be had without looking at X.

    `verdict` is "better" or "worse" than that baseline, or "unclear" if chance could explain it.
    """

    value: float
    lower: float
    upper: float
    baseline: float | None = None
    verdict: str | None = None

    def against(self, baseline: float) -> Self:
        """Judged by whether the interval clears a baseline that is known exactly."""
        verdict = "worse" if self.upper < baseline else "unclear"
        return replace(
            self, baseline=baseline, verdict="better" if self.lower > baseline else verdict
        )


@dataclass(frozen=True)
class Weighting:
    """What each row weighs, and which rows are independent of which."""

    weights: Array
    units: Array  # The same number for copies of a row, or for the rows of a group.
    counts: Array  # How many independent cases each row stands for.
    is_grouped: bool = False

    def __getitem__(self, rows: Array) -> Self:
        own = {name: getattr(self, name)[rows] for name in ("weights", "units", "counts")}
        return replace(self, **own)

    def times(self, factors: Array) -> Self:
        return replace(self, weights=self.weights * factors)

    @property
    def shares(self) -> Array:
        return np.asarray(self.weights / self.weights.sum())

    def average(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def variance(self, residuals: Array) -> float:
        """Of the weighted mean of these, by the sandwich over units."""
        totals = np.bincount(self.units, self.shares * residuals / np.sqrt(self.counts))
        return float(totals @ totals)

    @property
    def n_units(self) -> float:
        """Kish's number of equally weighted units that would tell as much."""
        return 1 / self.variance(np.ones(len(self.weights)))

    @property
    def n_cases(self) -> float:
        """The most that the rows can be worth: a group's rows may add to it, but copies cannot."""
        return 1 / float(np.sum(self.shares**2 / self.counts)) if self.is_grouped else self.n_units

    def tail(self, level: float = LEVEL) -> float:
        """The chance beyond each limit. Few groups shrink it, as Student's t does."""
        n_groups = max(len(np.unique(self.units)), 2) if self.is_grouped else np.inf
        return float(special.ndtr(special.stdtrit(n_groups - 1, (1 - level) / 2)))

    def proportion(self, hits: Array, level: float = LEVEL) -> Score:
        """Clopper and Pearson's interval, at Korn and Graubard's effective sample size."""
        value = self.average(hits)
        variance = self.variance(hits - value)
        return binomial(value, variance, self.n_units, self.n_cases, self.tail(level))

    def loss(self, losses: Array, worst: float, least: float = 0.0) -> Score:
        """Fay and Feuer's gamma interval, whose top allows for one more row with the `worst` loss.

        Losses are skewed, and a sample that happens to hold no bad miss looks falsely certain.
        """
        value, tail = self.average(losses), self.tail()
        mean, variance = value - least, self.variance(losses - value)
        extra = (worst - least) / self.n_cases
        lower = _gamma_limit(special.gammaincinv, mean, variance, tail)
        upper = _gamma_limit(special.gammainccinv, mean + extra, variance + extra**2, tail)
        return Score(value, min(least + lower, value), max(least + upper, value))

    def mean(self, values: Array) -> Score:
        value = self.average(values)
        reach = float(-special.ndtri(self.tail()) * np.sqrt(self.variance(values - value)))
        return Score(value, value - reach, value + reach)

    def verdict(self, gains: Array) -> str:
        """Whether the mean gain over a rival differs from 0. For hits it is McNemar's test."""
        gain = self.average(gains)
        step = np.abs(np.bincount(self.units, self.shares * gains / self.counts)).max()
        if abs(gain) - step <= -special.ndtri(self.tail()) * np.sqrt(self.variance(gains)) + 1e-15:
            return "unclear"
        return "better" if gain > 0 else "worse"

    def compared(self, losses: Array, blind: Array, worst: float, least: float = 0.0) -> Score:
        """The mean loss, beside that of a rule which is `blind` to X, and judged row by row."""
        baseline, verdict = self.average(blind), self.verdict(blind - losses)
        return replace(self.loss(losses, worst, least), baseline=baseline, verdict=verdict)


def binomial(value: float, variance: float, fewest: float, most: float, tail: float) -> Score:
    """The exact interval for a share of as many trials as would give it this variance.

    A share of 0 or 1 has none, and is taken to be of the `fewest` trials.
    """
    value = min(max(value, 0.0), 1.0)
    size = min(value * (1 - value) / variance, most) if variance > 1e-24 else fewest
    hits, misses = value * size, (1 - value) * size
    lower = special.betaincinv(hits, misses + 1, tail) if hits > 1e-9 else 0.0
    upper = special.betaincinv(hits + 1, misses, 1 - tail) if misses > 1e-9 else 1.0
    return Score(value, float(lower), float(upper))


def _gamma_limit(inverse: Any, mean: float, variance: float, tail: float) -> float:
    if mean <= 0 or variance <= 1e-20 * mean**2:
        return max(mean, 0.0)
    return float(inverse(mean**2 / variance, tail) * variance / mean)
