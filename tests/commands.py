"""Fixtures that run the command line in this process."""

import io
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from polymargin import cli


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype={"prediction": str}, keep_default_na=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["polymargin", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        out, err = capsys.readouterr()
        code = ending.value.code
        return Run(1, out, err + code) if isinstance(code, str) else Run(code, out, err)

    return invoke


@pytest.fixture
def fit(run):
    def invoke(content, *options, name="data.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run("fit", name, "--target", "kind", "--out", "model", *options)

    return invoke


@pytest.fixture
def frame(blobs):
    X, y = blobs(3)
    table = pd.DataFrame({"size": (X[:, 0] * 700).round(2), "depth": X[:, 1].round(2)})
    table["site"] = np.where(np.arange(60) % 2, "north", "Côte d’Or")
    table.loc[4, "depth"] = np.nan
    return table.assign(kind=np.array(["01", "1.0", "None"])[y])
