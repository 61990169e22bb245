"""Penalties on a linear model's coefficients: functions of their sizes, which never see the data.

A *size* is the magnitude of one margin's coefficient or, in a grouped penalty, the norm of a
feature's k − 1 coefficients in the simplex.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, final

import numpy as np

from polymargin import parts
from polymargin.arrays import Array

__all__ = ["L0", "L1", "L2", "MCP", "SCAD", "ElasticNet", "GroupLasso", "Lq", "Penalty"]

Factors = Sequence[float] | Mapping[Any, float] | None
Groups = bool | Sequence[Any] | Mapping[Any, Any] | None


class Penalty(parts.Part, ABC):
    """Σ value(size, alpha).

    Your own needs `value` and `slope`, and must be concave, or convex with `is_convex = True`.
    Every built-in one takes these as parameters, as far as they apply.

    Attributes
    ----------
    groups : None, True, labels, or lists of columns
        None penalises each coefficient alone. True takes a column of X whole, with all its classes
        and levels. A label for each column, or lists of columns, join several.
    factors : a number for each column of X, or a dict of those that are not 1
        Multiplies alpha. 0 leaves a column unpenalised.
    on : "margins" or "simplex"
        What is penalised without groups. "simplex" is the k − 1 coordinates of f, as in the survey
        and in abclass, and makes the fit depend on the order of the classes.
    """

    groups: Groups = None
    factors: Factors = None
    on: str = "margins"
    is_convex = False

    @abstractmethod
    def value(self, size: Array, alpha: Array) -> Array:
        """The penalty of each size, which is 0 at 0."""

    @abstractmethod
    def slope(self, size: Array, alpha: Array) -> Array:
        """Its derivative in the size; at 0, from the right. That may be infinite."""

    def curvature(self, size: Array, alpha: Array) -> Array:
        """The second derivative of a convex one, at sizes above zero."""
        return (self.slope(size * 1.0001, alpha) - self.slope(size, alpha)) / (1e-4 * size)

    @property
    def ridge(self) -> float:
        """The multiple of alpha·½‖h‖² that is added."""
        return 0.0

    def lasso_alpha(self, alpha: float) -> float:
        """The alpha of the lasso from which a concave one starts. It is a power of alpha."""
        return alpha

    def check(self) -> None:
        if self.on not in ("margins", "simplex"):
            raise ValueError(f"on must be 'margins' or 'simplex'; got {self.on!r}.")
        factors = self.factors.values() if isinstance(self.factors, Mapping) else self.factors
        for factor in () if factors is None else np.array(list(factors), dtype=object).flat:
            parts.check_number("A penalty factor", factor, least=0)


class ElasticNet(Penalty):
    """l1_ratio·Σ size + (1 − l1_ratio)·½‖h‖², which keeps correlated features together."""

    is_convex = True

    def __init__(
        self,
        l1_ratio: float = 0.5,
        *,
        groups: Groups = None,
        factors: Factors = None,
        on: str = "margins",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.groups = groups
        self.factors = factors
        self.on = on

    def check(self) -> None:
        super().check()
        if not (parts.is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be between 0 and 1; got {self.l1_ratio!r}.")

    def value(self, size: Array, alpha: Array) -> Array:
        return np.asarray(self.l1_ratio * alpha * size)

    def slope(self, size: Array, alpha: Array) -> Array:
        return np.asarray(self.l1_ratio * alpha + 0 * size)

    @property
    def ridge(self) -> float:
        return 1.0 - self.l1_ratio


@final
class L2(ElasticNet):
    """½‖h‖². Without factors, it is the one penalty that serves every kernel."""

    def __init__(self, *, factors: Factors = None) -> None:
        super().__init__(0.0, factors=factors, on="simplex")


@final
class L1(ElasticNet):
    """The lasso: the sum of the coefficients' magnitudes."""

    def __init__(self, *, factors: Factors = None, on: str = "margins") -> None:
        super().__init__(1.0, factors=factors, on=on)


@final
class GroupLasso(ElasticNet):
    """The sum of the features' norms, each times the root of its number of columns."""

    def __init__(self, groups: Groups = True, *, factors: Factors = None) -> None:
        super().__init__(1.0, groups=groups, factors=factors)

    def check(self) -> None:
        super().check()
        if self.groups is None or self.groups is False:
            raise ValueError("A group lasso needs groups: True, labels, or lists of columns.")


class Lq(Penalty):
    """Σ size^q. It selects features for q ≤ 1, and is convex for q ≥ 1."""

    def __init__(
        self, q: float = 0.5, *, groups: Groups = None, factors: Factors = None, on: str = "margins"
    ) -> None:
        self.q = q
        self.groups = groups
        self.factors = factors
        self.on = on

    def check(self) -> None:
        super().check()
        parts.check_number("The penalty's q", self.q, least=0)

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return self.q >= 1

    def value(self, size: Array, alpha: Array) -> Array:
        return np.asarray(alpha * (size > 0) * size**self.q)

    def slope(self, size: Array, alpha: Array) -> Array:
        is_steep = (size < 1e-100) & (self.q < 1)
        slope = self.q * alpha * np.where(is_steep, 1, size) ** (self.q - 1)
        return np.where(is_steep & (alpha > 0), np.inf, slope)

    def lasso_alpha(self, alpha: float) -> float:
        # A little below the slope at which a coefficient starts to pay for itself.
        return float((alpha / 8 ** (1 - self.q)) ** (1 / (2 - self.q))) if self.q < 1 else alpha


@final
class L0(Lq):
    """The number of sizes that are not zero."""

    def __init__(
        self, *, groups: Groups = None, factors: Factors = None, on: str = "margins"
    ) -> None:
        super().__init__(0.0, groups=groups, factors=factors, on=on)


class _Folded(Penalty, ABC):
    """The lasso near zero, and flat beyond a·alpha, so that large coefficients are not shrunk."""

    _least: float

    def __init__(self, a: float, groups: Groups, factors: Factors, on: str) -> None:
        self.a = a
        self.groups = groups
        self.factors = factors
        self.on = on

    def check(self) -> None:
        super().check()
        if not (parts.is_number(self.a) and self.a > self._least):
            raise ValueError(f"The penalty's a must be above {self._least:g}; got {self.a!r}.")


@final
class SCAD(_Folded):
    """Fan and Li's: the slope is alpha up to alpha, and falls evenly to zero at a·alpha."""

    _least = 2

    def __init__(
        self, a: float = 3.7, *, groups: Groups = None, factors: Factors = None, on: str = "margins"
    ) -> None:
        super().__init__(a, groups, factors, on)

    def value(self, size: Array, alpha: Array) -> Array:
        size = np.minimum(size, self.a * alpha)
        return np.asarray(alpha * size - np.maximum(size - alpha, 0) ** 2 / (2 * (self.a - 1)))

    def slope(self, size: Array, alpha: Array) -> Array:
        return np.asarray(np.clip((self.a * alpha - size) / (self.a - 1), 0, alpha))


@final
class MCP(_Folded):
    """Zhang's: the slope falls evenly from alpha at zero to zero at a·alpha."""

    _least = 1

    def __init__(
        self, a: float = 3.0, *, groups: Groups = None, factors: Factors = None, on: str = "margins"
    ) -> None:
        super().__init__(a, groups, factors, on)

    def value(self, size: Array, alpha: Array) -> Array:
        size = np.minimum(size, self.a * alpha)
        return np.asarray(alpha * size - size**2 / (2 * self.a))

    def slope(self, size: Array, alpha: Array) -> Array:
        return np.asarray(np.maximum(alpha - size / self.a, 0))


NAMES: dict[str, Any] = {
    "l2": L2,
    "l1": L1,
    "l0": L0,
    "lq": Lq,
    "elastic_net": ElasticNet,
    "group_lasso": GroupLasso,
    "scad": SCAD,
    "mcp": MCP,
    "group_scad": lambda: SCAD(groups=True),
    "group_mcp": lambda: MCP(groups=True),
}


def resolve(penalty: Any) -> Penalty:
    """The penalty that a name or an object stands for."""
    part = parts.resolve("penalty", penalty, Penalty, NAMES)  # type: ignore[type-abstract]
    if type(part) not in NAMES.values():
        _check_laws(part)
    return part


def _check_laws(penalty: Penalty) -> None:
    sizes, alphas = np.linspace(0.005, 4, 800), np.full(800, 0.3)
    values, slopes = parts.tabulate(penalty, ("value", "slope"), sizes, alphas)
    parts.check_shape(penalty, sizes, values, slopes, is_convex=penalty.is_convex)
    if slopes.min() < 0 or abs(penalty.value(0 * sizes, alphas)[0]) > 1e-12:
        raise ValueError(f"{type(penalty).__name__} must be 0 at a size of 0, and never fall.")
