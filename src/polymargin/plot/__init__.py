"""Plots in scikit-learn's Display style: `from_estimator` computes and draws; `plot` redraws."""

from polymargin.plot.anova import ComponentDisplay, RiskSurfaceDisplay, StackedRiskDisplay
from polymargin.plot.local import LocalCoefficientDisplay
from polymargin.plot.losses import LossDisplay
from polymargin.plot.path import PathDisplay
from polymargin.plot.rejection import RejectionDisplay
from polymargin.plot.simplex import SimplexDisplay
from polymargin.plot.tuning import TuningDisplay

__all__ = [
    "ComponentDisplay",
    "LocalCoefficientDisplay",
    "LossDisplay",
    "PathDisplay",
    "RejectionDisplay",
    "RiskSurfaceDisplay",
    "SimplexDisplay",
    "StackedRiskDisplay",
    "TuningDisplay",
]
