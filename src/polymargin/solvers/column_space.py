"""Functions with few coefficients, for which Newton's matrix is formed and factorised.

That does not care how the columns are scaled or correlated.
"""

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases import column_sets
from polymargin.bases.linear import LinearBasis
from polymargin.risks import Curvature
from polymargin.solvers.hessians import in_parts, whole_hessian
from polymargin.solvers.problem import Problem, Settings, Solution
from polymargin.solvers.space import Function, Space, cholesky, inverse_root, solve_factored


class ColumnSpace(Space):
    """h = X @ coef."""

    basis: LinearBasis

    def __init__(self, problem: Problem, basis: LinearBasis, settings: Settings) -> None:
        super().__init__(problem, basis, settings)
        self.n_coef = basis.X.shape[1]
        self._width = self.n_coef + self.null_space.shape[1]
        self._columns = column_sets.of(basis, np.arange(self.n_coef), self.null_space)

    def _coef_of(self, start: Solution) -> Array | None:
        return start.coef if len(start.coef) == self.n_coef else None

    def expansion(self, coef: Array) -> tuple[None, Array]:
        return None, coef @ self.code.T

    def values(self, coef: Array, *, exact: bool = False) -> Array:
        return self.basis.matvec(coef)

    def inner(self, first: Function, second: Function) -> float:
        return float(np.vdot(first.coef, second.coef))

    def gradient(self, point: Function, slopes: Array, *, everywhere: bool = False) -> Function:
        coef = point.coef + self.basis.rmatvec(slopes) @ self.code
        h = self.values(coef) if everywhere else np.empty(0)
        return Function(coef, self.null_space.T @ slopes @ self.code, h)

    def step(
        self, gradient: Function, curvature: Curvature, ridge: float, accuracy: float
    ) -> Function:
        factor = cholesky(self._hessian(curvature, ridge))
        step = -solve_factored(factor, np.vstack(gradient[:2]).ravel()).reshape(self._width, -1)
        coef, free = step[: self.n_coef], step[self.n_coef :]
        return Function(coef, free, self.values(coef))

    def leverages(self, curvature: Curvature, ridge: float, rows: Array) -> Array:
        self._check_factorisable(self._width * self.code.shape[1])
        root, q = inverse_root(self._hessian(curvature, ridge)), self.code.shape[1]
        root = np.ascontiguousarray(root.T.reshape(self._width, q, -1).transpose(1, 0, 2))

        def blocks(part: Array) -> Array:
            whitened = (self._columns.at(part) @ root).transpose(1, 0, 2)
            return np.asarray(whitened @ whitened.transpose(0, 2, 1))

        return np.concatenate(threads.run(blocks, in_parts(rows, q * q * self._width)))

    def _hessian(self, curvature: Curvature, ridge: float) -> Array:
        rows = np.flatnonzero(curvature.weights.any(axis=1))
        penalty = np.where(np.arange(self._width) < self.n_coef, 1.0, ridge)
        matrix = whole_hessian(self._columns.at, self._width, curvature, rows, self.code)
        matrix.flat[:: len(matrix) + 1] += penalty.repeat(self.code.shape[1])
        return matrix
