"""A basis on some of another's rows."""

from functools import cached_property
from typing import Any, final

import numpy as np

from polymargin.arrays import Array
from polymargin.bases import linear
from polymargin.bases.base import Basis
from polymargin.bases.stored import StoredBasis


def of(source: Basis, rows: Array, max_memory: int) -> Basis:
    if isinstance(source, linear.LinearBasis):
        return linear.of(source.X[rows])
    is_copied = isinstance(source, StoredBasis) and 8 * len(rows) ** 2 <= max_memory
    return _Copy(source, rows) if is_copied else Subset(source, rows)


class Subset(Basis):
    """Asks its source for everything."""

    def __init__(self, source: Basis, rows: Array) -> None:
        self._source, self._rows, self.entry_work = source, rows, source.entry_work
        self.diagonal, self.rounding = source.diagonal[rows], source.rounding[rows]

    def _in_source(self, rows: Array | None) -> Array:
        return self._rows if rows is None else self._rows[rows]

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        self._source.add_product(self._rows[centres], coef, out, dtype, self._in_source(rows))

    def fill(self, centres: Array, rows: Array, out: Array) -> None:
        self._source.fill(self._rows[centres], self._rows[rows], out)

    def product(self, coef: Array, dtype: Any, rows: Array | None = None) -> Array:
        return self._source.product(coef, dtype, self._in_source(rows))

    def product_work(self, n_rows: int, n_outputs: int) -> float:
        return self._source.product_work(n_rows, n_outputs)

    @property
    def float32_pays(self) -> bool:
        return self._source.float32_pays

    @cached_property
    def float32_is_safe(self) -> bool:
        return self._source.float32_is_safe


@final
class _Copy(Subset):
    """A stored matrix is read whole, so products in float32 take a copy of these rows' block."""

    @cached_property
    def _block(self) -> Array:
        everything = np.arange(len(self._rows))
        return self.block(everything, everything, np.float32)

    def add_product(
        self, centres: Array, coef: Array, out: Array, dtype: Any, rows: Array | None = None
    ) -> None:
        if dtype != np.float32:
            super().add_product(centres, coef, out, dtype, rows)
            return
        weights = np.zeros((len(self._rows), coef.shape[1]), dtype)
        weights[centres] = coef
        if rows is not None and 3 * len(rows) < len(weights):
            out += self._block[rows] @ weights
        else:
            out += (self._block @ weights)[slice(None) if rows is None else rows]

    def product(self, coef: Array, dtype: Any, rows: Array | None = None) -> Array:
        return (Basis.product if dtype == np.float32 else Subset.product)(self, coef, dtype, rows)
