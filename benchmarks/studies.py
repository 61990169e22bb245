"""Studies of quality on public data: `python -m benchmarks.studies --data FOLDER`."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import anova_studies, robust_studies, scale, sparse_studies
from benchmarks.timing import HAS_R, run_r
from polymargin import LikelihoodClassifier, MarginClassifier, RejectingClassifier, metrics

# Rows are the truth: exon-intron, intron-exon, neither. The costs are invented.
DNA = {"costs": np.array([[0, 2, 10], [2, 0, 10], [1, 1, 0]]), "priors": np.array([1, 1, 98]) / 100}
GLMNET = """
fit <- cv.glmnet(as.matrix(train[, -1]), train[, 1], family = "multinomial",
                 type.multinomial = "grouped", foldid = seq_len(nrow(train)) %% 3 + 1)
chances <- predict(fit, as.matrix(test), s = "lambda.min", type = "response")
cat(fit$lambda.min, "\\n")
write.table(chances[, , 1], row.names = FALSE, col.names = FALSE)
"""


def show(table: pd.DataFrame) -> None:
    lines = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1)]
    lines += [[name, *(f"{value:.4g}" for value in line)] for name, line in table.iterrows()]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), end="\n\n")


def _log_loss(estimator: type, folder: Path, name: str, groups: str | None = None) -> float:
    data = pd.read_csv(folder / f"{name}.csv")
    X = data.iloc[:, :-1].drop(columns=["split", "speaker", "year", "island"], errors="ignore")
    y, folds = data.iloc[:, -1], pd.read_csv(folder / f"reference/folds/{name}.csv")["fold"]
    losses = []
    for test in (folds == fold for fold in range(5)):
        model = estimator(missing="impute").fit(
            X[~test], y[~test], groups=groups and data[groups][~test]
        )
        losses.append(log_loss(y[test], model.predict_proba(X[test]), labels=model.classes_))
    return float(np.mean(losses))


def saved_folds(folder: Path) -> pd.DataFrame:
    """Mean log-loss of the defaults, beside the saved results of a tuned, calibrated SVC."""
    saved = pd.read_csv(folder / "reference/cv_summary.csv").pivot(index="data", columns="model")
    table = saved["log_loss"][["rbf_svm"]].dropna()
    for name in table.index:
        for estimator in LikelihoodClassifier, MarginClassifier:
            table.loc[name, estimator.__name__] = _log_loss(estimator, folder, name)
    table.loc["mean"] = table.mean()
    grouped = [
        _log_loss(e, folder, "vowel", "speaker") for e in (LikelihoodClassifier, MarginClassifier)
    ]
    table.loc["vowel, with groups=speaker"] = [table.loc["vowel", "rbf_svm"], *grouped]
    return table


def _glmnet(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    inputs = {"train": pd.DataFrame(np.column_stack([y, X])), "test": pd.DataFrame(X_test)}
    return run_r("glmnet", GLMNET, inputs)[1]


def _dna_costs(
    X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, with_r: bool = True
) -> dict[str, float]:
    ours = {
        "MarginClassifier": MarginClassifier(**DNA),
        "the same, lee_lin_wahba": MarginClassifier(multiclass="lee_lin_wahba", **DNA),
        "LikelihoodClassifier": LikelihoodClassifier(**DNA),
    }
    decisions = {
        name: model.fit(X[train], y[train]).predict(X[test]) for name, model in ours.items()
    }
    peers = {"SVC, calibrated": CalibratedClassifierCV(SVC(), ensemble=False)}
    if "probability" in SVC().get_params():
        peers["SVC, coupled"] = SVC(probability=True, random_state=0)
    chances = {
        name: make_pipeline(StandardScaler(), peer).fit(X[train], y[train]).predict_proba(X[test])
        for name, peer in peers.items()
    }
    if with_r and HAS_R:
        chances["glmnet"] = _glmnet(X[train], y[train], X[test])
    shift = DNA["priors"] / np.bincount(y[train])
    decisions |= {name: (p * shift @ DNA["costs"]).argmin(axis=1) for name, p in chances.items()}
    return {name: metrics.expected_cost(y[test], guess, **DNA) for name, guess in decisions.items()}


def dna(folder: Path, n_splits: int = 100) -> pd.DataFrame:
    """Expected cost over random splits of the standard sizes, and on the standard split.

    glmnet is slow, and sees only the first 20.
    """
    data = pd.read_csv(folder / "dna.csv.gz")
    X, y = (
        data.drop(columns=["split", "junction"]).to_numpy(float),
        pd.factorize(data.junction, sort=True)[0],
    )
    splits = StratifiedShuffleSplit(n_splits, train_size=2000, random_state=0).split(X, y)
    costs = pd.DataFrame(
        [_dna_costs(X, y, *split, index < 20) for index, split in enumerate(splits)]
    )
    excess = costs.sub(costs[costs.iloc[:, 3:].mean().idxmin()], axis=0)
    is_train = (data.split == "train").to_numpy()
    return pd.DataFrame(
        {
            f"mean of {n_splits} splits": costs.mean(),
            "above the best peer": excess.mean(),
            "paired standard error": excess.sem(),
            "standard split": _dna_costs(X, y, is_train, ~is_train),
        }
    )


def srbct(folder: Path) -> pd.DataFrame:
    """Wahba's study: 100 genes, three principal components, and the multicategory SVM."""
    data = pd.read_csv(folder / "srbct.csv.gz")
    X, y = data.drop(columns=["sample", "split", "tumour"]).to_numpy(), data.tumour.to_numpy(str)
    train, test, other = (data.split == split for split in ("train", "test", "other"))
    reduction = make_pipeline(SelectKBest(k=100), StandardScaler(), PCA(3, svd_solver="full"))
    Z, lines = reduction.fit(X[train], y[train]).transform(X), {}
    for tuning, by_distance in ("auto", True), ("auto", False), ("gacv", True), ("gacv", False):
        machine = MarginClassifier(multiclass="lee_lin_wahba", tuning=tuning)
        model = RejectingClassifier(machine, by_distance=by_distance).fit(Z[train], y[train])
        strength = model.strength(Z)
        lines[f"tuning={tuning}, by_distance={by_distance}"] = {
            "right, of 20": np.sum(model.estimator_.predict(Z[test]) == y[test]),
            "non-SRBCT rejected, of 5": model.rejects(Z[other]).sum(),
            "SRBCT rejected, of 20": model.rejects(Z[test]).sum(),
            "SRBCT lost to reject all 5": np.sum(strength[test] <= strength[other].max()),
        }
    return pd.DataFrame(lines).T


STUDIES = {
    "folds": saved_folds,
    "dna": dna,
    "srbct": srbct,
    "thinning": scale.against_exact,
    **anova_studies.STUDIES,
    **sparse_studies.STUDIES,
    **robust_studies.STUDIES,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies", description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="a folder of public data sets")
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", "Column .* has levels unseen")
    for study in options.studies or STUDIES:
        show(STUDIES[study](options.data))
