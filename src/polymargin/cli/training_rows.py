"""Recognising the training rows, in any order and format, by a short hash of each.

These hashes are stored, so they can never change. Those of `polymargin.fingerprints` may.
"""

import base64
import hashlib
import math
import zlib
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils import gen_batches

from polymargin.arrays import Array
from polymargin.tables import Table, take

_SPARE_BITS = 17  # A new row has about one chance in 2**17 of a training row's hash.
# How many bits of a number are hashed: about two, three or five digits.
_CRUDE, _COARSE, _FINE = 6, 10, 16
_MOST_MOMENTS = 25


@dataclass(frozen=True)
class Overlap:
    """How some rows compare with the training rows."""

    is_seen: Array
    n_training: int
    repeat_rate: float  # The share of training rows that equal another.
    is_same_sample: bool
    is_coarse: bool  # Whether the training rows repeat by chance, and not as copies.
    is_lookalike: bool  # As many rows, whose columns have the same means and spreads.

    @property
    def is_chance(self) -> bool:
        """Whether new rows would equal training rows this often, as they do in coarse data.

        A new row repeats a training row as often as one training row repeats another.
        """
        rate, n_rows = self.repeat_rate, len(self.is_seen)
        spread = math.sqrt(rate * (1 - rate) * (1 / n_rows + 2 / self.n_training))
        return not self.is_same_sample and abs(float(self.is_seen.mean()) - rate) <= 3 * spread


def encode(X: Any, y: Array) -> dict[str, Any]:
    """Numbers are hashed coarsely if that tells the rows apart with ease, to outlast rounding."""
    first = np.arange(min(len(y), 20_000))
    crude, fine = (_hashes(take(X, first), y[first], 2**30, bits) for bits in (_CRUDE, _FINE))
    bits = _COARSE if len(np.unique(crude)) == len(np.unique(fine)) else _FINE
    # Sorted, the hashes pack into the low bytes of their differences.
    steps = np.diff(np.sort(_hashes(X, y, len(y), bits)), prepend=np.uint64(0))
    planes = steps.astype("<u8").view("u1").reshape(-1, 8).T
    return {
        "bits": bits,
        "hashes": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode(),
        "is_coarse": _is_coarse(take(X, first), y[first], bits),
        "moments": [[place, *_moments(_column(X, place))] for place in _telling_columns(X)],
    }


def compare(encoded: dict[str, Any], X: Any, y: Array) -> Overlap:
    planes = np.frombuffer(zlib.decompress(base64.b64decode(encoded["hashes"])), "u1")
    training = np.cumsum(planes.reshape(8, -1).T.copy().view("<u8"))
    hashes = _hashes(X, y, len(training), encoded["bits"])
    return Overlap(
        np.isin(hashes, training),
        len(training),
        _repeat_rate(training),
        np.array_equal(np.sort(hashes), training),
        encoded["is_coarse"],
        len(y) == len(training) and _has_moments(X, encoded["moments"], len(y)),
    )


def _repeat_rate(hashes: Array) -> float:
    counts = np.unique(hashes, return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(hashes))


def _is_coarse(X: Any, y: Array, bits: int) -> bool:
    """Rows that repeat by chance still do when each column is shifted by itself. Copies do not."""
    if not (rate := _repeat_rate(_hashes(X, y, 2**30, bits))):
        return False
    rng = np.random.default_rng(0)
    if isinstance(X, Table):
        shifted = Table((name, np.roll(X[name], rng.integers(len(y)))) for name in X)
    else:
        cells = X.tocoo()
        used, columns = np.unique(cells.col, return_inverse=True)
        rows = (cells.row + rng.integers(len(y), size=len(used))[columns]) % len(y)
        shifted = sparse.csr_array((cells.data, (rows, cells.col)), X.shape)
    return _repeat_rate(_hashes(shifted, y, 2**30, bits)) > rate / 10


def _telling_columns(X: Any) -> list[int]:
    """Measurements if there are any, since a design may fix the other columns in every sample."""
    if not isinstance(X, Table):
        return [0]
    columns = list(islice(X.values(), 20 * _MOST_MOMENTS))
    measured = [
        place
        for place, column in enumerate(columns)
        if column.dtype != object and len(np.unique(column[:1000])) > 10
    ]
    return (measured or list(range(len(columns))))[:_MOST_MOMENTS]


def _column(X: Any, place: int) -> Array:
    """As numbers. A sparse matrix has just one: its rows' sums."""
    if not isinstance(X, Table):
        return np.asarray(X.sum(axis=1))
    column = next(islice(X.values(), place, None))
    return _codes(column, _FINE) / 2.0**64 if column.dtype == object else column


def _moments(column: Array) -> tuple[float, float]:
    """The mean, and the mean distance from it."""
    known = column[~np.isnan(column)]
    mean = float(np.sum(known / len(known)))
    return mean, float(np.sum(np.abs(known - mean) / len(known)))


def _has_moments(X: Any, moments: list[list[Any]], n_rows: int) -> bool:
    """Whether most columns are far nearer to these than another sample's would be."""
    votes = []
    for place, mean, spread in moments:
        own_mean, own_spread = _moments(_column(X, place))
        reach = 0.25 / math.sqrt(n_rows)
        # Rounding leaves the mean where it was, but adds a little to the spread.
        is_near = abs(own_mean - mean) <= reach * spread
        if spread > 1e-12 * abs(mean):
            votes.append(is_near and abs(own_spread - spread) <= (reach + 0.01) * spread)
    return 2 * sum(votes) > len(votes)


def _hashes(X: Any, y: Array, n_training: int, bits: int) -> Array:
    totals = _keyed(_codes(y, bits), np.zeros(1, np.uint64))
    if isinstance(X, Table):
        columns, places = list(X.values()), np.arange(1, len(X) + 1, dtype=np.uint64)[:, None]
        for block in gen_batches(len(X), max(2**16 // len(y), 1)):
            codes = np.array([_codes(column, bits) for column in columns[block]])
            totals += _keyed(codes, places[block]).sum(axis=0)
    else:
        cells = _keyed(_codes(X.data, bits), X.indices.astype(np.uint64) + np.uint64(1))
        totals += np.diff(np.concatenate([np.zeros(1, np.uint64), cells.cumsum()])[X.indptr])
    return np.asarray(_mixed(totals) % np.uint64(n_training << _SPARE_BITS))


def _codes(column: Array, bits: int) -> Array:
    if column.dtype == object:
        coded = pa.array(column, pa.string()).fill_null("").dictionary_encode()
        levels = coded.dictionary.to_pylist()
        digests = b"".join(hashlib.blake2b(s.encode(), digest_size=8).digest() for s in levels)
        return np.asarray(np.frombuffer(digests, "<u8")[coded.indices.to_numpy()])
    # Adding zero makes −0 into 0. No tidy number lies a third of the way along a step.
    codes, step = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64), 2 ** (52 - bits)
    return np.asarray((codes + np.uint64(step // 3)) // np.uint64(step))


def _keyed(codes: Array, places: Array) -> Array:
    """A zero adds nothing, so it does not matter whether a sparse file lists it."""
    return _mixed(codes * (_mixed(places + np.uint64(1)) | np.uint64(1)))


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(bits ^ bits >> np.uint64(31))
