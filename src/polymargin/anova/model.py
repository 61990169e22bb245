"""A fitted ANOVA model: from the user's rows to values, components and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

from polymargin import tables
from polymargin.anova import formula
from polymargin.anova.coverage import Coverage
from polymargin.anova.estimates import Estimate
from polymargin.anova.fitting import Evidence
from polymargin.anova.importance import importances
from polymargin.anova.surface import Surface
from polymargin.arrays import Array, dense
from polymargin.methods import Likelihood
from polymargin.risks import Risk, SquaredError
from polymargin.rule import Rule


@dataclass(frozen=True)
class AnovaModel:
    """Outputs are `surface(X) @ readout′ + intercept`.

    They are the regression function, the logit, or each class's log-odds against the reference.
    """

    columns: tables.Columns
    fill: Array  # What a missing number becomes.
    terms: dict[str, tuple[int, ...]]  # Every term of the formula, dropped or not, and its columns.
    surface: Surface
    readout: Array
    intercept: Array  # The targets' mean, or −∞ for a class that had no weight.
    rule: Rule | None
    reference: int | None  # Its position in the classes.
    coverage: Coverage
    evidence: Evidence
    n_rows: int
    fenced: list[str]  # The columns of lines whose gross outliers were held in.

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns.names or tables.default_names(len(self.columns.levels))

    @property
    def loss_unit(self) -> float:
        """What turns a loss of standardised targets into one of the caller's."""
        return float(self.readout[0, 0] ** 2) if self.rule is None else 1.0

    @property
    def scores(self) -> Array:
        """The criterion's values on the way, in the caller's units."""
        unit = 1.0 if self.evidence.criterion == "reml" else self.loss_unit
        return unit * np.array(self.evidence.scores)

    def matrix(self, X: Any, owner: str, needed: Sequence[int] | None = None) -> Array:
        """A column for each of the model's. Of named columns, only those `needed` must be there."""
        table, columns = self._read(X), self.columns
        if needed is None and _is_profile(_by_column(X)):  # An array may have had spare columns.
            needed = sorted({column for own in self.terms.values() for column in own})
        if needed is None or not isinstance(table, tables.Table):
            return self._filled(columns.codes(table, owner))
        matrix = np.tile(self.coverage.rows[0], (table.shape[0], 1))
        if needed:
            matrix[:, needed] = columns.subset(needed, self.names).codes(table, owner)
        return self._filled(matrix)

    def changed(
        self, base: Array, changes: Any, owner: str, spare: Sequence[str] = ()
    ) -> tuple[Array, Array]:
        """`base`, and the same with these columns replaced, broadcast against each other.

        A name that the model lacks is a slip, unless the changes are whole rows and it is `spare`.
        """
        given = list(range(len(self.names)))
        if (named := names_in(changes)) is not None:
            known = {*self.names, *(spare if set(self.names) <= set(named) else ())}
            if odd := [name for name in named if name not in known]:
                raise ValueError(f"The model has no column {tables.listing(odd)} to change.")
            given = [index for index, name in enumerate(self.names) if name in named]
        values = self.matrix(changes, owner, given)
        if 1 not in (len(base), len(values)) and len(base) != len(values):
            raise ValueError(f"The profiles have {len(base)} and {len(values)} rows: give as many.")
        base, values = np.broadcast_arrays(base, values)
        return base, np.where(np.isin(np.arange(base.shape[1]), given), values, base)

    def _read(self, X: Any) -> tables.Table | Array:
        if _is_profile(X := _by_column(X)):
            X = tables.from_mapping({name: X[name] for name in self.names if name in X})
        table = tables.read(X, self.columns.names)
        if isinstance(table, tables.Table) and not table:
            raise ValueError(
                f"The data have none of the model's columns: {tables.listing(self.names)}."
            )
        return table if isinstance(table, tables.Table) else dense(table)

    def _filled(self, matrix: Array) -> Array:
        if not self.columns.allows_missing:
            return matrix
        return np.where(np.isnan(matrix), self.fill, matrix)

    def outputs(self, X: Any, owner: str) -> Array:
        return self.at(self.matrix(X, owner))

    def at(self, matrix: Array) -> Array:
        return np.asarray(self.surface(matrix) @ self.readout.T + self.intercept)

    def term_name(self, term: str) -> str:
        """The model's own spelling of a term, given in any order."""
        if term in self.terms:
            return term
        factors, *others = formula.parse(term, self.names)
        labels = {factor.label for factor in factors}
        columns = {self.names.index(factor.name) for factor in factors}
        found = [name for name in self.terms if set(name.split(":")) == labels]
        found = found or [name for name, own in self.terms.items() if set(own) == columns]
        if others or len(found) != 1:
            raise ValueError(f"{term!r} is not one of the terms: {tables.listing(self.terms, 40)}.")
        return found[0]

    @cached_property
    def kept(self) -> dict[str, int]:
        """The terms that were fitted, and their places in the design."""
        return {term.name: index for index, term in enumerate(self.surface.design.terms) if index}

    def component(self, name: str) -> Surface:
        return self.surface.component(self.kept[name])

    def estimate(self, X: Array, level: float, term: str | None = None) -> Estimate:
        """The outputs, or one term's part of them."""
        if term is not None and term not in self.kept:
            zeros = np.zeros((len(X), len(self.readout)))
            return Estimate.normal(zeros, zeros, level, np.zeros(len(X), bool))
        surface = self.surface if term is None else self.component(term)
        values = surface(X) @ self.readout.T + (self.intercept if term is None else 0)
        variances = _forms(self.readout, surface.covariances(X), self.readout)
        return Estimate.normal(values, variances, level, self._is_outside(surface, X))

    def probabilities(self, X: Array, level: float, offsets: Array) -> Estimate:
        """The interval is normal in each class's own logit, so it stays within 0 and 1."""
        logits, slopes = self._logits(X, offsets)
        variances = _forms(slopes, self.surface.covariances(X), slopes)
        own = Estimate.normal(logits, variances, level, self._is_outside(self.surface, X))
        value, lower, upper = expit(own.value), expit(own.lower), expit(own.upper)
        return Estimate(value, value * (1 - value) * own.se, lower, upper, own.is_extrapolated)

    def difference(
        self, before: Array, after: Array, level: float, offsets: Array | None
    ) -> Estimate:
        """In the outputs or, given the classes' `offsets`, in the probabilities."""
        (low, first), (high, second) = (self._linearised(X, offsets) for X in (before, after))
        covariances = self.surface.covariances
        variances = _forms(first, covariances(before), first)
        variances += _forms(second, covariances(after), second)
        variances -= 2 * _forms(first, covariances(before, after), second)
        is_outside = self._is_outside(self.surface, before) | self._is_outside(self.surface, after)
        found = Estimate.normal(high - low, variances, level, is_outside)
        if offsets is None:
            return found
        return found._replace(lower=found.lower.clip(-1, 1), upper=found.upper.clip(-1, 1))

    def _linearised(self, X: Array, offsets: Array | None) -> tuple[Array, Array]:
        if offsets is None:
            return self.surface(X) @ self.readout.T, self.readout
        logits, slopes = self._logits(X, offsets)
        return expit(logits), (expit(logits) * expit(-logits))[:, :, None] * slopes

    def _logits(self, X: Array, offsets: Array) -> tuple[Array, Array]:
        """Each class's log-odds against all others, and their slopes in the functions."""
        outputs = self.at(X)
        if len(self.readout) == 1:
            return outputs + np.diff(offsets), self.readout
        scores = outputs + offsets
        rivals = np.where(np.eye(len(self.readout)), -np.inf, scores[:, None])
        slopes = self.readout - softmax(rivals, axis=2) @ self.readout
        return scores - logsumexp(rivals, axis=2), slopes

    def _is_outside(self, surface: Surface, X: Array) -> Array:
        return self.coverage.is_outside(X, surface.design.terms[1:])

    @cached_property
    def importances(self) -> dict[str, float]:
        rows, weights = self.coverage.rows, self.coverage.weights
        shares = importances(self.surface, self.evidence.precisions, self._risk(), rows, weights)
        return dict.fromkeys(self.terms, 0.0) | dict(zip(self.kept, shares.tolist(), strict=True))

    def _risk(self) -> Risk:
        """That of the surface's functions."""
        if self.rule is None:
            return SquaredError()
        present = np.flatnonzero(self.rule.class_weights)
        risk = Likelihood(None).risk(present, 1 - np.eye(len(present)))
        if len(present) > 2:
            risk.code = self.readout[present]
        return risk

    @cached_property
    def edf(self) -> dict[str, float]:
        spans, edf = self.surface.design.spans, self.evidence.edf
        fitted = {name: float(edf[:, spans[index]].sum()) for name, index in self.kept.items()}
        return dict.fromkeys(self.terms, 0.0) | fitted


def _by_column(X: Any) -> Any:
    """A list of dicts as a dict of lists."""
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        names = dict.fromkeys(name for row in X for name in row)
        return {name: [row.get(name) for row in X] for name in names}
    return X


def names_in(X: Any) -> list[str] | None:
    """Those of a frame, a profile or a list of profiles."""
    return list(X.keys()) if _is_profile(X := _by_column(X)) else tables.names_of(X)


def _is_profile(X: Any) -> bool:
    """Whether X is a dict of values, or one row of a frame."""
    is_table = hasattr(X, "columns") or isinstance(X, tables.Table) or sparse.issparse(X)
    return hasattr(X, "keys") and not is_table


def _forms(left: Array, blocks: Array, right: Array) -> Array:
    """left[j] @ block @ right[j], by row and output. The slopes may be the same for all rows."""
    return np.asarray(np.sum((left @ blocks) * right, axis=2))
