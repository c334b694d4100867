"""A metric's values over time: where they are taken, their start and end, and when a lasting decline begins."""

import math
from dataclasses import dataclass

import numpy as np

from framegauge.uncertainty import Floats

WINDOW_SHARE = 0.15
STATED_SECONDS = (5, 10, 30, 60, 120)
# The last frame of a video of 5 s is shown a little before that.
_SLACK_SECONDS = 0.3
_FEWEST_POINTS, _MOST_POINTS = 8, 100
_TIMES_THE_NOISE = 4


@dataclass(frozen=True)
class Curve:
    seconds: Floats
    values: Floats

    def binned(self, points: int) -> "Curve":
        """The means of at most `points` equal runs."""
        if len(self.values) <= points:
            return self
        starts = np.arange(points) * len(self.values) // points
        sizes = np.diff(starts, append=len(self.values))
        return Curve(np.add.reduceat(self.seconds, starts) / sizes, np.add.reduceat(self.values, starts) / sizes)


def windows(frames: int, shortest: int = 1) -> tuple[range, range]:
    """The first and last 15% of a video."""
    length = max(shortest, int(WINDOW_SHARE * frames))
    return range(length), range(frames - length, frames)


def spread(frames: int, count: int) -> list[int]:
    """Up to `count` frames, evenly from the first to the last."""
    return [round(position) for position in np.linspace(0, frames - 1, max(0, min(count, frames))).tolist()]


def changes_at_stated_times(curve: Curve) -> dict[int, float]:
    """For each that the curve reaches: its mean over the second up to then, less that over its first second."""

    def level(end: float) -> float:
        return float(np.interp(np.linspace(end - 1, end, 101), curve.seconds, curve.values).mean())

    return {time: level(time) - level(1) for time in STATED_SECONDS if curve.seconds[-1] >= time - _SLACK_SECONDS}


def decline_onset(curve: Curve, smallest: float) -> float | None:
    """When the best fit of level, fall, level leaves its first level; None unless the fall is large and lasts.

    To last, it must begin before the closing 15% of the video, and all of that must stay low.
    """
    curve = curve.binned(_MOST_POINTS)
    values = curve.values.astype(float)
    count = len(values)
    if count < _FEWEST_POINTS:
        return None
    window = math.ceil(WINDOW_SHARE * count)
    opening = np.median(values[:window])
    if opening - np.median(values[-window:]) < smallest or opening - values[-window:].max() < smallest / 2:
        return None

    begins, ends = np.triu_indices(count, 1)
    ramps = np.clip((np.arange(count) - begins[:, None]) / (ends - begins)[:, None], 0, 1)
    ramps -= ramps.mean(1, keepdims=True)
    falls = -(ramps * values).sum(1) / np.square(ramps).sum(1)
    noise = (values + falls[:, None] * ramps).std(1)
    best = noise.argmin()
    if falls[best] < max(smallest, _TIMES_THE_NOISE * noise[best]) or begins[best] >= count - window:
        return None
    return float(curve.seconds[begins[best]])
