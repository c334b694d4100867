"""When actions or sentences happen in a video: choose frames, ask a model, score the answer."""

from framegauge.grounding.data.scores import Scores
from framegauge.grounding.evaluation.scoring import score
from framegauge.grounding.frames.selection import Selection, select_frames
from framegauge.grounding.inference.prediction import Predictions, predict
from framegauge.grounding.pipeline import Run, run
from framegauge.grounding.settings import Encoder, Model, Sampling

__all__ = [
    "Encoder",
    "Model",
    "Predictions",
    "Run",
    "Sampling",
    "Scores",
    "Selection",
    "predict",
    "run",
    "score",
    "select_frames",
]
