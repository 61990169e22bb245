"""Folds, as weights on the sample's pairs, so that all folds share one basis."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from polymargin.arrays import Array, Matrix
from polymargin.sample import Sample

_DEFAULT_FOLDS = 5
# So many equal rows are a crowded cell, such as all zeros, and not copies of one case.
_CROWD = 100


class Fold(NamedTuple):
    """Each pair's weight in training and in testing."""

    train: Array
    test: Array
    is_fair: Array  # By label: whether its test rows are really held out.
    caller_rows: Array  # Those in the test.

    def caller_split(self, sample: Sample) -> tuple[Array, Array]:
        """The caller's rows that train, and those that are really held out."""
        test = self.caller_rows[sample.owners[self.caller_rows] >= 0]
        test = test[self.is_fair[sample.labels[sample.owners[test]]]]
        is_trained = (sample.owners >= 0) & (self.train[sample.owners] > 0)
        return np.setdiff1d(np.flatnonzero(is_trained), test), test


def make(sample: Sample, cv: Any, X: Matrix, y: Array, groups: Any, seed: int) -> list[Fold]:
    """The folds that `cv` asks for: by default, five stratified ones."""
    if cv is None or isinstance(cv, Integral):
        n_folds = _DEFAULT_FOLDS if cv is None else int(cv)
        splits = _stratified(sample, groups, n_folds, np.random.default_rng(seed))
    else:
        splits = check_cv(cv).split(X, y, groups)
    try:
        folds = [_fold(sample, train, test) for train, test in splits if len(test)]
    except IndexError as fault:
        raise ValueError(f"cv must give positions of rows in X: {fault}") from fault
    if not (folds := [fold for fold in folds if fold.test.any()]):
        raise ValueError("cv holds out no row of positive weight.")
    # Calibration needs to see every class, so one that is never held out shows its training rows.
    is_tested = np.bincount(sample.labels, sum(fold.test for fold in folds)) > 0
    train, test, is_fair, rows = folds[0]
    test = np.where(is_tested[sample.labels], test, train)
    return [Fold(train, test, is_fair & is_tested, rows), *folds[1:]]


def everything(sample: Sample) -> Fold:
    """The fold that tests every pair, for criteria that leave out one case at a time."""
    weights, rows = sample.weights(), np.flatnonzero(sample.owners >= 0)
    return Fold(weights, weights, np.bincount(sample.labels, 1 / sample.case_shares) > 1, rows)


def _fold(sample: Sample, train_rows: Any, test_rows: Any) -> Fold:
    train = sample.weights(np.asarray(train_rows))
    # A class that would be held out whole stays in, or the fold would pose another problem.
    is_trained = np.bincount(sample.labels, train) > 0
    train = np.where(is_trained[sample.labels], train, sample.weights())
    test_rows = np.arange(len(sample.owners))[np.asarray(test_rows)]
    return Fold(train, sample.weights(test_rows), is_trained, test_rows)


def _stratified(
    sample: Sample, groups: Array | None, n_folds: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Shuffle each class and deal it round the folds, keeping groups or copies together.

    Rows dealt together count as the rarest class among them.
    """
    rows = np.flatnonzero(sample.owners >= 0)
    rarity = np.argsort(np.argsort(np.bincount(sample.labels), kind="stable"))[sample.labels]
    rows = rows[np.lexsort((sample.owners[rows], rarity[sample.owners[rows]]))]
    owners = sample.owners[rows]
    if groups is not None:
        units = groups[rows]
    else:
        points = sample.points[owners]
        is_case = sample.repeats_are_natural | (np.bincount(points)[points] > _CROWD)
        units = np.where(is_case, len(sample.points) + np.arange(len(rows)), points)
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    if groups is not None and len(firsts) < 2:
        raise ValueError("Cross-validation needs at least two different groups.")
    order = rng.permutation(np.argsort(firsts))
    order = order[np.argsort(rarity[owners[firsts]][order], kind="stable")]
    fold_of = (np.argsort(order) % n_folds)[units]
    return [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(n_folds)]
