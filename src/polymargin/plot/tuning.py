"""The candidates that tuning tried, and the one that it chose."""

import warnings
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from polymargin.arrays import Array
from polymargin.estimators.anova import AnovaEstimator
from polymargin.plot import canvas

# The first that the results hold is the one that chose.
_SCORES = {
    "score": "held-out score (higher is better)",
    "span": "leave-one-out loss",
    "alo": "leave-one-out loss",
    "loss": "held-out loss",
    "brier": "held-out squared error",
    "reml": "REML criterion",
    "gcv": "GCV",
    "rangcv": "randomised GCV",
    "gacv": "GACV",
    "rangacv": "randomised GACV",
    "xi_alpha": "ξα error rate",
}
# The first that varies runs along the axis.
_SETTINGS = {
    "bandwidth": "bandwidth",
    "n_steps": "steps of descent",
    "alpha_factor": "every alpha, times",
    "alpha": "alpha",
    "n_basis": "representers",
}
_FAMILIES = "gamma", "gamma_factor"
# On many rows a refit is slow, and the slower the smaller its alphas.
_FACTORS, _FEWER_FACTORS, _MANY_ROWS = (0.01, 0.1, 10.0, 100.0), (0.1, 10.0), 5000


class TuningDisplay:
    """The criterion against alpha, with a line for each gamma; or against a local bandwidth.

    Attributes are `results`, like `tuning_results_`, and, once drawn, `ax_` and `figure_`.
    """

    def __init__(self, results: dict[str, Array]) -> None:
        self.results = results

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        ax: Any = None,
    ) -> Self:
        """Only an ANOVA model needs its training rows: see `profile`."""
        check_is_fitted(estimator)
        while hasattr(estimator, "estimator_"):
            estimator = estimator.estimator_
        if not isinstance(estimator, AnovaEstimator):
            return cls(getattr(estimator, "tuning_results_", {})).plot(ax)
        if X is None or y is None:
            raise ValueError("An ANOVA model's tuning curve needs its training rows: give X and y.")
        return cls(cls.profile(estimator, X, y, sample_weight)).plot(ax)

    @staticmethod
    def profile(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> dict[str, Array]:
        """An ANOVA model's criterion with all its alphas scaled together, from a refit at each.

        It solves for them at once, so it has no list of candidates.
        """
        alphas, scores = estimator.alpha_, {1.0: estimator.criterion_}
        for factor in (_FACTORS if len(y) <= _MANY_ROWS else _FEWER_FACTORS) if alphas else ():
            scaled = {name: factor * alpha for name, alpha in alphas.items()}
            refit = clone(estimator).set_params(alpha=scaled, verbose=False)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                if refit.fit(X, y, sample_weight).converged_:
                    scores[factor] = refit.criterion_
        factors, values = np.array(sorted(scores.items())).T
        return {"alpha_factor": factors, estimator.tuning_: values, "chosen": factors == 1}

    @property
    def setting(self) -> str | None:
        """What runs along the axis; None if tuning had nothing to compare."""
        varied = (
            key for key in (*_SETTINGS, *_FAMILIES) if len(set(self.results.get(key, ()))) > 1
        )
        return next(varied, None)

    def plot(self, ax: Any = None) -> Self:
        if (setting := self.setting) is None:
            raise ValueError("This model was not tuned: fit it with alpha='auto'.")
        (self.ax_,) = canvas.panels(1, ax, (6.5, 4))
        self.figure_, results = self.ax_.figure, self.results
        key = next(key for key in _SCORES if key in results)
        x, scores = results[setting], results[key]
        family = next((name for name in _FAMILIES if name in results), None)
        is_split = setting == "alpha" and family is not None
        widths = results[family] if is_split and family else np.zeros(len(x))
        distinct = np.unique(widths)
        shades = colormaps["viridis"](np.linspace(0, 0.85, len(distinct)))
        for width, colour in zip(distinct, shades if len(distinct) > 1 else ["C0"], strict=True):
            rows = _best(x, -scores if key == "score" else scores, widths == width)
            label = f"{width:.3g}" if is_split else None
            self.ax_.plot(x[rows], scores[rows], "o-", markersize=3.5, color=colour, label=label)
            if "se" in results:
                band = scores[rows] + np.outer([-1, 1], results["se"][rows])
                self.ax_.fill_between(x[rows], *band, color=colour, alpha=0.15, linewidth=0)
        ring = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.5}
        self.ax_.plot(x[results["chosen"]], scores[results["chosen"]], "ro", label="chosen", **ring)
        self._label(setting, key)
        if is_split and family:
            canvas.legend(self.ax_, title=family.replace("_", " "))
        else:
            self.ax_.legend(fontsize="small")
        return self

    def _label(self, setting: str, key: str) -> None:
        x, scores = self.results[setting], self.results[key]
        self.ax_.set(xscale="log", xlabel=_SETTINGS.get(setting, setting), ylabel=_SCORES[key])
        if x.max() < 99 * x.min():  # Too few powers of ten to label the axis by.
            ticks = np.unique(x)[:: len(set(x)) // 7 + 1]
            self.ax_.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            self.ax_.set_xticks([], minor=True)
        if scores.min() > 0 and scores.max() > 20 * scores.min():
            self.ax_.set_yscale("log")
        elif key != "reml" and np.ptp(scores) < (reach := 0.02 * np.abs(scores).max()):
            # A magnified axis would make a flat curve look steep.
            self.ax_.set_ylim(scores.mean() - reach, scores.mean() + reach)
        if setting == "alpha" and "n_features" in self.results:
            shown = np.linspace(0, len(x) - 1, min(len(x), 8)).astype(int)
            top = self.ax_.secondary_xaxis("top", xlabel="features in use")
            top.set_xticks(x[shown], [f"{n:.0f}" for n in self.results["n_features"][shown]])
            top.set_xticks([], minor=True)


def _best(x: Array, losses: Array, is_wanted: Array) -> Array:
    """Of the wanted rows, the one with the least loss at each x, in the order of x."""
    rows = np.flatnonzero(is_wanted)
    rows = rows[np.lexsort((losses[rows], x[rows]))]
    return np.asarray(rows[np.unique(x[rows], return_index=True)[1]])
