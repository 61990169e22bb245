"""Losses: functions of a margin, which never see the data."""

from abc import ABC, abstractmethod
from typing import Any, final

import numpy as np

from polymargin import parts
from polymargin.arrays import Array

__all__ = ["Hinge", "Loss"]


class Loss(parts.Part, ABC):
    """A loss l(u) that falls as the margin u grows."""

    @abstractmethod
    def value(self, margin: Array) -> Array:
        """l(u), element by element."""


@final
class Hinge(Loss):
    """The hinge (target − u)₊ of the support vector machine.

    Parameters
    ----------
    target : float or "auto"
        The margin beyond which the loss is zero. "auto" is 1, except on the own-class term of
        the reinforced form, where it is k − 1.
    """

    def __init__(self, target: float | str = "auto") -> None:
        self.target = target

    def check(self) -> None:
        parts.check_positive_or_auto("The hinge's target", self.target)

    def kink(self, auto: float = 1.0) -> float:
        """The target as a number, given what "auto" means on this term."""
        return auto if parts.is_auto(self.target) else float(self.target)

    def value(self, margin: Array) -> Array:
        return np.maximum(self.kink() - margin, 0.0)


def resolve(loss: Any, parameter: str = "loss") -> Hinge:
    """The loss that a name or an object stands for."""
    return parts.resolve(parameter, loss, Hinge, {"hinge": Hinge})
