"""The weighted total of a risk over the training rows, and its derivatives in the coefficients."""

from typing import NamedTuple

import numpy as np

from polymargin.anova.design import Rows
from polymargin.anova.runs import Runs
from polymargin.arrays import Array
from polymargin.blocks import Block
from polymargin.risks import Risk, Rounding


class Quadratic(NamedTuple):
    """A total to second order about `coef`. Coefficients are flat here."""

    coef: Array
    value: float
    gradient: Array
    hessian: Array

    def at(self, coef: Array) -> float:
        step = coef - self.coef
        return float(self.value + step @ (self.gradient + self.hessian @ step / 2))


class Local(NamedTuple):
    """The risk at each row of a block, in the q functions. The rows are on the last axis."""

    f: Array
    values: Array
    slopes: Array
    bends: Array


class Pointwise:
    """What is computed at each row. It holds no rows, so tasks can take it to them."""

    def __init__(self, risk: Risk) -> None:
        self.risk, self.q = risk, risk.code.shape[1]
        self._pairs = np.triu_indices(self.q)

    def local(self, f: Array, responses: Array) -> Local:
        risk = self.risk
        expansion = risk.expand(risk.margins(f), responses, Rounding(1.0))
        bends = expansion.curvature.blocks(risk.code).transpose(1, 2, 0)
        return Local(f.T, expansion.values, np.dot(risk.code.T, expansion.gradient.T), bends)

    def half_grams(self, runs: Runs, blocks: Array) -> Array:
        return runs.half_grams(blocks[self._pairs])

    def leverages(self, runs: Runs, raw_matrices: Array) -> Array:
        """The q × q block of a matrix over coefficients, between the functions at each row."""
        blocks, (first, second) = np.empty((self.q, self.q, len(runs.starts))), self._pairs
        blocks[first, second] = blocks[second, first] = runs.forms(raw_matrices)
        return blocks

    def twist(self, f: Array, blocks: Array) -> Array:
        """The slopes in f of tr(block·D) at each row, where D is the multinomial's curvature."""
        if self.q == 1:
            half = np.tanh(f / 2)
            return np.asarray(blocks[0] * half * (half**2 - 1) / 4)
        code, margins = self.risk.code, self.risk.code @ f
        chances = np.exp(margins - margins.max(axis=0))
        chances /= chances.sum(axis=0)
        blocks = blocks + blocks.transpose(1, 0, 2)
        squares = (code[:, :, None] * code[:, None]).reshape(len(code), -1)
        own = squares @ blocks.reshape(self.q**2, -1)
        pulls = chances * (own / 2 - code @ np.sum(blocks * (code.T @ chances), axis=1))
        return np.asarray(code.T @ (pulls - chances * pulls.sum(axis=0)))


class Likelihood:
    def __init__(self, rows: Rows, risk: Risk, n_cases: float) -> None:
        self.rows, self.design, self.risk, self.n_cases = rows, rows.design, risk, n_cases
        self.pointwise, self.q = Pointwise(risk), risk.code.shape[1]

    def raw(self, coef: Array) -> Array:
        return self.design.to_raw(coef.reshape(self.q, -1))

    def flat(self, raw: Array) -> Array:
        return self.design.from_raw(raw).ravel()

    def expand(self, coef: Array) -> Quadratic:
        raw, pointwise = self.raw(coef), self.pointwise

        def sums(runs: Runs, block: Block) -> tuple[Array, ...]:
            local, weights = pointwise.local(runs.matvec(raw), block.y), block.weights
            gradient = runs.rmatvec((weights * local.slopes).T)
            halves = pointwise.half_grams(runs, weights * local.bends)
            return weights @ local.values, gradient, halves

        value, gradient, halves = self.rows.total(sums)
        return Quadratic(coef, value, self.flat(gradient), self.design.matrix(halves, self.q))
