"""The space in which Newton's method looks for a function: by its columns, or by its rows.

Functions have q outputs, the coordinates in the risk's `code`. With g and D the gradient and
Hessian of each row's C·φ, Newton's matrix is H = (the penalty's identity) + Σ_i D_i at x_i.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from polymargin import memory
from polymargin.arrays import Array
from polymargin.bases.base import Basis
from polymargin.risks import Curvature
from polymargin.solvers.problem import Problem, Settings, Solution


class Function(NamedTuple):
    """h + (the null space) @ free."""

    coef: Array  # Of h.
    free: Array
    h: Array  # At each row.

    def plus(self, length: float, step: "Function") -> "Function":
        return Function(*(mine + length * other for mine, other in zip(self, step, strict=True)))


class Space(ABC):
    """A basis and a problem's null space, with what Newton's method needs of them."""

    n_coef: int
    is_rounded = False  # Whether values are computed in float32.

    def __init__(self, problem: Problem, basis: Basis, settings: Settings) -> None:
        self.settings = settings
        self.basis, self.code, self.null_space = basis, problem.risk.code, problem.null_space

    def constant(self, free: Array | None = None) -> Function:
        """The function with h = 0."""
        (n_rows, n_free), q = self.null_space.shape, self.code.shape[1]
        free = np.zeros((n_free, q)) if free is None else free
        return Function(np.zeros((self.n_coef, q)), free, np.zeros((n_rows, q)))

    def margins(self, function: Function) -> Array:
        """Column-major, as risks like them."""
        return (self.code @ (function.h + self.null_space @ function.free).T).T

    def refreshed(self, function: Function) -> Function:
        """The function with its values computed afresh, in float64."""
        return function._replace(h=self.values(function.coef, exact=True))

    def resume(self, start: Solution) -> Function:
        """An earlier solution's coefficients on this basis, if they fit it."""
        function = self.constant(start.free @ self.code)
        if (coef := self._coef_of(start)) is None:
            return function
        return Function(coef @ self.code, function.free, self.values(coef @ self.code))

    def _check_factorisable(self, size: int) -> None:
        remedy = "tune by cv, by a randomised criterion, or with a smaller n_basis"
        memory.require(32 * size**2, self.settings.max_memory, "Exact leverages", remedy)

    @abstractmethod
    def _coef_of(self, start: Solution) -> Array | None: ...

    @abstractmethod
    def expansion(self, coef: Array) -> tuple[Array | None, Array]:
        """A `Solution`'s support and coefficients."""

    @abstractmethod
    def values(self, coef: Array, *, exact: bool = False) -> Array:
        """h at each row."""

    @abstractmethod
    def inner(self, first: Function, second: Function) -> float:
        """The inner product of the penalised parts."""

    @abstractmethod
    def gradient(self, point: Function, slopes: Array, *, everywhere: bool = False) -> Function:
        """The gradient of ½‖h‖² plus a loss with these slopes in each row's margins.

        Unless `everywhere`, it has only those values that `inner` and `step` need.
        """

    @abstractmethod
    def step(
        self, gradient: Function, curvature: Curvature, ridge: float, accuracy: float
    ) -> Function:
        """−H⁻¹·gradient, or enough of it to win all but about `accuracy` of its gain.

        `ridge` is added to H on the null space.
        """

    @abstractmethod
    def leverages(self, curvature: Curvature, ridge: float, rows: Array) -> Array:
        """G_i, the q × q block of H⁻¹ between the function's values at each of `rows`."""


def cholesky(matrix: Array) -> Array:
    """The lower factor, with the least damping that lets the factorisation through."""
    for damping in 1e-15, 1e-12, 1e-9, 1e-6, 1e-3:
        damped = np.array(matrix.T, order="F")
        damped.flat[:: len(damped) + 1] *= 1 + damping
        factor, failure = lapack.dpotrf(damped, lower=True, overwrite_a=True)
        if not failure and np.isfinite(factor.diagonal()).all():
            return np.asarray(factor)
    raise ValueError(
        "The fit overflowed, or the kernel is not positive semidefinite. Use standardize=True or "
        "a larger alpha."
    )


def inverse_root(matrix: Array) -> Array:
    """The lower triangle R with R′R = matrix⁻¹."""
    return np.asarray(lapack.dtrtri(cholesky(matrix), lower=True)[0]) if matrix.size else matrix


def solve_factored(factor: Array, right: Array) -> Array:
    """matrix⁻¹·right, given its `cholesky` factor."""
    return np.asarray(lapack.dpotrs(factor, right, lower=True)[0])
