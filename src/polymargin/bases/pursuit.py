"""Representers that a fit is short of, found by orthogonal matching pursuit.

At the optimum within a span, the loss's gradient is a function with a part g outside it. A section
whose own part outside is r can take g(x)² / ‖r‖² from ‖g‖², and the one that takes most joins next.
"""

import numpy as np
from scipy import linalg

from polymargin import kernels, threads
from polymargin.arrays import Array, squared_norms
from polymargin.bases import thinned
from polymargin.bases.features import Features, SectionReader

# A batch is picked from a shortlist so many times as long, and there are at least so many batches.
_SHORTLIST, _LEAST_BATCHES = 2, 4
_GUIDES = 500


def pursued(
    kernel: kernels.Kernel, features: Features, slopes: Array, candidates: Array, size: int
) -> Array:
    """The features' representers, and the best candidates up to `size` in all.

    `slopes` is the gradient of the weighted loss in each row's margins, at a fit on the features.
    """
    X, span = features.X, thinned.Span(kernel, features, size)
    inside = features.mixing.T @ features.reader.rmatvec(X, slopes, features.dtype)
    outside = SectionReader.of(kernel, X, candidates).rmatvec(X, slopes, features.dtype)
    outside -= features.reader.matvec(X[candidates], features.mixing @ inside, np.float64)
    novelty = np.maximum(_novelty(kernel, features, candidates), span.floor)
    step = min(-(-(size - features.width) // _LEAST_BATCHES), thinned.BATCH)
    for count in range(features.width, size, step):
        promise = squared_norms(outside) / novelty
        shortlist = np.argsort(-promise, kind="stable")[: _SHORTLIST * step]
        known, gram = span.split(candidates[shortlist])
        order, whitening = _best(gram, outside[shortlist], min(step, size - count), span.floor)
        mixing = span.add(candidates[shortlist[order]], known[order], whitening)
        taken = mixing @ (whitening.T @ outside[shortlist[order]])
        outside -= span.reader.matvec(X[candidates], taken, np.float64)
    return span.rows


def _novelty(kernel: kernels.Kernel, features: Features, rows: Array) -> Array:
    """‖r‖² beside the first few representers, which ranks the rows much as beside all."""
    assert features.representers is not None
    guides = thinned.sections(kernel, features.X, features.representers[:_GUIDES], principal=False)

    def unexplained(part: Array) -> Array:
        return np.asarray(kernel.diagonal(features.X[part]) - squared_norms(guides.at(part)))

    return np.concatenate(threads.run(unexplained, np.array_split(rows, len(rows) // 1000 + 1)))


def _best(gram: Array, outside: Array, count: int, floor: float) -> tuple[Array, Array]:
    """Cholesky's method, pivoting on what a section takes. Also gives what whitens the pivots."""
    factor, left, order = np.empty((count, len(gram))), gram.diagonal().copy(), list[int]()
    for step in range(count):
        gains = np.where(left > floor, squared_norms(outside) / np.maximum(left, floor), 0)
        if not gains[pivot := int(gains.argmax())] > 0:
            break
        root = np.sqrt(left[pivot])
        factor[step] = (gram[pivot] - factor[:step, pivot] @ factor[:step]) / root
        outside = outside - np.outer(factor[step], outside[pivot] / root)
        left -= factor[step] ** 2
        order.append(pivot)
    triangle = factor[: len(order), order]
    return np.array(order, np.intp), linalg.solve_triangular(triangle, np.eye(len(order)))
