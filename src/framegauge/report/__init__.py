"""Stored results as tables, comparisons, figures and one HTML page. No model is run."""

from framegauge.report.comparison import compare
from framegauge.report.writing import write_report
from framegauge.results.compare import Comparison

__all__ = ["Comparison", "compare", "write_report"]
