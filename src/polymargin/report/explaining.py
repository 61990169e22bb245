"""What a model's predictions rest on: ANOVA terms, linear coefficients, or shuffled columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.sparsefuncs import mean_variance_axis

from polymargin import tables
from polymargin.arrays import Array, dense
from polymargin.estimators.anova import AnovaEstimator
from polymargin.estimators.base import Estimator
from polymargin.estimators.kernel import KernelEstimator
from polymargin.report.answers import Answers, brier, chances
from polymargin.report.cases import Cases, inner
from polymargin.report.intervals import Weighting
from polymargin.report.refitting import Exam, Progress

MOST_SHUFFLED = 500
# Shuffling predicts about this many rows in all.
_BUDGET, _FEWEST_ROWS, _MOST_ROWS, _MOST_REPEATS = 60_000, 200, 2000, 10


@dataclass(frozen=True)
class Importance:
    """One term, column or level of a column."""

    name: str
    size: float
    lower: float | None = None
    upper: float | None = None
    favours: Any = None  # The class towards which a larger value pushes; "higher" or "lower".
    n_refits: int | None = None  # How many of the refits chose it too.


@dataclass(frozen=True)
class Explanation:
    """`kind` is "terms", "coefficients" or "shuffling". The largest importance comes first."""

    kind: str
    measure: str
    n_candidates: int
    importances: list[Importance]


def explain(
    model: Any, cases: Cases, exams: list[Exam], weighting: Weighting, progress: Progress
) -> Explanation | None:
    """`weighting` is for the exams' rows, one exam after another."""
    core = inner(model)
    if isinstance(core, AnovaEstimator):
        terms = [Importance(name, float(size)) for name, size in core.importances_.items()]
        return _ranked("terms", "share of what is explained", len(terms), terms)
    if is_linear(core):
        labels = core.classes_.tolist() if hasattr(core, "classes_") else None
        return coefficients(core, cases.X, labels, [e.model for e in exams if e.model is not model])
    is_by_column = isinstance(core, Estimator) and not get_tags(core).input_tags.pairwise
    if not is_by_column or core.n_features_in_ > MOST_SHUFFLED:
        return None
    return _shuffling(
        core, cases, [exam._replace(model=inner(exam.model)) for exam in exams], weighting, progress
    )


def is_linear(model: Any) -> bool:
    return isinstance(model, KernelEstimator) and hasattr(model, "coef_")


def coefficients(model: Any, X: Any, labels: list[Any] | None, refits: list[Any]) -> Explanation:
    """Each coefficient times its column's spread, so that units do not matter."""
    columns, coef = model._fitted().columns, np.atleast_2d(model.coef_)
    chosen, names = np.flatnonzero(coef.any(axis=0)), columns.cell_names
    sizes = np.linalg.norm(coef[:, chosen], axis=0)
    sizes *= _spreads(columns.matrix(X, type(model).__name__)[:, chosen])
    rivals = [_chosen_names(core) for core in map(inner, refits) if is_linear(core)]
    winners = (coef[0] > 0).astype(np.intp) if len(coef) == 1 else coef.argmax(axis=0)
    found = [
        Importance(
            names[cell],
            size,
            favours=(labels or ["lower", "higher"])[winners[cell]],
            n_refits=sum(names[cell] in own for own in rivals) if rivals else None,
        )
        for cell, size in zip(chosen.tolist(), sizes.tolist(), strict=True)
    ]
    return _ranked("coefficients", "coefficient × standard deviation", len(names), found)


def _chosen_names(model: Any) -> set[str]:
    names = model._fitted().columns.cell_names
    return {names[cell] for cell in np.flatnonzero(np.atleast_2d(model.coef_).any(axis=0))}


def _spreads(matrix: Any) -> Array:
    if sparse.issparse(matrix) and matrix.shape[1]:
        return np.nan_to_num(np.sqrt(mean_variance_axis(matrix, axis=0)[1]))
    return np.asarray(np.ma.masked_invalid(dense(matrix)).std(axis=0).filled(0))


def _shuffling(
    model: Any, cases: Cases, exams: list[Exam], weighting: Weighting, progress: Progress
) -> Explanation:
    """The rise in each held-out row's loss when it takes one column's value from another row."""
    names = model._fitted().columns.names or tables.default_names(model.n_features_in_)
    rng, n_rows = np.random.default_rng(0), len(weighting.weights)
    n_kept = int(np.clip(_BUDGET // len(names), _FEWEST_ROWS, _MOST_ROWS))
    is_kept = rng.permutation(n_rows) < n_kept
    n_repeats = int(np.clip(_BUDGET // (len(names) * is_kept.sum()), 1, _MOST_REPEATS))
    measure, loss = _loss(model, cases, exams)
    rises, ends = [], np.cumsum([len(exam.rows) for exam in exams])
    for number, (exam, end) in enumerate(zip(exams, ends, strict=True)):
        if not len(own := np.flatnonzero(is_kept[end - len(exam.rows) : end])):
            continue
        shares = weighting[np.arange(end - len(exam.rows), end)].shares
        repeated = np.tile(own, n_repeats)
        donors = tables.take(exam.X, rng.choice(len(shares), len(repeated), p=shares))
        trial = exam._replace(X=tables.take(exam.X, repeated), rows=exam.rows[repeated])
        before, lines = loss(trial), list[Array]()
        for X in _mixtures(trial.X, donors):
            progress("shuffling columns", number * len(names) + len(lines), len(exams) * len(names))
            lines.append((loss(trial._replace(X=X)) - before).reshape(n_repeats, -1).mean(axis=0))
        rises.append(lines)
    means = map(weighting[is_kept].mean, np.hstack(rises))
    found = [Importance(n, m.value, m.lower, m.upper) for n, m in zip(names, means, strict=True)]
    return _ranked("shuffling", measure, len(names), found)


def _loss(model: Any, cases: Cases, exams: list[Exam]) -> tuple[str, Callable[[Exam], Array]]:
    if cases.labels is None:
        return "squared error", lambda e: (e.model.predict(e.X) - cases.y[e.rows]) ** 2
    if not all(hasattr(exam.model, "predict_proba") for exam in exams):
        return "error rate", lambda e: 1.0 - Answers.of(model, cases, [e]).hits
    position = {label: code for code, label in enumerate(cases.labels)}
    n_classes = len(model.classes_)
    return "Brier score", lambda e: brier(chances(e, position), cases.y[e.rows], n_classes)


def _mixtures(X: Any, donors: Any) -> Iterator[Any]:
    """X with each column in turn taken from the donors."""
    if isinstance(X, tables.Table):
        yield from (tables.Table({**X, name: donors[name]}) for name in X)
        return
    X, donors = np.array(dense(X)), dense(donors)
    for index, own in enumerate(X.T.copy()):
        X[:, index] = donors[:, index]
        yield X
        X[:, index] = own


def _ranked(kind: str, measure: str, n_candidates: int, found: list[Importance]) -> Explanation:
    return Explanation(kind, measure, n_candidates, sorted(found, key=lambda item: -item.size))
