"""Risks: the loss φ(m, y) of a whole row, as a function of its margins. Solvers see only these."""

from polymargin.risks.base import Curvature, Expansion, Risk, Rounding, simplex
from polymargin.risks.likelihood import Multinomial, SquaredError
from polymargin.risks.terms import LargestTerm, Layer, TermSum

__all__ = [
    "Curvature",
    "Expansion",
    "LargestTerm",
    "Layer",
    "Multinomial",
    "Risk",
    "Rounding",
    "SquaredError",
    "TermSum",
    "simplex",
]
