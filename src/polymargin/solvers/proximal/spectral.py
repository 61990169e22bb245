"""The quadratic model of a smooth loss with many coefficients, minimised by whole products.

A sweep waits on memory at every cell, and on one core, and so costs as much as ten products.
"""

from typing import final

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.column_sets import ColumnSet
from polymargin.risks import Curvature
from polymargin.solvers.hessians import in_precision
from polymargin.solvers.proximal.models import Goal, Model
from polymargin.solvers.proximal.sweeps import shrink

_MOST_STEPS, _MEMORY = 150, 6


@final
class SpectralModel(Model):
    """Proximal gradient steps of Barzilai and Borwein's length, which need not all descend.

    Sparse columns all lean the same way, so they are centred against the intercept's.
    """

    is_solved = False  # Whether `minimum` got there before its steps ran out.

    def __init__(self, goal: Goal, X: ColumnSet, curvature: Curvature, damping: Array) -> None:
        dtype, self._constant = X.basis.rough_dtype, len(X.chosen)
        self._X, self._damping = X, damping[:, None]
        self._code = goal.charges.coordinates.astype(dtype)
        self._curvature = in_precision(curvature, dtype)
        diagonals = self._curvature.diagonals(self._code)
        sizes = diagonals.sum(axis=1, keepdims=True)
        self._means = X.transposed_times(sizes / max(sizes.sum(), 1e-30))
        self._means[self._constant] = 0
        metric = X.squares_times(diagonals) + self._damping
        super().__init__(goal._replace(gradient=self._centred(goal.gradient)), metric)

    def _centred(self, gradient: Array) -> Array:
        return np.asarray(gradient - self._means * gradient[self._constant])

    def _moves(self, step: Array) -> Array:
        """Of the margins, column-major."""
        step = step.astype(self._code.dtype)
        step[self._constant] -= self._means[:, 0] @ step
        return np.asarray(np.dot(self._code, self._X.times(step).T).T)

    def minimum(self) -> Array:
        start, step, code = self.coef.copy(), np.empty_like(self.coef), self._code
        gradient, stiffness, values = self._blocks.gradient, 1.0, [0.0]
        for _ in range(_MOST_STEPS):
            threads.stop_if_abandoned()
            worst, slope, length = shrink(self._blocks, stiffness, step)
            # This last step is not taken: unchecked, a long one could undo all the others' gain.
            if not worst or (worst <= 1 and len(values) > 1 and values[-1] == min(values)):
                self.is_solved = True
                break
            slope += self.charges.rise(self.tangent, self.coef, target := self.coef + step)
            moves = self._moves(step)
            pushes, damped = self._curvature.times(moves), self._damping * step
            bend = float(np.vdot(moves.T, pushes.T) + np.vdot(step, damped))
            if (value := values[-1] + slope + bend / 2) > max(values[-_MEMORY:]) + 0.01 * slope:
                stiffness = max(2 * stiffness, bend / length)
                continue
            self.coef[:] = target
            gradient += self._centred(self._X.transposed_times(np.dot(pushes, code)))
            gradient += damped
            values.append(value)
            stiffness = max(bend / length, 1e-3)
        self.coef[self._constant] -= self._means[:, 0] @ (self.coef - start)
        return self.coef
