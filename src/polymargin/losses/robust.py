"""Losses that withstand wrong labels: a concave function ψ of a convex loss.

Each is minimised by fitting the convex loss again and again, with the weight ψ′ on every term.
"""

from abc import ABC, abstractmethod
from typing import Any, final

import numpy as np

from polymargin import parts
from polymargin.arrays import Array
from polymargin.losses.convex import Loss


class Robust(Loss, ABC):
    """ψ(l(u)), for a concave, rising ψ. Your own needs `convex`, `value` and `weight`."""

    most_rounds = 100

    @property
    @abstractmethod
    def convex(self) -> Loss:
        """l."""

    @abstractmethod
    def weight(self, margin: Array) -> Array:
        """ψ′, from 0 to 1."""

    def slope(self, margin: Array) -> Array:
        return self.weight(margin) * self.convex.slope(margin)


class _Wrapper(Robust, ABC):
    loss: Any

    @property
    def convex(self) -> Loss:
        from polymargin.losses import NAMES  # The names include these classes.

        return NAMES[self.loss]() if isinstance(self.loss, str) else self.loss


@final
class Truncated(_Wrapper):
    """A loss that stops growing once the margin drops below `floor`.

    Parameters
    ----------
    loss : str or a convex loss
    floor : float or "auto"
        At most 0. "auto" is a point at which the multiclass form is Fisher consistent. Where a
        term's target is raised to k − 1, so is its floor.
    """

    def __init__(self, loss: Any = "hinge", floor: float | str = "auto") -> None:
        self.loss = loss
        self.floor = floor

    def check(self) -> None:
        if not (
            parts.is_auto(self.floor) or (parts.is_number(self.floor) and float(self.floor) <= 0)
        ):
            raise ValueError(f"floor must be 'auto', or a number of at most 0; got {self.floor!r}.")

    @property
    def cut(self) -> float:
        return 0.0 if parts.is_auto(self.floor) else float(self.floor)

    def value(self, margin: Array) -> Array:
        return self.convex.value(np.maximum(margin, self.cut))

    def weight(self, margin: Array) -> Array:
        return 1.0 * (margin >= self.cut)

    def aimed(self, target: float) -> Loss:
        aimed = self.convex.aimed(target)
        return Truncated(aimed, self.cut * (1 if aimed == self.convex.aimed(1.0) else target))


@final
class Adaptive(_Wrapper):
    """Adaptive weights: fit, give each term the weight 1/(1 + its loss), and fit again.

    Parameters
    ----------
    loss : str or a convex loss
    iterate : bool
        Repeat until the weights settle, which minimises log(1 + loss). By default it refits once.
    """

    def __init__(self, loss: Any = "hinge", iterate: bool = False) -> None:
        self.loss = loss
        self.iterate = iterate

    @property
    def most_rounds(self) -> int:  # type: ignore[override]
        return Robust.most_rounds if self.iterate else 1

    def value(self, margin: Array) -> Array:
        return np.log1p(self.convex.value(margin))

    def weight(self, margin: Array) -> Array:
        return 1 / (1 + self.convex.value(margin))

    def aimed(self, target: float) -> Loss:
        return Adaptive(self.convex.aimed(target), self.iterate)


@final
class Bounded(Robust):
    """The survey's V_ρ: e^−u above zero, and 1 + (1 − e^ρu)/ρ below, which never passes 1 + 1/ρ.

    Parameters
    ----------
    rho : float or "auto"
        "auto" is 1/(2(k − 1)), since type I needs ρ < 1/(k − 1). In type II, which needs
        ρ ≥ k − 1, it is k − 1.
    """

    def __init__(self, rho: float | str = "auto") -> None:
        self.rho = rho

    def check(self) -> None:
        parts.check_positive_or_auto("rho", self.rho)

    @property
    def rate(self) -> float:
        return 0.5 if parts.is_auto(self.rho) else float(self.rho)

    @property
    def convex(self) -> Loss:
        return _LineThenExponential()

    def value(self, margin: Array) -> Array:
        below = np.expm1(self.rate * np.minimum(margin, 0)) / self.rate
        return np.asarray(np.exp(-np.maximum(margin, 0)) - below)

    def weight(self, margin: Array) -> Array:
        return np.exp(self.rate * np.minimum(margin, 0))


class _LineThenExponential(Loss):
    def value(self, margin: Array) -> Array:
        return -self.slope(margin) - np.minimum(margin, 0)

    def slope(self, margin: Array) -> Array:
        return -np.exp(-np.maximum(margin, 0))

    def curvature(self, margin: Array) -> Array:
        return -self.slope(margin) * (margin >= 0)
