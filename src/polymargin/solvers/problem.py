"""The problem, the hinge's dual, and the evidence that a solver returns.

Every solver minimises ½ Σ_j ‖h_j‖² + Σ_i C_i · φ(m(x_i), y_i). Where φ is made of hinges:

    primal   ½ Σ_j ‖h_j‖² + Σ_it C_it · (target_t − m_plus(x_i) + m_minus(x_i))₊,    m = h + b
    dual     Σ_it a_it · target_t − ½ Σ_j coef_j′ K coef_j,    0 ≤ a ≤ C,    Σ_i coef_i = 0

coef_i is Σ_t a_it (e_plus − e_minus), projected onto margins that sum to zero, and h = K coef.
Where a row pays only its largest term, its multipliers share one bound: Σ_t a_it ≤ C_i. Terms that
share a bound are a *group*; otherwise each term is a group of one. A group's unused bound is its
*room*, and target − m_plus + m_minus is a term's *shortfall*. Σ_i coef_i is the *imbalance*.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polymargin.arrays import Array, Matrix, run_numbers, run_starts
from polymargin.blocks import Block, Blocks
from polymargin.charges import Charges
from polymargin.risks import Risk, Rounding
from polymargin.risks.hinges import Hinges


class Rows(NamedTuple):
    """A problem's terms, as the compiled loops take them."""

    labels: Array
    plus: Array
    minus: Array
    target: Array
    bounds: Array

    @classmethod
    def of(cls, terms: Hinges, labels: Array, scales: Array) -> "Rows":
        weight = terms.weight[:, :1] if terms.largest_only else terms.weight
        return cls(labels, terms.plus, terms.minus, terms.target, weight[labels] * scales[:, None])


@dataclass(frozen=True)
class Problem:
    """Minimise the weighted mean loss plus alpha·½‖h‖². Rows of weight zero only get margins."""

    risk: Risk
    labels: Array
    weights: Array
    alpha: float
    unpenalized: Array | None = None  # Centred, orthonormal columns that join the intercept.
    charges: Charges | None = None  # A penalty on the columns, in place of ½‖h‖².
    term_weights: Array | None = None  # By row and class.
    total: float | None = None  # What the weights are shares of, if not their sum.
    population: Blocks | None = None  # All rows, if those here are only a sample of them.

    @property
    def unit(self) -> float:
        """The objective that users see, over the primal above."""
        return self.alpha / self.risk.norm_ratio

    @cached_property
    def shares(self) -> Array:
        return np.asarray(self.weights / (self.total or self.weights.sum()))

    @cached_property
    def signed_shares(self) -> Array:
        """For the Bernoulli likelihood: what multiplies each row's loss, signed by its class."""
        slopes = self.risk.expand(np.zeros((len(self.labels), 1)), self.labels, Rounding(1.0))
        return np.asarray(-2 * self.shares * slopes.gradient[:, 0])

    @cached_property
    def scales(self) -> Array:
        """C, by row."""
        return self.shares / self.unit

    @cached_property
    def null_space(self) -> Array:
        """The unpenalised functions at each row, the constant first."""
        extra = [] if self.unpenalized is None else [self.unpenalized]
        return np.column_stack([np.ones(len(self.labels)), *extra])

    @property
    def is_all_hinges(self) -> bool:
        """Whether it has the dual above."""
        return self.risk.hinges is not None and self.unpenalized is None

    @cached_property
    def terms(self) -> Hinges:
        assert self.risk.hinges is not None
        return self.risk.hinges

    @cached_property
    def rows(self) -> Rows:
        return Rows.of(self.terms, self.labels, self.scales)

    @property
    def bounds(self) -> Array:
        """C, by row and group."""
        return self.rows.bounds

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows, and of terms in each. An *entry* is a flat index into this shape."""
        return len(self.labels), self.terms.plus.shape[1]

    @property
    def group_size(self) -> int:
        return self.shape[1] if self.terms.largest_only else 1

    def block(self, X: Matrix) -> Block:
        """Its own rows, which X holds."""
        return Block(X, self.labels, self.weights, range(len(self.labels)), self.unpenalized)

    def locate(self, entries: Array) -> tuple[Array, Array]:
        """The row of each entry, and its flat index in the tables of `terms`."""
        rows, terms = np.divmod(entries, self.shape[1])
        return rows, self.labels[rows] * self.shape[1] + terms

    @cached_property
    def _code_and_zero(self) -> Array:
        return np.vstack([self.risk.code, 0 * self.risk.code[0]])

    def directions(self, entries: Array) -> Array:
        """The gradient of each entry's margin, in the k − 1 coordinates of the simplex."""
        code, cells = self._code_and_zero, self.locate(entries)[1]
        plus, minus = self.terms.plus.take(cells), self.terms.minus.take(cells)
        return code.take(plus, axis=0) - code.take(minus, axis=0)

    def coef(self, entries: Array, multipliers: Array) -> tuple[Array, Array]:
        """The rows that sorted `entries` touch, and the coefficients that they give those rows."""
        rows, cells = self.locate(entries)
        starts, width = run_starts(rows), self.terms.n_margins + 1
        lines = run_numbers(starts) * width
        sums = np.zeros((len(starts) - 1, width))
        np.add.at(sums.ravel(), lines + self.terms.plus.ravel()[cells], multipliers)
        np.add.at(sums.ravel(), lines + self.terms.minus.ravel()[cells], -multipliers)
        coef = sums[:, :-1] - (sums[:, :-1].mean(1, keepdims=True) if self.terms.is_absolute else 0)
        return rows[starts[:-1]], coef

    def lower_bound(self, multipliers: Array, weights: Callable[[Array, Array], Array]) -> float:
        """The linear kernel's dual at these, once balanced. `weights` is X[rows]′ @ coef."""
        if not self.rebalance(multipliers := multipliers.copy()):
            return 0.0
        entries = held(multipliers)
        amounts = multipliers.ravel()[entries]
        reward = amounts @ self.terms.target.flat[self.locate(entries)[1]]
        return float(reward - np.sum(weights(*self.coef(entries, amounts)) ** 2) / 2)

    def rebalance(self, multipliers: Array) -> bool:
        """Remove a small imbalance in place, so that the dual bounds the optimum. Says if it did.

        Each group is tilted like a softmax over its terms and its room, which moves only free
        multipliers and keeps them within their bounds.
        """
        entries = held(multipliers)
        amounts, groups = multipliers.ravel()[entries], entries // self.group_size
        bounds, cells = self.bounds.ravel()[groups], self.locate(entries)[1]
        plus, minus = self.terms.plus.take(cells), self.terms.minus.take(cells)
        code, negligible = self._code_and_zero, 1e-11 * amounts.sum()

        def imbalance(amounts: Array) -> Array:
            gains, losses = (np.bincount(side, amounts, len(code)) for side in (plus, minus))
            return np.asarray((gains - losses) @ code)

        if self.terms.largest_only:
            rows, coef = self.coef(entries, amounts)
            pulls = coef @ self.risk.code / np.sqrt(self.bounds[rows])
            covariance = _laplacian(code, plus, minus, amounts) - pulls.T @ pulls
        else:
            covariance = _laplacian(code, plus, minus, amounts * (1 - amounts / bounds))
        values, vectors = np.linalg.eigh(covariance)
        usable = values > negligible
        tilt = (
            code @ vectors[:, usable] @ (-imbalance(amounts) @ vectors[:, usable] / values[usable])
        )
        slopes = tilt[plus] - tilt[minus]
        means = np.bincount(groups, amounts * slopes)[groups] / bounds
        if (1 + slopes - means < 0).any() or (means > 1).any():
            return False
        multipliers.ravel()[entries] = amounts = amounts * (1 + slopes - means)
        return bool(np.abs(imbalance(amounts)).max() <= negligible)


def _laplacian(code: Array, plus: Array, minus: Array, weights: Array) -> Array:
    """Σ weight · d d′, where d = code[plus] − code[minus], without forming each d."""
    links = np.bincount(plus * len(code) + minus, weights, len(code) ** 2).reshape(len(code), -1)
    links = links + links.T
    return np.asarray(code.T @ (np.diag(links.sum(axis=1)) - links) @ code)


def held(multipliers: Array) -> Array:
    """The entries whose multiplier is positive."""
    return np.flatnonzero(multipliers.ravel() > 0)


@dataclass(frozen=True)
class Settings:
    """When to stop, and what may be spent."""

    tol: float  # On the duality gap, relative to the objective.
    max_iter: int
    max_memory: int
    certify: bool = True  # Without this, the gap may be an estimate made in float32.
    n_steps: int | None = None  # Stop early, after this many steps of plain descent.


@dataclass(frozen=True)
class Solution:
    """A fitted function, and how far from optimal it can be."""

    support: (
        Array | None
    )  # The rows whose kernel sections `coef` weighs; None if it weighs features.
    coef: Array
    intercept: Array
    margins: Array  # Of every row, whatever its weight.
    multipliers: Any  # By row and hinge; from Newton's method, the anchors of a `Rounding`.
    alpha: float
    objective: float
    gap: float  # The optimum is at least objective · (1 − gap).
    n_iter: int
    unpenalized_coef: Array | None = None
    state: Any = None  # The proximal solver's, to go on from.
    by_knot: "Sequence[Solution]" = ()  # A local rule's fits.
    gathered: Block | None = None  # The rows that `support` indexes, if not the problem's own.
    reweighting: "Reweighting | None" = None

    @property
    def free(self) -> Array:
        """The coefficients of the null space."""
        extra = [] if self.unpenalized_coef is None else [self.unpenalized_coef]
        return np.vstack([self.intercept, *extra])


class Reweighting(NamedTuple):
    """How a robust loss's rounds went."""

    convex: Solution  # The fit that they began from.
    weights: Array  # By row and margin, at the end.
    objectives: list[float]
