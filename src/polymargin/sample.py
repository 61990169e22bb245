"""The training rows in a canonical form: distinct, sorted, and of positive weight.

The order of the caller's rows, the names of the classes, and whether a row is repeated or
weighted then cannot change the model. Merging repeats also removes the solver's worst ties.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from polymargin.arrays import Array, Matrix, run_starts

_FEW_CELLS = 25


@dataclass(frozen=True)
class Sample:
    """The distinct pairs (x, label)."""

    rows: Array  # The first of the caller's rows that each stands for.
    labels: Array  # Numbered by where each class's rows lie, not by name.
    points: Array  # The same number for pairs with the same x.
    classes: Array  # By label: the caller's code.
    owners: Array  # By the caller's row: its pair, or −1 if it has no weight.
    row_weights: Array  # By the caller's row.

    @classmethod
    def of(
        cls,
        X: Matrix,
        codes: Array,
        weights: Array,
        targets: Array | None = None,
        *,
        keep_order: bool = False,
    ) -> "Sample":
        """Merge and sort the rows of positive weight. With `keep_order`, only merge.

        In regression all codes are zero, and rows merge if their `targets` are equal too.
        """
        X = _fingerprints(X) if sparse.issparse(X) else X
        kept = np.flatnonzero(weights > 0)
        points = _ranks(X, kept)
        classes = _class_order(points, codes[kept])
        label_of = np.zeros(codes.max() + 1, np.intp)
        label_of[classes] = np.arange(len(classes))
        pairs = points * len(classes) + label_of[codes[kept]]
        if targets is not None:
            pairs = pairs * len(kept) + np.unique(targets[kept], return_inverse=True)[1]
        if points.max() + 1 == len(kept):  # All differ.
            firsts, inverse = np.empty_like(points), points
            firsts[points] = np.arange(len(kept))
        else:
            _, firsts, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        if keep_order:
            firsts, inverse = np.unique(firsts[inverse], return_inverse=True)
        owners = np.full(len(X), -1)
        owners[kept] = inverse
        rows = kept[firsts]
        return cls(rows, label_of[codes[rows]], points[firsts], classes, owners, weights)

    def on(self, pairs: Array, weights: Array) -> "Sample":
        """Some pairs, each as one row of this weight."""
        parts = self.rows[pairs], self.labels[pairs], self.points[pairs], self.classes
        return Sample(*parts, np.arange(len(pairs)), weights)

    def weights(self, caller_rows: Array | slice = slice(None)) -> Array:
        """The weight that these of the caller's rows give to each pair."""
        owners, weights = self.owners[caller_rows], self.row_weights[caller_rows]
        return np.bincount(owners + 1, weights, minlength=len(self.rows) + 1)[1:]

    @cached_property
    def repeats_are_natural(self) -> bool:
        """Whether equal rows are separate cases in a few cells, and not copies of one case.

        A copy in training gives away its twin in testing, and rewards overfitting. But new data
        will fall into the same cells, so holding a cell out whole would ask the wrong question.
        Cells are few or crowded, or often disagree about the label, which copies never do.
        """
        sizes = np.bincount(self.points[self.owners[self.owners >= 0]])
        n_disputed = np.count_nonzero(np.bincount(self.points) > 1)
        return bool(
            (len(sizes) <= _FEW_CELLS and sizes.mean() >= 2)
            or sizes.mean() > 10
            or n_disputed > 0.1 * np.count_nonzero(sizes > 1)
        )

    @cached_property
    def case_shares(self) -> Array:
        """The share of each pair that leaving out one case takes away."""
        if not self.repeats_are_natural:
            return np.ones(len(self.rows))
        owners, weights = self.owners[self.owners >= 0], self.row_weights[self.owners >= 0]
        return np.bincount(owners, (weights / self.weights()[owners]) ** 2)

    @cached_property
    def n_cases(self) -> float:
        return float(np.sum(1 / self.case_shares))


def row_keys(matrix: Array) -> Array:
    """A number for each row, which only equal rows share."""
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    with np.errstate(over="ignore"):
        if not np.isfinite((high - low) ** 2).all():
            raise ValueError("X has values so large that their squares overflow. Rescale them.")
    keys, salts = np.zeros(len(matrix)), 1 + np.random.default_rng(0).random(len(low))
    for index in np.flatnonzero(high > low):
        keys += (matrix[:, index] - low[index]) * (salts[index] / (high - low)[index])
    return keys


def typical_weight(keys: Array, responses: Array, weights: Array) -> tuple[float, float]:
    """What one case weighs, and how many rows it counts for in standard errors.

    Copies, and survey weights, do not add cases. Counts in cells do, and those are told apart as in
    `Sample.repeats_are_natural`, though by weight, so that a weight of 2 is the row twice.
    """
    are_whole = bool((weights == np.round(weights)).all())
    if not np.diff(np.sort(keys)).all() or len(keys) <= _FEW_CELLS:
        if not are_cells(keys, responses, len(keys)):
            owners = np.unique(_pairs(keys, responses), return_inverse=True)[1]
            weights = np.bincount(owners, weights)
        elif are_whole:
            return 1.0, 1.0
    return case_weight(weights, are_whole)


def are_cells(keys: Array, responses: Array, n_rows: int) -> bool:
    """Whether these rows, which stand for `n_rows`, are separate cases that fall into cells."""
    n_points = 1 + np.count_nonzero(np.diff(np.sort(keys)))
    # Cells can each hold one class, but equal measurements all through a cell are copies.
    if (n_points <= _FEW_CELLS or n_rows > 10 * n_points) and responses.dtype.kind != "f":
        return True
    if n_points == len(keys):
        return False
    n_outcomes = np.bincount(np.unique(_pairs(keys, responses)) // len(keys))
    return bool(np.count_nonzero(n_outcomes > 1) > 0.1 * n_points)


def _pairs(keys: Array, responses: Array) -> Array:
    points, outcomes = (np.unique(values, return_inverse=True)[1] for values in (keys, responses))
    return np.asarray(points * len(keys) + outcomes)


def case_weight(weights: Array, are_whole: bool) -> tuple[float, float]:
    """`typical_weight`, given the weight of each case."""
    if are_whole:  # A few crowded cells among single rows are not a sign of copies.
        weights = np.minimum(weights, np.quantile(weights, 0.95, method="higher"))
    typical = float(weights @ (weights / weights.sum()))  # It leaves Kish's effective sample size.
    return typical, typical if are_whole else 1.0


def _class_order(points: Array, codes: Array) -> Array:
    """The codes that occur, in the dictionary order of their classes' sorted points."""
    n_points = len(points)
    cells = np.sort(codes * n_points + points)
    owners, places = np.divmod(cells[run_starts(cells)[:-1]], n_points)
    starts = run_starts(owners)
    words = [run.astype(">u8").tobytes() for run in np.split(places, starts[1:-1])]
    return owners[starts[sorted(range(len(words)), key=words.__getitem__)]]


def _fingerprints(X: Matrix) -> Array:
    """Each sparse row's hash, as two whole numbers that floats hold exactly."""
    from polymargin import fingerprints  # It imports Numba, which is slow.

    return np.column_stack(np.divmod(fingerprints.of(X), 2**31)).astype(np.float64)


def _ranks(X: Array, rows: Array) -> Array:
    """Of these rows in dictionary order, where equal ones share a rank.

    Later columns are read only for the rows that still tie, in ever wider batches.
    """
    first = X[rows, 0]
    order = np.argsort(first)
    first = first[order]
    is_new, done = np.append(True, (first[1:] != first[:-1]) & ~np.isnan(first[:-1])), 1
    while done < X.shape[1] and len(
        tied := np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
    ):
        batch = X[rows[order[tied]], done : max(4 * done, 16)]
        keys = _sort_keys(np.column_stack([np.cumsum(is_new)[tied], batch]))
        moves = np.argsort(keys, kind="stable")
        order[tied], keys, done = order[tied[moves]], keys[moves], done + batch.shape[1]
        is_new[tied[1:]] = keys[1:] != keys[:-1]
    ranks = np.empty(len(rows), np.intp)
    ranks[order] = np.cumsum(is_new) - 1
    return ranks


def _sort_keys(X: Array) -> Array:
    """A string of bytes for each row, which sort as the rows do, column by column."""
    bits = np.add(X, 0.0, order="C").view(np.int64)  # Adding zero turns −0 into 0.
    bits ^= (bits >> 63) | np.iinfo(np.int64).min
    return bits.astype(">i8").view(f"V{8 * X.shape[1]}").ravel()
