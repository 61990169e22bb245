"""Data frames: names, text columns and missing cells."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from subjects import each, scores

from polymargin import (
    AnovaClassifier,
    InverseProblem,
    MarginClassifier,
    RejectingClassifier,
    TreatmentRule,
    load,
    memory,
    save,
    tables,
)

ONE_OF_EACH = ["margin", "regressor", "anova", "anova_regressor", "local", "rejecting", "treatment"]


@pytest.fixture
def frame(blobs):
    X, y = blobs(3, n=90)
    colour = np.where((y == 0) ^ (np.arange(90) % 7 == 0), "red", "blue")
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "colour": colour}), y


@pytest.fixture
def mixed(frame):
    """Plain columns, the same in pandas' other types, and the same in Polars."""
    X, y = frame
    rows = np.arange(90)
    plain = X.assign(
        size=np.array(["s", "m", "l"])[rows // 2 % 3], flag=rows % 5 < 2, count=rows % 11
    ).astype({"flag": float, "count": float})
    kinds = {"a": "Float64", "colour": "string", "size": "category", "flag": "boolean"}
    polars = pl.DataFrame(plain.to_dict("list")).cast(
        {"size": pl.Categorical, "flag": pl.Boolean, "count": pl.UInt8}
    )
    return plain, plain.astype(kinds | {"count": "Int64"}), polars, y


@each(only=ONE_OF_EACH)
def test_every_kind_of_frame_gives_one_model_whose_columns_match_by_name(subject, mixed):
    plain, nullable, polars, y = mixed
    expected = scores(subject.fit(plain, y), plain)
    for trained, other in (nullable, polars), (polars, nullable):
        model = subject.fit(trained, y)
        assert list(model.feature_names_in_) == list(plain)
        assert_allclose(scores(model, other[list(plain)[::-1]]), expected, atol=1e-9)
    assert_array_equal(model.predict(plain.assign(when=pd.Timestamp(0))), model.predict(plain))
    with pytest.raises(ValueError, match="lack columns that the model needs: 'size', 'flag'"):
        model.predict(polars.drop("size", "flag"))


@each(only=ONE_OF_EACH)
def test_every_estimator_names_the_columns_with_gaps_or_imputes_them(subject, mixed):
    _, nullable, polars, y = mixed
    gaps = ["a", "colour", "size", "flag", "count"]
    for row, name in enumerate(gaps):
        nullable.loc[row, name], polars[row, name] = pd.NA, None
    message = rf"in these columns: {tables.listing(gaps)}\. Fill them, or use missing='impute'"
    found = []
    for X in nullable, polars:
        with pytest.raises(ValueError, match=message):
            subject.fit(X, y)
        found.append(scores(subject.fit(X, y, missing="impute"), X))
    assert_allclose(*found, atol=1e-9, equal_nan=False)
    with pytest.raises(ValueError, match=message):
        subject.fit(nullable[5:], y[5:]).predict(polars)


def test_an_inverse_problem_matches_the_columns_of_t_by_name():
    ends = np.sort(np.random.default_rng(0).random((30, 2)))
    y, t = np.diff(ends**3)[:, 0], pl.DataFrame(ends, ["start", "stop"])
    model = InverseProblem(lambda t, s: (t[:, :1] < s) & (s < t[:, 1:]), n_nodes=60)
    expected = model.fit(ends, y).predict(ends)
    assert_allclose(model.fit(t, y).predict(t["stop", "start"]), expected, atol=1e-9)
    with pytest.raises(ValueError, match="missing values in these columns: 'stop'"):
        model.predict(pd.DataFrame({"start": [0.1], "stop": [None]}))


DAYS = [datetime.date(2020, 1, 1), datetime.date(2021, 6, 1)]
LABELS = {
    "text": pl.Series(["no", "yes"]),
    "enum": pl.Series(["no", "yes"], dtype=pl.Enum(["yes", "no"])),
    "nullable booleans": pd.Series([False, True], dtype="boolean"),
    "nullable integers": pd.Series([3, 2**53 + 1], dtype="Int64"),
    "categorical doses": pd.Series([0.5, 1.5], dtype="category"),
    "polars dates": pl.Series(DAYS),
    "python dates": pd.Series(DAYS),
    "nanoseconds": pd.Series(DAYS, dtype="datetime64[ns]"),
    "zoned times": pd.Series(pd.to_datetime(DAYS).tz_localize("Europe/Paris")),
}


@each(only=["margin", "anova", "rejecting", "treatment"])
@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_come_back_as_given(subject, blobs, tmp_path, kind):
    X, codes = blobs(2, n=40)
    y = tables.take(LABELS[kind], codes)
    X[:, 0] += 20 * codes
    save(subject.fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict(X).tolist() == y.to_list()
    if "trial" not in subject.traits:
        assert model.score(X, y) == 1
        assert model.score(X, y[::-1]) == 0


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(["a", None], dtype="string"),
        pd.Series(["a", None], dtype="category"),
        pd.Series([True, None], dtype="boolean"),
        pd.Series([DAYS[0], None], dtype="datetime64[s]"),
        pl.Series([DAYS[0], None]),
    ],
    ids=lambda y: str(y.dtype),
)
def test_a_missing_label_of_any_type_is_refused(y):
    with pytest.raises(ValueError, match="y contains missing labels"):
        MarginClassifier().fit([[0.0], [1.0]], y)


def test_labels_of_another_type_cannot_be_scored(blobs):
    X, y = blobs(2)
    with pytest.raises(ValueError, match="y has '0', '1', but the classes are 0, 1"):
        MarginClassifier(alpha=0.1).fit(X, y).score(X, y.astype(str))


def test_dates_as_labels_key_the_costs_and_leave_room_for_unknown(blobs):
    X, codes = blobs(2)
    y = tables.take(LABELS["nanoseconds"], codes)
    inner = AnovaClassifier(costs={(y.iloc[1], y.iloc[0]): 1e9})
    model = RejectingClassifier(inner, cv=2).fit(X, y)
    assert model.predict([X.mean(axis=0), [0, 1e3]]).tolist() == [y.iloc[1], "unknown"]


@pytest.mark.parametrize("n_rows", [7, 20_000])
@pytest.mark.parametrize("library", [pd, pl])
def test_the_matrix_is_that_of_get_dummies(library, n_rows):
    rng = np.random.default_rng(0)
    cells = {"u": rng.choice(["b", "a", "é"], n_rows), "x": rng.normal(size=n_rows)}
    cells = {name: column.tolist() for name, column in cells.items()}
    cells["v"] = [None, *rng.choice(["p", "q"], n_rows - 1).tolist()]
    table = tables.read(library.DataFrame(cells), is_training=True)
    columns = tables.Columns.learn(table, np.ones(n_rows, bool), allows_missing=True)
    expected = pd.get_dummies(pd.DataFrame(cells).fillna("None"), prefix_sep="=", dtype=float)
    assert sorted(columns.cell_names) == sorted(expected)
    assert_array_equal(columns.encode(table, "test"), expected[columns.cell_names])


def test_objects_that_are_numbers_are_numbers():
    X = pd.DataFrame({"flag": [True, None, False], "price": [decimal.Decimal("1.5"), 2, pd.NA]})
    assert_array_equal(list(tables.read(X).values()), [[1, np.nan, 0], [1.5, 2, np.nan]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"when": DAYS}), "'when' has datetime.date.*make it numbers or text"),
        (pl.DataFrame({"when": DAYS}), "'when' is of type Date"),
        (pd.DataFrame({"tags": [[1], [2]]}), "'tags' must hold numbers or text"),
        (pd.DataFrame({"z": [1j, 2j]}), "'z' has 1j"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "unique column names"),
        (pl.LazyFrame({"a": [1, 2]}), r"collect\(\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_that_are_neither_numbers_nor_text_are_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MarginClassifier().fit(X, [0, 1])


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", 7, "colour"]], ids=str)
def test_numbered_columns_beside_text_or_names_match_by_their_numbers(frame, names):
    X, y = frame
    expected = MarginClassifier(alpha=0.01).fit(X, y).margins(X)
    X = X.set_axis(names, axis=1)
    assert_array_equal(MarginClassifier(alpha=0.01).fit(X, y).margins(X[names[::-1]]), expected)


def test_a_categorical_of_booleans_matches_plain_ones(frame):
    X, y = frame
    X["colour"] = X.colour == "red"
    model = MarginClassifier(alpha=0.01).fit(levels := X.astype({"colour": "category"}), y)
    assert_array_equal(model.margins(X), model.margins(levels))


def test_indicators_beyond_memory_are_refused_by_column(monkeypatch):
    X = pd.DataFrame({"town": [f"t{row % 1000}" for row in range(20_000)]})
    monkeypatch.setattr(memory, "allowance", lambda _: 10**8)
    with pytest.raises(MemoryError, match=r"160 MB.*'town', which has 1000"):
        MarginClassifier().fit(X, np.arange(20_000) % 2)


@pytest.mark.parametrize(
    "convert", [np.array, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame]
)
@pytest.mark.parametrize("rows", [np.array([3, 0, 3]), np.arange(5) > 2, slice(1, 3)], ids=str)
def test_taking_rows_keeps_the_type(convert, rows):
    X = np.arange(10.0).reshape(5, 2)
    taken = tables.take(convert(X), rows)
    assert type(taken) is type(convert(X))
    assert_array_equal(taken.toarray() if sparse.issparse(taken) else np.asarray(taken), X[rows])


def test_another_librarys_baseline_gets_the_callers_own_frame(blobs):
    class Baseline(Ridge):
        def fit(self, X, y):
            assert isinstance(X, pl.DataFrame)
            return super().fit(X, y)

    X, arms = blobs(2)
    rule = TreatmentRule(alpha=0.1, baseline=Baseline(), cv=2)
    rule.fit(pl.DataFrame(X, ["a", "b"]), arms, X[:, 1], 0.5)
    assert list(rule.feature_names_in_) == ["a", "b"]


def test_a_misspelt_change_is_refused_in_any_form(frame):
    X, y = frame
    model = AnovaClassifier("a + b").fit(X, y > 0)
    slip = {"a": [1.0], "bb": [2.0]}
    frames = pd.DataFrame(slip), pl.DataFrame(slip), X.assign(bb=2.0)
    for after in slip, [{"a": 1.0, "bb": 2.0}], frames[0].iloc[0], *frames:
        with pytest.raises(ValueError, match="no column 'bb' to change"):
            model.risk_difference(X, after)
    whole, part = (model.risk_difference(X, after) for after in (X.assign(b=2.0), {"b": 2.0}))
    assert_array_equal(whole, part)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_text_becomes_unscaled_indicators(frame, dtype):
    X, y = frame
    numbers = X[["a", "b"]].to_numpy()
    by_hand = np.column_stack(
        [numbers / numbers.std(axis=0), X.colour == "blue", X.colour == "red"]
    )
    expected = MarginClassifier(alpha=0.01, standardize=False, tol=1e-9).fit(by_hand, y)
    model = MarginClassifier(alpha=0.01, tol=1e-9).fit(X.astype({"colour": dtype}), y)
    assert_allclose(model.margins(X), expected.margins(by_hand), atol=1e-5)


def test_levels_match_by_value(frame):
    X, y = frame
    X["colour"] = np.array([1, 2, 100])[y]
    model = MarginClassifier(alpha=0.01).fit(X.astype({"colour": "category"}), y)
    assert_array_equal(model.predict(X[y == 2].astype({"colour": float})), 2)


def test_an_unseen_level_warns_and_has_no_effect(frame):
    X, y = frame
    model = MarginClassifier(kernel="linear", alpha=0.01).fit(X, y)
    with pytest.warns(UserWarning, match="'colour' has levels unseen in training.*'green'"):
        unseen = model.margins(X.assign(colour="green"))
    shares = X.colour.value_counts(normalize=True)
    assert_allclose(
        unseen, sum(share * model.margins(X.assign(colour=c)) for c, share in shares.items())
    )


def test_missing_cells_are_refused_by_name_or_imputed(frame):
    X, y = frame
    X.loc[:9, "b"], X.loc[5:20, "colour"] = np.nan, None
    with pytest.raises(ValueError, match=r"'b', 'colour'\. Fill them, or use missing='impute'"):
        MarginClassifier().fit(X, y)
    model = MarginClassifier(missing="impute").fit(X, y)
    assert_allclose(model.margins(X), model.margins(X.fillna({"b": X.b.mean()})), atol=1e-9)


def test_an_identifier_is_refused_by_name():
    X = pd.DataFrame({"patient": [f"p{i}" for i in range(1200)]})
    with pytest.raises(ValueError, match="'patient' has 1200 different levels"):
        MarginClassifier().fit(X, np.arange(1200) % 2)


def test_numbers_read_as_text_do_not_become_categories(frame):
    X, y = frame
    X["b"] = ["?", *X.b[1:].astype(str)]
    with pytest.raises(ValueError, match=r"'b' holds numbers as text, perhaps because of '\?'"):
        MarginClassifier().fit(X, y)
    assert MarginClassifier(alpha=0.01).fit(X.astype({"b": "category"}), y).converged_


@pytest.mark.parametrize("n_rows", [3, 60])
@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_arrow, "pandas"])
def test_few_rows_and_many_are_read_as_the_same_numbers(convert, n_rows):
    columns = {"flag": [True, None, False], "count": [2**40, 1, None], "word": ["a", "b", "a"]}
    columns["price"] = [None, decimal.Decimal("0.25"), decimal.Decimal("1.50")]
    X = pl.DataFrame({name: cells * (n_rows // 3) for name, cells in columns.items()})
    X = X.to_pandas(use_pyarrow_extension_array=True) if convert == "pandas" else convert(X)
    table = tables.read(X, ["flag", "count", "price"])
    expected = [[1, np.nan, 0], [2**40, 1, np.nan], [np.nan, 0.25, 1.5]]
    assert_array_equal(list(table.values()), np.tile(expected, n_rows // 3))
