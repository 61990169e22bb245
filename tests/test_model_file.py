"""Saving and loading."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedStratifiedKFold

from polymargin import (
    KernelRegressor,
    LikelihoodClassifier,
    MarginClassifier,
    kernels,
    load,
    losses,
    multiclass,
    save,
)

STORED = Path(__file__).parent / "data"


@pytest.fixture
def saved(blobs, tmp_path):
    save(MarginClassifier().fit(*blobs(3)), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "linear", "class_weight": {0: 2.0, 1: 1.0}, "max_memory": "1GB"},
        {"kernel": kernels.Precomputed(), "alpha": np.float64(0.01)},
        {"loss": losses.Hinge(2), "multiclass": multiclass.Absolute(0.2, losses.Hinge(0.5))},
        {"loss": losses.LUM(2, 3), "multiclass": "angle", "alpha": 0.01, "unpenalized": [1]},
        {"loss": "dwd", "kernel": 2 * kernels.Matern().on(0) * kernels.CubicSpline().on([1])},
        {"kernel": kernels.Gaussian([1, 0.1]), "n_basis": [5, 9], "costs": {(0, 1): 3}},
        {"loss": "logistic", "multiclass": "lee_lin_wahba", "alpha": 0.1, "costs": {0: {1: 3}}},
        {"cv": KFold(3, shuffle=True, random_state=1)},
        {"cv": RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)},
        {"cv": [[list(range(30)), list(range(30, 60))]]},
    ],
    ids=lambda parameters: "-".join(parameters),
)
@pytest.mark.parametrize("k", [2, 3])
def test_a_model_comes_back_whole(blobs, tmp_path, parameters, k):
    X, y = blobs(k)
    X = X @ X.T if isinstance(parameters.get("kernel"), kernels.Precomputed) else X
    model = MarginClassifier(**parameters).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(str(tmp_path / "model"))
    assert repr(loaded).replace(" ", "") == repr(model).replace("np.float64(0.01)", "0.01").replace(
        " ", ""
    )
    assert_equal(*({n: v for n, v in vars(m).items() if n.endswith("_")} for m in (loaded, model)))
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("estimator", [LikelihoodClassifier, KernelRegressor])
@pytest.mark.parametrize(
    "kernel", ["polynomial", "linear", "gaussian", kernels.Ordinal().on(0)], ids=str
)
def test_every_estimator_comes_back_with_sparse_rows_and_factors(tmp_path, estimator, kernel):
    X = sparse.random_array((90, 12_000), density=0.01, format="csr", rng=0).ceil()
    X = X if isinstance(kernel, str) else np.arange(90.0)[:, None] % 4
    model = estimator(kernel=kernel, alpha=0.01).fit(X, np.arange(90) % 3)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is estimator
    assert_array_equal(loaded._outputs(X), model._outputs(X))
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_frames_of_costs_and_priors_are_saved_as_mappings(blobs, tmp_path):
    X, y = blobs(2)
    stakes = {
        "costs": pd.DataFrame([[0, 1], [9, 0]], [1, 0], [1, 0]),
        "priors": pd.Series([0.3, 0.7]),
    }
    save(model := LikelihoodClassifier(**stakes).fit(X, y), tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("name", ["kernel", "unpenalized"])
def test_the_users_own_code_is_refused_by_name(blobs, tmp_path, name):
    code = {"kernel": lambda X, Y: X @ Y.T, "unpenalized": lambda X: X[:, 1]}[name]
    model = LikelihoodClassifier(alpha=0.1, **{name: code}).fit(*blobs(2))
    with pytest.raises(ValueError, match=f"cannot hold {name}=.*Use pickle"):
        save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [1.0, -1.0],
        ["naïve", "=1+1"],
        np.array(["01", "1"], dtype=object),
        [b"a", b"b"],
    ],
    ids=str,
)
def test_labels_keep_their_type(blobs, tmp_path, labels):
    X, y = blobs(2)
    model = MarginClassifier(alpha=0.01).fit(X, np.asarray(labels)[y])
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("name", ["gaussian", "linear", "precomputed", "soft", "regression"])
def test_files_of_format_1_still_open(name):
    expected = json.loads((STORED / "format_1.json").read_text())[name]
    model = load(STORED / f"format_1_{name}.model")
    X = pd.DataFrame(expected["X"])
    if name != "regression":
        assert model.predict(X).tolist() == expected["predictions"]
    scores = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(scores, expected["scores"], atol=1e-9)


def test_the_source_is_kept_until_the_next_fit(saved, blobs):
    model = load(saved)
    assert not hasattr(model, "source_")
    model.source_ = source = {"target": "naïve", "missing": ["NA", ""], "type": {"items": None}}
    save(model, saved)
    assert load(saved).source_ == source
    assert not hasattr(model.fit(*blobs(2)), "source_")


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    model, before = load(saved), saved.read_bytes()

    def fail(*_, **__):
        raise OSError("disk full")

    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(OSError, match="disk full"):
        save(model, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_what_cannot_be_saved_is_refused_by_name(blobs, tmp_path):
    class OwnSplitter(KFold):
        pass

    with pytest.raises(ValueError, match=r"cannot hold cv=OwnSplitter.*pickle"):
        save(MarginClassifier(cv=OwnSplitter()).fit(*blobs(2)), tmp_path / "model")
    with pytest.raises(NotFittedError):
        save(MarginClassifier(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"a,b\n1,2\n"),
        lambda path: path.write_bytes(path.read_bytes()[:-200]),
        lambda path: path.write_bytes(path.read_bytes().replace(b'"alpha"', b'"aleph"')),
        lambda path: rewrite(path, "model.json", lambda _: b"[]"),
        lambda path: rewrite(
            path, "model.json", lambda t: t.replace(b"kernel/gaussian", b"os/system")
        ),
        lambda path: rewrite(path, "vectors.npy", lambda _: as_npy(np.ones((2, 9)))),
        lambda path: rewrite(
            path, "support.npy", lambda _: as_npy(np.array([print], dtype=object))
        ),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(saved, damage):
    damage(saved)
    with pytest.raises(ValueError, match="not a polymargin model, or is damaged"):
        load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, "model.json", lambda text: text.replace(b'"version": 1', b'"version": 99'))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load(saved)
