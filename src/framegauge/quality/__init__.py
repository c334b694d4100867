"""How good generated videos are, and how they drift from start to end: by a suite, or by metrics of your own."""

from framegauge.quality.checkpoints import Checkpoints
from framegauge.quality.judge import Judge
from framegauge.quality.metric import FrameMetric, QualityMetric, Score, Summary
from framegauge.quality.rating import rate
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.scorer import Scorer
from framegauge.quality.timing import Throughput, throughput
from framegauge.quality.weights import fetch_weights

__all__ = [
    "Checkpoints",
    "FrameMetric",
    "Judge",
    "MetricResult",
    "ModelResult",
    "QualityMetric",
    "Score",
    "Scorer",
    "Summary",
    "Throughput",
    "fetch_weights",
    "rate",
    "throughput",
]
