"""What a classifier answered for rows that it had not seen."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from polymargin.arrays import Array
from polymargin.report.cases import Cases
from polymargin.report.refitting import Exam

REJECTED = -1


@dataclass(frozen=True)
class Answers:
    """Classes are positions in the cases' labels."""

    truth: Array
    predicted: Array
    is_known: Array  # Whether the model had been taught the row's class.
    chances: Array | None
    ranking: Array | None  # With two classes: higher for the second.

    @classmethod
    def of(cls, model: Any, cases: Cases, exams: list[Exam]) -> Self:
        assert cases.labels is not None
        position = {label: code for code, label in enumerate(cases.labels)}
        has_chances = hasattr(model, "predict_proba") and all(
            hasattr(exam.model, "predict_proba") for exam in exams
        )
        parts = [_answers(exam, position, cases.y[exam.rows], has_chances) for exam in exams]
        truth, predicted, is_known, scores = map(np.concatenate, zip(*parts, strict=True))
        ranking = scores[:, 1] if len(model.classes_) == 2 else None
        return cls(truth, predicted, is_known, scores if has_chances else None, ranking)

    @property
    def hits(self) -> Array:
        """Rejecting is right for, and only for, a class that the model was not taught."""
        return np.where(self.predicted == REJECTED, ~self.is_known, self.predicted == self.truth)


def _answers(
    exam: Exam, position: dict[Any, int], truth: Array, has_chances: bool
) -> tuple[Array, ...]:
    model = exam.model
    own = {label: position[label] for label in model.classes_.tolist()}
    predicted = np.array([own.get(label, REJECTED) for label in model.predict(exam.X).tolist()])
    scores = np.zeros((len(truth), len(position)))
    if has_chances:
        scores = chances(exam, position)
    elif len(own) == 2 and hasattr(model, "decision_function"):
        scores[:, 1] = model.decision_function(exam.X)
    else:
        scores[:, 1] = predicted == 1
    taught = list(own.values()) if exam.taught is None else exam.taught
    return truth, predicted, np.isin(truth, taught), scores


def chances(exam: Exam, position: dict[Any, int]) -> Array:
    """The probabilities, with a column for every label."""
    found, own = np.zeros((len(exam.rows), len(position))), exam.model.classes_.tolist()
    found[:, [position[label] for label in own]] = exam.model.predict_proba(exam.X)
    return found


def brier(chances: Array, truth: Array, n_classes: int) -> Array:
    """Each row's squared error of the probabilities; with two classes, of one of them."""
    own = chances[np.arange(len(truth)), truth]
    squares = np.maximum(np.einsum("ij,ij->i", chances, chances) - 2 * own + 1, 0)
    return np.asarray(squares / 2 if n_classes == 2 else squares)
