"""How good generated videos are, and how they drift from start to end: HeliosBench, and a lite suite."""

from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.scorer import Scorer
from framegauge.quality.suites.helios.naturalness import Judge
from framegauge.quality.suites.helios.weights import Checkpoints, fetch_weights
from framegauge.quality.summary import rate
from framegauge.quality.timing import Throughput, throughput

__all__ = [
    "Checkpoints",
    "Judge",
    "MetricResult",
    "ModelResult",
    "Scorer",
    "Throughput",
    "fetch_weights",
    "rate",
    "throughput",
]
