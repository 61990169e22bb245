"""A classifier's scores, each class's, the confusion matrix, and calibration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polymargin.arrays import Array
from polymargin.report.answers import REJECTED, Answers, brier
from polymargin.report.intervals import LEVEL, Score, Weighting, binomial

_LEAST_CHANCE = np.finfo(np.float64).eps
_MOST_BINS, _ROWS_PER_BIN = 10, 30
_CONFIDENCES = 0.4, 0.6, 0.8, 0.9, 0.99


@dataclass(frozen=True)
class ClassScores:
    """`recall` is None if the class has no rows, and `precision` if it was never predicted."""

    label: Any
    n_rows: int
    recall: Score | None
    precision: Score | None


@dataclass(frozen=True)
class Confusion:
    """counts[true][predicted] in the order of `labels`, with sample weights but without priors."""

    labels: list[Any]
    counts: list[list[float]]
    rejected: list[float] | None  # By true class.


@dataclass(frozen=True)
class Bin:
    """Rows with similar probabilities: their mean, and how often the thing came true."""

    n_rows: int
    predicted: float
    observed: Score


@dataclass(frozen=True)
class Calibration:
    """Of the probability of `label` or, if that is None, of each row's likeliest class."""

    label: Any
    bins: list[Bin]
    error: float  # The mean distance between predicted and observed.
    is_off: bool  # Whether some bin is further out than chance would put it.


def to_population(weighting: Weighting, truth: Array, priors: Array) -> Weighting:
    """Rows reweighted so that the classes which have `priors` share their weight by those."""
    totals = np.bincount(truth, weighting.weights, len(priors))
    own, factors = totals[: len(priors)], np.ones(len(totals))
    if own.any():
        wanted = priors * own.sum() / priors[own > 0].sum()
        factors[: len(priors)] = wanted / np.where(own > 0, own, 1)
    return weighting.times(factors[truth])


def decision_scores(answers: Answers, weighting: Weighting) -> dict[str, Score]:
    truth, hits = answers.truth, answers.hits
    totals = np.bincount(truth, weighting.weights)
    balanced = weighting.times(1 / totals[truth]).proportion(hits)
    return {
        "accuracy": _accuracy(truth, hits, weighting),
        "balanced_accuracy": balanced.against(1 / int(np.count_nonzero(totals))),
    }


def _accuracy(truth: Array, hits: Array, weighting: Weighting) -> Score:
    blind = truth == np.bincount(truth, weighting.weights).argmax()
    baseline, verdict = weighting.average(blind), weighting.verdict(1.0 * hits - blind)
    return replace(weighting.proportion(hits), baseline=baseline, verdict=verdict)


def rejection_scores(answers: Answers, weighting: Weighting) -> dict[str, Score]:
    is_accepted = answers.predicted != REJECTED
    scores = {"rejected": weighting.proportion(~is_accepted)}
    if is_accepted.any():
        truth, hits = answers.truth[is_accepted], answers.hits[is_accepted]
        right = _accuracy(truth, hits, weighting[is_accepted])
        numbers = 1 - np.array([right.value, right.upper, right.lower, right.baseline])
        value, lower, upper, baseline = numbers.tolist()
        scores["accepted_error"] = Score(value, lower, upper, baseline, right.verdict)
    return scores


def cost_scores(answers: Answers, weighting: Weighting, costs: Array) -> dict[str, Score]:
    """Rejections and new classes have no price, and are left out."""
    is_priced = (answers.truth < len(costs)) & (answers.predicted != REJECTED)
    if not is_priced.any():
        return {}
    truth, weighting = answers.truth[is_priced], weighting[is_priced]
    cheapest = np.argmin(np.bincount(truth, weighting.weights, len(costs)) @ costs)
    spent, blind = costs[truth, answers.predicted[is_priced]], costs[truth, cheapest]
    return {"expected_cost": weighting.compared(spent, blind, costs.max(), min(costs.min(), 0))}


def probability_scores(answers: Answers, weighting: Weighting, n_classes: int) -> dict[str, Score]:
    """On the rows whose class the model was taught, since it gives any other no chance at all."""
    truth, weighting = answers.truth[answers.is_known], weighting[answers.is_known]
    scores = {}
    if answers.ranking is not None and len(np.unique(truth)) == 2:
        scores["auc"] = _auc(answers.ranking[answers.is_known], truth == 1, weighting)
    if answers.chances is not None and len(truth):
        chances = answers.chances[answers.is_known]
        shares = np.bincount(truth, weighting.shares, chances.shape[1])
        surprise = -np.log(np.clip(chances[np.arange(len(truth)), truth], _LEAST_CHANCE, 1))
        worst = max(surprise.max(), np.log1p(weighting.n_cases))
        scores["log_loss"] = weighting.compared(surprise, np.abs(np.log(shares[truth])), worst)
        squares = brier(chances, truth, n_classes)
        blind = brier(np.broadcast_to(shares, chances.shape), truth, n_classes)
        scores["brier"] = weighting.compared(squares, blind, 1 if n_classes == 2 else 2)
    return scores


def _auc(ranking: Array, is_second: Array, weighting: Weighting) -> Score:
    """DeLong's variance, from each row's share of the other class that it is ranked rightly by."""
    ranks = np.unique(ranking, return_inverse=True)[1]
    first, second = (np.bincount(ranks, weighting.shares * own) for own in (~is_second, is_second))
    above = (np.cumsum(first) - first / 2) / first.sum()
    below = 1 - (np.cumsum(second) - second / 2) / second.sum()
    placements = np.where(is_second, above[ranks], below[ranks])
    value = float(above @ second / second.sum())
    variance = weighting.variance(
        (placements - value) / np.where(is_second, second.sum(), first.sum())
    )
    sides = weighting[is_second], weighting[~is_second]
    # The fewest trials are Birnbaum and Klose's bound, and the most are those of an AUC of ½.
    fewest, most = min(side.n_units for side in sides), 3 / sum(1 / side.n_cases for side in sides)
    return binomial(value, variance, fewest, most, weighting.tail()).against(0.5)


def class_scores(answers: Answers, weighting: Weighting, labels: list[Any]) -> list[ClassScores]:
    hits = answers.hits

    def share_right(rows: Array) -> Score | None:
        return weighting[rows].proportion(hits[rows]) if len(rows) else None

    found = []
    for code, label in enumerate(labels):
        own, named = (np.flatnonzero(a == code) for a in (answers.truth, answers.predicted))
        n_rows = int(weighting.counts[own].sum())
        found.append(ClassScores(label, n_rows, share_right(own), share_right(named)))
    return found


def confusion(answers: Answers, weights: Array, labels: list[Any], may_reject: bool) -> Confusion:
    counts = np.zeros((len(labels), len(labels) + 1))
    np.add.at(counts, (answers.truth, answers.predicted), weights)
    if (counts == np.round(counts)).all() and counts.max() < 2**53:
        counts = counts.astype(np.int64)
    rejected = counts[:, REJECTED].tolist() if may_reject else None
    return Confusion(labels, counts[:, :-1].tolist(), rejected)


def calibration(answers: Answers, weighting: Weighting, classes: list[Any]) -> Calibration | None:
    if answers.chances is None or not answers.is_known.any():
        return None
    chances, truth = answers.chances[answers.is_known], answers.truth[answers.is_known]
    weighting, edges = weighting[answers.is_known], np.array(_CONFIDENCES)
    if len(classes) == 2:
        label, stated, came_true = classes[1], chances[:, 1], truth == 1
        n_bins = int(np.clip(weighting.n_cases / _ROWS_PER_BIN + 1e-9, 2, _MOST_BINS))
        steps = np.arange(1, n_bins) / n_bins
        edges = np.quantile(stated, steps, weights=weighting.weights, method="inverted_cdf")
    else:
        label, stated, came_true = None, chances.max(axis=1), chances.argmax(axis=1) == truth
    places = np.searchsorted(edges, stated)
    members = [np.flatnonzero(places == place) for place in np.unique(places)]
    bins, error, is_off = [], 0.0, False
    for rows in members:
        own = weighting[rows]
        predicted, observed = own.average(stated[rows]), own.proportion(came_true[rows])
        bins.append(Bin(int(own.counts.sum()), predicted, observed))
        error += float(weighting.shares[rows].sum()) * abs(predicted - observed.value)
        strict = own.proportion(came_true[rows], 1 - (1 - LEVEL) / len(members))
        is_off |= not strict.lower - 1e-9 <= predicted <= strict.upper + 1e-9
    return Calibration(label, bins, error, is_off)
