"""How well a fitted model does on rows that it has not seen: as text, JSON, or a page."""

from polymargin.report.assessing import assess
from polymargin.report.assessment import Assessment
from polymargin.report.intervals import Score

__all__ = ["Assessment", "Score", "assess"]
