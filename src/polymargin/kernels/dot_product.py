"""Kernels of the inner product x·x′."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import final

import numpy as np

from polymargin import parts
from polymargin.arrays import Array, Matrix, dense, squared_norms
from polymargin.kernels.algebra import Kernel
from polymargin.kernels.widths import WithGamma


class DotProduct(Kernel, ABC):
    """A function of x·x′."""

    standardizes = True

    @abstractmethod
    def of(self, products: Array) -> Array:
        """The kernel at these values of x·x′."""

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return self.of(dense(X @ Y.T))

    def diagonal(self, X: Matrix) -> Array:
        return self.of(squared_norms(X))


@final
class Linear(DotProduct):
    """x·x′."""

    def of(self, products: Array) -> Array:
        return products


@final
class Polynomial(DotProduct, WithGamma):
    """(gamma·x·x′ + offset) to the power `degree`. `gamma` is a number, or as for `Gaussian`."""

    def __init__(self, degree: int = 3, gamma: float | str = "auto", offset: float = 1.0) -> None:
        self.degree = degree
        self.gamma = gamma
        self.offset = offset

    def check(self) -> None:
        if not (isinstance(self.degree, Integral) and self.degree > 0):
            raise ValueError(f"degree must be a positive integer; got {self.degree!r}.")
        parts.check_positive_or_auto("gamma", self.gamma)
        parts.check_number("offset", self.offset, least=0)

    def of(self, products: Array) -> Array:
        base = self.gamma * products + self.offset
        power = base.copy()
        with np.errstate(over="ignore"):  # Whoever asked refuses an infinite kernel.
            for _ in range(self.degree - 1):  # Many times faster than `**`.
                power *= base
        return np.asarray(power)


@final
class About(Kernel):
    """A dot-product kernel of x − origin, for sparse rows, which centring would fill in."""

    def __init__(self, kernel: DotProduct, origin: Array) -> None:
        self.kernel = kernel
        self.origin = origin

    def _offsets(self, X: Matrix) -> Array:
        origin = np.asarray(self.origin)
        return np.asarray(origin @ origin / 2 - X @ origin)

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return self.kernel.of(dense(X @ Y.T) + self._offsets(X)[:, None] + self._offsets(Y))

    def diagonal(self, X: Matrix) -> Array:
        return self.kernel.of(squared_norms(X) + 2 * self._offsets(X))
