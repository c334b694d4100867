"""When actions or sentences happen in a video: choose frames, ask a model, score the answer."""

from framegauge.grounding.frames import Selection, select_frames
from framegauge.grounding.pipeline import Run, run
from framegauge.grounding.prediction import Predictions, predict
from framegauge.grounding.scores import Scores
from framegauge.grounding.scoring import score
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
