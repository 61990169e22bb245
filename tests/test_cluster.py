"""On a real cluster: two worker processes of our own, on loopback."""

import os
from contextlib import suppress

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_validate

from polymargin import AnovaClassifier, AnovaRegressor, LikelihoodClassifier

N, WIDTH, STEP = 60_000, 10, 10_000
LINEAR = LikelihoodClassifier(kernel="linear", alpha=1e-3, tol=1e-8)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port.
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, WIDTH))
    return X, np.digitize(X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=N), [-0.7, 0.7])


def on_disk(X, folder):
    """A worker that reads a partition while the file `poison` exists removes that, and dies."""
    X.tofile(folder / "X")

    def read(block_id):
        with suppress(FileNotFoundError):
            (folder / "poison").rename(folder / "swallowed")
            psutil.Process().kill()
        cells = np.fromfile(folder / "X", count=STEP * WIDTH, offset=block_id[0] * STEP * WIDTH * 8)
        return cells.reshape(STEP, WIDTH)

    return da.map_blocks(read, chunks=((STEP,) * (N // STEP), (WIDTH,)), meta=X[:0])


def test_workers_never_hold_or_send_the_rows(client, rows, tmp_path, small_limits):
    """So the data may be any number of times larger than their memory."""
    X, y = rows
    with get_task_stream(client) as stream:
        model = clone(LINEAR).fit(on_disk(X, tmp_path), y)
    assert_allclose(model.coef_, clone(LINEAR).fit(X, y).coef_, atol=1e-7)
    assert len({task["worker"] for task in stream.data}) == 2
    assert max(task["nbytes"] for task in stream.data) < X[:STEP].nbytes / 4
    others = [task for task in stream.data if "polymargin" not in str(task["key"])]
    assert len(others) == N // STEP  # The pieces of y, which are sent once.


def test_a_shuffled_frame_keeps_each_row_with_its_target(client, rows, small_limits):
    X = pd.DataFrame(rows[0][:4000, :2], columns=["a", "b"]).assign(key=np.arange(4000) % 7)
    frame = dd.from_pandas(X.assign(y=3 * X.a - X.b), npartitions=3).shuffle("key")
    model = AnovaRegressor("linear(a) + linear(b)").fit(frame[["a", "b"]], frame["y"])
    assert_allclose(model.predict(X), 3 * X.a - X.b, atol=1e-6)


def test_a_persisted_frame_takes_its_predictions_as_a_column(client, rows, small_limits):
    X, y = pd.DataFrame(rows[0][:4000, :2], columns=["a", "b"]), rows[1][:4000]
    frame = dd.from_pandas(X.assign(y=y), npartitions=3).persist()
    model = AnovaClassifier("a + b", alpha=1e-4, tuning="gacv", n_basis=6).fit(frame, frame["y"])
    assert_allclose(model.criterion_, clone(model).fit(X, y).criterion_)
    assert_allclose(frame.assign(guess=model.predict(frame)).compute().guess, model.predict(X))


def test_searches_spread_over_the_cluster_through_joblib(client, rows):
    X, y = rows[0][:500], rows[1][:500]
    search = GridSearchCV(LINEAR, {"alpha": [1e-3, 1.0]}, cv=2, n_jobs=-1, scoring="neg_log_loss")
    expected = clone(search).set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        found = search.fit(X, y).cv_results_["mean_test_score"]
        places = cross_validate(LINEAR, X, y, cv=4, n_jobs=-1, scoring=lambda *_: os.getpid())
    assert_allclose(found, expected)
    assert set(places["test_score"]) <= set(client.run(os.getpid).values())


def test_a_fit_survives_the_loss_of_a_worker(client, rows, tmp_path, small_limits, monkeypatch):
    from polymargin.cluster import Partitions

    (X, y), passes, reduce = rows, [], Partitions.reduce

    def counted(*arguments):
        passes.append(None)
        if len(passes) == 6:
            (tmp_path / "poison").touch()
        return reduce(*arguments)

    monkeypatch.setattr(Partitions, "reduce", counted)
    model = clone(LINEAR).fit(on_disk(X, tmp_path), y)
    assert (tmp_path / "swallowed").exists()
    assert_allclose(model.coef_, clone(LINEAR).fit(X, y).coef_, atol=1e-7)
    client.wait_for_workers(2)
