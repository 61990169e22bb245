"""A penalty tied to the columns of a matrix and to a risk's margins.

Coefficients have a line for each column, and `coordinates` turns a line into margins.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polymargin import binding, penalties, stakes, tables
from polymargin.arrays import Array, run_starts, squared_norms
from polymargin.compiling import compiled
from polymargin.risks import Multinomial, Risk


class Tangent(NamedTuple):
    """kink·size + ½·ridge·size², with the penalty's slope at some coefficients. By coefficient."""

    kink: Array
    ridge: Array


@dataclass(frozen=True)
class Charges:
    penalty: penalties.Penalty
    owners: Array  # By column: its group. Without groups, each is its own.
    factors: Array  # By column; the same throughout a group.
    is_grouped: bool
    coordinates: Array
    is_zero_sum: bool  # Whether each line must sum to zero.
    ridge_unit: float  # ‖h‖² over the sum of squared coefficients.
    has_wide_groups: bool = False  # Whether a group may have several columns.

    @classmethod
    def of(
        cls,
        penalty: penalties.Penalty,
        columns: tables.Columns,
        cells: Array | None,
        risk: Risk,
        classes: Array,
    ) -> "Charges":
        """`cells` are the columns of the encoded matrix that the model uses, if not all.

        `classes` is the caller's code for each margin, by which the simplex's vertices are dealt.
        """
        sources = np.repeat(np.arange(len(columns.widths)), columns.widths)
        sources = sources if cells is None else sources[cells]
        factors, owners = _factors(penalty.factors, columns)[sources], np.arange(len(sources))
        if is_grouped := penalty.groups is not None and penalty.groups is not False:
            labels = _labels(penalty.groups, columns)[sources]
            _, firsts, owners = np.unique(labels, return_index=True, return_inverse=True)
            if (factors != factors[firsts][owners]).any():
                raise ValueError("The columns of one group must have the same penalty factor.")
        # One coefficient is a group already.
        is_wide = bool(owners.max() + 1 < len(owners))
        is_grouped &= risk.n_margins > 1 or is_wide
        owners = owners if is_grouped else np.arange(len(owners))
        k, ratio = risk.n_margins, risk.norm_ratio
        if is_grouped or penalty.on == "simplex" or ratio == 1:
            code = risk.code * np.sqrt(ratio)
            if not (is_grouped or ratio == 1 or isinstance(penalty, penalties.L2)):
                code = code[np.argsort(np.argsort(classes))]
            return cls(penalty, owners, factors, is_grouped, code, False, 1.0, is_wide)
        # The multinomial ignores a common shift, and so its lasso is glmnet's.
        return cls(
            penalty, owners, factors, False, np.eye(k), not isinstance(risk, Multinomial), 1 / ratio
        )

    @classmethod
    def ridge(cls, width: int, risk: Risk) -> "Charges":
        code = risk.code * np.sqrt(risk.norm_ratio)
        return cls(penalties.L2(), np.arange(width), np.ones(width), False, code, False, 1.0)

    def relaxed(self) -> "Charges":
        """The lasso with the same groups and factors."""
        return replace(self, penalty=penalties.L1())

    def on(self, columns: Array, n_free: int) -> "Charges":
        """On these columns, which come in whole groups, and then some that are unpenalised."""
        owners = np.concatenate([self.owners[columns], len(self.owners) + np.arange(n_free)])
        factors = np.concatenate([self.factors[columns], np.zeros(n_free)])
        return replace(self, owners=owners, factors=factors)

    @property
    def power(self) -> float:
        """The alpha of the lasso that a penalty starts from grows as this power of its own."""
        return float(np.log2(self.penalty.lasso_alpha(2.0) / self.penalty.lasso_alpha(1.0)))

    @cached_property
    def first_slope(self) -> float:
        """The penalty's at zero, for an alpha of 1."""
        return float(self.penalty.slope(np.zeros(1), np.ones(1))[0])

    @property
    def is_sparse(self) -> bool:
        return self.first_slope > 0

    @cached_property
    def order(self) -> Array:
        """The columns, by group."""
        return np.argsort(self.owners, kind="stable")

    @cached_property
    def starts(self) -> Array:
        """Of the runs of columns in one group."""
        return run_starts(self.owners) if self.has_wide_groups else np.arange(len(self.owners) + 1)

    @cached_property
    def _counts(self) -> Array:
        """By column: how many its group has."""
        return np.asarray(self._group_sums(np.ones(len(self.owners)))[:, None])

    @cached_property
    def rates(self) -> Array:
        """What multiplies alpha, as a column."""
        factors = self.factors[:, None]
        return np.asarray(factors * np.sqrt(self._counts) if self.has_wide_groups else factors)

    def sizes(self, coef: Array) -> Array:
        """By coefficient or, if grouped, the group's on each of its lines."""
        if not self.is_grouped:
            return np.abs(coef)
        return np.sqrt(self._group_sums(squared_norms(coef)))[:, None]

    def total(self, by_size: Array) -> float:
        return float((by_size / self._counts if self.has_wide_groups else by_size).sum())

    def value(self, coef: Array, alpha: float) -> float:
        value = self.total(self.penalty.value(self.sizes(coef), alpha * self.rates))
        if ridge := self.penalty.ridge * self.ridge_unit * alpha:
            value += ridge / 2 * float(self.factors @ squared_norms(coef))
        return value

    @cached_property
    def is_curved(self) -> bool:
        """Whether the penalty is convex, and not straight."""
        slopes = self.penalty.slope(np.array([0.0, 100.0]), np.ones(2))
        return self.penalty.is_convex and slopes[0] != slopes[1]

    def tangent(self, coef: Array, alpha: float) -> Tangent:
        """It lies above a concave penalty, and bends like a convex one."""
        sizes, alphas = self.sizes(coef), alpha * self.rates
        kink, ridge = np.empty((2, *coef.shape))
        kink[:] = self.penalty.slope(sizes, alphas)
        ridge[:] = self.penalty.ridge * self.ridge_unit * alpha * self.factors[:, None]
        if self.is_curved:
            # At zero the curvature is nil or infinite, and that at a small size serves better.
            bend = self.penalty.curvature(np.where(sizes > 0, sizes, 0.01), alphas)
            bend = np.minimum(bend, np.divide(kink, sizes, out=bend + 0 * kink, where=sizes > 0))
            rest = kink - bend * sizes  # A trace that rounding leaves would count as a kink.
            kink, ridge = np.where(rest > 1e-12 * kink, rest, 0), ridge + bend
        return Tangent(kink, ridge)

    def rise(self, tangent: Tangent, before: Array, after: Array) -> float:
        """Of a tangent, between two sets of coefficients."""
        return _rise(self.starts, self.is_grouped, *tangent, before, after)

    def derivative(self, coef: Array, step: Array, alpha: float) -> float:
        """Along a step, for a penalty without kinks."""
        (kink, ridge), sizes = self.tangent(coef, alpha), self.sizes(coef)
        return float(np.vdot(coef * (ridge + kink / (sizes + (sizes == 0))), step))

    def pulls(self, gradient: Array) -> Array:
        """By column: the least kink that would hold its group at zero."""
        if self.is_zero_sum:
            return np.asarray(np.ptp(gradient, axis=1) / 2)
        sizes = self.sizes(gradient)
        return np.asarray(sizes[:, 0] if sizes.shape[1] == 1 else sizes.max(axis=1))

    def violations(self, coef: Array, gradient: Array, tangent: Tangent) -> Array:
        """By column: how far the loss's gradient is from balancing the penalty's."""
        out, shape = np.empty(len(coef)), (self.starts, self.is_grouped, self.is_zero_sum)
        _find_violations(*shape, *tangent, coef, gradient, out)
        return out

    def whole_groups(self, is_chosen: Array) -> Array:
        """With the rest of each chosen column's group."""
        return np.isin(self.owners, self.owners[is_chosen]) if self.has_wide_groups else is_chosen

    def stopped(self, start: Array, end: Array, is_free: Array | None = None) -> Array:
        """`end`, with zeros where the way from `start` begins at zero or crosses it."""
        agreement = start * end
        if self.is_grouped:
            agreement = self._group_sums(agreement.sum(axis=1))[:, None]
        is_free = self.rates == 0 if is_free is None else is_free
        return self.balanced(end * ((agreement > 0) | is_free))

    def by_margin(self, coef: Array, width: int) -> tuple[Array, Array]:
        """The margins' coefficients: of the first `width` lines, and of the null space."""
        code = self.coordinates
        own, free = coef[:width] @ code.T, coef[width:] @ code.T
        if code.shape[1] == len(code) > 1:  # The intercepts can have drifted by a common shift.
            free -= free.mean(axis=1, keepdims=True)
        return own, free

    def group_maxima(self, by_column: Array) -> Array:
        """By column, for columns in the order of their groups."""
        if not self.has_wide_groups:
            return by_column
        return np.repeat(np.maximum.reduceat(by_column, self.starts[:-1]), np.diff(self.starts))

    def _group_sums(self, by_column: Array) -> Array:
        if not self.has_wide_groups:
            return by_column
        return np.bincount(self.owners, by_column)[self.owners]

    def balanced(self, coef: Array) -> Array:
        """With each line summing to zero, if it must, and its zeros kept."""
        if not self.is_zero_sum:
            return coef
        is_set = coef != 0
        means = coef.sum(axis=1) / np.maximum(is_set.sum(axis=1), 1)
        return np.asarray(coef - is_set * means[:, None])


@compiled
def _rise(
    starts: Array, is_grouped: bool, kink: Array, ridge: Array, before: Array, after: Array
) -> float:
    rise = 0.0
    for group in range(len(starts) - 1):
        old_squares = new_squares = growth = 0.0
        for j in range(starts[group], starts[group + 1]):
            for c in range(before.shape[1]):
                old, new = before[j, c], after[j, c]
                old_squares, new_squares = old_squares + old * old, new_squares + new * new
                growth += (new - old) * (new + old)
                rise += ridge[j, c] * (new - old) * (new + old) / 2
                if new != old and not is_grouped:  # A kink may be infinite.
                    rise += kink[j, c] * (abs(new) - abs(old))
        if growth and is_grouped:
            rise += kink[starts[group], 0] * growth / (np.sqrt(old_squares) + np.sqrt(new_squares))
    return rise


@compiled
def _find_violations(
    starts: Array,
    is_grouped: bool,
    is_zero_sum: bool,
    kink: Array,
    ridge: Array,
    coef: Array,
    gradient: Array,
    out: Array,
) -> None:
    for group in range(len(starts) - 1):
        first, last, q, squares = starts[group], starts[group + 1], coef.shape[1], 0.0
        for j in range(first, last):
            for c in range(q):
                squares += coef[j, c] ** 2
        # A coefficient's push may lie anywhere within its leeway: its kink, if it is at zero.
        norm, pushes, highest, lowest = np.sqrt(squares), 0.0, -np.inf, np.inf
        for j in range(first, last):
            for c in range(q):
                size = norm if is_grouped else abs(coef[j, c])
                bend, leeway = (kink[j, c] / size, 0.0) if size else (0.0, kink[j, c])
                push = gradient[j, c] + (ridge[j, c] + bend) * coef[j, c]
                pushes += push**2
                highest, lowest = max(highest, push - leeway), min(lowest, push + leeway)
        if is_grouped:
            worst = np.sqrt(pushes) - (0.0 if norm else kink[first, 0])
        else:
            worst = (highest - lowest) / 2 if is_zero_sum else max(highest, -lowest)
        for j in range(first, last):
            out[j] = 0.0 if worst < 0 else worst


def _positions(chosen: Any, columns: tables.Columns) -> list[int]:
    return binding.chosen((list(chosen),), columns.names, len(columns.levels))


def _check_count(name: str, values: Any, columns: tables.Columns) -> None:
    if np.shape(values) != (len(columns.levels),):
        raise ValueError(
            f"The penalty's {name} need one value for each of the {len(columns.levels)} columns of "
            f"X; their shape is {np.shape(values)}."
        )


def _factors(given: penalties.Factors, columns: tables.Columns) -> Array:
    factors, given = np.ones(len(columns.levels)), stakes.as_mapping(given)
    if isinstance(given, Mapping):
        factors[_positions(given, columns)] = list(given.values())
    elif given is not None:
        _check_count("factors", given, columns)
        factors[:] = given
    return factors


def _labels(groups: Any, columns: tables.Columns) -> Array:
    """A number for each column of X. One that no list names is a group of its own."""
    labels = np.arange(len(columns.levels))
    if isinstance(groups, bool | np.bool_):
        return labels
    groups = stakes.as_mapping(groups)
    lists = list(groups.values() if isinstance(groups, Mapping) else groups)
    if isinstance(groups, Mapping) and not any(map(np.ndim, lists)):  # A label for some columns.
        lists = [[key for key in groups if groups[key] == label] for label in dict.fromkeys(lists)]
    if not any(map(np.ndim, lists)):
        _check_count("groups", groups, columns)
        return np.unique(np.asarray(groups, str), return_inverse=True)[1]
    lists = [group if np.ndim(group) else [group] for group in lists]
    members = _positions([column for group in lists for column in group], columns)
    if len(set(members)) < len(members):
        raise ValueError("The penalty's groups overlap: a column can be in only one.")
    labels[members] = -1 - np.repeat(np.arange(len(lists)), [len(group) for group in lists])
    return labels
