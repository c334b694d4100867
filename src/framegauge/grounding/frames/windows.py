"""Long recordings: cutting a video into overlapping windows, and joining what is found in them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.settings import Sampling
from framegauge.video.scan import VideoInfo

_LEAST_OVERLAP = 0.25
# Two windows see one instant at slightly different times.
_SAME_INSTANT_SECONDS = 0.5

# A video is asked about in windows if it is longer than this, and its frames would lie farther apart than this.
_LONGEST_CLIP_SECONDS, _WIDEST_GAP_SECONDS = 80, 5


def with_automatic_window(sampling: Sampling, video: VideoInfo) -> Sampling:
    """Return the sampling for one video. A long one gets windows that are short enough to keep the rate of frames."""
    is_too_long = video.duration > max(_LONGEST_CLIP_SECONDS, _WIDEST_GAP_SECONDS * sampling.max_frames)
    if sampling.window is not None or not is_too_long:
        return sampling
    return replace(sampling, window=max(1.0, sampling.max_frames / sampling.fps))


def cut(video: VideoInfo, seconds: float | None) -> list[range]:
    """Each window's frames. They are of one length, and spread evenly from the start to the end."""
    length = video.frames if seconds is None else max(2, round(seconds * video.fps))
    if length >= video.frames:
        return [range(video.frames)]
    count = 1 + math.ceil((video.frames - length) / (length * (1 - _LEAST_OVERLAP)))
    firsts = np.unique(np.linspace(0, video.frames - length, count).astype(int)).tolist()
    return [range(first, first + length) for first in firsts]


def join(found: Sequence[tuple[float, Segments]]) -> Segments:
    """From each window's start, and its segments in its own time."""
    if len(found) == 1:
        return found[0][1]
    joined = {}
    for key in found[0][1]:
        shifted = [
            (Segment(round(start + min(one[:2]), 3), round(start + max(one[:2]), 3), one.score), number)
            for number, (start, segments) in enumerate(found)
            for one in segments[key]
        ]
        joined[key] = _merged(shifted)
    if MOMENT in joined:  # a query's first span is the one that counts
        joined[MOMENT].sort(key=lambda span: (-(span.score or 0), span.start - span.end))
    return joined


def _merged(shifted: list[tuple[Segment, int]]) -> list[Segment]:
    """Segments of different windows that overlap are one. Those that one window tells apart stay apart."""
    merged: list[tuple[Segment, set[int]]] = []
    for segment, window in sorted(shifted, key=lambda pair: pair[0][:2]):
        near = _SAME_INSTANT_SECONDS if segment.is_instant else 0
        for number in reversed(range(len(merged))):
            earlier, windows = merged[number]
            if window not in windows and segment.start < earlier.end + near:
                scores = [one.score for one in (earlier, segment) if one.score is not None]
                end = earlier.end if segment.is_instant else max(earlier.end, segment.end)
                merged[number] = Segment(earlier.start, end, max(scores, default=None)), windows | {window}
                break
        else:
            merged.append((segment, {window}))
    return [segment for segment, _ in merged]
