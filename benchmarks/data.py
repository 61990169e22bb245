"""The benchmarks' data: simulated sets, and public ones if the user has them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.preprocessing import StandardScaler


class Split(NamedTuple):
    """Training and test rows."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def standardised(self) -> "Split":
        scaler = StandardScaler().fit(self.X)
        X, X_test = (np.ascontiguousarray(scaler.transform(X)) for X in (self.X, self.X_test))
        return Split(X, self.y, X_test, self.y_test)


def _first(n_train: int, X: np.ndarray, y: np.ndarray) -> Split:
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def _shuffled(n_train: int, X: np.ndarray, y: np.ndarray) -> Split:
    order = np.random.default_rng(0).permutation(len(y))
    return _first(n_train, X[order], y[order])


def load(name: str, folder: Path | None) -> Split | None:
    """The named set, or None if it is public and `folder` lacks it.

    "synthetic N×P×K" is simulated. A public set is NAME.csv or NAME.csv.gz, with its label last
    and its standard split, if it has one, in a column named `split`.
    """
    if name.startswith("synthetic"):
        n, p, k = map(int, name.split()[1].split("×"))
        shape = {"n_informative": p // 2, "n_classes": k, "n_clusters_per_class": 4, "flip_y": 0.05}
        return _first(n, *make_classification(n + 5000, p, **shape, random_state=0))
    if name == "digits":
        return _shuffled(1200, *load_digits(return_X_y=True))
    stem = name.split()[0]
    if folder is None or not (paths := sorted(folder.glob(f"{stem}.csv*"))):
        return None
    table = pd.read_csv(paths[0])
    X = table.iloc[:, :-1].drop(columns="split", errors="ignore").to_numpy(float)
    y = np.unique(table.iloc[:, -1], return_inverse=True)[1]
    if name == "letter A–M":
        return _first(15000, X, (y < 13).astype(int))
    if name == "vehicle":
        return Split(X, y, X, y)
    if "split" not in table:
        return _shuffled(3500, X, y)
    is_train = (table["split"] == "train").to_numpy()
    return Split(X[is_train], y[is_train], X[~is_train], y[~is_train])
