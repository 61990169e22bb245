"""Saving and loading."""

import datetime
import io
import json
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import stored_models
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedStratifiedKFold
from stored_models import NEW_ROWS, STORED, answers, patients

from polymargin import (
    AnovaClassifier,
    InverseProblem,
    KernelRegressor,
    LikelihoodClassifier,
    LocalClassifier,
    MarginClassifier,
    RejectingClassifier,
    TreatmentRule,
    kernels,
    load,
    losses,
    memory,
    multiclass,
    penalties,
    plot,
    save,
)
from polymargin.model_file import parameters as encoding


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


def published(model):
    """Its parameters and fitted attributes, and those of the estimators inside it."""
    names = [*model.get_params(deep=False), *(n for n in vars(model) if n.endswith("_"))]
    values = {name: getattr(model, name) for name in names}
    return {
        name: (type(value), published(value)) if isinstance(value, BaseEstimator) else value
        for name, value in values.items()
    }


def reloaded(model, folder):
    save(model, folder / "model")
    return load(folder / "model")


def assert_same_answers(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert found[name] == values


@pytest.mark.parametrize("name", stored_models.NAMES)
def test_every_estimator_comes_back_whole(tmp_path, name):
    model = stored_models.fit(name)
    model.source_ = {"target": "grade"}
    loaded = reloaded(model, tmp_path)
    assert type(loaded) is type(model)
    assert_equal(published(loaded), published(model))
    assert_same_answers(answers(loaded), answers(model), 1e-12)
    if hasattr(model, "summary"):
        assert repr(loaded.summary()) == repr(model.summary())
    save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("path", sorted(STORED.glob("format_*_*.json")), ids=lambda path: path.stem)
def test_stored_files_still_give_their_answers(path):
    found = answers(load(path.with_suffix(".model")))
    assert_same_answers(found, json.loads(path.read_text()), 1e-6)


@pytest.mark.parametrize(
    ("name", "display"),
    [("anova_regressor", plot.ComponentDisplay), ("local", plot.LocalCoefficientDisplay)],
)
def test_a_loaded_model_draws_the_same_picture(tmp_path, name, display):
    def pixels(model):
        (figure := display.from_estimator(model).figure_).savefig(
            raw := io.BytesIO(), format="raw", dpi=40
        )
        plt.close(figure)
        return raw.getvalue()

    model = stored_models.fit(name)
    assert pixels(reloaded(model, tmp_path)) == pixels(model)


def test_every_estimator_has_a_stored_file():
    kinds = {type(load(path)) for path in STORED.glob("*.model")}
    assert kinds == set(encoding.ESTIMATORS.values())


@pytest.mark.parametrize(
    "inner",
    [
        MarginClassifier(multiclass="reinforced", alpha=0.01),
        AnovaClassifier("age + site", alpha=0.01, missing="impute"),
        LocalClassifier(MarginClassifier(alpha=0.01), "age", 60.0),
    ],
    ids=lambda inner: type(inner).__name__,
)
@pytest.mark.parametrize("by_distance", [True, False])
def test_a_rejecting_classifier_may_hold_any_of_ours(tmp_path, inner, by_distance):
    X, _, grade = patients()
    model = RejectingClassifier(inner, 0.3, "?", by_distance=by_distance, cv=2).fit(X, grade)
    loaded = reloaded(model, tmp_path)
    assert_equal(published(loaded), published(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.strength(NEW_ROWS), model.strength(NEW_ROWS))


def test_an_anova_model_keeps_dropped_terms_an_absent_class_and_imputation(tmp_path):
    X, _, grade = patients()
    X, grade = X.assign(unit=1.0, dose=X.dose.where(X.index > 9)), [*grade[:-1], "unseen"]
    model = AnovaClassifier(select=True, by_class=True, missing="impute", n_basis=4)
    loaded = reloaded(model.fit(X, grade, X.index < 89), tmp_path)
    assert_equal(published(loaded), published(model))
    assert repr(loaded.summary()) == repr(model.summary())
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("module", [losses, penalties, kernels, multiclass])
def test_every_part_of_ours_has_a_place_in_the_format(module):
    kinds = [kind for kind in vars(module).values() if isinstance(kind, type)]
    parts = {kind for kind in kinds if issubclass(kind, BaseEstimator)} - {kernels.Custom}
    assert {kind for kind in parts if not kind.__abstractmethods__} <= set(encoding._TAGS)


@pytest.mark.parametrize(
    "value",
    [
        *(make() for module in (losses, penalties, kernels) for make in module.NAMES.values()),
        *(make() for make in multiclass.NAMES.values()),
        penalties.GroupLasso(groups={"vitals": ["age", "dose"]}),
        (0.0, (1, "a")),
        {datetime.date(2020, 1, 1): b"a", datetime.datetime(2020, 1, 1, 9): None},
        np.array([[0.0, 1.0], [2.0, 0.0]]),
        np.array(["a", 1], dtype=object),
    ],
    ids=lambda value: type(value).__name__,
)
def test_parameters_keep_their_types(value):
    twin = encoding.decode(json.loads(json.dumps(encoding.encode(value, "value"))))
    assert repr(twin) == repr(value)


def test_a_random_state_goes_on_where_it_was(blobs, tmp_path):
    model = MarginClassifier(alpha=0.1, random_state=np.random.RandomState(1)).fit(*blobs(2))
    assert reloaded(model, tmp_path).random_state.rand() == model.random_state.rand()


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
        {"kernel": "linear", "loss": "logistic", "penalty": penalties.SCAD(), "alpha": 0.05},
        {"loss": losses.Truncated(losses.Logistic()), "alpha": 0.01},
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


class OwnLoss(losses.Logistic):
    pass


class OwnClassifier(MarginClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (MarginClassifier(OwnLoss(), alpha=0.1), "loss"),
        (MarginClassifier(losses.Truncated(OwnLoss()), alpha=0.1), "loss__loss"),
        (LocalClassifier(MarginClassifier(OwnLoss(), alpha=0.1), 1, 9.0), "estimator__loss"),
        (RejectingClassifier(LogisticRegression(), cv=2), "estimator"),
        (RejectingClassifier(OwnClassifier(alpha=0.1), cv=2), "estimator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_users_own_part_is_refused_by_its_path(blobs, tmp_path, model, name):
    with pytest.raises(ValueError, match=f"cannot hold {name}=.*Use pickle"):
        save(model.fit(*blobs(2)), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_foreign_baseline_is_refused_even_once_its_parameter_is_reset(blobs, tmp_path):
    X, arms = blobs(2)
    rule = TreatmentRule(alpha=0.1, baseline=Ridge(), cv=2).fit(X, arms, X[:, 1], 0.5)
    with pytest.raises(ValueError, match=r"cannot hold baseline=Ridge\(\). Use pickle"):
        save(rule.set_params(baseline=None), tmp_path / "model")
    with pytest.raises(TypeError, match="not a Ridge; use pickle"):
        save(Ridge().fit(X, arms), tmp_path / "model")


def test_an_inverse_problem_is_saved_without_its_function(tmp_path):
    t = np.linspace(0.05, 1, 30)
    model = InverseProblem(operator := lambda t, s: s < t, n_nodes=60).fit(t, t**3)
    integrals = model.predict(t)
    with pytest.raises(ValueError, match=r"cannot hold operator=.*operator=None.*pickle"):
        save(model, tmp_path / "model")
    loaded = reloaded(model.set_params(operator=None), tmp_path)
    assert_allclose(loaded.solution(t), model.solution(t), atol=1e-12)
    with pytest.raises(ValueError, match=r"set_params\(operator=F\)"):
        loaded.predict(t)
    assert_allclose(loaded.set_params(operator=operator).predict(t), integrals, atol=1e-12)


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


def copy_of(name, folder):
    (folder / "model").write_bytes((STORED / f"format_1_{name}.model").read_bytes())
    return folder / "model"


@pytest.mark.parametrize("name", ["anova_exact", "penalised", "rejecting"])
def test_a_flipped_byte_is_refused_or_changes_nothing(tmp_path, name):
    path, rng = copy_of(name, tmp_path), np.random.default_rng(0)
    content, n_refused = path.read_bytes(), 0
    save(load(path), tmp_path / "expected")
    # The zip's directory, at the end, is the part that has no checksum.
    for place in np.append(rng.integers(len(content), size=30), -rng.integers(1, 900, 70)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            save(load(path), tmp_path / "found")
        except ValueError as fault:
            n_refused += "is not a polymargin model, or is damaged" in str(fault)
        else:
            assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes()
    assert n_refused > 50


@pytest.mark.parametrize("name", ["anova_classifier", "anova_exact", "gaussian", "rejecting"])
def test_an_array_of_the_wrong_length_is_refused(tmp_path, name):
    with zipfile.ZipFile(copy_of(name, tmp_path)) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
    for member in members:
        path = copy_of(name, tmp_path)
        rewrite(path, member, lambda content: as_npy(np.load(io.BytesIO(content))[1:]))
        with pytest.raises(ValueError, match="is damaged"):
            load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gaussian", lambda fit: fit["views"].clear()),
        ("gaussian", lambda fit: fit["column_levels"][2].clear()),
        ("gaussian", lambda fit: fit["column_names"].pop()),
        ("precomputed", lambda fit: fit.update(column_levels=[None])),
        ("anova_classifier", lambda fit: fit["column_levels"][3].append("east")),
        ("anova_classifier", lambda fit: fit["terms"][0]["variables"][0].update(column=3)),
        ("anova_classifier", lambda fit: fit["terms"][0]["variables"][0].update(column=99)),
        ("anova_classifier", lambda fit: fit["terms"].pop()),
        ("anova_exact", lambda fit: (own := fit["terms"][0]["variables"]).extend(own * 60)),
        ("anova_classifier", lambda fit: fit["terms"][0]["variables"][0].update(low=None)),
        ("anova_classifier", lambda fit: fit["terms"][0]["variables"][0].update(width=np.nan)),
        ("anova_classifier", lambda fit: fit.update(held=[7])),
        ("gaussian", lambda fit: fit["column_names"].__setitem__(0, 7)),
        ("gaussian", lambda fit: fit["views"][0].update(sparse="no")),
        ("inverse", lambda fit: fit.update(node_weight="x")),
        ("rejecting", lambda fit: fit["classifier"]["parameters"].update(costs=[1])),
        ("rejecting", lambda fit: fit["classifier"]["parameters"].update(n_jobs="x")),
        ("local", lambda fit: fit.update(along=99)),
        ("treatment", lambda fit: fit["effects"].pop()),
    ],
)
def test_fields_that_disagree_with_the_arrays_are_refused(tmp_path, name, change):
    def changed(text):
        change((header := json.loads(text))["fit"])
        return json.dumps(header)

    rewrite(path := copy_of(name, tmp_path), "model.json", changed)
    with pytest.raises(ValueError, match="is damaged"):
        load(path)


def test_a_min_propensity_out_of_range_is_refused(tmp_path):
    def changed(text):
        (header := json.loads(text))["parameters"]["min_propensity"] = 0.7
        return json.dumps(header)

    rewrite(path := copy_of("treatment", tmp_path), "model.json", changed)
    with pytest.raises(ValueError, match="min_propensity must be a number between"):
        load(path)


def test_what_would_be_refused_on_loading_is_not_saved(saved):
    with pytest.raises(ValueError, match="priors must have shape"):
        save(load(saved).set_params(priors=[0.5, 0.5]), saved)
    assert load(saved).priors is None


def test_a_level_beyond_its_factor_is_refused(tmp_path):
    path = copy_of("anova_classifier", tmp_path)
    rewrite(path, "rows.npy", lambda content: as_npy(np.load(io.BytesIO(content)) + 1000))
    with pytest.raises(ValueError, match="unknown level"):
        load(path)


def test_an_array_that_claims_terabytes_is_refused(saved):
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    rewrite(saved, "support.npy", lambda _: buffer.getvalue() + bytes(80))
    with pytest.raises(ValueError, match=r"support\.npy does not have the size that it claims"):
        load(saved)


def test_a_zip_bomb_is_never_unpacked(saved):
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", bytes(10**7))
    with pytest.raises(ValueError, match="compressed members"):
        load(saved)


@pytest.mark.parametrize("share", [0.5, 2])
def test_a_file_or_a_header_beyond_memory_is_refused(saved, monkeypatch, share):
    monkeypatch.setattr(memory, "allowance", lambda _: int(share * saved.stat().st_size))
    with pytest.raises(MemoryError, match="too large to open"):
        load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, "model.json", lambda text: text.replace(b'"version": 1', b'"version": 99'))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load(saved)
