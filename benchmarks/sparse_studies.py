"""How well sparse penalties choose features."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.timing import HAS_R, run_r
from polymargin import LikelihoodClassifier

_GLMNET = """
dim(X) <- c(length(y), length(X) / length(y)); dim(test) <- c(length(test) / ncol(X), ncol(X))
model <- cv.glmnet(X, y, family = "multinomial", type.multinomial = "grouped",
                   foldid = rank(y, ties.method = "first") %% 5 + 1)
cat(sum(coef(model, s = "lambda.min")[[1]][-1] != 0), "\\n")
cat(predict(model, test, s = "lambda.min", type = "class"), sep = "\\n")
"""


def _genes(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> pd.DataFrame:
    lines = {}
    for tuning in "auto", "one_se":
        model = LikelihoodClassifier(kernel="linear", penalty="group_lasso", tuning=tuning)
        accuracy = model.fit(X[train], y[train]).score(X[test], y[test])
        lines[f"group lasso, tuning={tuning}"] = accuracy, len(model.selected_features_)
    if HAS_R:
        n_genes, predictions = run_r(
            "glmnet", _GLMNET, {"X": X[train].T, "y": y[train], "test": X[test].T}
        )
        lines["glmnet, lambda.min"] = np.mean(predictions == y[test]), n_genes
    return pd.DataFrame(lines, index=["accuracy", "genes"]).T


def genes(folder: Path) -> pd.DataFrame:
    """SRBCT, over 20 random splits of the published sizes, and on the published one."""
    data = pd.read_csv(folder / "srbct.csv.gz").query("split != 'other'")
    X, y = data.drop(columns=["sample", "split", "tumour"]).to_numpy(), pd.factorize(data.tumour)[0]
    splits = StratifiedShuffleSplit(20, train_size=63, random_state=0).split(X, y)
    is_train = (data.split == "train").to_numpy()
    published = _genes(X, y, is_train, ~is_train).add_suffix(", published split")
    return (sum(_genes(X, y, *split) for split in splits) / 20).join(published)


def recovery(_: Path) -> pd.DataFrame:
    """Over 20 samples of 400 rows, with 4 of 200 columns in the logit, and `tuning="one_se"`."""
    lines = []
    for seed in range(100, 120):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 200))
        y = rng.logistic(size=400) < X[:, :4] @ [2, -2, 1.5, 1.5]
        for penalty in "l1", "scad", "mcp", "l0":
            model = LikelihoodClassifier(kernel="linear", penalty=penalty, tuning="one_se")
            is_true = model.fit(X, y).selected_features_ < 4
            found = {"true features": is_true.sum(), "false ones": (~is_true).sum()}
            lines.append(
                {"penalty": penalty, **found, "exactly right": is_true.sum() == 4 == len(is_true)}
            )
    return pd.DataFrame(lines).groupby("penalty", sort=False).mean()


STUDIES = {"genes": genes, "recovery": recovery}
