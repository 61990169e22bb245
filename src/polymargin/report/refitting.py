"""Copies of a model, each tuned and fitted afresh without the rows that will judge it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from polymargin import tables
from polymargin.arrays import Array
from polymargin.report.cases import Cases
from polymargin.tuning import folds

Progress = Callable[[str, int, int], None]


class Exam(NamedTuple):
    """A fitted model, and rows that it has not seen."""

    model: Any
    X: Any
    rows: Array
    taught: Array | None = None  # The labels that it learnt from, if it is a refit.


def split(cases: Cases, n_folds: int) -> tuple[Cases, list[Array]]:
    """The rows that each fold holds out. Folds are stratified, and keep each unit whole."""
    if len(np.unique(cases.weighting.units[cases.rows])) < 2:
        raise ValueError("Cross-validation needs at least two different rows.")
    if cases.has_counts:
        cases, tests = cases.dealt(n_folds)
    else:
        made = folds.make(cases.sample, n_folds, cases.X, cases.y, cases.weighting.units, 0)
        tests = [np.sort(fold.caller_rows) for fold in made]
    return cases, [test for test in tests if len(test)]


def needed(cases: Cases, tests: list[Array], enough_rows: int | None) -> list[Array]:
    """The first folds that hold enough rows between them. More would add time, and little else."""
    if enough_rows is None:
        return tests
    sizes = [len(np.unique(cases.weighting.units[test])) for test in tests]
    return tests[: int(np.searchsorted(np.cumsum(sizes), enough_rows)) + 1]


def exams(model: Any, cases: Cases, tests: list[Array], progress: Progress) -> list[Exam]:
    found = []
    for number, test in enumerate(tests):
        progress(f"refit {number + 1} of {len(tests)}", number, len(tests))
        try:
            found.append(_exam(model, cases, test))
        except ValueError as fault:
            raise ValueError(
                f"The model could not be fitted again with {len(test):,} of the "
                f"{len(cases.rows):,} rows held out. {fault}"
            ) from fault
    return found


def _exam(model: Any, cases: Cases, test: Array) -> Exam:
    weights, y, taught = cases.weighting.weights.copy(), cases.targets(model), None
    weights[test] = 0
    train, copy = np.flatnonzero(weights), _unfitted(model)
    if cases.labels is not None:
        taught = np.unique(cases.y[train])
        if len(taught) == 1:
            copy = DummyClassifier()
        elif has_fit_parameter(copy, "sample_weight"):
            # A class that is held out whole keeps a weightless row, so costs keep their shape.
            codes, firsts = np.unique(cases.y, return_index=True)
            train = np.union1d(train, firsts[~np.isin(codes, taught)])
    extras = {}
    if cases.is_weighted or not weights[train].all():
        extras["sample_weight"] = weights[train]
    if cases.weighting.is_grouped and has_fit_parameter(copy, "groups"):
        extras["groups"] = cases.weighting.units[train]
    known, new = tables.take(cases.X, train), tables.take(cases.X, test)
    if get_tags(model).input_tags.pairwise:
        known, new = known[:, train], new[:, train]
    return Exam(copy.fit(known, y[train], **extras), new, test, taught)


def _unfitted(model: Any) -> Any:
    """Folds that were given as lists of rows do not fit a subset, and give way to the default."""
    listed = {
        name: None
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "cv" and isinstance(value, Iterable | PredefinedSplit)
    }
    return clone(model).set_params(**listed)
