"""What a fit is given, checked and resolved before any long work."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from polymargin import binding, kernels, memory, parts, penalties, tables
from polymargin.arrays import Array, Matrix, dense, is_large_array, stays_sparse
from polymargin.blocks import Blocks
from polymargin.estimators import validation
from polymargin.estimators.outcomes import Outcomes, encode_groups, read_outcomes
from polymargin.estimators.weights import term_weights
from polymargin.methods import Margin, Method
from polymargin.scaling import Moments
from polymargin.stakes import Stakes

# Up to this many rows, "auto" means the exact problem, unless tuning finds thinning as good.
EXACT_ROWS = 50_000
POOL_ROWS, _POOL_CELLS = 2**17, 2**25
# The last fit factorises a matrix with a line for each column or, under a kink, each coefficient.
_MOST_STREAMED_COLUMNS, _MOST_STREAMED_UNKNOWNS = 4096, 2500


def has_held_out_margins(parameters: Mapping[str, Any]) -> bool:
    """Whether tuning by these parameters produces margins that could calibrate the model."""
    is_tuned = (
        parts.is_auto(parameters["alpha"])
        or parameters["early_stopping"]
        or np.size(np.unique(parameters["n_basis"])) > 1
    )
    return bool(is_tuned and parameters["tuning"] in ("auto", "cv", "one_se", "alo"))


@dataclass(frozen=True)
class Recipe:
    """An estimator's parameters."""

    method: Method
    kernel: kernels.Kernel
    penalty: penalties.Penalty
    unpenalized: Any
    alpha: float | None  # None means tune it.
    basis_sizes: list[int]  # Ascending; empty means all rows.
    may_thin: bool
    basis_selection: str
    tuning: str
    cv: Any
    scoring: Any
    early_stopping: bool
    calibrate: bool | None  # None means where it is needed and nearly free.
    has_held_out_margins: bool
    standardize: bool
    impute: bool
    class_weight: Any
    costs: Any
    priors: Any
    seed: int
    tol: float
    may_loosen: bool
    max_iter: int
    max_memory: int

    @classmethod
    def of(cls, method: Method, parameters: Mapping[str, Any]) -> "Recipe":
        validation.check_parameters(parameters)
        seed, alpha, sizes = (parameters[name] for name in ("random_state", "alpha", "n_basis"))
        calibrate = parameters.get("calibrate", False)
        plain = "unpenalized", "basis_selection", "tuning", "cv", "scoring", "class_weight"
        as_given: dict[str, Any] = {n: parameters.get(n) for n in (*plain, "costs", "priors")}
        recipe = cls(
            method=method,
            penalty=clone(penalties.resolve(parameters["penalty"])),
            kernel=clone(kernels.resolve(parameters["kernel"])),
            alpha=None if parts.is_auto(alpha) else float(alpha),
            basis_sizes=[] if isinstance(sizes, str) else np.unique(sizes).tolist(),
            may_thin=parts.is_auto(sizes),
            early_stopping=bool(parameters["early_stopping"]),
            calibrate=None if parts.is_auto(calibrate) else bool(calibrate),
            has_held_out_margins=has_held_out_margins(parameters),
            standardize=bool(parameters["standardize"]),
            impute=parameters["missing"] == "impute",
            seed=validation.seed(seed),
            tol=validation.tolerance(parameters["tol"]),
            may_loosen=parts.is_auto(parameters["tol"]),
            max_iter=int(parameters["max_iter"]),
            max_memory=memory.allowance(parameters["max_memory"]),
            **as_given,
        )
        if recipe.is_by_column:
            recipe._check_columns()
        return recipe

    @cached_property
    def is_by_column(self) -> bool:
        """Whether it takes the proximal solver, and is tuned along a path."""
        return self.penalty != penalties.L2() or self.tuning == "one_se"

    def _check_columns(self) -> None:
        subject = (
            "tuning='one_se'" if self.penalty == penalties.L2() else f"penalty={self.penalty!r}"
        )
        if not self.is_linear:
            raise ValueError(
                f"{subject} needs kernel='linear', whose coefficients belong to columns."
            )
        if self.basis_sizes or self.early_stopping:
            raise ValueError(f"{subject} cannot be combined with n_basis or early_stopping.")
        if self.tuning not in ("auto", "cv", "one_se"):
            raise ValueError(
                f"{subject} takes tuning='auto', 'cv' or 'one_se', not {self.tuning!r}."
            )

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel.rewritten(lambda k, _: k, (), True), kernels.Linear)

    @property
    def leaves_criterion_open(self) -> bool:
        return self.tuning == "auto" and self.cv is None and self.scoring is None

    def pool_size(self, width: int) -> int:
        """The most rows that are fitted as one array."""
        return int(np.clip(_POOL_CELLS // width, EXACT_ROWS, POOL_ROWS))

    def obstacle(self, width: int, n_classes: int) -> str | None:
        """What keeps the fit from passing over its rows in blocks, if anything does."""
        is_robust = isinstance(self.method, Margin) and self.method.is_robust
        n_unknowns = width * (n_classes if n_classes > 2 else 1)
        obstacles = {
            "A precomputed kernel": self.is_precomputed,
            "n_basis='all'": not (self.may_thin or self.basis_sizes or self.is_linear),
            "A robust loss": is_robust,
            "A splitter for cv": not isinstance(self.cv, Integral | None),
            "early_stopping": self.early_stopping,
            f"A linear model of over {_MOST_STREAMED_COLUMNS} columns": self.is_linear
            and width > _MOST_STREAMED_COLUMNS,
            f"This penalty on over {_MOST_STREAMED_UNKNOWNS} coefficients": self.is_by_column
            and n_unknowns > _MOST_STREAMED_UNKNOWNS,
        }
        return next((name for name, is_there in obstacles.items() if is_there), None)

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.kernel, kernels.Precomputed)

    @property
    def is_scored(self) -> bool:
        """Whether there is anything to tune, or a criterion was named and is to be reported."""
        is_open = self.alpha is None or self.early_stopping or len(self.basis_sizes) > 1
        return is_open or self.tuning != "auto"


class Population(NamedTuple):
    """All the rows that a pool was drawn from. If it holds every distinct one, it needs no more."""

    positions: Array  # Of the pool's rows.
    blocks: Blocks | None = None  # Their weights include the classes'.
    total: float | None = None
    moments: Moments | None = None


@dataclass(frozen=True)
class Data(Outcomes):
    """The caller's rows, as numbers. A large array keeps its own type, for it may be on disk."""

    columns: tables.Columns
    X: Matrix
    stakes: Stakes
    groups: Array | None
    term_weights: Array | None
    population: Population | None = None

    def needs_pool(self, recipe: Recipe) -> bool:
        n_rows, width = self.X.shape
        is_plain = isinstance(self.X, np.ndarray) and self.term_weights is None
        is_large = is_plain and n_rows > recipe.pool_size(width)
        return is_large and recipe.obstacle(width, len(self.classes)) is None

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        term_weight: Any = None,
    ) -> "Data":
        table = np.asarray(X) if is_large_array(X) else tables.read(X, is_training=True)
        n_rows, width = table.shape
        if recipe.is_precomputed or not stays_sparse(table):
            table = dense(table)
        outcomes = read_outcomes(
            y, sample_weight, recipe.class_weight, n_rows, recipe.method.is_regression
        )
        terms = (
            None
            if term_weight is None
            else term_weights(term_weight, n_rows, len(outcomes.classes))
        )
        if terms is not None and not isinstance(recipe.method, Margin):
            raise ValueError("Only a margin loss has a term for each class: use sample_weight.")
        stakes = Stakes.of(recipe.costs, recipe.priors, outcomes.classes)
        groups = None if groups is None else encode_groups(groups, n_rows)
        names = tuple(table) if isinstance(table, tables.Table) else None
        factors = binding.factor_columns(recipe.kernel, names, width)
        allows_missing = recipe.impute and not recipe.is_precomputed
        columns = tables.Columns.learn(table, outcomes.weights > 0, allows_missing, factors)
        with tables.expecting_unseen_levels():
            matrix = columns.encode(table, "this estimator")
        if recipe.is_precomputed:
            _check_kernel_matrix(matrix)
        return cls(
            **vars(outcomes),
            columns=columns,
            X=matrix,
            stakes=stakes,
            groups=groups,
            term_weights=terms,
        )


def _check_kernel_matrix(matrix: Array) -> None:
    """Refuse what plainly is not the kernel between the training rows."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix; its shape is {matrix.shape}."
        )
    probes = slice(None, None, len(matrix) // 64 + 1)
    lines = matrix[probes]
    if np.abs(lines - matrix[:, probes].T).max() > 1e-5 * np.abs(lines).max():
        raise ValueError("A precomputed kernel must be symmetric.")
    if lines.any() and not matrix.diagonal().any():
        raise ValueError("The precomputed kernel has a zero diagonal: are these distances?")
