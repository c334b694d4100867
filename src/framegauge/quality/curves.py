"""A metric's values over time, and when a lasting decline in them begins."""

import math
from dataclasses import dataclass

import numpy as np

from framegauge.quality.suites.helios.frames import WINDOW_SHARE
from framegauge.uncertainty import Floats

# The smallest fall that counts. For aesthetic it is one rating step, for smoothness two.
SMALLEST_DECLINE = {
    "aesthetic": 0.05,
    "motion_smoothness": 0.02,
    "prompt_match": 0.04,
    "image_quality": 0.2,
    "consistency": 0.15,
    "flow_smoothness": 0.2,
}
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
