"""Two predictors with no language model."""

import numpy as np

from framegauge.engine.metric import Record
from framegauge.grounding.segments import Segment, Segments
from framegauge.grounding.selectors import safr
from framegauge.grounding.task import Task

_PARTS = 3
_SMOOTH_SECONDS = 0.25
_SHORTEST_SECONDS = 0.2


def blind(duration: float, task: Task) -> Segments:
    """Three equal parts, each given every label. It never sees the video."""
    parts = [Segment(duration * i / _PARTS, duration * (i + 1) / _PARTS) for i in range(_PARTS)]
    return {key: list(parts) for key in task.keys}


def from_curves(record: Record, duration: float, task: Task) -> Segments:
    """Where each action's smoothed curve is in the upper half of its own range.

    Cosines are not comparable between texts, so this cannot tell that an action is absent.
    """
    width = max(1, round(_SMOOTH_SECONDS * record.frames / duration))
    times = np.append(record.seconds, duration)
    segments = {}
    for key, curve in zip(task.keys, safr.smooth(record.columns["cosine"].T, width), strict=True):
        high = curve > (curve.min() + curve.max()) / 2
        spans = times[np.flatnonzero(np.diff(high, prepend=False, append=False))].reshape(-1, 2).tolist()
        segments[key] = [
            Segment(round(start, 1), round(end, 1)) for start, end in spans if end - start >= _SHORTEST_SECONDS
        ]
    return segments
