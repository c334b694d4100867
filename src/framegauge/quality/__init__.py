"""How good generated videos are, and how they drift from start to end: by a suite, or by metrics of your own."""

from framegauge.engine.metric import Sample
from framegauge.quality.catalogue import list_scores
from framegauge.quality.common.checkpoints import Checkpoints
from framegauge.quality.common.judge import Judge
from framegauge.quality.metric import FrameMetric, QualityMetric, Score, Summary
from framegauge.quality.pipeline.reaggregate import rate
from framegauge.quality.pipeline.timing import Throughput, throughput
from framegauge.quality.pipeline.weights import fetch_weights
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.scorer import Scorer

__all__ = [
    "Checkpoints",
    "FrameMetric",
    "Judge",
    "MetricResult",
    "ModelResult",
    "QualityMetric",
    "Sample",
    "Score",
    "Scorer",
    "Summary",
    "Throughput",
    "fetch_weights",
    "list_scores",
    "rate",
    "throughput",
]
