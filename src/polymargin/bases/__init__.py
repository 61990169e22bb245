"""Bases: a kernel on the training rows. Storage, tiles and threads stay behind them."""

from polymargin import kernels
from polymargin.arrays import Array
from polymargin.bases.base import Basis
from polymargin.bases.gaussian import GaussianBasis
from polymargin.bases.linear import LinearBasis
from polymargin.bases.stored import CachedBasis, StoredBasis

__all__ = ["Basis", "build"]

# Reading an entry from memory costs about as much as computing one from this many columns.
_WIDE = 64
# The more columns, the more a stored entry saves, and the more memory that is worth.
_CACHE_BYTES_PER_COLUMN = 2**22


def build(kernel: kernels.Kernel, X: Array, max_memory: int) -> Basis:
    """The basis for a kernel whose parameters are all numbers. It holds at most `max_memory`."""
    if isinstance(kernel, kernels.Linear):
        return LinearBasis(X)
    if isinstance(kernel, kernels.Gaussian):
        basis = GaussianBasis(X, float(kernel.gamma))
        fits = 4 * len(X) * (len(X) + 64) <= min(max_memory, _CACHE_BYTES_PER_COLUMN * X.shape[1])
        return CachedBasis(basis) if fits and X.shape[1] >= _WIDE else basis
    return StoredBasis(X)
