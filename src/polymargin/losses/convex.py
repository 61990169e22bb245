"""The convex losses."""

from abc import ABC, abstractmethod
from typing import final

import numpy as np
from scipy.special import expit, log_expit

from polymargin import parts
from polymargin.arrays import Array


class Loss(parts.Part, ABC):
    """A convex loss l(u), never negative, that falls as the margin u grows from zero.

    Your own needs `value` and `slope`, and `has_kink = True` if the slope jumps anywhere.
    Overriding `curvature` or `prox` only makes fits faster.
    """

    @abstractmethod
    def value(self, margin: Array) -> Array:
        """l(u), element by element."""

    @abstractmethod
    def slope(self, margin: Array) -> Array:
        """l′(u); at a kink, the slope on either side."""

    def curvature(self, margin: Array) -> Array:
        """l″(u)."""
        step = 1e-6 * (1 + np.abs(margin))
        return (self.slope(margin + step) - self.slope(margin - step)) / (2 * step)

    def derivatives(self, margin: Array) -> tuple[Array, Array, Array]:
        """l, l′ and l″ at once, for a loss in which they share work."""
        return self.value(margin), self.slope(margin), self.curvature(margin)

    @property
    def has_kink(self) -> bool:
        """Whether the slope changes too abruptly for Newton's method, which then uses `prox`."""
        return False

    def prox(self, point: Array, step: float) -> Array:
        """The u that minimises step·l(u) + ½(u − point)²."""
        width = -step * self.slope(point)
        middle = point + width / 2
        for halving in range(2, 54):
            excess = middle - point + step * self.slope(middle)
            middle -= np.sign(excess) * np.abs(width) * 0.5**halving
        return middle

    def aimed(self, target: float) -> "Loss":
        """This loss on a term where a target of "auto" means `target`."""
        return self


class _Targeted(Loss, ABC):
    def __init__(self, target: float | str = "auto") -> None:
        self.target = target

    def check(self) -> None:
        if not (parts.is_auto(self.target) or parts.is_number(self.target)):
            raise ValueError(f"The loss's target must be 'auto' or a number; got {self.target!r}.")

    @property
    def aim(self) -> float:
        return 1.0 if parts.is_auto(self.target) else float(self.target)

    def aimed(self, target: float) -> Loss:
        return type(self)(target if parts.is_auto(self.target) else self.target)


class Hinge(_Targeted):
    """The hinge (target − u)₊ of the support vector machine.

    Parameters
    ----------
    target : float or "auto"
        The margin beyond which the loss is zero. "auto" is 1, except on the own-class term of
        the reinforced form, where it is k − 1.
    """

    has_kink = True

    def value(self, margin: Array) -> Array:
        return np.maximum(self.aim - margin, 0.0)

    def slope(self, margin: Array) -> Array:
        return -1.0 * (margin < self.aim)

    def curvature(self, margin: Array) -> Array:
        return np.zeros_like(margin)

    def prox(self, point: Array, step: float) -> Array:
        return np.asarray(np.clip(self.aim, point, point + step))


@final
class Perceptron(Hinge):
    """(−u)₊. Alone its optimum is f = 0, so it serves as one of the two losses of type I."""

    def __init__(self) -> None:
        super().__init__(0.0)

    def aimed(self, target: float) -> Loss:
        return self


@final
class LeastSquares(_Targeted):
    """(target − u)², the proximal SVM's loss. `target` is as for `Hinge`."""

    def value(self, margin: Array) -> Array:
        return (self.aim - margin) ** 2

    def slope(self, margin: Array) -> Array:
        return 2 * (margin - self.aim)

    def curvature(self, margin: Array) -> Array:
        return np.full_like(margin, 2.0)


class PowerHinge(Loss):
    """(target − u)₊ to the power `q`, which is at least 1."""

    def __init__(self, q: float = 1.5, target: float = 1.0) -> None:
        self.q = q
        self.target = target

    def check(self) -> None:
        parts.check_number("The power hinge's q", self.q, least=1)
        parts.check_number("The loss's target", self.target)

    @property
    def has_kink(self) -> bool:
        return self.q < 2  # The curvature is then unbounded.

    def _power(self, margin: Array, exponent: float) -> Array:
        shortfall = self.target - margin
        return np.power(shortfall, exponent, out=np.zeros_like(margin), where=shortfall > 0)

    def value(self, margin: Array) -> Array:
        return self._power(margin, self.q)

    def slope(self, margin: Array) -> Array:
        return -self.q * self._power(margin, self.q - 1)

    def curvature(self, margin: Array) -> Array:
        return self.q * (self.q - 1) * self._power(margin, self.q - 2)

    def prox(self, point: Array, step: float) -> Array:
        if not 1.01 < self.q < 2:
            return super().prox(point, step)
        # The equation is convex in s = shortfall^(q−1), so Newton's method falls to its root.
        is_short, power, rate = point < self.target, 1 / (self.q - 1), step * self.q
        gap = self.target - point[is_short]
        s = np.minimum(gap / rate, gap ** (self.q - 1))
        for _ in range(50):
            bent = s ** (power - 1)
            move = (rate * s + bent * s - gap) / (rate + power * bent)
            s -= move
            if (move <= 1e-8 * s).all():
                break
        nearest = point.copy(order="K")
        nearest[is_short] = self.target - s**power
        return nearest

    def aimed(self, target: float) -> Loss:
        return Hinge(self.target) if self.q == 1 else self


@final
class SquaredHinge(PowerHinge):
    """(target − u)₊²."""

    def __init__(self, target: float = 1.0) -> None:
        super().__init__(2, target)


@final
class Logistic(Loss):
    """log(1 + e^−u). With two classes it is the Bernoulli likelihood, and f is the logit."""

    def value(self, margin: Array) -> Array:
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)

    def slope(self, margin: Array) -> Array:
        return -1 / (1 + np.exp(np.minimum(margin, 700)))

    def curvature(self, margin: Array) -> Array:
        return self.derivatives(margin)[2]

    def derivatives(self, margin: Array) -> tuple[Array, Array, Array]:
        below, odds = np.minimum(margin, 0), np.exp(-np.abs(margin))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        return np.log1p(odds) - below, -np.maximum(rarer, likelier * (margin < 0)), rarer * likelier


@final
class Exponential(Loss):
    """e^−u, the loss of boosting."""

    def value(self, margin: Array) -> Array:
        return np.exp(np.minimum(-margin, 200))  # Far beyond any fit, and short of overflow.

    def slope(self, margin: Array) -> Array:
        return -self.value(margin)

    def curvature(self, margin: Array) -> Array:
        return self.value(margin)


class LUM(Loss):
    """The large-margin unified machine: 1 − u up to c/(1 + c), then a tail that falls as u^−a.

    c = 0 is soft, and the loss tends to the hinge as c grows.
    """

    def __init__(self, a: float = 1.0, c: float = 0.0) -> None:
        self.a = a
        self.c = c

    def check(self) -> None:
        parts.check_positive("LUM's a", self.a)
        parts.check_number("LUM's c", self.c, least=0)

    def _decay(self, margin: Array) -> Array:
        return self.a / (self.a + np.maximum((1 + self.c) * margin - self.c, 0))

    def value(self, margin: Array) -> Array:
        straight = np.maximum(self.c / (1 + self.c) - margin, 0)
        return straight + self._decay(margin) ** self.a / (1 + self.c)

    def slope(self, margin: Array) -> Array:
        return -(self._decay(margin) ** (self.a + 1))

    def curvature(self, margin: Array) -> Array:
        tail = (self.a + 1) * (1 + self.c) / self.a * self._decay(margin) ** (self.a + 2)
        return tail * (margin >= self.c / (1 + self.c))


@final
class DWD(LUM):
    """Distance-weighted discrimination: 1 − u up to ½, then 1/(4u). It is LUM(1, 1)."""

    def __init__(self) -> None:
        super().__init__(1.0, 1.0)


@final
class Hybrid(Loss):
    """Wahba's hybrid: the logistic loss up to `theta`, then its tangent until that reaches zero."""

    has_kink = True

    def __init__(self, theta: float = 1.0) -> None:
        self.theta = theta

    def check(self) -> None:
        parts.check_number("The hybrid's theta", self.theta, least=0)

    @property
    def end(self) -> float:
        """τ₀, where the loss reaches zero."""
        return float(self.theta - log_expit(self.theta) / expit(-self.theta))

    def value(self, margin: Array) -> Array:
        tangent = expit(-self.theta) * np.maximum(self.end - margin, 0)
        return np.where(margin < self.theta, Logistic().value(margin), tangent)

    def slope(self, margin: Array) -> Array:
        return Logistic().slope(np.minimum(margin, self.theta)) * (margin < self.end)

    def curvature(self, margin: Array) -> Array:
        pull = -Logistic().slope(margin)
        return np.asarray(pull * (1 - pull) * (margin < self.theta))

    def prox(self, point: Array, step: float) -> Array:
        nearest = np.clip(self.end, point, point + step * expit(-self.theta))
        is_curved = nearest < self.theta
        start = point[is_curved]
        # From between the root and the inflection at zero, Newton's method never overshoots.
        u = np.clip(0, start, start + step)
        for _ in range(50):
            pull = -Logistic().slope(u)
            move = (u - start - step * pull) / (1 + step * pull * (1 - pull))
            u -= move
            if np.abs(move).max(initial=0) < 1e-8:
                break
        nearest[is_curved] = u
        return np.asarray(nearest)
