"""Plots in scikit-learn's Display style: `from_estimator` computes and draws; `plot` redraws."""

from polymargin.plot.anova import ComponentDisplay, RiskSurfaceDisplay, StackedRiskDisplay
from polymargin.plot.local import LocalCoefficientDisplay
from polymargin.plot.path import PathDisplay

__all__ = [
    "ComponentDisplay",
    "LocalCoefficientDisplay",
    "PathDisplay",
    "RiskSurfaceDisplay",
    "StackedRiskDisplay",
]
