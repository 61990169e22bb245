"""Recognising the training rows, in any order and format, by a short hash of each."""

import base64
import hashlib
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils import gen_batches

from polymargin.arrays import Array
from polymargin.tables import Table, take

_SPARE_BITS = 17  # A new row has about one chance in 2**17 of a training row's hash.
# How many bits of a number are hashed: about two, three or five digits.
_CRUDE, _COARSE, _FINE = 6, 10, 16


@dataclass(frozen=True)
class Overlap:
    """How some rows compare with the training rows."""

    is_seen: Array
    n_training: int
    repeat_rate: float  # The share of training rows that equal another.
    is_same_sample: bool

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
    return {"bits": bits, "hashes": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}


def compare(encoded: dict[str, Any], X: Any, y: Array) -> Overlap:
    planes = np.frombuffer(zlib.decompress(base64.b64decode(encoded["hashes"])), "u1")
    training = np.cumsum(planes.reshape(8, -1).T.copy().view("<u8"))
    hashes = _hashes(X, y, len(training), encoded["bits"])
    counts = np.unique(training, return_counts=True)[1]
    rate = float(counts[counts > 1].sum() / len(training))
    is_same = np.array_equal(np.sort(hashes), training)
    return Overlap(np.isin(hashes, training), len(training), rate, is_same)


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
