"""The Gaussian tiles against the machine's peak arithmetic: `python -m benchmarks.tiles`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from benchmarks.timing import timed
from polymargin import threads
from polymargin.bases.base import padded
from polymargin.bases.gaussian import GaussianBasis
from polymargin.bases.simd import add_scaled, load, store

N_ROWS, N_REPEATS = 4096, 10**7


@njit(nogil=True)
def _spin(values: np.ndarray, lanes: int) -> None:
    """Multiply-adds that never leave the registers, in enough chains to hide their latency."""
    a, b, c, d = (
        load(values, 0),
        load(values, lanes),
        load(values, 2 * lanes),
        load(values, 3 * lanes),
    )
    scale = values[0]
    for _ in range(N_REPEATS):
        a, b = add_scaled(a, scale, a), add_scaled(b, scale, b)
        c, d = add_scaled(c, scale, c), add_scaled(d, scale, d)
    store(values, 0, add_scaled(add_scaled(a, scale, b), scale, add_scaled(c, scale, d)))


def _rate(work: int, action: Callable[[], Any]) -> float:
    return work / timed(action)[0] / 1e9


def show(dtype: Any) -> None:
    lanes, rng, rows = padded(1, dtype), np.random.default_rng(0), np.arange(N_ROWS)
    values = [np.zeros(4 * lanes, dtype) for _ in range(threads.count())]
    spin = partial(threads.run, partial(_spin, lanes=lanes), values)
    peak = _rate(len(values) * N_REPEATS * 4 * lanes, spin)
    for n_columns in 10, 40, 300:
        X, coef = rng.normal(size=(N_ROWS, n_columns)), np.ones((N_ROWS, 1))
        product = partial(GaussianBasis(X, 1 / n_columns).add_product, rows, coef, 0 * coef, dtype)
        entries = _rate(N_ROWS**2, product)
        rate = entries * n_columns
        print(f"| {dtype} | {n_columns} | {entries:.2f} | {rate:.0f} | {rate / peak:.0%} |")
    left, right = np.ones((2, 2048, 2048), dtype)
    rate = _rate(len(left) ** 3, partial(np.matmul, left, right))
    print(f"| {dtype} | NumPy's matrix product | | {rate:.0f} | {rate / peak:.0%} |")
    print(f"| {dtype} | registers alone | | {peak:.0f} | 100% |")


if __name__ == "__main__":
    print("| precision | columns | 10⁹ entries a second | 10⁹ multiply-adds a second | of peak |")
    print("| --- " * 5 + "|")
    with threads.limit(None):
        show("float32")
        show("float64")
