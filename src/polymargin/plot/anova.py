"""An ANOVA model's components, its risk over two variables, and its risks along one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.colors import CenteredNorm

from polymargin.anova.estimates import Estimate
from polymargin.arrays import Array
from polymargin.estimators.anova import AnovaClassifier, AnovaEstimator
from polymargin.plot import canvas, profiles
from polymargin.plot.canvas import plain
from polymargin.plot.profiles import Sweep
from polymargin.tables import listing

_MOST_DOTS, _MOST_TICKS, _LETTERS_ACROSS = 1000, 45, 36


class Panel(NamedTuple):
    """One component. Arrays have a line for each point of the sweeps' grid."""

    title: str
    sweeps: list[Sweep]
    estimate: Estimate  # With a column for each of `labels`.
    labels: list[Any]
    observed: Array


def _model(estimator: Any, kind: type[Any] = AnovaEstimator) -> Any:
    if not isinstance(estimator, kind):
        raise TypeError(f"This plot needs an {kind.__name__}, not a {type(estimator).__name__}.")
    return estimator._fitted()


def _label_axis(axis: Any, sweep: Sweep) -> None:
    axis.set_label_text(plain(sweep.name))
    if sweep.levels is not None:
        step = len(sweep.levels) // _MOST_TICKS + 1
        labels = [plain(level, 20) for level in sweep.levels[::step]]
        axis.set_ticks(sweep.values[::step], labels)
        if axis is axis.axes.xaxis and len(labels) * max(map(len, labels)) > _LETTERS_ACROSS:
            size = "small" if len(labels) <= 20 else "xx-small"
            axis.set_tick_params(labelrotation=90, labelsize=size)


def _dots(observed: Array) -> Array:
    return observed[:: len(observed) // _MOST_DOTS + 1].T


def _surface(ax: Any, sweeps: Sequence[Sweep], values: Any, observed: Array, **style: Any) -> Any:
    """Masked values over two sweeps, with the rows as dots."""
    (first, second), values = sweeps, values.reshape(len(sweeps[0].values), -1).T
    image = ax.pcolormesh(first.values, second.values, values, shading="nearest", **style)
    if first.levels is None and second.levels is None:
        if values.count() and np.ptp(values) > 0:
            lines = ax.contour(first.values, second.values, values, colors="k", linewidths=0.5)
            ax.clabel(lines, fontsize="x-small")
        ax.scatter(*_dots(observed), s=2, c="k", alpha=0.25, linewidths=0)
    _label_axis(ax.xaxis, first)
    _label_axis(ax.yaxis, second)
    return image


def panels_of(
    estimator: AnovaEstimator, terms: Any, level: float, at: Any
) -> tuple[list[Panel], str]:
    """The terms' panels, and the name of the quantity that they show."""
    model, panels = _model(estimator), []
    terms = [terms] if isinstance(terms, str) else terms or list(model.kept or model.terms)
    outputs, labels, quantity = [0], [None], "effect" if model.rule is None else "log-odds"
    if len(model.readout) > 1:
        outputs = np.flatnonzero(model.readout.any(axis=1)).tolist()
        labels = model.rule.classes[outputs].tolist()
        quantity = f"log-odds against {plain(model.rule.classes[model.reference], 20)}"
    for name in map(model.term_name, terms):
        columns = model.terms[name][:2]
        sweeps = [Sweep.of(model, model.names[c], 200 // len(columns) ** 2) for c in columns]
        sweeps.sort(key=lambda sweep: sweep.levels is not None)
        *numbers, is_outside = model.estimate(profiles.rows(model, sweeps, at), level, name)
        groups = [slice(None)] if len(sweeps) == 1 else [[i] for i in range(len(outputs))]
        for group in groups:
            shown = (np.reshape(a, (len(a), -1))[:, outputs][:, group] for a in numbers)
            own = np.array(labels, object)[group].tolist()
            title = name if len(groups) == 1 else f"{name}, {own[0]}"
            estimate = Estimate(*shown, is_outside)  # type: ignore[call-arg]
            panels.append(Panel(title, sweeps, estimate, own, profiles.observed(model, sweeps)))
    return panels, quantity


class ComponentDisplay:
    """A panel for each term: a curve with its band, levels with their intervals, or a surface.

    Attributes are `panels` and, once drawn, `axes_` and `figure_`.
    """

    def __init__(self, panels: list[Panel], quantity: str) -> None:
        self.panels, self.quantity = panels, quantity

    @classmethod
    def from_estimator(
        cls,
        estimator: AnovaEstimator,
        terms: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """An interaction's third and later variables are held at typical values, or `at`."""
        return cls(*panels_of(estimator, terms, level, at)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        self.axes_ = canvas.panels(len(self.panels), ax)
        self.figure_ = self.axes_[0].figure
        for panel, axes in zip(self.panels, self.axes_, strict=True):
            axes.set_title(plain(panel.title, 40))
            if len(panel.sweeps) == 1 or panel.sweeps[1].levels is not None:
                self._curves(panel, axes)
                continue
            values = np.ma.array(panel.estimate.value[:, 0], mask=panel.estimate.is_extrapolated)
            style = {"cmap": "RdBu_r", "norm": CenteredNorm()}
            image = _surface(axes, panel.sweeps, values, panel.observed, **style)
            axes.figure.colorbar(image, ax=axes, label=self.quantity)
        return self

    def _curves(self, panel: Panel, ax: Any) -> None:
        sweep, found = panel.sweeps[0], panel.estimate
        labels = panel.labels if len(panel.sweeps) == 1 else panel.sweeps[1].levels or []
        x = sweep.values
        lines = (a.reshape(len(x), -1).T for a in (found.value, found.lower, found.upper))
        series = zip(labels, canvas.colours(len(labels)), *lines, strict=True)
        for index, (label, colour, value, lower, upper) in enumerate(series):
            style = {"color": colour, "label": plain(label)}
            if sweep.levels is None:
                ax.plot(x, value, **style)
                ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
            else:
                shift = 0.5 * np.diff(x).min(initial=1) * ((index + 0.5) / len(labels) - 0.5)
                ax.errorbar(x + shift, value, [value - lower, upper - value], fmt="o", **style)
        if sweep.levels is None:
            rug = _dots(panel.observed)[0]
            ax.plot(rug, 0 * rug, "|k", alpha=0.3, transform=ax.get_xaxis_transform())
        else:
            ax.margins(x=0.25)
        ax.axhline(0, color="grey", linewidth=0.5)
        ax.set_ylabel(self.quantity)
        _label_axis(ax.xaxis, sweep)
        if len(labels) > 1:
            title = plain(panel.sweeps[1].name) if panel.sweeps[1:] else None
            ax.legend(title=title, fontsize="small")


class RiskSurfaceDisplay:
    """A class's probability, or a regression function, over two columns, where the data lie.

    Attributes are `sweeps`, the masked `values` and, once drawn, `ax_` and `figure_`.
    """

    def __init__(self, sweeps: list[Sweep], values: Any, observed: Array, quantity: str) -> None:
        self.sweeps, self.values, self.observed, self.quantity = sweeps, values, observed, quantity

    @classmethod
    def from_estimator(
        cls,
        estimator: AnovaEstimator,
        x: str,
        y: str,
        *,
        label: Any = None,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """`label` is the class; of two, by default the second. The rest are typical, or `at`."""
        model = _model(estimator)
        sweeps = [Sweep.of(model, name, 100) for name in (x, y)]
        X = profiles.rows(model, sweeps, at)
        values, quantity = model.at(X)[:, 0], "fitted value"
        if isinstance(estimator, AnovaClassifier):
            classes = estimator.classes_.tolist()
            label = classes[1] if label is None and len(classes) == 2 else label
            if label not in classes:
                raise ValueError(f"label must be one of {listing(classes)}; got {label!r}.")
            values = estimator._chances_at(X)[:, classes.index(label)]
            quantity = f"probability of {plain(label)}"
        columns = [model.names.index(name) for name in (x, y)]
        is_factor = [model.columns.levels[column] is not None for column in columns]
        masked = np.ma.array(values, mask=model.coverage.is_far(X, columns, is_factor))
        masked = masked.reshape(len(sweeps[0].values), -1)
        return cls(sweeps, masked, profiles.observed(model, sweeps), quantity).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        (self.ax_,) = canvas.panels(1, ax, (6, 4.5))
        self.figure_ = self.ax_.figure
        image = _surface(self.ax_, self.sweeps, self.values, self.observed, cmap="YlOrRd")
        self.figure_.colorbar(image, ax=self.ax_, label=self.quantity)
        return self


class StackedRiskDisplay:
    """The classes' probabilities along one column, stacked so that they sum to 1.

    Attributes are `sweep`, `probabilities`, `classes` and, once drawn, `ax_` and `figure_`.
    """

    def __init__(self, sweep: Sweep, probabilities: Array, classes: Array) -> None:
        self.sweep, self.probabilities, self.classes = sweep, probabilities, classes

    @classmethod
    def from_estimator(
        cls,
        estimator: AnovaClassifier,
        along: str,
        *,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """Other columns are typical, or `at`."""
        model = _model(estimator, AnovaClassifier)
        sweep = Sweep.of(model, along, 200)
        chances = estimator._chances_at(profiles.rows(model, [sweep], at))
        return cls(sweep, chances, estimator.classes_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        (self.ax_,) = canvas.panels(1, ax, (6.5, 4))
        self.figure_, x, floor = self.ax_.figure, self.sweep.values, 0 * self.sweep.values
        layers = zip(
            self.classes, canvas.colours(len(self.classes)), self.probabilities.T, strict=True
        )
        for label, colour, chances in layers:
            style = {"color": colour, "label": plain(label)}
            if self.sweep.levels is None:
                self.ax_.fill_between(x, floor, floor + chances, linewidth=0, **style)
            else:
                self.ax_.bar(x, chances, 0.8 * np.diff(x).min(initial=1), floor, **style)
            floor = floor + chances
        self.ax_.set(ylim=(0, 1), ylabel="probability", xmargin=0)
        _label_axis(self.ax_.xaxis, self.sweep)
        canvas.legend(self.ax_, reverse=True)
        return self
