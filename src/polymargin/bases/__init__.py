"""Bases: a kernel on the training rows. Storage, tiles and threads stay behind them."""

from scipy import sparse

from polymargin import kernels
from polymargin.arrays import Matrix
from polymargin.bases import linear
from polymargin.bases.base import Basis
from polymargin.bases.computed import ComputedBasis
from polymargin.bases.gaussian import GaussianBasis
from polymargin.bases.stored import CachedBasis, StoredBasis

__all__ = ["Basis", "build"]

# Reading an entry from memory costs about as much as computing one from this many columns.
_WIDE = 64
_SMALL, _FEW_ROWS = 100_000, 1000
# The more columns, the more a stored entry saves, and the more memory that is worth.
_CACHE_BYTES_PER_COLUMN = 2**22


def build(kernel: kernels.Kernel, X: Matrix, max_memory: int) -> Basis:
    """The basis for a kernel whose parameters are all numbers. It holds at most `max_memory`."""
    n_rows, n_columns = X.shape
    if isinstance(kernel, kernels.Linear):
        # With far more columns than rows, the fit lies in the span of the rows.
        is_wide = X.size > 2 * n_rows**2 and X.size > _SMALL and 12 * n_rows**2 <= max_memory
        return StoredBasis(linear.of(X).matrix()) if is_wide else linear.of(X)
    if isinstance(kernel, kernels.Precomputed):
        return StoredBasis(X)
    if isinstance(kernel, kernels.Gaussian) and not sparse.issparse(X):
        basis = GaussianBasis(X, kernel.gamma)
        fits = 4 * n_rows * (n_rows + 64) <= min(max_memory, _CACHE_BYTES_PER_COLUMN * n_columns)
        return CachedBasis(basis) if fits and n_columns >= _WIDE else basis
    return _kept(ComputedBasis(kernel, X), max_memory // n_rows**2)


def _kept(computed: ComputedBasis, bytes_per_entry: int) -> Basis:
    """In float64, which spares computing it again, and in float32, which is read twice as fast."""
    basis = StoredBasis(computed.matrix()) if bytes_per_entry >= 8 else computed
    spare = bytes_per_entry - (0 if basis is computed else 8)
    is_worth_it = spare > 4 and len(basis.diagonal) > _FEW_ROWS and basis.float32_is_safe
    return CachedBasis(basis) if is_worth_it else basis
