"""One pass over the rows: the mean loss and its gradient, from coefficient-sized messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.features import Reader
from polymargin.blocks import Block
from polymargin.risks import Risk, Rounding
from polymargin.solvers import primal


@dataclass(frozen=True)
class Pass:
    """A function, as the task that each block is given."""

    risk: Risk
    reader: Reader
    raw: Array  # By the reader's value, and margin.
    free: Array  # The intercept, and then the coefficients of any unpenalised functions.
    sharpness: float
    dtype: Any
    total: float = 1.0  # Weights become shares of this, or their squares could overflow.

    def margins(self, block: Block) -> Array:
        margins = self.reader.matvec(block.X, self.raw, self.dtype) + self.free[0]
        if block.unpenalized is not None:
            margins += block.unpenalized @ self.free[1:]
        return margins

    def __call__(self, block: Block) -> tuple[Array, Array, Array]:
        """The loss, slack, travel and count of rows that slope; the gradients in raw and free."""
        margins, weights = self.margins(block), block.weights / self.total
        if self.risk.hinges is not None:
            sums, slopes = primal.rounded(
                self.risk.hinges, margins, block.y, weights, self.sharpness
            )
        else:
            found = self.risk.expand(np.asfortranarray(margins), block.y, Rounding(self.sharpness))
            sums = [np.sum(weights * part) for part in (found.values, found.slack, found.travel)]
            slopes = weights[:, None] * found.gradient
        sums.append(int(np.count_nonzero(np.einsum("ij,ij->i", slopes, slopes))))
        free = [np.ones(len(slopes)) @ slopes]
        if block.unpenalized is not None:
            free.append(block.unpenalized.T @ slopes)
        return np.array(sums), self.reader.rmatvec(block.X, slopes, self.dtype), np.vstack(free)
