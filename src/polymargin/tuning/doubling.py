"""Choosing a thinned basis: it doubles, by pursuit, for as long as held-out rows show a gain."""

from dataclasses import replace

import numpy as np

from polymargin.arrays import Array
from polymargin.bases import pursuit
from polymargin.risks import Rounding
from polymargin.solvers import Solution
from polymargin.tuning.judge import Axes, Outcome
from polymargin.tuning.stages import Stage, Stages
from polymargin.tuning.task import Candidate

SIZES = 500, 1000, 2000, 4000, 8000
# Gains in the score, for the sake of which the basis doubles, and is tried before it does so again.
_WORTH_DOUBLING, _WORTH_TRYING = 0.002, 0.01
# A larger basis is slow to search on, and near enough to the exact problem to keep its choice.
_MOST_TO_SEARCH = 2000
# A step beyond the basis is made of the sample's rows, which must be a fair share of all.
_MOST_TO_STEP = 2**19
_CANDIDATES_PER_PLACE = 8
_KINKS = Rounding(4.0)
# Pursuit magnifies any change in the fits that guide it, so they have a fixed memory.
_MEMORY = 2**29


def thin(stages: Stages, start: Candidate, *, calibrate: bool) -> tuple[Outcome, float]:
    """The choice, and the share of the objective that the last doubling to be tried took off."""
    task = stages.task
    stages.task = replace(task, settings=replace(task.settings, max_memory=_MEMORY))
    ladder = _ladder(stages, start)
    hope, stage = _next_gain(ladder), min(ladder, key=lambda rung: rung.outcome.score)
    before, after = (rung.fit.objective for rung in ladder[-2:])
    gain = 1 - after / max(before, 1e-300)
    candidate = stage.outcome.candidate
    if (candidate.n_basis or 0) <= _MOST_TO_SEARCH:
        axes = stages.axes._replace(sizes=[candidate.n_basis], is_near=True)
        stage = stages.search(candidate, stages.n_rows, axes, stage.fit)
    if hope <= _WORTH_DOUBLING:
        return stages.conclude(stage, calibrate=calibrate), gain
    # In the last doubling the held-out rows have their say too, so it cannot be scored.
    outcome = stages.conclude(_stepped(stages, stage, hope), calibrate=calibrate)
    fit = stages.task.sketch(outcome.candidate, [stage.fit])
    larger = _doubled(stages, outcome.candidate, fit, task.weights)
    return replace(outcome, candidate=larger, start=fit), gain


def _ladder(stages: Stages, start: Candidate) -> list[Stage]:
    """A trial of each size. The first starts cold, for an exact fit depends on the memory."""

    def trial(candidate: Candidate, near: Solution | None) -> Stage:
        axes = Axes(False, False, [candidate.n_basis], is_near=True)
        return stages.search(candidate, stages.n_rows, axes, near)

    ladder = [trial(start._replace(n_basis=SIZES[0]), None)]
    while len(ladder) < len(SIZES) - 1 and _next_gain(ladder) > _WORTH_TRYING:
        last = ladder[-1]
        larger = _doubled(stages, last.outcome.candidate, last.fit, last.judge.folds[0].train)
        ladder.append(trial(larger, last.fit))
    return ladder


def _next_gain(ladder: list[Stage]) -> float:
    """The share that the next doubling should gain, if gains go on shrinking as they have."""
    scores = [rung.outcome.score for rung in ladder]
    gains = -np.diff(scores) / np.maximum(scores[1:], 1e-300)
    if not len(gains):
        return np.inf
    shrinking = min(gains[-1] / gains[-2], 1) if len(gains) > 1 else 1
    return float(min(gains[-1], gains[-1] * shrinking))


def _doubled(stages: Stages, candidate: Candidate, fit: Solution, weights: Array) -> Candidate:
    """With the representers that its fit to rows of these weights lacks most."""
    task, size = stages.task, 2 * (candidate.n_basis or 0)
    if task.representers.selection != "auto":
        return candidate._replace(n_basis=size)
    expansion = task.risk.expand(np.asfortranarray(fit.margins), task.responses, _KINKS)
    # Some risks also slope in a direction that margins cannot take.
    slopes = expansion.gradient @ task.risk.code
    rows = pursuit.pursued(
        task.binding.working(candidate.narrowing),
        task.features(candidate),
        task.problem(candidate, weights).shares[:, None] * slopes,
        np.argsort(stages.luck)[: _CANDIDATES_PER_PLACE * size],
        size,
    )
    return candidate._replace(n_basis=size, pursued=tuple(rows.tolist()))


def _stepped(stages: Stages, stage: Stage, hope: float) -> Stage:
    """With a step outside the basis, if that gains more than the last doubling there can be."""
    task, candidate, judge = stages.task, stage.outcome.candidate, stage.judge
    is_last = 2 * (candidate.n_basis or 0) == SIZES[-1]
    is_plain = task.risk.robust is None and task.term_weights is None
    if not (is_last and is_plain and task.n_represented <= _MOST_TO_STEP):
        return stage
    fit = task.stepped(candidate, task.problem(candidate, judge.folds[0].train), stage.fit)
    gain = 1 - judge.rate(candidate, [fit]).score / max(stage.outcome.score, 1e-300)
    if gain <= hope + _WORTH_DOUBLING:
        return stage
    candidate = candidate._replace(steps_beyond=True)
    return stage._replace(outcome=replace(stage.outcome, candidate=candidate, start=fit))
