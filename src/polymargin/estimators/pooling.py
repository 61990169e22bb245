"""Data too large to copy: a pool of rows to tune on, and blocks for the last fit to pass over."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from polymargin import pool, scaling, tables
from polymargin.arrays import Array
from polymargin.blocks import Block, Blocks, LocalBlocks
from polymargin.estimators.inputs import Data, Population, Recipe
from polymargin.stakes import Stakes

# A fit with nothing to tune needs the pool only for a start, and for a Hessian.
_UNTUNED_ROWS, _ROWS_PER_UNKNOWN = 2**14, 40


@dataclass(frozen=True)
class Source:
    """Rows that have been checked and counted. Their blocks hold what `columns` make of X, in
    float64, and for y either positions in `classes` or, as floats, targets."""

    blocks: Blocks
    columns: tables.Columns
    classes: Array  # For regression, one zero.
    totals: Array  # Each class's weight, which is zero if its `class_weights` is.
    class_weights: Array
    groups_at: Callable[[Array], Array] | None = None  # Given ascending positions.

    @classmethod
    def of(cls, data: Data) -> "Source":
        y = data.codes if data.targets is None else data.targets
        blocks = LocalBlocks(Block(data.X, y, data.weights, range(len(y)))).map(in_float64)
        totals, groups = np.bincount(data.codes, data.weights), data.groups
        return cls(
            blocks,
            data.columns,
            data.classes,
            totals,
            data.class_weights,
            None if groups is None else groups.take,
        )


def in_float64(block: Block) -> Block:
    return block._replace(X=np.asarray(block.X, np.float64))


def pooled(recipe: Recipe, source: Source) -> Data:
    """The pool as data."""
    classes, is_regression = source.classes, recipe.method.is_regression
    totals = _steadied(source.totals, source.totals)
    class_weights = source.class_weights
    width = len(source.columns.is_indicator)
    size = recipe.pool_size(width)
    if recipe.is_linear and not (
        recipe.is_scored
        or recipe.calibrate
        or recipe.costs is not None
        or recipe.priors is not None
    ):
        size = min(size, max(_UNTUNED_ROWS, _ROWS_PER_UNKNOWN * width * (len(classes) - 1)))
    rows, is_whole = pool.draw(source.blocks, totals, size, recipe.seed)
    blocks = (
        source.blocks
        if (class_weights == 1).all()
        else source.blocks.map(partial(_weighed, class_weights))
    )
    population = Population(rows.positions)
    if not is_whole:
        moments = blocks.reduce(_moments, scaling.Moments.merged)
        moments = scaling.Moments(*map(_steadied, moments, moments._replace(mean=moments.spread)))
        population = Population(rows.positions, blocks, float(totals @ class_weights), moments)
    codes = np.zeros(len(rows.y), np.intp) if is_regression else rows.y
    return Data(
        classes,
        codes,
        rows.y if is_regression else None,
        rows.weights * (class_weights[codes] > 0),
        class_weights,
        source.columns,
        rows.X,
        Stakes.of(recipe.costs, recipe.priors, classes),
        None if source.groups_at is None else source.groups_at(rows.positions),
        None,
        population,
    )


def _steadied(sums: Array, units: Array) -> Array:
    """Rounded to about 10⁻¹¹ of a unit, so that the order of the terms leaves no trace.

    The slightest change in the pool could change which representers are picked.
    """
    shifts = 36 - np.frexp(units)[1]
    return np.where(units > 0, np.ldexp(np.rint(np.ldexp(sums, shifts)), -shifts), sums)


def _weighed(class_weights: Array, block: Block) -> Block:
    return block._replace(weights=block.weights * class_weights[block.y])


def _moments(block: Block) -> scaling.Moments:
    return scaling.Moments.of_block(block.X, block.weights)
