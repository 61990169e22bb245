"""A kernel bound to the training rows: which columns each of its parts sees, and on what scale."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin import kernels, parts, tables
from polymargin.arrays import Array, Matrix
from polymargin.kernels.algebra import Choice, Kernel, as_list
from polymargin.kernels.dot_product import About, DotProduct
from polymargin.kernels.factors import Factor
from polymargin.kernels.radial import Radial
from polymargin.kernels.widths import WithGamma
from polymargin.scaling import Moments, Scaling, side_by_side


def chosen(choices: tuple[Choice, ...], names: tuple[str, ...] | None, width: int) -> list[int]:
    """The positions in X that nested choices of columns leave."""
    positions = list(range(width))
    for choice in choices:
        known: dict[Any, int] = dict(enumerate(positions)) | dict(
            enumerate(positions, -len(positions))
        )
        known |= {names[position]: position for position in positions} if names else {}
        if absent := [column for column in as_list(choice) if column not in known]:
            has = tables.listing(names[p] for p in positions) if names else len(positions)
            raise ValueError(f"There is no column {tables.listing(absent)}; the columns are {has}.")
        positions = [known[column] for column in as_list(choice)]
    return positions


def leaves(kernel: Kernel) -> list[tuple[Kernel, tuple[Choice, ...]]]:
    """The kernels that have no parts, each with its choices of columns."""
    found = []

    def visit(leaf: Kernel, choices: tuple[Choice, ...]) -> Kernel:
        found.append((leaf, choices))
        return leaf

    kernel.rewritten(visit, (), bare=True)
    return found


def factor_columns(kernel: Kernel, names: tuple[str, ...] | None, width: int) -> set[int]:
    """The columns that the kernel reads as categories, even if they hold numbers."""
    choices = [choice for leaf, choice in leaves(kernel) if isinstance(leaf, Factor)]
    return {position for choice in choices for position in chosen(choice, names, width)}


@dataclass(frozen=True)
class _Leaf:
    shown: Kernel  # In the user's terms.
    working: Kernel  # On its own scaled columns.
    slab: range  # Where those lie among all the scaled columns.
    is_tunable: bool = False
    origin: Array | None = None

    def at(self, narrowing: float, n_columns: int) -> tuple[Kernel, Kernel]:
        shown, working = self.shown, self.working
        if self.is_tunable and isinstance(working, WithGamma):
            shown = working = working.with_gamma(working.gamma * narrowing)
        if self.origin is not None and isinstance(working, DotProduct):
            working = About(working, self.origin)
        return shown, working if len(self.slab) == n_columns else working.on(self.slab)


class Binding:
    """`X` is the training rows under `scalings`, side by side, and `working` is a kernel of it.

    The rows that it is given may be overwritten.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        weights: Array,
        columns: tables.Columns,
        standardize: bool,
        moments: Moments | None = None,
    ) -> None:
        self._kernel, self._columns, self._standardize = kernel, columns, standardize
        self._moments = moments
        self._slabs: dict[Any, range] = {}
        self.scalings: tuple[Scaling, ...] = ()
        self._views: dict[range, tuple[Scaling, Matrix, Array]] = {}
        if isinstance(kernel, kernels.Precomputed):
            self._leaves, self.X = [_Leaf(kernel, kernel, range(X.shape[1]))], X
            return
        self._leaves = [self._bind(leaf, choices, X, weights) for leaf, choices in leaves(kernel)]
        views = [view for _, view, _ in self._views.values()]
        self.X = views[0] if len(self.scalings) == 1 and views else side_by_side(self.scalings, X)
        self._views.clear()

    @property
    def is_tunable(self) -> bool:
        """Whether any gamma was left to be chosen."""
        return any(leaf.is_tunable for leaf in self._leaves)

    @property
    def spreads(self) -> Array:
        """Of the linear kernel's columns, in all the rows that these were drawn from."""
        assert self._moments is not None
        (scaling,), spreads = self.scalings, self._moments.spread
        return (spreads if scaling.columns is None else spreads[scaling.columns]) * scaling.factor

    def on(self, rows: Array) -> "Binding":
        some = copy(self)
        some.X = self.X[rows]
        return some

    def shown(self, narrowing: float) -> Kernel:
        """The user's kernel with its open parameters filled in, and open gammas multiplied."""
        filled = (leaf.at(narrowing, self.X.shape[1])[0] for leaf in self._leaves)
        return self._kernel.rewritten(lambda *_: next(filled), (), bare=False)

    def working(self, narrowing: float) -> Kernel:
        filled = (leaf.at(narrowing, self.X.shape[1])[1] for leaf in self._leaves)
        return self._kernel.rewritten(lambda *_: next(filled), (), bare=True)

    def describe(self, narrowing: float) -> dict[str, float]:
        """The width, for a table of candidates."""
        only = self._leaves[0].at(narrowing, 0)[0] if len(self._leaves) == 1 else None
        if isinstance(only, WithGamma) and np.ndim(only.gamma) == 0:
            return {"gamma": only.gamma}
        return {"gamma_factor": narrowing} if self.is_tunable else {}

    def _add(self, scaling: Scaling) -> range:
        start = sum(earlier.width for earlier in self.scalings)
        self.scalings += (scaling,)
        return range(start, start + scaling.width)

    def _bind(self, leaf: Kernel, choices: tuple[Choice, ...], X: Matrix, weights: Array) -> _Leaf:
        columns = self._columns
        positions = chosen(choices, columns.names, len(columns.levels))
        if isinstance(leaf, Factor):
            return self._bind_factor(leaf, positions)
        self._check_numbers(leaf, positions)
        cells = columns.cells(positions) if choices else None
        scales = leaf.standardizes and self._standardize
        # Centring spares rounding, so it is done wherever it cannot change the model.
        is_linear = isinstance(self._kernel.rewritten(lambda k, _: k, (), True), kernels.Linear)
        centres = scales or isinstance(leaf, Radial) or is_linear
        is_tunable = isinstance(leaf, WithGamma) and parts.is_auto(leaf.gamma)
        # A given gamma refers to plain standard deviations.
        resists = scales and is_tunable and isinstance(leaf, Radial)
        if (key := (tuple(positions), scales, centres, resists)) not in self._slabs:
            is_number = ~columns.is_indicator[slice(None) if cells is None else cells]
            scaling = Scaling.learn(X, weights, cells, scales & is_number, centres, self._moments)
            scaling, usual = (
                scaling.resistant(X, weights, is_number) if resists else (scaling, weights)
            )
            self._slabs[key] = self._add(scaling)
            self._views[self._slabs[key]] = (
                scaling,
                scaling.apply(X, overwrite=len(leaves(self._kernel)) == 1),
                usual,
            )
        scaling, view, usual = self._views[slab := self._slabs[key]]
        origin = (
            scaling.mean * scaling.factor
            if scaling.is_sparse and scales and not is_linear
            else None
        )
        if isinstance(leaf, WithGamma) and np.ndim(leaf.gamma):
            leaf.settled(np.empty((0, len(positions))), weights)
            by_cell = np.repeat(np.asarray(leaf.gamma, float), columns.widths[positions])
            return _Leaf(leaf, leaf.with_gamma(by_cell), slab)
        settled = leaf.settled(view, usual)
        return _Leaf(settled, settled, slab, is_tunable, origin)

    def _check_numbers(self, leaf: Kernel, positions: list[int]) -> None:
        columns, kind = self._columns, type(leaf).__name__
        if clashes := [columns.name(p) for p in positions if p in columns.numeric_factors]:
            raise ValueError(
                f"A factor kernel and {kind} both read {tables.listing(clashes)}. Choose each "
                "one's columns with .on(...), and copy a column that both should see."
            )
        text = [columns.name(p) for p in positions if columns.levels[p] is not None]
        if text and isinstance(leaf, kernels.CubicSpline | kernels.PeriodicSpline):
            raise ValueError(
                f"{kind} needs numbers, but these columns hold categories: {tables.listing(text)}. "
                "Choose its columns with .on(...), and add Nominal or Ordinal for those."
            )

    def _bind_factor(self, leaf: Factor, positions: list[int]) -> _Leaf:
        """Each column's indicators sum to its level's rank, from 1, or to 0 if that is unknown."""
        terms, slabs = list[Kernel](), []
        for position in positions:
            ranks, n_levels = self._ranks(leaf, position)
            zeros, cells = np.zeros(len(ranks)), self._columns.cells([position])
            slabs.append(self._add(Scaling(zeros, zeros, ranks, cells, is_summed=True)))
            terms.append(type(leaf)(list(range(1, n_levels + 1))).on(len(terms)))
        return _Leaf(leaf, kernels.Sum(terms), range(slabs[0].start, slabs[-1].stop))

    def _ranks(self, leaf: Factor, position: int) -> tuple[Array, int]:
        columns, name = self._columns, self._columns.name(position)
        levels = columns.levels[position] or ()
        if leaf.levels is not None:
            order = [tables.spell(level) for level in leaf.levels]
            if unlisted := [level for level in levels if level not in (*order, None)]:
                raise ValueError(f"levels lacks {tables.listing(unlisted)}, in column {name!r}.")
        elif isinstance(leaf, kernels.Nominal):
            order = list(levels)
        elif position in columns.ordered:
            order = [level for level in levels if level is not None]
        else:
            raise ValueError(
                f"Column {name!r} has no order. Give Ordinal(levels=[...]) its levels in order, or "
                "make the column an ordered categorical."
            )
        ranks = [order.index(level) + 1.0 if level in order else 0.0 for level in levels]
        return np.array(ranks), max(len(order), 1)
