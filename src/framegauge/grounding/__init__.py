"""Temporal grounding, which finds when actions or sentences happen in a video.

It has three stages: `select_frames` chooses the frames that a model sees, `predict` asks the model, and `score` scores
its predictions. `run` does all three in one call.
"""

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
