"""Representers that cover the rows, whatever their labels."""

import numpy as np
from scipy import sparse

from polymargin import threads
from polymargin.arrays import Array, Matrix, dense, squared_norms
from polymargin.bases.base import Basis
from polymargin.bases.thinned import REDUNDANT, pivoted

_POOL = 128
_LLOYD_STEPS, _ROWS_PER_CLUSTER = 5, 20


def greedy(source: Basis, size: int) -> Array:
    """The rows that pivoted Cholesky picks: each is the farthest from the span of those before.

    A pool of the farthest rows supplies pivots for as long as they beat every row outside it.
    """
    rows, residuals = np.arange(len(source.diagonal)), source.diagonal.copy()
    floor = REDUNDANT * residuals.max()
    factor, picked = np.empty((size, len(rows))), np.empty(0, np.intp)
    while (count := len(picked)) < size:
        threads.stop_if_abandoned()
        ranked, known = np.argsort(-residuals, kind="stable"), factor[:count]
        pool, rival = ranked[:_POOL], residuals[ranked[_POOL:]].max(initial=0)
        gram = source.block(pool, pool) - known[:, pool].T @ known[:, pool]
        order, sizes, inverse = pivoted(gram, floor)
        if not (n_new := min(int(np.sum(sizes[1:] >= rival)) + 1, size - count, len(order))):
            break
        new = pool[order[:n_new]]
        lines = inverse[:n_new, :n_new] @ (source.block(new, rows) - known[:, new].T @ known)
        factor[count : count + n_new], picked = lines, np.append(picked, new)
        residuals -= np.einsum("ij,ij->j", lines, lines)
    return picked if len(picked) else rows[:1]


def clustered(X: Matrix, weights: Array, shuffled: Array, size: int) -> Array:
    """A central row of each of `size` clusters, after a few steps of k-means on some `shuffled`."""
    rows = shuffled[: _ROWS_PER_CLUSTER * size]
    X, weights = X[rows], weights[rows]
    centres = X[:size]
    for _ in range(_LLOYD_STEPS):
        owners, distances = _nearest(X, centres)
        shares = weights / np.bincount(owners, weights)[owners]
        members = np.unique(owners, return_inverse=True)[1], np.arange(len(rows))
        centres = sparse.csr_array((shares, members)) @ X
    order = np.lexsort((distances, owners))
    is_central = np.zeros(len(rows), bool)
    is_central[order[np.unique(owners[order], return_index=True)[1]]] = True
    return np.asarray(rows[np.argsort(~is_central, kind="stable")[:size]])  # Others fill any gaps.


def _nearest(X: Matrix, centres: Matrix) -> tuple[Array, Array]:
    halves = squared_norms(centres) / 2

    def search(start: int) -> tuple[Array, Array]:
        rows = X[start : start + 64]
        nearness = dense(rows @ centres.T)
        nearness -= halves
        owners = nearness.argmax(axis=1)
        return owners, squared_norms(rows) / 2 - nearness[np.arange(len(owners)), owners]

    owners, distances = zip(*threads.run(search, range(0, X.shape[0], 64)), strict=True)
    return np.concatenate(owners), np.concatenate(distances)
