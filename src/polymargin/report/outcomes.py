"""The scores of a regressor, and of a treatment rule."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.report.intervals import Score, Weighting
from polymargin.treatment.value import Mean, Value


@dataclass(frozen=True)
class Arm:
    """The value of giving everyone this arm, and the share of patients who get it by the rule."""

    label: Any
    value: Score
    share: float


def regression_scores(y: Array, predicted: Array, weighting: Weighting) -> dict[str, Score]:
    median = np.quantile(y, 0.5, weights=weighting.weights, method="inverted_cdf")
    errors, blind = np.abs(y - predicted), (y - weighting.average(y)) ** 2
    unit = float(errors.max()) or 1.0  # Variances of squares are fourth powers, which can overflow.
    squares, blind = (errors / unit) ** 2, blind / unit**2
    mse = weighting.compared(squares, blind, squares.max())
    numbers = [mse.value, mse.lower, mse.upper, weighting.average(blind)]
    value, lower, upper, baseline = (unit * np.sqrt(numbers)).tolist()
    scores = {
        "rmse": Score(value, lower, upper, baseline, mse.verdict),
        "mae": weighting.compared(errors, np.abs(y - median), float(errors.max())),
    }
    if np.ptp(y) > 0:
        scores["r2"] = replace(_r2(squares, blind, weighting), baseline=0.0, verdict=mse.verdict)
    return scores


def _r2(squares: Array, blind: Array, weighting: Weighting) -> Score:
    """By the delta method, on the logarithm of the share that is left unexplained."""
    left, whole = weighting.average(squares), weighting.average(blind)
    reach = weighting.mean(squares / (left or 1) - blind / whole).upper if left else 0.0
    return Score(*(1 - left / whole * np.exp([0, reach, -reach])).tolist())


def treatment_scores(value: Value) -> dict[str, Score]:
    gain, best = _score(value.gain).against(0.0), value.arms[value.best_arm].value
    scores = {
        "value": replace(_score(value.doubly_robust), baseline=best, verdict=gain.verdict),
        "gain": gain,
        "value_ipw": _score(value.ipw),
    }
    return {name: score for name, score in scores.items() if np.isfinite(score.value)}


def arms(value: Value) -> list[Arm]:
    return [Arm(label, _score(mean), value.shares[label]) for label, mean in value.arms.items()]


def _score(mean: Mean) -> Score:
    return Score(mean.value, mean.lower, mean.upper)
