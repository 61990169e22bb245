"""One step from a thinned fit towards the exact one, along the gradient outside its basis.

When the rows want more representers than any basis has, what is left out is spread thinly over the
sections of very many rows. Those are nearly orthogonal, so one step wins most of it.
"""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from polymargin import kernels
from polymargin.arrays import Array, squared_norms
from polymargin.bases.features import Features, SectionReader
from polymargin.blocks import Block
from polymargin.risks import Risk, Rounding
from polymargin.solvers.problem import Problem, Solution
from polymargin.solvers.streamed.passes import Pass

_LENGTHS = np.append(0, 2 ** -np.arange(0, 20, 0.5))
_KINKS = Rounding(2.0)
_MOST_ROWS = 2**17
# The rows that slope least, with this share of the squared slopes, are not worth their sections.
_NEGLIGIBLE = 0.01


def stepped(
    problem: Problem, kernel: kernels.Kernel, features: Features, thinned: Solution
) -> Solution:
    """The best function along that line, as sections at the representers and at sloping rows."""
    assert features.representers is not None
    X, risk, reader, mixing = features.X, problem.risk, features.reader, features.mixing
    rows, pulls = _pulls(problem, thinned)
    support = np.union1d(rows, features.representers)
    head, tail = np.zeros((2, len(support), risk.n_margins))
    places = np.searchsorted(support, features.representers)
    head[places] = raw = mixing @ thinned.coef
    tail[np.searchsorted(support, rows)] = pulls
    tail[places] -= mixing @ (mixing.T @ reader.rmatvec(X[rows], pulls, np.float64))
    wider, free = SectionReader.of(kernel, X, support), thinned.free
    start = Pass(risk, reader, raw, free, 1.0, features.dtype)
    step = Pass(risk, wider, tail, np.zeros_like(free), 1.0, features.dtype)
    own = problem.block(X)
    moves = step.margins(own)
    if problem.population is None:
        losses = _losses(risk, own, thinned.margins, moves)
    else:
        losses = problem.population.reduce(partial(_losses_along, start, step), add)
    # The step is orthogonal to the fit, so their squared norms add.
    penalties = problem.unit * np.vdot(pulls, moves[rows]) * _LENGTHS**2 / 2
    changes = (losses - losses[0]) / (problem.total or problem.weights.sum()) + penalties
    if not (length := _LENGTHS[changes.argmin()]):
        return thinned
    return replace(
        thinned,
        support=support,
        coef=head + length * tail,
        margins=thinned.margins + length * moves,
        objective=thinned.objective + float(changes.min()),
    )


def _pulls(problem: Problem, fit: Solution) -> tuple[Array, Array]:
    """The rows that slope, and the coefficients that they would have if the fit were exact."""
    risk, margins = problem.risk, np.asfortranarray(fit.margins)
    slopes = risk.expand(margins, problem.labels, _KINKS).gradient @ risk.code @ risk.code.T
    sizes = squared_norms(slopes) * problem.shares
    order = np.argsort(sizes, kind="stable")
    rows = order[np.cumsum(sizes[order]) >= _NEGLIGIBLE * sizes.sum()][-_MOST_ROWS:]
    return rows, -problem.scales[rows, None] * slopes[rows]


def _losses_along(start: Pass, step: Pass, block: Block) -> Array:
    return _losses(start.risk, block, start.margins(block), step.margins(block))


def _losses(risk: Risk, block: Block, margins: Array, moves: Array) -> Array:
    """The rows' weighted loss at each length of the step."""
    along = (np.asfortranarray(margins + length * moves) for length in _LENGTHS)
    return np.array([block.weights @ risk.values(there, block.y) for there in along])
