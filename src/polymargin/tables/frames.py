"""The caller's rows, from any library, as a `Table` or a matrix."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, indexable

from polymargin.arrays import Array, Matrix, dense
from polymargin.tables.text import Text, factorised, listing, spell

_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_FEW_ROWS = 4000  # Python codes these sooner than a query engine starts.
_HANDFUL = 16  # And converts these.
_NUMBER = Real | Decimal | np.bool_


class Table(dict[str, Any]):
    """Named columns. Numbers are floats, missing as NaN; text is `Text`, or objects and None."""

    def __init__(self, *columns: Any) -> None:
        super().__init__(*columns)
        self.orders: dict[str, list[str | None]] = {}  # The levels of ordered categories.

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.values()), ())), len(self)

    def changed(self, columns: Mapping[str, Any]) -> "Table":
        """Other columns, with the same orders."""
        table = Table(columns)
        table.orders = self.orders
        return table


def names_of(X: Any) -> list[str] | None:
    """The columns' names, if they have any."""
    if isinstance(X, Table):
        return list(X)
    return None if (frame := _named_frame(X, None)) is None else list(map(str, frame.columns))


def from_mapping(values: Mapping[str, Any]) -> Table:
    """Columns that are given as single values or lists, broadcast against each other."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(value) for value in values.values()))
    columns = (a.astype(np.float64) if _are_numbers(a.tolist()) else Text.of(a) for a in arrays)
    return Table(zip(values, columns, strict=True))


def read(
    X: Any, names: Collection[str] | None = None, *, is_training: bool = False
) -> Table | Matrix:
    """X as a table if its columns have names, keeping only `names`, and otherwise as a matrix."""
    if isinstance(X, np.ndarray) and X.dtype == np.float64 and X.ndim == 2 and X.size:
        return np.asarray(X)
    wanted = None if names is None else set(names)
    if isinstance(X, Table):
        kept = ((name, X[name]) for name in X if wanted is None or name in wanted)
        return X.changed({name: Text.of(c) if c.dtype == object else c for name, c in kept})
    if sparse.issparse(X):
        matrix = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        matrix = sparse.csr_array(matrix, copy=not matrix.has_canonical_format)
        matrix.sum_duplicates()
        return matrix
    if (frame := _named_frame(X, wanted)) is None:
        matrix = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
        return np.asarray(matrix)
    if 0 in frame.shape:
        raise ValueError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    return _table(frame, wanted, is_training)


def by_rows(X: Any) -> Any:
    """X in a form that has a `shape` or a length, and that `take` can index."""
    if isinstance(X, Table):
        return X
    refuse_lazy(X)
    return np.asarray(X) if hasattr(X, "__array__") and not hasattr(X, "shape") else indexable(X)[0]


def take(X: Any, rows: Array | slice) -> Any:
    """These rows, in the type of X: a table, frame, series, list, array or sparse matrix."""
    if isinstance(X, Table):
        return X.changed({name: column[rows] for name, column in X.items()})
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]
    positions = np.arange(len(X))[rows]
    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.Series):
        return frame[positions].to_native()
    return [X[position] for position in positions]


def split(data: Table | Matrix) -> list[Any]:
    """Its columns."""
    return list(data.values() if isinstance(data, Table) else dense(data).T)


def flaws(data: Table | Array) -> Array:
    """Two rows of zeros, but for NaN in each column that lacks a cell, and infinity likewise."""
    found = np.zeros((2, data.shape[1]))
    with np.errstate(all="ignore"):
        if not isinstance(data, Table) and np.isfinite(data.sum()):
            return found
    for index, column in enumerate(split(data)):
        is_text = isinstance(column, Text)
        if None in column.distinct() if is_text else np.isnan(column).any():
            found[0, index] = np.nan
        if not is_text and np.isinf(column).any():
            found[1, index] = np.inf
    return found


def is_dask(X: Any) -> bool:
    """Told without importing Dask."""
    return type(X).__module__.startswith("dask") and hasattr(X, "__dask_graph__")


def refuse_lazy(X: Any) -> None:
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, which only MarginClassifier, LikelihoodClassifier, "
            "KernelRegressor and the ANOVA models take, to fit, predict and score. If it fits in "
            "memory, call compute() on it first."
        )
    if hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise TypeError("X is a lazy frame: call collect() on it first.")


def _named_frame(X: Any, wanted: set[str] | None) -> Any:
    """None for an array, or for the frame of numbers with numbered columns that pandas makes."""
    refuse_lazy(X)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return None
    names = frame.columns
    if not names or any(isinstance(name, str) for name in names):
        return frame
    is_known = wanted is not None and wanted <= set(map(str, names))
    return frame if is_known or len(_numeric_keys(frame)) < len(names) else None


def _numeric_keys(frame: Any) -> list[Any]:
    if frame.implementation.is_pandas():  # Narwhals would translate its types one at a time.
        kinds = zip(frame.columns, frame.to_native().dtypes.tolist(), strict=True)
        return [key for key, kind in kinds if kind.kind in "biuf"]

    return [
        key
        for key, kind in frame.schema.items()
        if kind.is_numeric() or isinstance(kind, nw.Boolean)
    ]


def _are_numbers(values: list[Any]) -> bool:
    return all(value is None or isinstance(value, _NUMBER) for value in values)


def _table(frame: Any, wanted: set[str] | None, is_training: bool) -> Table:
    keys = dict.fromkeys(key for key in frame.columns if wanted is None or str(key) in wanted)
    numeric = [key for key in _numeric_keys(frame) if key in keys]
    numbers, table = dict(zip(numeric, _floats(frame, numeric), strict=True)), Table()
    for key in keys:
        if key in numbers:
            table[str(key)] = numbers[key]
            continue
        kind = (series := frame.get_column(key)).dtype
        table[name := str(key)] = column = _column(series, kind)
        if is_training and isinstance(column, Text) and kind in (nw.String, nw.Object):
            _refuse_numerals(name, column)
        if is_training and nw.is_ordered_categorical(series):
            table.orders[name] = [spell(level) for level in series.cat.get_categories()]
    return table


def _floats(frame: Any, keys: list[Any]) -> Array:
    """A line for each of these columns. One call for all keeps a wide frame quick."""
    if not keys:
        return np.empty(0)
    if not frame.implementation.is_pandas():
        if len(frame) <= _HANDFUL:
            return np.array(frame[:, keys].rows(), np.float64).T
        return np.asarray(frame.select(nw.col(*keys).cast(nw.Float64)).to_numpy().T)
    native = frame.to_native()  # Narwhals would go through its columns one at a time.
    native = native if len(keys) == native.shape[1] else native[keys]
    return np.asarray(native.to_numpy(np.float64, na_value=np.nan).T)


def _column(series: Any, kind: Any) -> Array | Text:
    if kind.is_temporal() or kind.is_nested():
        raise ValueError(f"Column {series.name!r} is of type {kind}: make it numbers or text.")
    try:
        codes, values = _factorised(series, kind)
    except TypeError as fault:
        raise ValueError(f"Column {series.name!r} must hold numbers or text: {fault}.") from fault
    if kind not in (nw.Categorical, nw.Enum):
        if _are_numbers(values):
            return np.array([*values, None], dtype=np.float64)[codes]
        if odd := [v for v in values if not isinstance(v, str | bytes | _NUMBER | None)]:
            raise ValueError(
                f"Column {series.name!r} has {listing(odd, 1)}: make it numbers or text."
            )
    return Text(codes, [*map(spell, values), None])


def _factorised(series: Any, kind: Any) -> tuple[Array, list[Any]]:
    """Each cell's position among the distinct values, and those. A missing one may be −1."""
    if series.implementation.is_pandas():
        codes, values = series.to_native().array.factorize()
        return codes, values.tolist()
    if len(series) < _FEW_ROWS or kind not in (nw.String, nw.Categorical, nw.Enum):
        return factorised(series.to_list())
    text = series.cast(nw.String)
    values = text.unique().drop_nulls().to_list()
    codes = text.replace_strict(values, list(range(len(values))), return_dtype=nw.Int64)
    return codes.fill_null(-1).to_numpy(), values


def _refuse_numerals(name: str, column: Text) -> None:
    """One stray word makes a reader load numbers as text, which must not become categories."""
    distinct = [text for text in column.spellings if text is not None]
    words = sorted(text for text in distinct if not _NUMERAL.fullmatch(text))
    if len(distinct) - len(words) > max(len(words), 10):
        cause = f", perhaps because of {listing(words)}" if words else ""
        raise ValueError(
            f"Column {name!r} holds numbers as text{cause}. Convert it to numbers or, if they are "
            "codes, to a categorical type."
        )
