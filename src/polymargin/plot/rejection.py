"""What rejecting more rows does for the error among the rest."""

from typing import Any, Self

import numpy as np
from matplotlib.ticker import PercentFormatter
from sklearn.utils.validation import check_is_fitted

from polymargin.arrays import Array
from polymargin.estimators import doubts, truth
from polymargin.estimators.rejecting import RejectingClassifier
from polymargin.estimators.weights import row_weights
from polymargin.plot import canvas


class RejectionDisplay:
    """The error among accepted rows, against the share rejected, weakest first.

    Attributes are those given and, once drawn, `ax_` and `figure_`.
    """

    def __init__(self, rejected: Array, errors: Array, chosen: int | None = None) -> None:
        """`chosen` is the position of the threshold that is in use."""
        self.rejected, self.errors, self.chosen = rejected, errors, chosen

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Give held-out rows. Any other classifier is taken to reject by weakness alone."""
        check_is_fitted(estimator)
        if isinstance(estimator, RejectingClassifier):
            predicted, strength = estimator._judge(X)
        else:
            predicted, weakness = doubts.weakness(estimator, X, estimator.classes_)
            strength = -weakness
        weights = row_weights(sample_weight, len(predicted))
        is_wrong = predicted != truth.positions(estimator.classes_, y, weights)[1]
        # Rows of equal strength are rejected together.
        levels, ranks = np.unique(strength[weights > 0], return_inverse=True)
        accepted, wrong = (
            np.cumsum(np.bincount(ranks, own[weights > 0])[::-1])[::-1]
            for own in (weights, weights * is_wrong)
        )
        chosen = int(np.searchsorted(levels, getattr(estimator, "threshold_", np.inf)))
        is_marked = isinstance(estimator, RejectingClassifier) and chosen < len(levels)
        display = cls(1 - accepted / accepted[0], wrong / accepted, chosen if is_marked else None)
        return display.plot(ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        """`name` labels the line, so that several can share the axes."""
        (self.ax_,) = canvas.panels(1, ax, (6.5, 4))
        self.figure_ = self.ax_.figure
        label = None if name is None else canvas.plain(name)
        (line,) = self.ax_.plot(self.rejected, self.errors, drawstyle="steps-post", label=label)
        if self.chosen is not None:
            place = self.rejected[self.chosen], self.errors[self.chosen]
            self.ax_.plot(*place, "o", color=line.get_color(), label="threshold in use")
        self.ax_.set(xlabel="share rejected", ylabel="error among the accepted", xlim=(0, 1))
        self.ax_.update_datalim([(0, 0)])
        for axis in self.ax_.xaxis, self.ax_.yaxis:
            axis.set_major_formatter(PercentFormatter(1))
        if self.ax_.get_legend_handles_labels()[0]:
            self.ax_.legend(fontsize="small")
        return self
