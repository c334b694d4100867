"""Where VBench-Long cuts a video into clips."""

from framegauge.uncertainty import Floats


def clip_spans(frames: int, frames_per_clip: int) -> list[range]:
    """Return the frames of each clip. If frames are left over, the last clip overlaps the one before it."""
    if frames < frames_per_clip:
        return [range(frames)]
    starts = [*range(0, frames - frames_per_clip, frames_per_clip), frames - frames_per_clip]
    return [range(start, start + frames_per_clip) for start in starts]


def clip_means(seconds: Floats, values: Floats, clip_seconds: int) -> list[float]:
    """Return the mean of per-frame values over each clip, given the time of every frame."""
    rate = int(round((len(seconds) - 1) / seconds[-1], 2)) if seconds[-1] else 1
    spans = clip_spans(len(values), max(1, rate * clip_seconds))
    return [float(values[span.start : span.stop].mean(dtype=float)) for span in spans]
