"""Dask collections give the in-memory model. Limits are lowered, so small data take the passes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from polymargin import (
    AnovaClassifier,
    AnovaRegressor,
    KernelRegressor,
    LikelihoodClassifier,
    LocalClassifier,
    MarginClassifier,
    RejectingClassifier,
    TreatmentRule,
    kernels,
)

pytestmark = pytest.mark.usefixtures("small_limits")

N = 4000
CHUNKS = (1500, 0, 1, 2499)
LINEAR = {"kernel": "linear", "alpha": 0.01}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def no_work():
    def fail(*_):
        pytest.fail("A task was run.")

    return Callback(pretask=fail)


def numbers(n=N):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, np.digitize(X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=n), [-0.7, 0.7])


def patients():
    """Each partition has levels of its own, and the first has no `note` at all."""
    X, y = numbers()
    rows = np.arange(N)
    frame = pd.DataFrame(X, columns=["age", "dose", "noise"]).assign(
        site=np.array(["north", "east", "west", "south", "far"])[rows // 1000 + rows % 2],
        grade=pd.Categorical.from_codes((y + rows) % 3, ["low", "mid", "high"], ordered=True),
        note=pd.Series(np.where((rows > 1500) & (rows % 3 == 0), "seen", None), dtype=object),
    )
    frame.loc[3000::7, "dose"] = np.nan
    return frame, pd.Series(np.array(["well", "ill", "dead"])[y])


def parted(rows, lengths=CHUNKS):
    edges = np.cumsum([0, *lengths])
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda a, b: rows.iloc[a:b], edges[:-1], edges[1:], meta=rows.iloc[:0])


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


MODELS = {
    "hinge": MarginClassifier(**LINEAR),
    "tuned": LikelihoodClassifier(kernel="linear", class_weight="balanced"),
    "thinned": LikelihoodClassifier(alpha=1e-3, n_basis=30, tol=1e-8),
    "default": MarginClassifier(costs=[[0, 1, 4], [1, 0, 1], [1, 1, 0]]),
    "lasso": LikelihoodClassifier(penalty="l1", class_weight={0: 0}, **LINEAR),
    "regression": KernelRegressor(alpha=1e-3, n_basis=30, tol=1e-8),
    "anova": AnovaClassifier("x0 * x1 + linear(x2)"),
    "rangacv": AnovaClassifier("x0", tuning="rangacv", class_weight={0: 0}),
    "anova regression": AnovaRegressor(),
}


@pytest.mark.parametrize("name", MODELS)
def test_arrays_give_the_model_that_memory_does(name):
    X, y = numbers()
    weights = np.random.default_rng(1).integers(3, size=N) * (np.arange(N) != 1500)
    expected = clone(MODELS[name]).fit(X, y, weights)
    lazy = da.from_array(X, (CHUNKS, 2)), da.from_array(y, 1700), weights
    model = clone(MODELS[name]).fit(*lazy)
    assert model.converged_
    assert_allclose(model.objective_, expected.objective_, rtol=1e-4)
    assert_allclose(outputs(model, lazy[0]).compute(), outputs(expected, X), atol=0.01)
    assert_allclose(model.score(*lazy), model.score(X, y, weights), rtol=1e-12)
    assert_array_equal(getattr(model, "support_", ()), getattr(expected, "support_", ()))


@pytest.mark.parametrize(
    "model",
    [
        LikelihoodClassifier(missing="impute", tol=1e-9, **LINEAR),
        AnovaClassifier(". - noise", missing="impute"),
    ],
    ids=["linear", "anova"],
)
def test_frames_give_the_model_that_memory_does(model):
    X, y = patients()
    expected, model = clone(model).fit(X, y), clone(model).fit(parted(X), parted(y, (10, N - 10)))
    assert model._model.columns == expected._model.columns
    assert_array_equal(model.classes_, ["dead", "ill", "well"])
    assert_allclose(model.predict_proba(parted(X)).compute(), expected.predict_proba(X), atol=1e-6)
    assert_array_equal(model.predict(parted(X)).compute(), expected.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False, True]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[ns]"),
        pd.Categorical([0.5, 1.5, 2.5]),
        pd.array([7, 8, 9], "Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type_though_no_partition_has_all(labels):
    X, y = numbers()
    X, y = X[np.argsort(y)], pd.Series(labels[np.sort(y)])
    expected = LikelihoodClassifier(**LINEAR).fit(X, y)
    model = clone(expected).fit(da.from_array(X, (1000, 3)), parted(y))
    assert_array_equal(model.classes_, expected.classes_, strict=True)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


def test_unknown_chunk_sizes_and_numbers_that_are_levels():
    X, y = numbers()
    X = np.round(X * [3, 3, 1]).astype(np.int16)
    kernel = kernels.Gaussian(0.1).on([0, 1]) + kernels.Ordinal().on(2)
    model = LikelihoodClassifier(kernel=kernel, alpha=0.01, n_basis=20, tol=1e-8)
    lazy, labels = da.from_array(X, (1000, 3)), da.from_array(y, 1000)
    is_kept = lazy[:, 0] < 5
    model.fit(lazy[is_kept], labels[is_kept])
    expected = clone(model).fit(X[X[:, 0] < 5], y[X[:, 0] < 5])
    assert model._model.columns == expected._model.columns
    assert_allclose(model.objective_, expected.objective_, rtol=1e-6)


def test_a_scorer_and_groups_get_the_rows_that_they_would_in_memory():
    (X, y), groups = patients(), np.arange(N) // 50
    model = LikelihoodClassifier(kernel="linear", missing="impute", scoring="f1_macro", cv=2)
    expected = clone(model).fit(X, y, groups=groups).tuning_results_
    found = model.fit(parted(X), parted(y), groups=da.from_array(groups, 999)).tuning_results_
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        MarginClassifier("truncated_hinge", n_basis="all", alpha=0.01, missing="impute"),
        AnovaClassifier(". - noise - dose - note", n_basis="all", alpha=1e-3),
    ],
    ids=["robust", "anova"],
)
def test_few_rows_give_exactly_the_same_model_whatever_the_options(model):
    X, y = (rows.iloc[::40] for rows in patients())
    found = clone(model).fit(parted(X, (30, 0, 70)), parted(y, (100,)))
    assert_array_equal(found.margins(X), clone(model).fit(X, y).margins(X))


def test_answers_are_lazy_and_keep_the_model_that_was_asked(no_work):
    X, y = numbers(300)
    model, lazy = LikelihoodClassifier(**LINEAR).fit(X, y), da.from_array(X, (100, 2))
    names = "predict", "predict_proba", "predict_log_proba", "decision_function", "margins"
    with no_work:
        answers = [getattr(model, name)(lazy) for name in names]
        with pytest.raises(ValueError, match="priors must have shape"):
            model.predict(lazy, priors=np.full((300, 3), 1 / 3))
    expected = [getattr(model, name)(X) for name in names]
    model.fit(X, y[::-1])
    for answer, values in zip(answers, expected, strict=True):
        assert (answer.shape, answer.dtype) == (values.shape, values.dtype)
        assert_allclose(answer.compute(), values)


@pytest.mark.parametrize(
    ("model", "given", "cause"),
    [
        (MarginClassifier(n_basis="all"), {}, "n_basis='all'"),
        (AnovaClassifier(n_basis="all"), {}, "n_basis='all'"),
        (MarginClassifier("truncated_hinge"), {}, "A robust loss"),
        (MarginClassifier(early_stopping=True), {}, "early_stopping"),
        (MarginClassifier(), {"term_weight": np.ones((N, 3))}, "term_weight"),
        (MarginClassifier(), {"sample_weight": np.ones(5)}, "sample_weight must have one value"),
    ],
)
def test_what_passes_cannot_do_is_refused_before_any_work(model, given, cause, no_work):
    X, y = numbers()
    with no_work, pytest.raises(ValueError, match=cause):
        model.fit(da.from_array(X, (1000, 3)), y, **given)


def test_other_estimators_refuse_and_do_not_compute(no_work):
    X, y = numbers(200)
    lazy, inner = da.from_array(X, (100, 3)), LikelihoodClassifier(**LINEAR)
    rejecting = RejectingClassifier(inner).fit(X, y)
    rule = TreatmentRule(alpha=0.1, baseline=None, cv=2).fit(X, y, X[:, 0], 1 / 3)
    for call in (
        lambda: LocalClassifier(along=0).fit(lazy, y),
        lambda: clone(rejecting).fit(lazy, y),
        lambda: clone(rule).fit(lazy, y, X[:, 0]),
        lambda: rejecting.predict(lazy),
        lambda: rejecting.predict_proba(lazy),
        lambda: rule.predict(lazy),
        lambda: AnovaRegressor("x0").fit(X, y).predict_interval(lazy),
    ):
        with no_work, pytest.raises(TypeError, match="X is a Dask collection"):
            call()


def test_bad_cells_in_any_partition_are_named():
    (X, y), model = patients(), LikelihoodClassifier(**LINEAR)
    good = X[["age", "site"]]
    faults = {
        r"missing values \(NaN\) in these columns: 'dose', 'note'": (X, y),
        "infinity in these columns: 'age'": (
            good.assign(age=X.age.where(X.index != 9, -np.inf)),
            y,
        ),
        "'site' has over 1000 different levels": (good.assign(site="p" + X.index.astype(str)), y),
        "y contains missing labels": (good, y.where(y.index != 3999)),
        "only one class": (good, y.where(y == "well", "well")),
    }
    for message, (rows, labels) in faults.items():
        with pytest.raises(ValueError, match=message):
            model.fit(parted(rows), parted(labels))
    with pytest.raises(ValueError, match="sample_weight is zero everywhere"):
        model.fit(parted(good), y, da.zeros(N))


def test_a_pass_reads_each_partition_once_for_both_x_and_y():
    (X, y), reads = numbers(), []

    def read(start):
        reads.append(start)
        return pd.DataFrame(X[start : start + 2000], columns=list("abc")).assign(y=y[start:][:2000])

    frame = dd.from_map(read, [0, 2000], meta=read(0).iloc[:0])
    reads.clear()
    passes = []
    with Callback(start=passes.append):
        model = AnovaRegressor("a + b", n_basis=8).fit(frame.drop(columns="y"), frame["y"])
    assert sorted(reads) == [0] * len(passes) + [2000] * len(passes)
    # Lengths, the census, moments, two for the pool, and one for columns with few values.
    assert len(passes) <= 6 + model.n_iter_
