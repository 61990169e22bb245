"""Rows that sweep one or two of an ANOVA model's columns, and hold the rest still."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polymargin.anova.model import AnovaModel
from polymargin.arrays import Array
from polymargin.tables import listing


class Sweep(NamedTuple):
    """A column's values: numbers, or the positions of its `levels`."""

    name: str
    values: Array
    levels: Sequence[str | None] | None

    @classmethod
    def of(cls, model: AnovaModel, name: str, n_points: int) -> "Sweep":
        if name not in model.names:
            raise ValueError(f"The model has no column {name!r}: it has {listing(model.names)}.")
        column = model.names.index(name)
        if (levels := model.columns.levels[column]) is not None:
            return cls(name, np.arange(len(levels), dtype=float), levels)
        ends = model.coverage.low[column], model.coverage.high[column]
        if np.isin(model.coverage.rows[:, column], ends).all():
            return cls(name, np.unique(ends), [f"{end:g}" for end in np.unique(ends)])
        return cls(name, np.linspace(*ends, n_points), None)


def rows(model: AnovaModel, sweeps: Sequence[Sweep], at: Mapping[str, Any] | None) -> Array:
    """A grid, last sweep fastest. Other columns are `at`, or their median or commonest level."""
    seen, weights = model.coverage.rows, model.coverage.weights
    typical = np.quantile(seen, 0.5, axis=0, weights=weights, method="inverted_cdf")
    for column in np.flatnonzero([levels is not None for levels in model.columns.levels]):
        typical[column] = np.bincount(seen[:, column].astype(int), weights).argmax()
    profile = model.changed(typical[None], at, "this plot")[1] if at else typical[None]
    if len(profile) > 1:
        raise ValueError("at must give one value for each column that it names.")
    grids = np.meshgrid(*(sweep.values for sweep in sweeps), indexing="ij")
    X = profile.repeat(grids[0].size, axis=0)
    for sweep, grid in zip(sweeps, grids, strict=True):
        X[:, model.names.index(sweep.name)] = grid.ravel()
    return X


def observed(model: AnovaModel, sweeps: Sequence[Sweep]) -> Array:
    return model.coverage.rows[:, [model.names.index(sweep.name) for sweep in sweeps]]
