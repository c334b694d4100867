"""Frame sampling for HeliosBench's metrics. It copies the protocol's float arithmetic, which decides ties."""

import math

import numpy as np

from framegauge.quality.common.curves import WINDOW_SHARE
from framegauge.quality.common.sampling import CLIP_FRAMES, Indices


def semantic_windows(frames: int) -> list[Indices]:
    """Return the eight frames that ViCLIP sees from the first 15% of a video, and the eight from the last 15%."""
    spans = (0, int(frames * WINDOW_SHARE)), (int(frames * (1.0 - WINDOW_SHARE)), frames)
    return [_semantic_window(start, end, frames) for start, end in spans]


def _semantic_window(start: int, end: int, frames: int) -> Indices:
    """Return eight frames from a window, which is widened first if it has fewer than eight."""
    length = end - start
    if length >= CLIP_FRAMES:
        return tuple(int(start + j * (length / CLIP_FRAMES)) for j in range(CLIP_FRAMES))
    padding = (CLIP_FRAMES - length) / 2
    start, end = max(0, start - math.ceil(padding)), min(frames, end + math.floor(padding))
    if end - start < CLIP_FRAMES:
        start, end = (0, min(frames, CLIP_FRAMES)) if start == 0 else (max(0, frames - CLIP_FRAMES), end)
    return tuple(np.linspace(start, end - 1, CLIP_FRAMES).astype(int).tolist())


def strided(window: range, count: int) -> Indices:
    """Return up to `count` frames for the judge, at a fixed stride from the start of a window."""
    return tuple(window[:: max(len(window) // count, 1)][:count])
