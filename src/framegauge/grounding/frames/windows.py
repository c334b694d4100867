"""Cutting a long video into overlapping windows, and joining the segments that are predicted in them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.settings import Sampling
from framegauge.video.scan import VideoInfo

_MIN_OVERLAP = 0.25
# Two windows may report the same instant at slightly different times, so instants this close are merged.
_SAME_INSTANT_SECONDS = 0.5

# A video is cut into windows automatically if it exceeds this length and the gap between its frames would exceed this.
_LONGEST_CLIP_SECONDS, _WIDEST_GAP_SECONDS = 80, 5


def with_automatic_window(sampling: Sampling, video: VideoInfo) -> Sampling:
    """Return the sampling for one video. A long one gets windows that are short enough to keep `sampling.fps`."""
    is_too_long = video.duration > max(_LONGEST_CLIP_SECONDS, _WIDEST_GAP_SECONDS * sampling.max_frames)
    if sampling.window is not None or not is_too_long:
        return sampling
    return replace(sampling, window=max(1.0, sampling.max_frames / sampling.fps))


def cut(video: VideoInfo, seconds: float | None) -> list[range]:
    """Return the frame indices of each window. The windows are equally long, and spread evenly over the video.

    Args:
        video: The video to cut.
        seconds: The length of a window, or None for one window that holds the whole video.
    """
    length = video.frames if seconds is None else max(2, round(seconds * video.fps))
    if length >= video.frames:
        return [range(video.frames)]
    count = 1 + math.ceil((video.frames - length) / (length * (1 - _MIN_OVERLAP)))
    starts = np.unique(np.linspace(0, video.frames - length, count).astype(int)).tolist()
    return [range(start, start + length) for start in starts]


def join(window_predictions: Sequence[tuple[float, Segments]]) -> Segments:
    """Join the predictions for a video's windows into segments in the time of the whole video.

    Args:
        window_predictions: For each window, its start in seconds and its segments, whose times count from that start.
    """
    if len(window_predictions) == 1:
        return window_predictions[0][1]
    joined = {}
    for key in window_predictions[0][1]:
        shifted = [
            (Segment(round(start + min(local[:2]), 3), round(start + max(local[:2]), 3), local.score), window)
            for window, (start, segments) in enumerate(window_predictions)
            for local in segments[key]
        ]
        joined[key] = _merge_overlapping(shifted)
    if MOMENT in joined:
        # A query's first span is the one that counts, so the most confident comes first, and then the longest.
        joined[MOMENT].sort(key=lambda span: (-(span.score or 0), span.start - span.end))
    return joined


def _merge_overlapping(shifted: list[tuple[Segment, int]]) -> list[Segment]:
    """Merge overlapping segments from different windows. Segments from the same window stay separate."""
    merged: list[tuple[Segment, set[int]]] = []
    for segment, window in sorted(shifted, key=lambda pair: pair[0][:2]):
        tolerance = _SAME_INSTANT_SECONDS if segment.is_instant else 0
        for number in reversed(range(len(merged))):
            earlier, windows = merged[number]
            if window not in windows and segment.start < earlier.end + tolerance:
                scores = [span.score for span in (earlier, segment) if span.score is not None]
                end = earlier.end if segment.is_instant else max(earlier.end, segment.end)
                merged[number] = Segment(earlier.start, end, max(scores, default=None)), windows | {window}
                break
        else:
            merged.append((segment, {window}))
    return [segment for segment, _ in merged]
