"""What the kernels with a `gamma` share."""

from abc import ABC
from copy import copy
from typing import Any, Self

import numpy as np

from polymargin import parts
from polymargin.arrays import Array, Matrix, scale_columns, squared_norms
from polymargin.kernels.algebra import Kernel


class WithGamma(Kernel, ABC):
    """A kernel whose columns are weighted by `gamma`: "auto", a number, or one for each column."""

    standardizes = True
    gamma: Any

    def check(self) -> None:
        if np.ndim(self.gamma) == 0:
            parts.check_positive_or_auto("gamma", self.gamma)
        elif not (all(parts.is_number(g) and g >= 0 for g in self.gamma) and any(self.gamma)):
            raise ValueError(
                "A gamma for each column must be a list of numbers, none negative and not all "
                f"zero; got {self.gamma!r}."
            )

    def with_gamma(self, gamma: Any) -> Self:
        changed = copy(self)
        changed.gamma = gamma
        return changed

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        if parts.is_auto(self.gamma):
            return self.with_gamma(1 / (self._spread(X, weights / weights.sum()) or 1.0))
        if np.ndim(self.gamma) and len(self.gamma) != X.shape[1]:
            raise ValueError(f"gamma has {len(self.gamma)} values for {X.shape[1]} columns.")
        return self

    def _spread(self, X: Matrix, shares: Array) -> float:
        """The sum of the columns' variances."""
        mean = shares @ X
        return max(float(shares @ squared_norms(X) - mean @ mean), 0.0)

    def _weighted(self, X: Matrix, power: float = 0.5) -> Matrix:
        return scale_columns(X, np.broadcast_to(np.power(self.gamma, power), X.shape[1]))
