"""A kernel estimator's rows, from memory or from Dask, as `Data` or as a `Source` of blocks."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from polymargin import binding, tables
from polymargin.arrays import Array
from polymargin.blocks import Block
from polymargin.estimators.inputs import Data, Recipe
from polymargin.estimators.outcomes import encode_groups
from polymargin.estimators.weights import row_weights
from polymargin.stakes import Stakes

if TYPE_CHECKING:
    from polymargin.cluster import Partitions
    from polymargin.estimators.pooling import Source

# From positions to the caller's X there, y, and any weights: what a user's scorer is given.
Cases = Callable[[Array], tuple[Any, Array, Array | None]]


def read(recipe: Recipe, X: Any, **given: Any) -> tuple["Data | Source", Cases]:
    """`given` has the other arguments of `fit`. A small Dask collection is brought into memory."""
    if tables.is_dask(X):
        from polymargin.estimators import census

        rows = census.Partitions(X, **given)
        if rows.n_rows > recipe.pool_size(rows.width):
            return _source(recipe, rows, given), _fetched_cases(rows)
        X, given, _ = census.collected(rows, recipe.max_memory)
    data = Data.of(recipe, X, **given)
    return data, _local_cases(X, data, is_weighted=given["sample_weight"] is not None)


def _local_cases(X: Any, data: Data, *, is_weighted: bool) -> Cases:
    indexable = cache(partial(tables.by_rows, X))

    def cases(rows: Array) -> tuple[Any, Array, Array | None]:
        y = data.classes[data.codes[rows]] if data.targets is None else data.targets[rows]
        return tables.take(indexable(), rows), y, data.weights[rows] if is_weighted else None

    return cases


def _fetched_cases(rows: "Partitions") -> Cases:
    @cache  # Every candidate is scored on the same folds.
    def fetch(positions: bytes) -> tuple[Any, Array, Array | None]:
        X, found, _ = rows.take(np.sort(np.frombuffer(positions, np.intp)))
        weights = found["sample_weight"]
        weights = None if weights is None else row_weights(weights, len(X))
        return X, np.asarray(found["y"]).ravel(), weights

    return lambda positions: fetch(positions.astype(np.intp).tobytes())


def _source(recipe: Recipe, rows: "Partitions", given: dict[str, Any]) -> "Source":
    from polymargin.estimators import census

    has_terms = given["term_weight"] is not None
    census.refuse("term_weight" if has_terms else recipe.obstacle(rows.width, 2), rows)
    names, is_regression = tables.names_of(rows.template), recipe.method.is_regression
    factors = binding.factor_columns(recipe.kernel, tuple(names) if names else None, rows.width)
    source = census.source(
        rows,
        factors,
        allows_missing=recipe.impute,
        is_regression=is_regression,
        class_weight=recipe.class_weight,
    )
    census.refuse(recipe.obstacle(len(source.columns.is_indicator), len(source.classes)), rows)
    Stakes.of(recipe.costs, recipe.priors, source.classes)
    if any(source.columns.levels):
        source = replace(source, blocks=source.blocks.map(partial(_expanded, source.columns)))

    def groups_at(positions: Array) -> Array:
        return encode_groups(rows.take(positions).given["groups"], len(positions))

    return replace(source, groups_at=None if given["groups"] is None else groups_at)


def _expanded(columns: tables.Columns, block: Block) -> Block:
    return block._replace(X=columns.expanded(block.X))
