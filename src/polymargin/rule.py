"""From a classifier's margins to its probabilities and decisions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from polymargin.arrays import Array
from polymargin.calibration import Calibration
from polymargin.methods import Margin
from polymargin.risks import Risk
from polymargin.stakes import Stakes


@dataclass(frozen=True)
class Rule:
    """Margins have a column for each class, which is −∞ if the class had no weight."""

    classes: Array
    class_weights: Array
    shares: Array  # In the training rows.
    method: Margin | None  # None for a likelihood, whose `calibration` only undoes class weights.
    inner_costs: Array | None  # Wahba's L, if costs or priors went inside the loss.
    calibration: Calibration | None

    @cached_property
    def _present(self) -> Array:
        return np.flatnonzero(self.class_weights)

    @cached_property
    def _risk(self) -> Risk:
        assert self.method is not None
        costs = Stakes().regrets(self.shares) if self.inner_costs is None else self.inner_costs
        return self.method.risk(self._present, costs[np.ix_(self._present, self._present)])

    @property
    def has_probabilities(self) -> bool:
        return self.calibration is not None or (bool(self.method) and self._risk.has_probabilities)

    def log_odds(self, margins: Array, priors: Array | None) -> Array:
        """Log-probabilities in the population, up to a constant for each row."""
        present, scores = self._present, np.full(margins.shape, -np.inf)
        if self.calibration is not None:
            scores = self.calibration.scores(margins)
        else:
            unweighted = np.log(self.class_weights[present])
            scores[:, present] = self._risk.log_odds(margins[:, present]) - unweighted
        if priors is not None:
            scores[:, present] += np.log(priors[..., present] / self.shares[present])
        return scores

    def decision(self, margins: Array, stakes: Stakes) -> Array:
        """The score whose largest entry is the prediction; for two classes, that of the second."""
        is_binary = len(self.classes) == 2
        if self.calibration is None and self._was_fitted_for(stakes):
            return margins[:, 1] if is_binary else margins
        if not self.has_probabilities:
            raise ValueError(
                "Costs or priors other than those it was fitted for need probabilities, and this "
                "model has none. Fit it again, with calibrate=True if they are to change."
            )
        # Probabilities leave out the class weights' pull, so the decision restores it.
        scores = self.log_odds(margins, stakes.priors)
        scores[:, self._present] += np.log(self.class_weights[self._present])
        if stakes.costs is not None:
            expected = (softmax(scores, axis=1)[:, None] @ stakes.costs)[:, 0]
            scores = np.where(self.class_weights > 0, -expected, -np.inf)
        return np.asarray(scores[:, 1] - scores[:, 0]) if is_binary else scores

    def predictions(self, margins: Array, stakes: Stakes) -> Array:
        """The class with the highest score."""
        scores = self.decision(margins, stakes)
        codes = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes[codes]

    def weakness(self, margins: Array, predicted: Array) -> Array:
        """The loss that each row would have if its predicted class were the true one."""
        present, risk = self._present, self._risk
        margins = margins[:, present[-risk.n_margins :]]
        return risk.values(margins, np.searchsorted(present, predicted))

    def _was_fitted_for(self, stakes: Stakes) -> bool:
        if self.inner_costs is None:
            return stakes.is_empty
        return np.array_equal(stakes.regrets(self.shares), self.inner_costs)
