"""Tuning on many rows: a search on a few, refined on ever more, against one held-out set.

Each row keeps the weight that it has among all rows, as at a fixed C, under which the best alpha
moves little with their number. Samples are fitted exactly while their support is small. Then the
representers are thinned, and doubled for as long as that pays.
"""

import numpy as np

from polymargin.tuning import doubling
from polymargin.tuning.judge import Outcome
from polymargin.tuning.stages import Stage, Stages
from polymargin.tuning.task import Candidate

MANY_ROWS, _FIRST_ROWS = 20_000, 6000
# The most support rows of a fit that is one of many, and of the final one.
_TRIAL_SUPPORT, FINAL_SUPPORT = 12_000, 60_000
# The gap that is lost in thinning: this share of the last doubling's gain, up to a limit.
_SHARE_OF_A_DOUBLING, _LOOSEST = 0.05, 0.01


def tune(
    stages: Stages, start: Candidate, *, may_thin: bool, calibrate: bool
) -> tuple[Outcome, float]:
    """The choice, and a gap too small to matter beside what any thinning gives up."""
    if stages.task.is_linear or stages.axes.sizes != [None]:
        stage = stages.search(start, stages.n_rows, stages.axes)
        return stages.conclude(stage, calibrate=calibrate), 0.0
    stage, support = _exact(stages, start, stages.task.n_represented if may_thin else 0)
    if support <= FINAL_SUPPORT:
        return stages.conclude(stage, calibrate=calibrate), 0.0
    outcome, gain = doubling.thin(stages, stage.outcome.candidate, calibrate=calibrate)
    return outcome, min(gain * _SHARE_OF_A_DOUBLING, _LOOSEST)


def _exact(stages: Stages, start: Candidate, n_final: float) -> tuple[Stage, float]:
    """Search on as many rows as is cheap. Also foresees the support on `n_final` rows."""
    count, axes, supports = min(_FIRST_ROWS, stages.n_rows), stages.axes, {}
    while True:
        stage = stages.search(start, count, axes)
        supports[count] = len(stage.fit.coef) if stages.task.risk.hinges else count
        final = _extrapolated(supports, n_final)
        grown = int(min(4 * count, stages.n_rows, _TRIAL_SUPPORT * count / supports[count]))
        # Support that is most of the rows grows with them. A smaller share may yet shrink.
        is_hopeless = final > FINAL_SUPPORT * (3 if 2 * supports[count] > count else 10)
        if grown < 2 * count or is_hopeless:
            return stage, final
        start, count, axes = stage.outcome.candidate, grown, axes._replace(is_near=True)


def _extrapolated(supports: dict[int, int], n_rows: float) -> float:
    """The support on so many rows. Without noise it lies along borders, and grows more slowly."""
    (before, fewer), (count, support) = ([*supports.items()] * 2)[-2:]
    power = 1.0 if count == before else np.log(support / fewer) / np.log(count / before) + 0.1
    return float(min(support * (n_rows / count) ** np.clip(power, 0.5, 1), n_rows))
