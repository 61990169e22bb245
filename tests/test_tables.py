"""Data frames: names, text columns and missing cells."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polymargin import MarginClassifier


@pytest.fixture
def frame(blobs):
    X, y = blobs(3, n=90)
    colour = np.where((y == 0) ^ (np.arange(90) % 7 == 0), "red", "blue")
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "colour": colour}), y


def test_columns_match_by_name(frame):
    X, y = frame
    model = MarginClassifier(alpha=0.01).fit(X, y)
    shuffled = X[["colour", "b", "a"]].assign(when=pd.Timestamp("2020-01-01"))
    assert_array_equal(model.margins(shuffled), model.margins(X))
    assert list(model.feature_names_in_) == ["a", "b", "colour"]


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


def test_polars_frames_give_what_pandas_frames_give(frame):
    X, y = frame
    X.loc[3, "a"], X.loc[4, "colour"], X["flag"] = np.nan, None, y == 1
    twin = pl.DataFrame({name: [None if pd.isna(v) else v for v in X[name]] for name in X})
    model = MarginClassifier(alpha=0.01, missing="impute")
    assert_array_equal(model.fit(twin, pl.Series(y)).margins(twin), model.fit(X, y).margins(X))
