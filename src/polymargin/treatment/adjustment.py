"""Models of the reward and of who gets which arm, and the classification that they leave."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from polymargin.arrays import Array
from polymargin.treatment.trial import Trial


class Adjusted(NamedTuple):
    """What models that never saw these patients say of them."""

    baseline: Array
    expected: Array  # The reward, for each arm.
    chances: Array  # For each arm; NaN if they are known instead.


@dataclass(frozen=True)
class Adjustment:
    """A reward's baseline, each arm's linear effect beyond that, and the propensities."""

    baseline: Any
    effects: list[Any]
    propensity: Any

    @classmethod
    def fit(cls, trial: Trial, baseline: Any, effect: Any, propensity: Any) -> "Adjustment":
        X, centre = trial.X, np.median(trial.rewards)
        rewards = centre + _tamed(trial.rewards - centre)
        baseline = clone(baseline).fit(X, rewards)
        rest, arms = rewards - baseline.predict(X), range(len(trial.arms))
        effects = [clone(effect).fit(X, rest, 1.0 * (trial.given == arm)) for arm in arms]
        is_known = trial.chances is not None
        return cls(
            baseline,
            effects,
            None if is_known else clone(propensity).fit(X, trial.given),
        )

    def __call__(self, X: Any) -> Adjusted:
        baseline = self.baseline.predict(X)
        expected = np.column_stack([baseline + effect.predict(X) for effect in self.effects])
        if self.propensity is None:
            return Adjusted(baseline, expected, np.nan * expected)
        return Adjusted(baseline, expected, self.propensity.predict_proba(X))


def _tamed(values: Array) -> Array:
    """With the largest √n/2 cut down, so that a heavy tail cannot tilt a baseline."""
    limit = np.quantile(np.abs(values), 1 - 0.5 / np.sqrt(len(values)))
    return np.clip(values, -limit, limit) if limit > 0 else values


def as_classification(given: Array, gains: Array, n_arms: int) -> tuple[Array, Array, Array]:
    """Rows, labels and weights. A loss on one arm is a gain on each of the others.

    Weighting the arm's own reversed loss instead would be inconsistent beyond two arms.
    """
    is_given = given[:, None] == np.arange(n_arms)
    weights = np.where(gains[:, None] > 0, is_given, ~is_given) * np.abs(gains[:, None])
    rows, labels = np.nonzero(weights)
    return rows, labels, weights[rows, labels] / weights[rows, labels].mean()
