"""Multiclass forms: how the k margins m = Wf of a row combine into its loss.

Every form is a weighted sum, or a maximum, of losses of differences between two margins. Solvers
see only that table of `Terms`, so they serve all forms alike.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, final

import numpy as np

from polymargin import losses, parts
from polymargin.arrays import Array
from polymargin.losses import Hinge

__all__ = ["Absolute", "Form", "Pairwise", "Relative", "simplex"]


def simplex(n_classes: int) -> Array:
    """W, whose k rows are the unit vertices of a regular simplex in k − 1 dimensions."""
    k = n_classes
    vertices = np.full((k, k - 1), -(1 + np.sqrt(k)) / (k - 1) ** 1.5)
    vertices[0] = 1 / np.sqrt(k - 1)
    vertices[1:] += np.sqrt(k / (k - 1)) * np.eye(k - 1)
    return vertices


@dataclass(frozen=True)
class Terms:
    """The hinges weight · (target − m[plus] + m[minus])₊ that make up the loss of a row.

    Each array has a line for each label and a column for each term. m holds the row's margins,
    which for two classes are f alone, and then a zero, at index `n_margins`.
    """

    plus: Array
    minus: Array
    target: Array
    weight: Array
    largest_only: bool = False  # A row pays its largest term, not their sum.

    @property
    def n_margins(self) -> int:
        n_classes = len(self.plus)
        return 1 if n_classes == 2 else n_classes

    @property
    def code(self) -> Array:
        """Orthonormal columns that span the possible margins: W, rescaled."""
        if self.n_margins == 1:
            return np.ones((1, 1))
        return simplex(self.n_margins) / np.sqrt(self.norm_ratio)

    @property
    def norm_ratio(self) -> float:
        """Σ‖m_j‖² over Σ‖f_q‖²."""
        return self.n_margins / max(self.n_margins - 1, 1)

    @property
    def is_absolute(self) -> bool:
        """Whether the terms compare margins with zero, so that their zero sum is a constraint."""
        return self.n_margins > 1 and max(self.plus.max(), self.minus.max()) == self.n_margins


class Form(parts.Part, ABC):
    """A multiclass form. With two classes every form means the loss l(y·f)."""

    def terms(self, loss: Hinge, n_classes: int) -> Terms:
        """The terms of the loss of a row of each class."""
        return self._binary_terms(loss) if n_classes == 2 else self._terms(loss, n_classes)

    def _binary_terms(self, loss: Hinge) -> Terms:
        return _signed_terms({loss.kink(): 1.0})

    @abstractmethod
    def _terms(self, loss: Hinge, n_classes: int) -> Terms: ...


@final
class Absolute(Form):
    """Type I: γ·l₁(m_y) + (1 − γ)·Σ_{j≠y} l₂(−m_j).

    Parameters
    ----------
    own_weight : float in [0, 1]
        γ. 1 is the plain angle-based form, 0 is Lee–Lin–Wahba's, and values between are the
        reinforced form, in which the hinge l₁ has the target k − 1 unless it sets its own.
    other_loss : loss, optional
        l₂. By default it is the estimator's loss, which is always l₁.
    """

    def __init__(self, own_weight: float = 0.5, other_loss: Hinge | str | None = None) -> None:
        self.own_weight = own_weight
        self.other_loss = other_loss

    def check(self) -> None:
        if not (parts.is_number(self.own_weight) and 0 <= self.own_weight <= 1):
            raise ValueError(f"own_weight must be between 0 and 1; got {self.own_weight!r}.")
        self._other(Hinge())

    def _other(self, loss: Hinge) -> Hinge:
        return loss if self.other_loss is None else losses.resolve(self.other_loss, "other_loss")

    def _binary_terms(self, loss: Hinge) -> Terms:
        own, other = loss.kink(), self._other(loss).kink()
        if own == other:
            return _signed_terms({own: 1.0})
        return _signed_terms({own: self.own_weight, other: 1 - self.own_weight})

    def _terms(self, loss: Hinge, n_classes: int) -> Terms:
        k, gamma = n_classes, float(self.own_weight)
        own = np.eye(k, dtype=bool)
        margin = np.tile(np.arange(k), (k, 1))
        table = (
            np.where(own, margin, k),
            np.where(own, k, margin),
            np.where(own, loss.kink(auto=1.0 if gamma == 1 else k - 1.0), self._other(loss).kink()),
            np.where(own, gamma, 1 - gamma),
        )
        plus, minus, target, weight = (column[table[3] > 0].reshape(k, -1) for column in table)
        return Terms(plus, minus, target, weight)


@final
class Pairwise(Form):
    """Weston–Watkins: Σ_{j≠y} l(m_y − m_j)."""

    def _terms(self, loss: Hinge, n_classes: int) -> Terms:
        return _rival_terms(loss, n_classes)


@final
class Relative(Form):
    """Type II, or Crammer–Singer: l(m_y − max_{j≠y} m_j)."""

    def _terms(self, loss: Hinge, n_classes: int) -> Terms:
        return replace(_rival_terms(loss, n_classes), largest_only=True)


def _signed_terms(weight_by_target: dict[float, float]) -> Terms:
    minus = np.repeat([[0], [1]], len(weight_by_target), axis=1)
    target, weight = np.array(list(weight_by_target.items()), dtype=float).T
    return Terms(1 - minus, minus, np.tile(target, (2, 1)), np.tile(weight, (2, 1)))


def _rival_terms(loss: Hinge, k: int) -> Terms:
    own, rival = (index.reshape(k, k - 1).copy() for index in np.nonzero(~np.eye(k, dtype=bool)))
    return Terms(own, rival, np.full(own.shape, loss.kink()), np.ones(own.shape))


NAMES: dict[str, Any] = {
    "auto": Pairwise,
    "angle": partial(Absolute, own_weight=1.0),
    "reinforced": partial(Absolute, own_weight=0.5),
    "lee_lin_wahba": partial(Absolute, own_weight=0.0),
    "crammer_singer": Relative,
    "weston_watkins": Pairwise,
}


def resolve(multiclass: Any) -> Form:
    """The form that a name or an object stands for."""
    return parts.resolve("multiclass", multiclass, Form, NAMES)  # type: ignore[type-abstract]
