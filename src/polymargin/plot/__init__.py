"""Plots in scikit-learn's Display style: `from_estimator` computes and draws; `plot` redraws."""

from polymargin.plot.anova import ComponentDisplay, RiskSurfaceDisplay, StackedRiskDisplay

__all__ = ["ComponentDisplay", "RiskSurfaceDisplay", "StackedRiskDisplay"]
