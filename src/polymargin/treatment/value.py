"""The mean reward that a rule would earn, estimated from patients who were treated otherwise."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polymargin.arrays import Array

_Z = 1.959963984540054


class Mean(NamedTuple):
    """An estimate, its standard error, and its 95% interval."""

    value: float
    se: float
    lower: float
    upper: float

    @classmethod
    def of(cls, scores: Array) -> "Mean":
        value, se = float(scores.mean()), float(scores.std(ddof=1) / np.sqrt(len(scores)))
        return cls(value, se, value - _Z * se, value + _Z * se)

    def __str__(self) -> str:
        return (
            f"{self.value:.4g} ± {self.se:.2g} (95% interval {self.lower:.4g} to {self.upper:.4g})"
        )


@dataclass(frozen=True, repr=False)
class Value:
    """A rule's value, two ways, and its gain over giving everyone the best arm."""

    doubly_robust: Mean
    ipw: Mean
    gain: Mean  # Doubly robust, and paired.
    best_arm: Any
    arms: dict[Any, Mean]  # The value of giving everyone each.
    shares: dict[Any, float]  # Of the patients to whom the rule gives each.

    def __repr__(self) -> str:
        lines = {
            "value, doubly robust": self.doubly_robust,
            "value, inverse weights": self.ipw,
            **{
                f"everyone on {arm}": f"{mean}; the rule gives it to {self.shares[arm]:.0%}"
                for arm, mean in self.arms.items()
            },
            f"gain over {self.best_arm}": self.gain,
        }
        width = max(map(len, lines))
        verdict = "is worse than" if self.gain.upper < 0 else "is not shown to beat"
        verdict = "beats" if self.gain.lower > 0 else verdict
        table = "\n".join(f"{name:<{width}}  {text}" for name, text in lines.items())
        return f"{table}\nThe rule {verdict} the best single arm."


def evaluate(
    arms: Array, chosen: Array, given: Array, rewards: Array, chances: Array, expected: Array
) -> Value:
    """`chances` is of the arm that each was `given`, and `expected` has a reward for each arm."""
    rows = np.arange(len(given))
    scores = expected.copy()
    scores[rows, given] += (rewards - expected[rows, given]) / chances
    weights, best = (chosen == given) / chances, int(scores.mean(axis=0).argmax())
    # The weighted mean of those who got what the rule gives, by its influence function.
    mean = weights @ rewards / weights.sum() if weights.any() else np.nan
    ipw = mean + weights * (rewards - mean) / (weights.mean() or 1)
    labels, shares = arms.tolist(), np.bincount(chosen, minlength=len(arms)) / len(chosen)
    return Value(
        Mean.of(scores[rows, chosen]),
        Mean.of(ipw),
        Mean.of(scores[rows, chosen] - scores[:, best]),
        labels[best],
        {label: Mean.of(column) for label, column in zip(labels, scores.T, strict=True)},
        dict(zip(labels, shares.tolist(), strict=True)),
    )
