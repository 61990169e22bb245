"""The array types that annotations use, dense and sparse matrices alike, and runs of values."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # An `Array`, or a sparse array in CSR form.


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def stays_sparse(matrix: Matrix) -> bool:
    """Whether the matrix is so large, wide and empty that a dense copy would cost more."""
    n_cells = matrix.shape[0] * matrix.shape[1]
    is_large = matrix.shape[1] > 128 and n_cells > 2**20
    return bool(sparse.issparse(matrix) and is_large and matrix.nnz < n_cells / 8)


def is_plain_array(X: Any) -> bool:
    """Whether X is a matrix of numbers, and no more, in memory or mapped from a file."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "biuf"


def is_large_array(X: Any) -> bool:
    """Whether X is a plain matrix that should be converted only a block at a time."""
    return bool(is_plain_array(X) and len(X) > 2**15 and X.size)


def slices(length: int, step: int) -> list[slice]:
    """From 0 to `length`, `step` at a time."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def row_blocks(matrix: Array) -> list[slice]:
    """Runs of rows that fit in the cache, and that repay a thread."""
    step = max(2**17 // max(matrix.shape[1], 1), 16)
    return [slice(start, start + step) for start in range(0, len(matrix), step)]


def in_batches(answer: Callable[[Matrix], Array], rows: Matrix, step: int | None = None) -> Array:
    """`answer(rows)`, with only about a million of their cells, or `step` rows, in hand at once."""
    n_rows, step = rows.shape[0], step or max(2**20 // max(rows.shape[1], 1), 1)
    if n_rows <= step:
        return answer(rows)
    first = answer(rows[:step])
    values = np.empty((n_rows, *first.shape[1:]))
    values[:step] = first
    for start in range(step, n_rows, step):
        values[start : start + step] = answer(rows[start : start + step])
    return values


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    if not sparse.issparse(matrix):
        return matrix * factors
    cells = matrix.data * factors[matrix.indices], matrix.indices, matrix.indptr
    return sparse.csr_array(cells, shape=matrix.shape)


def squared_norms(matrix: Matrix) -> Array:
    """Of the rows."""
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.tocsr()
        squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
        return np.asarray(squares @ np.ones(matrix.shape[1]))
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def squared_distances(first: Matrix, second: Matrix) -> Array:
    """Between the rows of two matrices. What cannot be told from rounding is zero."""
    if not (sparse.issparse(first) or sparse.issparse(second)):
        centre = second.mean(axis=0)
        first, second = first - centre, second - centre
    with np.errstate(over="ignore", invalid="ignore"):  # Such a row is far from all others.
        scale = squared_norms(first)[:, None] + squared_norms(second)
        squares = np.nan_to_num(scale - 2 * dense(first @ second.T), copy=False, nan=np.inf)
        squares[squares < 1e-14 * np.minimum(scale, 1e300)] = 0
    return np.asarray(squares)


def as_run(positions: Array) -> Array | slice:
    """Ascending positions as a slice, if they are evenly spaced, so that they index a view."""
    if len(positions) < 2:
        return positions
    steps = positions[1:] - positions[:-1]
    is_even = steps[0] > 0 and (steps == steps[0]).all()
    return slice(positions[0], positions[-1] + 1, steps[0]) if is_even else positions


def run_starts(values: Array) -> Array:
    """Where each run of equal values starts, followed by the length of `values`."""
    is_start = np.ones(len(values) + 1, dtype=bool)
    is_start[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_start)


def run_numbers(starts: Array) -> Array:
    """For each element, which of the runs that begin at `starts` it is in."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
