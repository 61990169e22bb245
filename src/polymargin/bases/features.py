"""Features that are computed from a block of rows whenever they are needed, and never stored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, final

import numpy as np
from scipy import linalg, sparse

from polymargin import kernels, threads
from polymargin.arrays import Array, Matrix, dense, squared_norms
from polymargin.bases import computed, gaussian
from polymargin.bases.base import SparseCoef

_ROWS_PER_FEATURE, _TOLERABLE_NOISE = 6, 1e-3
_BLOCK_ROWS, _LEAST_ROWS, _VALUE_CELLS = 1024, 256, 2**21
_CENTRE_CELLS = 2**19  # Every thread copies the centres, so many cells at a time.


class Reader(ABC):
    """The raw values that features are combinations of. It is small enough to send anywhere."""

    work: int  # What a row's values cost, in multiply-adds.
    rounding = 0.0  # Their error in float32, or zero if that is never used.

    @abstractmethod
    def block(self, X: Matrix, dtype: Any) -> Array:
        """The values, with a line for each row."""

    def matvec(self, X: Matrix, raw: Array, dtype: Any) -> Array:
        return np.asarray(self.block(X, dtype) @ raw)

    def rmatvec(self, X: Matrix, slopes: Array, dtype: Any) -> Array:
        return np.asarray(self.block(X, dtype).T @ slopes)


@final
class ColumnReader(Reader):
    def __init__(self, width: int) -> None:
        self.work = 30 * width  # Reading a cell from memory is that much slower than using it.

    def block(self, X: Matrix, dtype: Any) -> Array:
        return dense(X)


@final
class _PrecomputedReader(Reader):
    def __init__(self, columns: Array) -> None:
        self.columns, self.work = columns, 30 * len(columns)

    def block(self, X: Matrix, dtype: Any) -> Array:
        return np.asarray(X[:, self.columns])


class SectionReader(Reader):
    """A kernel's sections at some centres."""

    def __init__(self, kernel: kernels.Kernel, centres: Matrix) -> None:
        self.kernel, self.centres, self.work = kernel, centres, 1000 * centres.shape[0]

    @staticmethod
    def of(kernel: kernels.Kernel, X: Matrix, rows: Array) -> Reader:
        if isinstance(kernel, kernels.Precomputed):
            return _PrecomputedReader(rows)
        is_tiled = isinstance(kernel, kernels.Gaussian) and not sparse.issparse(X)
        return (_GaussianReader if is_tiled else SectionReader)(kernel, X[rows])

    def block(self, X: Matrix, dtype: Any) -> Array:
        return computed.finite(self.kernel.gram(X, self.centres))

    def matvec(self, X: Matrix, raw: Array, dtype: Any) -> Array:
        return self._expand(X, self.centres, raw, dtype)

    def rmatvec(self, X: Matrix, slopes: Array, dtype: Any) -> Array:
        return self._expand(self.centres, X, slopes, dtype)

    def _expand(self, X: Matrix, centres: Matrix, coef: Array, dtype: Any) -> Array:
        return computed.expand(self.kernel, X, centres, coef)


@final
class _GaussianReader(SectionReader):
    kernel: kernels.Gaussian

    def __init__(self, kernel: kernels.Kernel, centres: Array) -> None:
        super().__init__(kernel, centres)
        basis = gaussian.GaussianBasis(centres[_parts(centres)[0]], self.kernel.gamma)
        self.work, self.rounding = basis.entry_work * len(centres), float(np.median(basis.rounding))

    def block(self, X: Array, dtype: Any) -> Array:
        both, n_centres = np.vstack([self.centres, X]), len(self.centres)
        rows = np.arange(len(both))
        basis = gaussian.GaussianBasis(both, self.kernel.gamma)
        return basis.block(rows[n_centres:], rows[:n_centres], dtype)

    def _expand(self, X: Array, centres: Array, coef: Array, dtype: Any) -> Array:
        out, gamma = np.zeros((len(X), coef.shape[1])), self.kernel.gamma
        scale = np.abs(coef).max(initial=0) or 1.0  # Or products of small numbers are subnormal.
        lifted_rows = gaussian.lift(X, gamma, dtype)
        for part in _parts(centres):
            lifted_centres = gaussian.lift(centres[part], gamma, dtype)
            entries = SparseCoef.of(np.arange(len(lifted_centres)), coef[part] / scale, dtype)
            gaussian.add_expansion(out, lifted_rows, None, lifted_centres, entries)
        return out * scale


def _parts(centres: Array) -> list[slice]:
    step = max(_CENTRE_CELLS // max(centres.shape[1], 1), _BLOCK_ROWS)
    return [slice(start, start + step) for start in range(0, max(len(centres), 1), step)]


@dataclass(frozen=True)
class Features:
    """φ(x) = (what `reader` makes of x) @ mixing, at the rows of X.

    They are orthonormal in the penalty, so a fit on them is a linear one.
    """

    X: Matrix
    reader: Reader
    mixing: Array
    spreads: Array  # Of each feature; only a guess until they are `principal`.
    representers: Array | None = None  # The rows of X whose sections are read.

    @classmethod
    def of_columns(cls, X: Array, spreads: Array) -> "Features":
        return cls(
            X, ColumnReader(X.shape[1]), np.eye(X.shape[1]), np.where(spreads > 0, spreads, 1.0)
        )

    @property
    def width(self) -> int:
        return int(self.mixing.shape[1])

    @cached_property
    def noise(self) -> float:
        """The length of the error that float32 leaves in a row's features."""
        return float(self.reader.rounding * np.sqrt(squared_norms(self.mixing).sum()))

    @property
    def dtype(self) -> Any:
        """The precision in which the features keep three digits."""
        return np.float32 if 0 < self.noise < _TOLERABLE_NOISE else np.float64

    def at(self, rows: Array, count: int | None = None, dtype: Any = np.float64) -> Array:
        """The first `count` features of these rows."""
        # However few are wanted, a row takes all its values, and a few copies of its columns.
        step = max(_VALUE_CELLS // (len(self.mixing) + 4 * self.X.shape[1]), _LEAST_ROWS)
        mixing, parts = self.mixing[:, :count], []
        for start in range(0, max(len(rows), 1), step):
            values = self.reader.block(self.X[rows[start : start + step]], dtype)
            mixing = mixing.astype(values.dtype, copy=False)
            parts.append(values @ mixing)
        return np.concatenate(parts)

    def stored(self) -> Array:
        """Those of every row."""
        values = np.empty((self.X.shape[0], self.width))

        def fill(rows: Array) -> None:
            values[rows] = self.at(rows)

        threads.run(fill, np.array_split(np.arange(len(values)), len(values) // _BLOCK_ROWS + 1))
        return values

    def principal(self) -> "Features":
        """The same span along the principal axes of some rows.

        As in Falkon, a few rows' covariance stands in for that of all, and so makes Newton's matrix
        nearly diagonal.
        """
        rows = np.arange(
            0, self.X.shape[0], self.X.shape[0] // max(_ROWS_PER_FEATURE * self.width, 2**13) + 1
        )
        dtype = self.dtype
        rounded = replace(self, mixing=self.mixing.astype(dtype))

        def covariance(part: Array) -> Array:
            total = np.zeros((self.width,) * 2, dtype)
            for start in range(0, len(part), _BLOCK_ROWS):
                threads.stop_if_abandoned()
                values = rounded.at(part[start : start + _BLOCK_ROWS], dtype=dtype)
                total += values.T @ values
            return total

        total = np.add(*threads.run(covariance, np.array_split(rows, 2)), dtype=float) / len(rows)
        variances, axes = linalg.eigh(-total, driver="evd", overwrite_a=True, check_finite=False)
        spreads = np.sqrt(np.maximum(-variances, -1e-12 * variances[0] + 1e-30))
        halves = threads.run(lambda half: half @ axes, np.array_split(self.mixing, 2))
        return replace(self, mixing=np.vstack(halves), spreads=spreads)

    def reordered(self, order: Array) -> "Features":
        return replace(self, mixing=self.mixing[:, order], spreads=self.spreads[order])
