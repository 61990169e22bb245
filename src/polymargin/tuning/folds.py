"""Folds, as weights on the sample's pairs, so that all folds share one basis."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from polymargin.arrays import Array
from polymargin.sample import Sample

_DEFAULT_FOLDS = 5


class Fold(NamedTuple):
    """Each pair's weight in training and in testing."""

    train: Array
    test: Array


def make(sample: Sample, cv: Any, X: Array, y: Array, groups: Any, seed: int) -> list[Fold]:
    """The folds that `cv` asks for: by default, five stratified ones."""
    if cv is None or isinstance(cv, Integral):
        n_folds = _DEFAULT_FOLDS if cv is None else int(cv)
        if groups is None:
            splits = _stratified(sample, n_folds, np.random.default_rng(seed))
        else:
            splits = _grouped(y, groups, n_folds, seed)
    else:
        splits = check_cv(cv, y, classifier=True).split(X, y, groups)
    folds = [_fold(sample, np.asarray(train), np.asarray(test)) for train, test in splits]
    if not (folds := [fold for fold in folds if fold.test.any()]):
        raise ValueError("cv holds out no row of positive weight.")
    return folds


def _fold(sample: Sample, train_rows: Array, test_rows: Array) -> Fold:
    train = sample.weights(train_rows)
    # A class that would be held out whole stays in, or the fold would pose another problem.
    is_absent = np.bincount(sample.labels, train) == 0
    return Fold(
        np.where(is_absent[sample.labels], sample.weights(), train), sample.weights(test_rows)
    )


def _grouped(y: Array, groups: Any, n_folds: int, seed: int) -> Any:
    n_folds = min(n_folds, len(np.unique(groups)))
    if n_folds < 2:
        raise ValueError("Cross-validation needs at least two different groups.")
    return StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(y, y, groups)


def _stratified(
    sample: Sample, n_folds: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Shuffle each class and deal it round the folds, keeping copies of a row together."""
    rows = np.flatnonzero(sample.owners >= 0)
    rows = rows[np.argsort(sample.owners[rows], kind="stable")]
    owners = sample.owners[rows]
    units = np.arange(len(rows)) if _repeats_are_natural(sample) else sample.points[owners]
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    order = rng.permutation(len(firsts))
    order = order[np.argsort(sample.labels[owners[firsts]][order], kind="stable")]
    fold_of = (np.argsort(order) % n_folds)[units]
    return [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(n_folds)]


def _repeats_are_natural(sample: Sample) -> bool:
    """Whether equal rows are separate cases in a few cells, and not copies of one case.

    A copy in training gives away its twin in testing, and rewards overfitting. But new data will
    fall into the same cells, so holding a cell out whole would ask the wrong question. Cells are
    few or crowded, or often disagree about the label, which copies never do.
    """
    sizes = np.bincount(sample.points[sample.owners[sample.owners >= 0]])
    n_disputed = np.count_nonzero(np.bincount(sample.points) > 1)
    return bool(
        (len(sizes) <= 25 and sizes.mean() >= 2)
        or sizes.mean() > 10
        or n_disputed > 0.1 * np.count_nonzero(sizes > 1)
    )
