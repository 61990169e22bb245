"""How a local classifier's coefficients change."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from polymargin.arrays import Array
from polymargin.estimators.local import LocalClassifier
from polymargin.plot import canvas


class LocalCoefficientDisplay:
    """A panel for each feature, with a line for each class's margin.

    Attributes are those given and, once drawn, `axes_` and `figure_`.
    """

    def __init__(
        self, along: str, knots: Array, coefs: dict[str, Array], labels: list[Any]
    ) -> None:
        self.along, self.knots, self.coefs, self.labels = along, knots, coefs, labels

    @classmethod
    def from_estimator(
        cls, estimator: LocalClassifier, *, n_features: int = 9, ax: Any = None
    ) -> Self:
        """It shows the `n_features` whose standardised coefficients are largest."""
        check_is_fitted(estimator)
        if not hasattr(estimator, "coef_"):
            raise ValueError("Only a local classifier with the linear kernel has coefficients.")
        model = estimator._fitted()
        names, cells = model.columns.cell_names, model.models[0].scalings[0].columns
        sizes = sum(np.sum(fit.function.coef**2, axis=1) for fit in model.models)
        shown = cells[np.sort(np.argsort(-sizes)[:n_features])]
        coefs = {names[cell]: estimator.coef_[:, :, cell] for cell in shown}
        labels = estimator.classes_[-estimator.coef_.shape[1] :].tolist()
        return cls(names[model.cell], model.knots, coefs, labels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        self.axes_ = canvas.panels(len(self.coefs), ax)
        self.figure_ = self.axes_[0].figure
        for axes, (name, lines) in zip(self.axes_, self.coefs.items(), strict=True):
            for label, colour, line in zip(
                self.labels, canvas.colours(len(self.labels)), lines.T, strict=True
            ):
                axes.plot(self.knots, line, color=colour, label=canvas.plain(label))
            axes.axhline(0, color="grey", linewidth=0.5)
            axes.set(
                title=canvas.plain(name), xlabel=canvas.plain(self.along), ylabel="coefficient"
            )
        self.axes_[0].legend(fontsize="small")
        return self
