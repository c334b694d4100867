"""Stored results as tables, comparisons, figures and one HTML page. No model is run."""

from framegauge.report.comparison import compare
from framegauge.report.comparison.result import Comparison
from framegauge.report.writing import write_report

__all__ = ["Comparison", "compare", "write_report"]
