"""Which frames each metric looks at. The float arithmetic is the protocol's, and decides ties."""

import math

import numpy as np

from framegauge.quality.common.curves import WINDOW_SHARE
from framegauge.quality.common.sampling import CLIP_FRAMES, Indices


def semantic_windows(frames: int) -> list[Indices]:
    spans = (0, int(frames * WINDOW_SHARE)), (int(frames * (1.0 - WINDOW_SHARE)), frames)
    return [_semantic_window(start, end, frames) for start, end in spans]


def _semantic_window(start: int, end: int, frames: int) -> Indices:
    length = end - start
    if length >= CLIP_FRAMES:
        return tuple(int(start + j * (length / CLIP_FRAMES)) for j in range(CLIP_FRAMES))
    lacking = (CLIP_FRAMES - length) / 2
    start, end = max(0, start - math.ceil(lacking)), min(frames, end + math.floor(lacking))
    if end - start < CLIP_FRAMES:
        start, end = (0, min(frames, CLIP_FRAMES)) if start == 0 else (max(0, frames - CLIP_FRAMES), end)
    return tuple(np.linspace(start, end - 1, CLIP_FRAMES).astype(int).tolist())


def strided(window: range, count: int) -> Indices:
    """The judge's frames."""
    return tuple(window[:: max(len(window) // count, 1)][:count])
