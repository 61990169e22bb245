"""A numerical check of Fisher consistency: does the best fit put the likeliest class first?

For given probabilities, the least risk orders the margins like them. The least risk that does not
put the likeliest class strictly first is that with the top two probabilities swapped. A loss is
consistent there if the second exceeds the first.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement, islice, product
from typing import Any

import numpy as np

from polymargin import losses, parts
from polymargin import multiclass as forms
from polymargin.arrays import Array
from polymargin.risks import LargestTerm, Risk, TermSum
from polymargin.risks.reweighting import Terms

MOST_CLASSES = 8
_FAR = 1e11  # It stands in for infinity.
_N_REFINED, _N_STEPS, _MOST_CORNERS = 24, 120, 20_000


@dataclass(frozen=True)
class Consistency:
    """A verdict, which is true if no counterexample was found.

    The other fields describe the counterexample, or else the case that came closest to being one.
    """

    is_consistent: bool
    probabilities: Array
    margins: Array  # Of least risk; in a counterexample, without the likeliest class first.
    risk: float
    excess: float  # Of the least risk that does not put the likeliest class strictly first.
    n_cases: int

    def __bool__(self) -> bool:
        return self.is_consistent

    def __str__(self) -> str:
        if self.is_consistent:
            return (
                f"No counterexample among {self.n_cases} vectors of probabilities. That is "
                "numerical evidence of Fisher consistency, and not a proof."
            )
        chances, margins = _shown(self.probabilities), _shown(self.margins.round(6))
        return (
            f"Not Fisher consistent. With probabilities ({chances}), the margins ({margins}) reach "
            f"the least risk, {self.risk:.6g}, without putting the likeliest class strictly first."
        )


def _shown(values: Array) -> str:
    return ", ".join(f"{value + 0:.4g}" for value in values)  # Adding zero makes −0 into 0.


def check_consistency(
    loss: Any, multiclass: Any = "auto", n_classes: int = 3, *, probabilities: Any = None
) -> Consistency:
    """Search for class probabilities at which the loss can pick the wrong class.

    `loss` and `multiclass` are as for `MarginClassifier`. By default it tries some thousands of
    vectors with no zeros; `probabilities` gives your own, or one.
    """
    if not (isinstance(n_classes, int | np.integer) and 2 <= n_classes <= MOST_CLASSES):
        raise ValueError(
            f"n_classes must be an integer from 2 to {MOST_CLASSES}; got {n_classes!r}."
        )
    k = int(n_classes)
    given = _cases(k) if probabilities is None else _checked(probabilities, k)
    risk = forms.resolve(multiclass).risk(losses.resolve(loss), 1 - np.eye(k))
    right = -np.sort(-given, axis=1)
    swapped, leads = [1, 0, *range(2, k)], right[:, 0] - right[:, 1]
    cases, pool, table = _search(risk, right, right[:, swapped])
    least, best = _least(table, right[cases])
    misled, tied = _least(table, right[cases][:, swapped])
    allowed = 1e-5 * leads[cases] ** 2 * np.maximum(least, 1e-3)
    if (is_failure := misled - least <= allowed).any():
        index = (is_failure * leads[cases]).argmax()  # The clearest has the widest lead.
        margins = pool[tied[index], swapped]
    else:
        index = ((misled - least) / allowed).argmin()
        margins = pool[best[index]]
    chances, gap = given[cases[index]], float(max(misled[index] - least[index], 0))
    margins = margins[np.argsort(np.argsort(-chances, kind="stable"))]
    return Consistency(not is_failure.any(), chances, margins, float(least[index]), gap, len(given))


def _search(risk: Risk, right: Array, wrong: Array) -> tuple[Array, Array, Array]:
    """The cases that were looked into, the margins that were tried, and their losses by class."""
    k, target = right.shape[1], risk.robust or risk
    assert isinstance(target, TermSum | LargestTerm)
    table = _by_class(risk, pool := _pool(target, k))
    excess = (_least(table, wrong)[0] - _least(table, right)[0]) / (right - wrong)[:, 0] ** 2
    ranked = np.argsort(excess, kind="stable")
    # The pool is coarse for a smooth loss, so the suspects and an even sample are refined.
    cases = np.unique(np.append(ranked[:_N_REFINED], ranked[:: len(ranked) // _N_REFINED + 1]))
    goals = np.vstack([right[cases], wrong[cases]])
    refined = _refined(risk, pool[_least(table, goals)[1]], goals)
    return cases, np.vstack([pool, refined]), np.vstack([table, _by_class(risk, refined)])


def _by_class(risk: Risk, margins: Array) -> Array:
    """The loss of each vector of margins, if each class were the true one."""
    k = margins.shape[-1]
    own = np.repeat(margins.reshape(-1, k)[:, -risk.n_margins :], k, axis=0)
    with np.errstate(all="ignore"):
        values = Terms(risk, np.arange(len(own)) % k).values(own)
    return np.nan_to_num(values, nan=1e200).clip(max=1e200).reshape(margins.shape)


def _checked(probabilities: Any, k: int) -> Array:
    given = np.atleast_2d(np.array(probabilities, float))
    if given.shape[1:] != (k,) or not (given >= 0).all() or not np.allclose(given.sum(axis=1), 1):
        raise ValueError(f"probabilities must be {k} numbers that sum to 1, or a list of such.")
    if (np.diff(np.sort(given)[:, -2:]) < 1e-3).any():
        raise ValueError("One class must be the likeliest, by at least 0.001.")
    return given


def _cases(k: int) -> Array:
    """Mostly close races, where losses fail, and some in which all classes are nearly level."""
    rng = np.random.default_rng(0)
    drawn = np.vstack(
        [rng.dirichlet(np.full(k, evenness), 400) for evenness in (0.3, 1, 4, 30, 300)]
    )
    drawn = -np.sort(-drawn, axis=1)
    close = drawn.copy()
    close[:, :2] = drawn[:, :2].mean(axis=1, keepdims=True) + np.array([0.002, -0.002])
    rest = np.geomspace(0.001, 1 / k, 30)[:, None]
    duels = np.hstack([(1 - (k - 2) * rest) / 2 + [0.002, -0.002], rest.repeat(k - 2, axis=1)])
    cases = np.round(np.vstack([drawn, close, duels]), 3)
    cases[:, 0] += 1 - cases.sum(axis=1)
    return np.asarray(
        cases[(cases.min(axis=1) >= 0.001) & (cases[:, 0] - cases[:, 1:].max(axis=1) > 0.0025)]
    )


def _ordered(margins: Array) -> Array:
    margins = -np.sort(-margins.clip(-100 * _FAR, 100 * _FAR), axis=-1)
    # The last takes up the sum, so that the others keep their digits.
    margins[..., -1] = -margins[..., :-1].sum(axis=-1)
    return -np.sort(-margins, axis=-1)


def _pool(risk: TermSum | LargestTerm, k: int) -> Array:
    """Margins at random, and wherever terms are on their kinks, which is where hinges are least."""
    terms, kinks = risk.terms if isinstance(risk, LargestTerm) else risk, {0.0, 1.0, 50.0, _FAR}
    for layer in terms.layers:
        for loss in layer.loss, getattr(layer.loss, "convex", None):
            points = (getattr(loss, name, None) for name in ("aim", "target", "cut", "end"))
            kinks |= {abs(float(point)) for point in points if parts.is_number(point)}  # type: ignore[arg-type]
    rng = np.random.default_rng(0)
    scattered = rng.normal(size=(3000, k)) * np.geomspace(0.01, 30, 3000)[:, None]
    scattered -= scattered.mean(axis=1, keepdims=True)
    if not terms.is_relative:
        values = sorted(kinks | {-kink for kink in kinks})
        corners = np.array(
            list(islice(combinations_with_replacement(values, k - 1), _MOST_CORNERS))
        )
        return _ordered(np.vstack([np.column_stack([corners, -corners.sum(axis=1)]), scattered]))
    near = kinks - {50.0, _FAR}
    gaps = sorted({abs(a - b) for a in near for b in near} | {1e4})
    steps = np.array(list(islice(product(gaps, repeat=k - 1), _MOST_CORNERS)))
    corners = -np.cumsum(np.column_stack([0 * steps[:, 0], steps]), axis=1)
    return _ordered(np.vstack([corners - corners.mean(axis=1, keepdims=True), scattered]))


def _least(table: Array, chances: Array) -> tuple[Array, Array]:
    """For each vector of probabilities, the least risk in the table, and its line."""
    risks = [batch @ table.T for batch in np.array_split(chances, len(chances) // 256 + 1)]
    lines = np.concatenate([batch.argmin(axis=1) for batch in risks])
    return np.concatenate([batch.min(axis=1) for batch in risks]), lines


def _refined(risk: Risk, margins: Array, chances: Array) -> Array:
    """A pattern search for each line, whose step grows while it gains."""
    (n, k), rng = margins.shape, np.random.default_rng(0)
    pairs = [np.eye(k)[j] - np.eye(k)[-1] for j in range(k - 1)]
    splits = [(np.arange(k) <= j) - (j + 1) / k for j in range(k - 1)]
    steps, drift = np.full(n, 0.3), np.zeros_like(margins)
    risks = np.sum(_by_class(risk, margins) * chances, axis=1)
    for _ in range(_N_STEPS):
        random = rng.normal(size=(k, k))
        moves = np.vstack([pairs, splits, random - random.mean(axis=1, keepdims=True)])
        moves = steps[:, None, None] * np.vstack([moves, -moves])
        moves = np.hstack([moves, moves + drift[:, None], margins[:, None], 3 * drift[:, None]])
        trials = _ordered(margins[:, None] + moves)
        values = np.sum(_by_class(risk, trials) * chances[:, None], axis=2)
        best, gains = trials[np.arange(n), values.argmin(axis=1)], values.min(axis=1) < risks
        drift = gains[:, None] * (best - margins)
        margins = np.where(gains[:, None], best, margins)
        risks = np.minimum(values.min(axis=1), risks)
        steps *= np.where(gains, 1.3, 0.4)
    return margins
