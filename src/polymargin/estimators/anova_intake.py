"""An ANOVA model's terms, and the columns that they use, from memory or from Dask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polymargin import memory, tables
from polymargin.anova import formula
from polymargin.anova.design import in_blocks
from polymargin.arrays import dense, is_large_array
from polymargin.blocks import Block
from polymargin.estimators import inputs
from polymargin.estimators.outcomes import read_outcomes
from polymargin.estimators.pooling import Source

# The most that y and the weights take while they are checked, and what they take afterwards.
_PEAK_ROW_BYTES, _ROW_BYTES = 36, 16
_CELL_BYTES = 16
_POOL_CELLS, _LEAST_POOL_ROWS = 2**22, 2**14

Terms = list[tuple[formula.Factor, ...]]


class Given(NamedTuple):
    """The caller's rows, checked. Blocks have a column for each of those that the terms use."""

    terms: Terms
    source: Source
    whole: Block | None = None  # The rows of positive weight, if they are few.
    is_local: bool = True
    n_bytes: int = 0  # What they take, besides the caller's own arrays.

    def map(self, convert: Callable[[Block], Block]) -> "Given":
        source = replace(self.source, blocks=self.source.blocks.map(convert))
        return self._replace(source=source, whole=self.whole and convert(self.whole))


def read(parameters: Mapping[str, Any], max_memory: int, X: Any, **given: Any) -> Given:
    """`given` has y and the weights. Columns that the formula leaves out are never looked at."""
    is_dask = tables.is_dask(X)
    names = tables.names_of(X._meta if is_dask else X)
    terms = formula.parse(parameters["formula"], names) if names else []
    used = None if names is None else {factor.name for term in terms for factor in term}
    if is_dask:
        from polymargin.estimators import census

        rows = census.Partitions(X, used, **given)
        if _are_many(rows.n_rows, rows.width):
            return _in_partitions(parameters, terms, rows)
        X, given, _ = census.collected(rows, max_memory)
    table = np.asarray(X) if is_large_array(X) else dense(tables.read(X, used, is_training=True))
    return _in_memory(parameters, max_memory, terms, table, **given)


def pool_size(width: int) -> int:
    return min(inputs.POOL_ROWS // 2, max(_POOL_CELLS // width, _LEAST_POOL_ROWS))


def _are_many(n_rows: int, width: int) -> bool:
    """Whether the rows are too many to copy and sort, so that a pool stands in for them."""
    return n_rows > 2 * pool_size(width)


def _in_memory(
    parameters: Mapping[str, Any],
    max_memory: int,
    terms: Terms,
    table: Any,
    y: Any,
    sample_weight: Any,
) -> Given:
    (n_rows, width), is_frame = table.shape, isinstance(table, tables.Table)
    names = tables.names_of(table) or tables.default_names(width)
    terms = terms or formula.parse(parameters["formula"], names)
    is_many = _are_many(n_rows, width) and parameters["n_basis"] != "all"
    is_copied = is_frame or not is_many
    n_bytes = _CELL_BYTES * n_rows * width * is_copied
    needed = n_bytes + _PEAK_ROW_BYTES * n_rows
    memory.require(needed, max_memory, "Reading the rows", "use fewer rows or columns")
    is_regression, class_weight = "class_weight" not in parameters, parameters.get("class_weight")
    outcomes = read_outcomes(y, sample_weight, class_weight, n_rows, is_regression)
    allows_missing, factors = parameters["missing"] == "impute", _factors(terms, names)
    columns = tables.Columns.learn(table, outcomes.weights > 0, allows_missing, factors)
    responses = outcomes.codes if outcomes.targets is None else outcomes.targets
    rows = Block(table, responses, outcomes.weights, range(n_rows))
    if is_copied:
        with tables.expecting_unseen_levels():
            blocks = in_blocks(rows := _coded(columns, rows))
    else:
        columns.check(table, "this estimator")
        blocks = in_blocks(rows).map(partial(_coded, columns))
    totals = np.bincount(outcomes.codes, rows.weights)
    source = Source(blocks, columns, outcomes.classes, totals, outcomes.class_weights)
    whole = None if is_many else rows.weighed()
    return Given(terms, source, whole, n_bytes=n_bytes + _ROW_BYTES * n_rows)


def _in_partitions(parameters: Mapping[str, Any], terms: Terms, rows: Any) -> Given:
    from polymargin.estimators import census

    census.refuse("n_basis='all'" if parameters["n_basis"] == "all" else None, rows)
    names = tables.names_of(rows.template) or tables.default_names(rows.width)
    terms = terms or formula.parse(parameters["formula"], names)
    source = census.source(
        rows,
        _factors(terms, names),
        allows_missing=parameters["missing"] == "impute",
        is_regression="class_weight" not in parameters,
        class_weight=parameters.get("class_weight"),
    )
    return Given(terms, source, is_local=False)


def _factors(terms: Terms, names: Sequence[str]) -> set[int]:
    """The columns that the formula reads as levels, whatever their type."""
    factors = (factor for term in terms for factor in term)
    return {names.index(f.name) for f in factors if f.function in ("nominal", "ordinal")}


def _coded(columns: tables.Columns, block: Block) -> Block:
    return block._replace(X=columns.codes(block.X, "this estimator"))
