"""A 62-bit hash of each row, which depends on its cells alone."""

import numpy as np
from scipy import sparse

from polymargin.arrays import Array, Matrix
from polymargin.compiling import compiled, inlined


def of(X: Matrix, seed: int = 0) -> Array:
    """Zeros add nothing, so a sparse row and its dense copy agree."""
    salts = 2 * np.random.default_rng(seed).integers(2**63, size=X.shape[1], dtype=np.uint64) + 1
    sums = np.zeros(X.shape[0], np.uint64)
    if sparse.issparse(X):
        cells = np.require(X.data, np.float64, ["C", "W"]).view(np.uint64)
        _of_sparse(X.indptr.astype(np.int64), X.indices.astype(np.int32), cells, salts, sums)
    else:
        _of_dense(np.require(X, np.float64, ["C", "W"]).view(np.uint64), salts, sums)
    return (sums >> np.uint64(2)).astype(np.int64)


@inlined
def _mixed(bits: np.uint64, salt: np.uint64) -> np.uint64:
    bits *= np.uint64(bits << np.uint64(1) != 0)  # −0 is 0.
    for _ in range(3):
        bits = (bits ^ (bits >> np.uint64(29))) * salt
    return bits


@compiled
def _of_dense(cells: Array, salts: Array, sums: Array) -> None:
    for row in range(len(sums)):
        total = np.uint64(0)
        for column in range(len(salts)):
            total += _mixed(cells[row, column], salts[column])
        sums[row] = total


@compiled
def _of_sparse(starts: Array, columns: Array, cells: Array, salts: Array, sums: Array) -> None:
    for row in range(len(sums)):
        for cell in range(starts[row], starts[row + 1]):
            sums[row] += _mixed(cells[cell], salts[columns[cell]])
