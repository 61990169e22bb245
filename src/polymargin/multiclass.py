"""Multiclass forms: how the k margins m = Wf of a row combine into its loss."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, final

import numpy as np

from polymargin import losses, parts
from polymargin.arrays import Array
from polymargin.losses import Loss
from polymargin.risks import LargestTerm, Layer, Risk, TermSum, simplex

__all__ = ["Absolute", "Form", "Pairwise", "Relative", "simplex"]


class Form(parts.Part, ABC):
    """A multiclass form. With two classes every form means the loss l(y·f)."""

    def takes_costs(self, n_classes: int) -> bool:
        """Whether weighting its terms by costs makes the form aim at the cheapest class."""
        return n_classes == 2

    def risk(self, loss: Loss, costs: Array) -> Risk:
        """The loss of a row. costs[y, j] is 0 if j is y, and otherwise 1 unless `takes_costs`."""
        if len(costs) > 2:
            return self._risk(loss, costs)
        sign, weight = np.array([[-1.0], [1.0]]), costs.sum(axis=1, keepdims=True)
        return TermSum([Layer(part, sign, share * weight) for part, share in self._blend(loss)])

    def _blend(self, loss: Loss) -> list[tuple[Loss, float]]:
        return [(loss.aimed(1.0), 1.0)]

    @abstractmethod
    def _risk(self, loss: Loss, costs: Array) -> Risk: ...


@final
class Absolute(Form):
    """Type I: γ·l₁(m_y) + (1 − γ)·Σ_{j≠y} l₂(−m_j).

    Parameters
    ----------
    own_weight : float in [0, 1]
        γ. 1 is the plain angle-based form, 0 is Lee–Lin–Wahba's, and values between are the
        reinforced form, in which a hinge or least-squares l₁ has the target k − 1 unless it sets
        its own.
    other_loss : loss, optional
        l₂. By default it is the estimator's loss, which is always l₁.
    """

    def __init__(self, own_weight: float = 0.5, other_loss: Loss | str | None = None) -> None:
        self.own_weight = own_weight
        self.other_loss = other_loss

    def check(self) -> None:
        if not (parts.is_number(self.own_weight) and 0 <= self.own_weight <= 1):
            raise ValueError(f"own_weight must be between 0 and 1; got {self.own_weight!r}.")
        self._other(losses.Hinge())

    def takes_costs(self, n_classes: int) -> bool:
        return n_classes == 2 or self.own_weight == 0

    def _other(self, loss: Loss) -> Loss:
        other = loss if self.other_loss is None else losses.resolve(self.other_loss, "other_loss")
        return other.aimed(1.0)

    def _blend(self, loss: Loss) -> list[tuple[Loss, float]]:
        own, other, gamma = loss.aimed(1.0), self._other(loss), float(self.own_weight)
        shares = [(own, 1.0)] if own == other else [(own, gamma), (other, 1 - gamma)]
        return [(part, share) for part, share in shares if share]

    def _risk(self, loss: Loss, costs: Array) -> Risk:
        k, gamma = len(costs), float(self.own_weight)
        own = Layer(loss.aimed(1.0 if gamma == 1 else k - 1.0), np.eye(k), gamma * np.eye(k))
        other = Layer(self._other(loss), np.eye(k) - 1, (1 - gamma) * costs)
        return TermSum([layer for layer in (own, other) if layer.weight.any()])


@final
class Pairwise(Form):
    """Weston–Watkins: Σ_{j≠y} l(m_y − m_j)."""

    def _risk(self, loss: Loss, costs: Array) -> Risk:
        return _rivalries(loss, costs)


@final
class Relative(Form):
    """Type II, or Crammer–Singer: l(m_y − max_{j≠y} m_j)."""

    def _risk(self, loss: Loss, costs: Array) -> Risk:
        return LargestTerm(_rivalries(loss, costs))


def _rivalries(loss: Loss, costs: Array) -> TermSum:
    return TermSum([Layer(loss.aimed(1.0), np.eye(len(costs)) - 1, costs)], is_relative=True)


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
