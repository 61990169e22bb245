"""Losses side by side, as functions of the margin."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from polymargin import losses as known
from polymargin.arrays import Array
from polymargin.plot import canvas

_USUAL = "hinge", "squared_hinge", "logistic", "exponential", "dwd", "truncated_hinge"
_DASHES = "-", "--", "-.", ":"


class LossDisplay:
    """A line for each loss, over the step that counts errors.

    Attributes are `margins`, `values` by name and, once drawn, `ax_` and `figure_`.
    """

    def __init__(self, margins: Array, values: dict[str, Array]) -> None:
        self.margins, self.values = margins, values

    @classmethod
    def from_losses(
        cls,
        losses: Iterable[Any] | Mapping[str, Any] = _USUAL,
        *,
        limits: tuple[float, float] = (-3.0, 3.0),
        normalize: bool = False,
        ax: Any = None,
    ) -> Self:
        """Each is a name, a `losses.Loss` or, in a mapping from labels, any function of the margin.

        `normalize` scales each to be 1 at a margin of 0, unless it is 0 there.
        """
        if not isinstance(losses, Mapping):
            given = [losses] if isinstance(losses, str | known.Loss) else losses
            losses = {
                str(loss).replace("_", " ") if isinstance(loss, str) else repr(loss): loss
                for loss in given
            }
        margins, values = np.linspace(*limits, 601), {}
        for label, loss in losses.items():
            is_function = callable(loss) and not isinstance(loss, type)
            value: Any = loss if is_function else known.resolve(loss).value
            unit = (value(np.zeros(1))[0] or 1.0) if normalize else 1.0
            values[label] = np.asarray(value(margins)) / unit
        return cls(margins, values).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        (self.ax_,) = canvas.panels(1, ax, (7, 4))
        self.figure_, (low, high) = self.ax_.figure, self.margins[[0, -1]]
        steps = np.clip([low, 0, 0, high], low, high)
        self.ax_.plot(steps, [1, 1, 0, 0], color="k", linewidth=1, label="misclassification")
        lines = zip(self.values.items(), canvas.colours(len(self.values)), strict=True)
        for index, ((label, values), colour) in enumerate(lines):
            # Many losses coincide over a stretch, where only dashes let both be seen.
            style = {"color": colour, "linestyle": _DASHES[index % len(_DASHES)]}
            self.ax_.plot(self.margins, values, label=canvas.plain(label), **style)
        top = min(self.ax_.get_ylim()[1], max(1.1 - low, 2))
        self.ax_.set(xlabel="margin", ylabel="loss", xlim=(low, high), ylim=(-0.03 * top, top))
        canvas.legend(self.ax_)
        return self
