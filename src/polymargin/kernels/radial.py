"""Kernels that fall with the distance between rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import final

import numpy as np
from scipy import sparse, special
from sklearn.metrics.pairwise import manhattan_distances

from polymargin import parts
from polymargin.arrays import Array, Matrix, squared_distances
from polymargin.kernels.widths import WithGamma

Gamma = float | str | Sequence[float]

_FEW_COLUMNS = 32  # With more, a matrix product gives squared distances sooner.


class Radial(WithGamma, ABC):
    """A function of gamma·‖x − x′‖². Your own needs only `of`, and its gamma is then tuned."""

    def __init__(self, gamma: Gamma = "auto") -> None:
        self.gamma = gamma

    @abstractmethod
    def of(self, distances: Array) -> Array:
        """The kernel at these values of gamma·‖x − x′‖², element by element."""

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return self.of(self._distances(X, Y))

    def diagonal(self, X: Matrix) -> Array:
        return self.of(np.zeros(X.shape[0]))

    def _distances(self, X: Matrix, Y: Matrix) -> Array:
        from polymargin.kernels import differences

        X, Y = self._weighted(X), self._weighted(Y)
        if sparse.issparse(X) or sparse.issparse(Y) or X.shape[1] > _FEW_COLUMNS:
            return squared_distances(X, Y)
        return differences.squared(X, Y)


@final
class Gaussian(Radial):
    """exp(−gamma·‖x − x′‖²), also named "rbf".

    Parameters
    ----------
    gamma : float, a list with one for each column, or "auto"
        "auto" is tuned with alpha when alpha is tuned. Otherwise it is one over the sum of the
        columns' variances, which is 1/p for p standardised columns.
    """

    def of(self, distances: Array) -> Array:
        return np.exp(-distances)


@final
class Laplacian(Radial):
    """exp(−gamma·Σ|x − x′|). `gamma` is as for `Gaussian`, from mean absolute deviations."""

    def of(self, distances: Array) -> Array:
        return np.exp(-distances)

    def _distances(self, X: Matrix, Y: Matrix) -> Array:
        from polymargin.kernels import differences

        X, Y = self._weighted(X, 1), self._weighted(Y, 1)
        is_sparse = sparse.issparse(X) or sparse.issparse(Y)
        return manhattan_distances(X, Y) if is_sparse else differences.absolute(X, Y)

    def _spread(self, X: Matrix, shares: Array) -> float:
        mean = shares @ X
        if not sparse.issparse(X):
            return float(np.sum(shares @ np.abs(X - mean)))
        cells = X.tocoo()
        extra = np.abs(cells.data - mean[cells.col]) - np.abs(mean[cells.col])
        return float(np.abs(mean).sum() + shares[cells.row] @ extra)


@final
class Matern(Radial):
    """Matérn's kernel, with the length scale 1/√(2·gamma).

    Parameters
    ----------
    gamma : as for `Gaussian`, which this tends to as `nu` grows
    nu : float, at most 50
        The smoothness. ½, 3/2 and 5/2 have closed forms, and are much faster than the rest.
    """

    def __init__(self, gamma: Gamma = "auto", nu: float = 1.5) -> None:
        super().__init__(gamma)
        self.nu = nu

    def check(self) -> None:
        super().check()
        if not (parts.is_positive(self.nu) and self.nu <= 50):
            raise ValueError(f"nu must be above 0 and at most 50; got {self.nu!r}.")

    def of(self, distances: Array) -> Array:
        nu = self.nu
        r = np.sqrt(4 * nu * np.fmin(distances, 1e6))
        if nu in (0.5, 1.5, 2.5):
            factor = 1 if nu < 1 else 1 + r if nu < 2 else 1 + r * (1 + r / 3)
            return np.asarray(np.exp(-r) * factor)
        with np.errstate(divide="ignore", invalid="ignore"):  # Next to r = 0, where K is 1.
            log_bessel = np.log(special.kve(nu, r)) - r
            logs = nu * np.log(r / 2) + log_bessel + np.log(2) - special.gammaln(nu)
        return np.asarray(np.exp(np.fmin(logs, 0)))
