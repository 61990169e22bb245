"""Coefficients along a regularisation path."""

from typing import Any, Self

import numpy as np

from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.path import RegularizationPath, regularization_path
from polymargin.plot import canvas

_MOST_LINES = 300


class PathDisplay:
    """A line for each feature: its standardised coefficient, or the norm of those of all classes.

    Attributes are `path` and, once drawn, `ax_` and `figure_`.
    """

    def __init__(self, path: RegularizationPath, alpha: float | None = None) -> None:
        """`alpha` is marked with a line."""
        self.path, self.alpha = path, alpha

    @classmethod
    def from_estimator(
        cls,
        estimator: KernelEstimator,
        X: Any,
        y: Any,
        *,
        alphas: Any = None,
        n_labels: int = 8,
        ax: Any = None,
    ) -> Self:
        """If the estimator is fitted, its own alpha is marked."""
        path = regularization_path(estimator, X, y, alphas)
        return cls(path, getattr(estimator, "alpha_", None)).plot(ax, n_labels=n_labels)

    def plot(self, ax: Any = None, *, n_labels: int = 8) -> Self:
        """The first `n_labels` features to enter are named."""
        path = self.path
        if path.coefs is None or path.feature_names is None:
            raise ValueError("Only a path with the linear kernel has coefficients to plot.")
        (self.ax_,) = canvas.panels(1, ax, (7, 4.2))
        self.figure_, order = self.ax_.figure, np.argsort(-path.alphas)
        coefs = path.coefs.reshape(len(order), -1, path.coefs.shape[-1])
        used = np.flatnonzero(coefs.any(axis=(0, 1)))
        coefs = (coefs[:, :, used] * np.asarray(path.spreads)[used])[order]
        lines = coefs[:, 0] if coefs.shape[1] == 1 else np.linalg.norm(coefs, axis=1)
        ranked = np.lexsort((-np.abs(lines).sum(axis=0), (lines != 0).argmax(axis=0)))[:_MOST_LINES]
        self.ax_.plot(path.alphas[order], lines[:, ranked[n_labels:]], color="0.8", linewidth=0.7)
        for index, colour in zip(ranked[:n_labels], canvas.colours(n_labels), strict=False):
            label = canvas.plain(path.feature_names[used[index]])
            self.ax_.plot(path.alphas[order], lines[:, index], color=colour, label=label)
        if self.alpha is not None:
            self.ax_.axvline(self.alpha, color="k", linestyle=":", label="chosen alpha")
        quantity = "coefficient" if coefs.shape[1] == 1 else "norm of the coefficients"
        self.ax_.set(xscale="log", xlabel="alpha", ylabel=f"{quantity}, as penalised")
        self.ax_.xaxis.set_inverted(True)
        canvas.legend(self.ax_)
        return self
