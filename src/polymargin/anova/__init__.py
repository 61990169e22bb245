"""Smoothing-spline ANOVA: from a formula to terms, their smoothing, and a posterior to read."""
