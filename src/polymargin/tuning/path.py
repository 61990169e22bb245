"""Tuning along a path of alphas, from the model with no features down."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.linear import LinearBasis
from polymargin.solvers.proximal import Path
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.judge import Outcome, Trial, tabulate
from polymargin.tuning.search import Search
from polymargin.tuning.task import Candidate, Task

N_ALPHAS = 50
_PATIENCE = 6


def start(task: Task) -> Path:
    """The path on all rows, at its top."""
    basis = task.basis(candidate := Candidate(1.0))
    assert isinstance(basis, LinearBasis)
    return Path(task.problem(candidate, task.weights), basis, task.settings_for(1, task.settings))


def alphas(task: Task, path: Path, count: int = N_ALPHAS) -> Array:
    """Evenly spaced in the logarithm. With more columns than rows, small ones only interpolate."""
    assert task.charges is not None
    (top, is_sparse), (n_rows, width) = path.largest_alpha, task.binding.X.shape
    depth = 1e-7 if not is_sparse else 0.01 if width >= n_rows else 1e-4
    return np.geomspace(top, top * depth ** (1 / task.charges.power), count)


def tune(
    judge: CrossValidation, report: Callable[[str], None], *, one_se: bool, calibrate: bool
) -> Outcome:
    """Go down the path until the score has stopped falling, past the usual end if need be."""
    usual = alphas(judge.task, start(judge.task))
    trials: list[Trial] = []
    last, best, n_idle, width = None, 0, 0, judge.task.binding.X.shape[1]
    for step in range(2 * N_ALPHAS):
        last = judge.attempt_fully(Candidate(usual[0] * (usual[1] / usual[0]) ** step), last)
        # Only the coefficients are kept, for there are many trials and margins are large.
        features = float(np.mean([fit.coef.any(axis=1).sum() for fit in last.solutions]))
        trials.append(last._replace(solutions=[], record=last.record | {"n_features": features}))
        report(f"tuning: {len(trials)} candidates tried")
        if step == 0 or Search.gains(last.score + judge.least_gain / 10, trials[best].score):
            best, n_idle, kept = step, 0, last
        # A hinge can stay constant, or one huge column be alone, for a long way.
        has_moved = features > min(trials[best].record["n_features"] + 1, width - 0.5)
        n_idle += step > best and (
            has_moved or last.score > trials[best].score + 0.1 * abs(trials[best].score)
        )
        if n_idle >= _PATIENCE or (step >= N_ALPHAS - 1 and step > best and features > 2):
            break
    if one_se:
        limit = trials[best].score + trials[best].record["se"]
        best = next(step for step, trial in enumerate(trials) if trial.score <= limit)
        kept = judge.attempt_fully(trials[best].candidate, kept)
    results = tabulate(
        judge.task, [(trial.candidate, trial.record) for trial in trials], trials[best].record
    )
    return replace(judge.conclude(kept, calibrate=calibrate), results=results)
