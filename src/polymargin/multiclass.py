"""Multiclass forms: how the k margins m = Wf of a row combine into its loss."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, final

import numpy as np

from polymargin import losses, parts
from polymargin.arrays import Array
from polymargin.losses import Loss
from polymargin.risks import LargestTerm, Layer, Risk, TermSum, simplex
from polymargin.risks.reweighting import fitted_for

__all__ = ["Absolute", "Form", "Pairwise", "Relative", "simplex"]

_BINARY_FLOOR = -1.0  # Any is consistent, and one nearer zero also drops rows that are right.


class Form(parts.Part, ABC):
    """A multiclass form. With two classes every form means the loss l(y·f)."""

    def takes_costs(self, n_classes: int) -> bool:
        """Whether weighting its terms by costs makes the form aim at the cheapest class."""
        return n_classes == 2

    def risk(self, loss: Loss, costs: Array) -> Risk:
        """The loss of a row. costs[y, j] is 0 if j is y, and otherwise 1 unless `takes_costs`."""
        if len(costs) > 2:
            return fitted_for(self._risk(self._settled(loss, len(costs)), costs))
        sign, weight = np.array([[-1.0], [1.0]]), costs.sum(axis=1, keepdims=True)
        blend = self._blend(self._settled(loss, 2))
        return fitted_for(
            TermSum([Layer(part, sign, share * weight, own) for part, share, own in blend])
        )

    def _settled(self, loss: Loss, k: int) -> Loss:
        """With what a robust loss left open set so that the form is Fisher consistent."""
        if isinstance(loss, losses.Truncated) and parts.is_auto(loss.floor):
            return losses.Truncated(
                loss.convex, _BINARY_FLOOR if k == 2 else self._floor(loss.convex, k)
            )
        if isinstance(loss, losses.Bounded) and parts.is_auto(loss.rho):
            return losses.Bounded(self._rho(k) if k > 2 else 0.5)
        return loss

    def _floor(self, loss: Loss, k: int) -> float:
        return 0.0

    def _rho(self, k: int) -> float:
        return 1 / (2 * (k - 1))

    def _blend(self, loss: Loss) -> list[tuple[Loss, float, float]]:
        """Two classes' losses, their shares, and how much of each is the own-class term."""
        return [(loss.aimed(1.0), 1.0, 0.0)]

    @abstractmethod
    def _risk(self, loss: Loss, costs: Array) -> TermSum | LargestTerm: ...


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

    def _other(self, loss: Loss, k: int = 2) -> Loss:
        other = loss if self.other_loss is None else losses.resolve(self.other_loss, "other_loss")
        return self._settled(other, k).aimed(1.0)

    def _floor(self, loss: Loss, k: int) -> float:
        if self.own_weight > 0.5:
            raise ValueError(
                f"With {k} classes, no truncation is Fisher consistent if own_weight is above "
                "0.5, as in 'angle'. Use another form, loss='bounded', or Truncated(floor=...)."
            )
        is_targeted = loss.aimed(2.0) != loss.aimed(1.0)
        return -(k - 1.0) if is_targeted and self.own_weight > 1 / k else -1.0

    def _blend(self, loss: Loss) -> list[tuple[Loss, float, float]]:
        own, other, gamma = loss.aimed(1.0), self._other(loss), float(self.own_weight)
        shares = (
            [(own, 1.0, gamma)] if own == other else [(own, gamma, 1.0), (other, 1 - gamma, 0.0)]
        )
        return [line for line in shares if line[1]]

    def _risk(self, loss: Loss, costs: Array) -> TermSum:
        k, gamma = len(costs), float(self.own_weight)
        own = Layer(loss.aimed(1.0 if gamma == 1 else k - 1.0), np.eye(k), gamma * np.eye(k))
        other = Layer(self._other(loss, k), np.eye(k) - 1, (1 - gamma) * costs)
        return TermSum([layer for layer in (own, other) if layer.weight.any()])


@final
class Pairwise(Form):
    """Weston–Watkins: Σ_{j≠y} l(m_y − m_j)."""

    def _risk(self, loss: Loss, costs: Array) -> TermSum:
        return _rivalries(loss, costs)


@final
class Relative(Form):
    """Type II, or Crammer–Singer: l(m_y − max_{j≠y} m_j)."""

    def _floor(self, loss: Loss, k: int) -> float:
        """Where the loss is k/(k − 1) times that at zero."""
        grid = np.linspace(0, -4, 40_001)
        values = loss.aimed(1.0).value(grid)
        return float(np.interp(values[0] * k / (k - 1), values, grid).round(9) + 1e-9)

    def _rho(self, k: int) -> float:
        return k - 1.0

    def _risk(self, loss: Loss, costs: Array) -> LargestTerm:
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
