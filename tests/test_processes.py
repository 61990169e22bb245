"""Threads, forks, interrupts, imports and the compile cache."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from polymargin import MarginClassifier, threads

DATA = """
import numpy as np
y = np.arange(900) % 3
X = np.random.default_rng(0).normal(size=(900, 20)) + y[:, None] / 2
"""


def run(code, **environment):
    command = [sys.executable, "-c", DATA + textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_threads_do_not_change_the_model_or_leave_blas_limited(blobs, kernel):
    X, y = blobs(3, n=1200, p=10)

    def fit(n_jobs):
        return MarginClassifier(kernel=kernel, n_jobs=n_jobs).fit(X, y).predict_proba(X)

    alone, limits = fit(1), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for together in pool.map(fit, [2, None, -1]):
            assert_array_equal(together, alone)
    assert threadpool_info() == limits


def test_threads_follow_threadpoolctl():
    with threadpool_limits(1), threads.limit(None):
        assert threads.count() == 1


def test_a_failure_in_a_nested_task_is_the_one_reported():
    def divide(row):
        return threads.run(lambda column: 1 / (row + column - 9), range(6))

    with threads.limit(2), pytest.raises(ZeroDivisionError):
        threads.run(divide, range(6))


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_fit_after_fork():
    run("""
        import multiprocessing
        from polymargin import MarginClassifier
        def fit(_):
            return MarginClassifier().fit(X, y).objective_
        parent = fit(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(fit, [0, 1]) == [parent, parent]
    """)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_fit_and_its_threads():
    run("""
        import os, signal, threading
        from polymargin import MarginClassifier
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = MarginClassifier().fit(X, y)
        before = model.objective_
        endless = np.random.default_rng(0).normal(size=(300_000, 20))
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            model.fit(endless, np.arange(300_000) % 3)
        except KeyboardInterrupt:
            assert model.objective_ == before == model.fit(X, y).objective_
        else:
            raise AssertionError("the fit was not interrupted")
    """)


def test_heavy_imports_wait_until_they_are_needed():
    run("""
        import sys
        import polymargin.cli
        assert "sklearn" not in sys.modules
        from polymargin import MarginClassifier, load, save
        assert "numba" not in sys.modules
        assert "dask" not in sys.modules
    """)


def test_the_compile_cache_is_reused_and_survives_damage(tmp_path):
    def compilations():
        code = """
            from polymargin.bases import gaussian, gaussian_tiles
            out = np.zeros((900, 1))
            gaussian.GaussianBasis(X, 0.1).add_product(np.array([0]), np.ones((1, 1)), out, float)
            assert np.allclose(out[:, 0], np.exp(-0.1 * ((X - X[0]) ** 2).sum(axis=1)))
            n_compiled = len(gaussian_tiles.multiply.stats.cache_misses)
            import gc, sys
            assert gc.isenabled()
            assert n_compiled or "numba.np.arraymath" not in sys.modules
            print(n_compiled)
        """
        return int(run(code, NUMBA_CACHE_DIR=str(tmp_path)))

    assert [compilations(), compilations()] == [1, 0]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(b"damaged")
    assert [compilations(), compilations()] == [1, 0]


def test_no_writable_cache_and_no_wide_registers():
    run(
        """
        from numba.core.caching import CacheImpl
        CacheImpl._locator_classes = []
        from polymargin import MarginClassifier
        assert MarginClassifier(alpha=0.01).fit(X, y).converged_
        """,
        NUMBA_CPU_NAME="generic",
    )
