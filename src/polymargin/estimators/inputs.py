"""What a fit is given, checked and resolved before any long work."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.utils import check_random_state

from polymargin import kernels, losses, memory, multiclass, parts, tables
from polymargin.arrays import Array
from polymargin.estimators import validation


def calibrates(calibrate: Any, alpha: Any) -> bool:
    """Whether these parameters ask for probabilities."""
    return parts.is_auto(alpha) if parts.is_auto(calibrate) else bool(calibrate)


@dataclass(frozen=True)
class Recipe:
    """An estimator's parameters."""

    loss: losses.Hinge
    form: multiclass.Form
    kernel: kernels.Kernel
    alpha: float | None  # None means tune it.
    calibrate: bool
    standardize: bool
    impute: bool
    class_weight: Any
    cv: Any
    seed: int
    tol: float
    max_iter: int
    max_memory: int

    @classmethod
    def of(cls, estimator: Any) -> "Recipe":
        validation.check_parameters(vars(estimator))
        seed = estimator.random_state
        return cls(
            loss=losses.resolve(estimator.loss),
            form=multiclass.resolve(estimator.multiclass),
            kernel=clone(kernels.resolve(estimator.kernel)),
            alpha=None if parts.is_auto(estimator.alpha) else float(estimator.alpha),
            calibrate=calibrates(estimator.calibrate, estimator.alpha),
            standardize=bool(estimator.standardize),
            impute=estimator.missing == "impute",
            class_weight=estimator.class_weight,
            cv=estimator.cv,
            seed=int(seed if parts.is_number(seed) else check_random_state(seed).randint(2**31)),
            tol=float(estimator.tol),
            max_iter=int(estimator.max_iter),
            max_memory=memory.allowance(estimator.max_memory),
        )

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.kernel, kernels.Precomputed)

    @property
    def needs_folds(self) -> bool:
        return self.alpha is None or self.calibrate


@dataclass(frozen=True)
class Data:
    """The caller's rows, as numbers."""

    columns: tables.Columns
    X: Array
    classes: Array
    codes: Array  # Positions in `classes`.
    weights: Array  # Zero throughout a class whose own weight is zero.
    class_weights: Array
    groups: Array | None

    @classmethod
    def of(cls, recipe: Recipe, X: Any, y: Any, sample_weight: Any, groups: Any) -> "Data":
        table = tables.read(X)
        n_rows = len(next(iter(table.values())) if isinstance(table, tables.Table) else table)
        classes, codes = validation.encode_labels(y, n_rows)
        weights = validation.row_weights(sample_weight, n_rows)
        class_weights = validation.class_weights(recipe.class_weight, classes, codes, weights)
        weights = weights * (class_weights[codes] > 0)
        groups = None if groups is None else validation.encode_groups(groups, n_rows)
        allows_missing = recipe.impute and not recipe.is_precomputed
        columns = tables.Columns.learn(table, weights > 0, allows_missing)
        matrix = columns.encode(table, "this estimator")
        if recipe.is_precomputed:
            validation.check_kernel_matrix(matrix)
        return cls(columns, matrix, classes, codes, weights, class_weights, groups)
