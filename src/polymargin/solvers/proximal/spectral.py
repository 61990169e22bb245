"""The quadratic model on sparse columns with many margins, minimised by whole products.

A sweep there waits on memory at every cell, and on one core, and so costs as much as ten products.
"""

from typing import final

import numpy as np

from polymargin import threads
from polymargin.arrays import Array
from polymargin.bases.sparse_products import Compressed
from polymargin.charges import Charges, Tangent
from polymargin.risks import Curvature
from polymargin.solvers.proximal.models import Model
from polymargin.solvers.proximal.sweeps import shrink

_MOST_STEPS, _MEMORY = 150, 6


@final
class SpectralModel(Model):
    """Proximal gradient steps of Barzilai and Borwein's length, which need not all descend.

    `rows` and `columns` are the same matrix, whose `constant` column is the intercept's. The others
    are centred against that, since sparse columns all lean the same way.
    """

    def __init__(
        self,
        charges: Charges,
        tangent: Tangent,
        coef: Array,
        gradient: Array,
        allowed: Array,
        products: tuple[Compressed, Compressed, Compressed],
        constant: int,
        curvature: Curvature,
        damping: Array,
    ) -> None:
        self._rows, self._columns, squares = products
        self._constant, self._damping = constant, damping[:, None]
        weights, pivots = curvature
        self._curvature = Curvature(
            weights.astype(np.float32), None if pivots is None else pivots.astype(np.float32)
        )
        diagonals = curvature.diagonals(charges.coordinates)
        sizes = diagonals.sum(axis=1, keepdims=True)
        self._means = self._columns.times(sizes) / max(sizes.sum(), 1e-300)
        self._means[constant] = 0
        metric = squares.times(diagonals, np.float32) + self._damping
        super().__init__(charges, tangent, coef, self._centred(gradient), metric, allowed)

    def _centred(self, gradient: Array) -> Array:
        return np.asarray(gradient - self._means * gradient[self._constant])

    def _uncentred(self, step: Array) -> Array:
        step = step.copy()
        step[self._constant] -= self._means[:, 0] @ step
        return step

    def _times(self, step: Array) -> Array:
        code, step = self.charges.coordinates, self._uncentred(step)
        size = np.abs(step).max() or 1.0
        moves = self._rows.times(step / size @ code.T, np.float32)
        pushes = self._curvature.times(np.asfortranarray(moves))
        return self._centred(
            size * (self._columns.times(pushes, np.float32) @ code) + self._damping * step
        )

    def minimum(self) -> Array:
        start, (_, gradient, metric, *_) = self.coef.copy(), self._blocks
        stiffness, values = 1.0, [0.0]
        for number in range(_MOST_STEPS):
            threads.stop_if_abandoned()
            before = self.coef.copy()
            worst = shrink(self._blocks._replace(metric=stiffness * metric), self._scratch)
            step = self.coef - before
            if not worst or (worst <= 1 and number and values[-1] == min(values)):
                break
            change = self._times(step)
            bend, slope = (
                np.vdot(step, change),
                np.vdot(step, gradient) + self.charges.rise(self.tangent, before, self.coef),
            )
            value, found = values[-1] + slope + bend / 2, bend / np.vdot(step, metric * step)
            if value > max(values[-_MEMORY:]) + 0.01 * slope:
                self.coef[:], stiffness = before, max(2 * stiffness, found)
                continue
            gradient += change
            values.append(value)
            stiffness = max(found, 1e-3)
        return np.asarray(start + self._uncentred(self.coef - start))
