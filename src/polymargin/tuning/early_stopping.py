"""Choosing when to stop a descent, by following it on every fold at once."""

import math
from dataclasses import replace

from polymargin import threads
from polymargin.solvers import quicker_space
from polymargin.solvers.descent import Descent
from polymargin.tuning.cross_validation import CrossValidation
from polymargin.tuning.judge import Judge, Outcome, Trial
from polymargin.tuning.search import Search
from polymargin.tuning.task import Candidate

# Scores are taken each time the steps have grown by this factor, until so many fail to gain.
_GROWTH, _PATIENCE = 1.4, 2
_FIRST, _SETTLED = 2, 20
_CLEAR_LOSS = 0.02


class EarlyStopping(Judge):
    """Scores a candidate at its best number of steps."""

    def __init__(self, validation: CrossValidation) -> None:
        self.task, self._validation = validation.task, validation
        self.toll, self.n_rows = validation.toll, validation.n_rows

    def attempt(self, candidate: Candidate, best: Trial | None) -> Trial:
        task, basis = self.task, self.task.basis(candidate)
        problems = [task.problem(candidate, fold.train) for fold in self._validation.folds]
        settings = replace(task.settings_for(len(problems), task.settings), certify=False)
        paths = threads.run(lambda one: Descent(one, quicker_space(one, basis, settings)), problems)

        def trial_at(n_steps: int) -> Trial:
            solutions = threads.run(lambda path: path.after(n_steps), paths)
            return self._validation.rate(candidate._replace(n_steps=n_steps), solutions)

        n_steps = min(_FIRST, task.settings.max_iter)
        found, n_idle = trial_at(n_steps), 0
        while n_idle < _PATIENCE and n_steps < task.settings.max_iter:
            n_steps = min(math.ceil(_GROWTH * n_steps), task.settings.max_iter)
            trial = trial_at(n_steps)
            n_idle += n_steps > _SETTLED  # Until margins reach the loss's bend, they only grow.
            if Search.gains(trial.score + self.least_gain, found.score):
                found, n_idle = trial, 0
            elif n_steps > _SETTLED / 2 and Search.gains(found.score, trial.score, _CLEAR_LOSS):
                break
        return found

    def conclude(self, best: Trial, *, calibrate: bool) -> Outcome:
        if calibrate:
            return self._validation.calibration_of(best.candidate, best.solutions)
        return Outcome(best.candidate)
