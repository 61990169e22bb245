"""The formats that the command line reads and writes, and files that span many batches."""

import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from python_calamine import CalamineWorkbook
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from polymargin import LikelihoodClassifier, load, save
from polymargin.cli.cells import Cells
from polymargin.cli.sources import MISSING

pytest_plugins = ["commands"]
QUICK = "--model", "likelihood", "--kernel", "linear", "--alpha", "0.01"


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, [cell if cell == cell else None for cell in row])
    return file.getvalue()


def rows_of(table):
    return [list(table), *table.to_numpy().tolist()]


FORMATS = {
    "data.parquet": lambda t: t.to_parquet(),
    "narrow.PARQUET": lambda t: t.astype({"depth": "f4", "site": "category"}).to_parquet(),
    "data.xlsx": lambda t: workbook(data=rows_of(t)),
    "titled.xlsx": lambda t: workbook(
        notes=[["Read me"]], data=[["Survey"], [], *([None, *row] for row in rows_of(t))]
    ),
    "s3:[a-z]?.tsv.gz": lambda t: gzip.compress(t.to_csv(index=False, sep="\t").encode()),
    "details.csv": lambda t: "sep=,\nTarget,kind\n\n" + t.to_csv(index=False, lineterminator="\r"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_model(run, fit, frame, name):
    fit(frame, *QUICK)
    clean, expected = load("model"), run("predict", "model", "data.csv", "--probabilities").out
    assert fit(FORMATS[name](frame), *QUICK, name=name).code == 0
    assert_array_equal(load("model").coef_, clean.coef_)
    assert run("predict", "model", name, "--probabilities").out == expected
    assert load("model").source_["rows"] == clean.source_["rows"]


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_standard_input(run, fit, frame, monkeypatch, kind):
    fit(frame, *QUICK)
    write = FORMATS.get(f"data.{kind}", lambda t: t.to_csv(index=False).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(write(frame))))
    piped = run("predict", "model", "-", *(["--format", kind] if kind != "csv" else []))
    assert piped == run("predict", "model", "data.csv")


@pytest.mark.parametrize("name", ["data.parquet", "data.xlsx", "data.csv.gz", "data.svm"])
def test_a_damaged_file_is_named(fit, name):
    result = fit("size,kind\n1,a\n", name=name)
    assert result.code == 1
    assert name in result.err


@pytest.mark.parametrize(("error", "code"), [("#DIV/0!", 1), ("#N/A", 0)])
def test_a_spreadsheets_error_is_refused_unless_it_means_missing(fit, frame, error, code):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows_of(frame.dropna())):
            sheet.write_row(index, 0, row)
        sheet.write_formula(4, list(frame).index("depth"), "=1/0", value=error)
    result = fit(file.getvalue(), *QUICK, name="data.xlsx")
    assert result.code == code
    assert ("row 5 has '#DIV/0!'" if code else "1 empty cell in 'depth'") in result.err


def test_a_spreadsheets_numbers_ignore_the_decimal_mark(fit, frame):
    frame["depth"] = frame.depth.abs() + 1.001
    fit(frame, *QUICK)
    clean = load("model")
    frame["size"] = frame["size"].astype(str).str.replace(".", ",")
    assert fit(workbook(data=rows_of(frame)), *QUICK, name="data.xlsx").code == 0
    assert_allclose(load("model").coef_, clean.coef_)


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("−2,5E-1", ",", -0.25),
        (" +.5 ", ".", 0.5),
        *((gap, ".", np.nan) for gap in ("", "NA", "n.a.", "Null", ".", "-999.0")),
        *((word, ".", np.inf) for word in ("1,23", "0,123", "1_0", "10²", "0x10", "1e999", "TRUE")),
    ],
)
def test_numbers_as_they_are_written(text, decimal, number):
    cells = Cells(pa.array(["7", text]), [*MISSING, "-999"])
    assert_array_equal(cells.numbers(decimal), [7, number])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('size,kind\n1,a\n2,b\n3,a,"\n4,b\n5,a\n', "check the quotes from line 4"),
        ('size , kind\n1 , "a" \n2 , "b" \nbig , a\n', "line 4 has 'big'"),
        ("size;kind\n1.250;a\n12.500;b\n900;a\n", "Say which mark is the decimal one"),
        (pd.DataFrame({"tags": [[1], [2]], "kind": ["a", "b"]}).to_parquet(), "'tags' of"),
    ],
    ids=["open quote", "spaced quotes", "thousands or not", "lists"],
)
def test_what_could_be_misread_is_refused(fit, content, message):
    name = "data.csv" if isinstance(content, str) else "data.parquet"
    assert message in fit(content, name=name).err


def test_a_word_in_most_rows_makes_no_categories(fit, frame):
    table = frame.astype({"depth": object})
    table.loc[20:, "depth"] = "not done"
    assert "line 22 has 'not done'" in fit(table).err


def test_lines_are_counted_past_blank_ones_and_line_breaks_in_cells(fit):
    content = 'Title\n\nsize,note,kind\n1,"two\nlines",a\n\n2,x,b\n3,x,a\nbig,x,b\n'
    assert "line 9 has 'big'" in fit(content).err


def test_a_label_is_not_taken_for_the_header(run, frame):
    frame.assign(kind=np.where(frame.index < 9, "no", "yes")).to_csv("data.csv", index=False)
    assert "has no column 'yes'" in run("fit", "data.csv", "--target", "yes", "--out", "m").err


def test_a_delimiter_can_be_given(fit):
    content = "a, kg;b, m;kind\n" + "1,5;2,5;x\n2,5;3,25;y\n" * 3
    assert "give --delimiter" in fit(content).err
    assert fit(content, *QUICK, "--delimiter", ";").code == 0
    assert list(load("model").feature_names_in_) == ["a, kg", "b, m"]


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_files(run, blobs, zero_based):
    X, y = blobs(2, p=4)
    X = sparse.csr_array(X * (np.abs(X) > 0.5))
    dump_svmlight_file(X, 2 * y - 1, "train", zero_based=zero_based, comment="A comment")
    Path("train").write_text(Path("train").read_text().replace("\n1", "\n+1"))
    assert run("fit", "train", "--out", "model", *QUICK).code == 0
    expected = LikelihoodClassifier(kernel="linear", alpha=0.01).fit(X, np.array(["-1", "+1"])[y])
    assert_allclose(load("model").coef_, expected.coef_, rtol=1e-6)

    # The first and last columns are absent, and the index 9 is new.
    Path("new").write_text(f"+1 {2 - zero_based}:3 9:1\n\n{3 - zero_based}:-2\n")
    result = run("predict", "model", "new", "--probabilities", "--keep", "label")
    chances = expected.predict_proba([[0, 3, 0, 0], [0, 0, -2, 0]])
    assert_allclose(result.table.iloc[:, 2:], chances, rtol=1e-5)
    assert list(result.table.label) == ["+1", ""]
    assert "Every row is in the training data" in run("evaluate", "model", "train").err

    save(expected, "python")
    table = run("predict", "python", "train", "--format", "libsvm").table
    assert_array_equal(table.prediction, expected.predict(X))
    Path("bad").write_text("+1 1:1\n\n-1 2:x\n")
    assert "line 3 is not LIBSVM" in run("predict", "model", "bad").err


TYPED = ["007", "1.50", " NA ", 'a,"b"\nc', "", "=1+1", "@x", "-2+3", "-2.5", "x;=1"]


@pytest.fixture
def tagged(fit, frame):
    fit(frame, *QUICK)
    frame[:10].assign(**{"=tag": TYPED}).to_csv("new.csv", index=False)
    return "predict", "model", "new.csv", "--keep", "=tag", "--probabilities"


def test_passed_cells_are_as_typed_and_stay_text(run, tagged):
    assert list(run(*tagged, "--raw").table["=tag"]) == TYPED
    guarded = [*TYPED[:5], "'=1+1", "'@x", "'-2+3", *TYPED[8:]]
    assert list(run(*tagged).table["'=tag"]) == guarded
    assert '"x;=1"' in run(*tagged).out


def test_every_output_format_holds_the_same(run, tagged):
    expected = run(*tagged, "--raw").table
    for name in "out.csv.gz", "out.parquet", "out.xlsx", "out.json":
        assert run(*tagged, "--out", name, *["--raw"] * (".csv" in name))[:2] == (0, "")
    book = CalamineWorkbook.from_path("out.xlsx")
    header, *rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    for table in (
        pd.read_csv("out.csv.gz", dtype={"prediction": str}, keep_default_na=False),
        pd.read_parquet("out.parquet"),
        pd.DataFrame(rows, columns=header),
        pd.DataFrame(json.loads(Path("out.json").read_text())),
        pd.DataFrame(json.loads(run(*tagged, "--json").out)),
    ):
        pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_no_input_is_overwritten(run, fit, frame):
    fit(frame, *QUICK)
    os.link("data.csv", "alias.html")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in "predict", "report":
        for out in "data.csv", "alias.html", "model":
            assert "not be overwritten" in run(command, "model", "data.csv", "--out", out).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.filterwarnings("default:Column .site. has levels unseen")
def test_a_row_of_empty_cells_keeps_its_place(run, fit, frame):
    fit(frame, *QUICK)
    Path("new.csv").write_text("id,size,depth,site\na,1,1,north\n\n,,,\n \nb,2,2,north\n,,,\n")
    assert list(run("predict", "model", "new.csv", "--keep", "id").table.id) == ["a", "", "b"]


def test_many_batches_give_what_one_does_or_nothing(run, fit, frame, monkeypatch):
    fit(frame, *QUICK)
    long = pd.concat([frame] * 90, ignore_index=True)
    long.loc[:2999, ["size", "depth"]] = 1  # No decimal mark until a later batch.
    text = long.to_csv(index=False, sep=";", decimal=",").replace("1,0;1,0", "1;1")
    Path("long.csv").write_text(text, encoding="utf-8")
    monkeypatch.setattr("polymargin.cli.delimited.BATCH_CELLS", 1)
    table = run("predict", "model", "long.csv", "--probabilities").table
    assert_allclose(table.iloc[:, 1:], load("model").predict_proba(long))

    Path("out.csv").write_text("earlier")
    for last, message in ("1;deep;north;01", "has 'deep'"), ("1;2;3;4;5;6;7", "has 7 cells"):
        Path("long.csv").write_text(f"{text}{last}\n", encoding="utf-8")
        for out in [], ["--out", "out.csv"]:
            result = run("predict", "model", "long.csv", *out)
            assert result[:2] == (1, "")
            assert f"line 5402 {message}" in result.err
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".*"))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "polymargin", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "duckdb", "pyarrow"}


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX pipes")
def test_a_closed_pipe_is_quiet(fit, frame):
    fit(frame.dropna(), *QUICK)
    frame.dropna().to_csv("new.csv")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "polymargin", "predict", "model", "new.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
