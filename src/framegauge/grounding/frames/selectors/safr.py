"""SAFR (Semantic-Anchored Frame Relocation), which moves evenly spaced anchors to the best frame near each.

The anchors alone are what the uniform mode chooses.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from framegauge.uncertainty import Floats


def budget(duration: float, fps: float, most: int) -> int:
    """Return how many frames to choose: `fps` for each second of `duration`, at least 1 and at most `most`."""
    return max(1, min(round(fps * duration), most))


def anchors(frames: int, count: int) -> list[int]:
    """Return `count` evenly spaced indices out of `frames`, or every index if there are no more frames than that."""
    if count >= frames:
        return list(range(frames))
    step = frames / count
    return [int(step / 2 + step * i) for i in range(count)]


def windows(frames: int, centres: list[int]) -> list[tuple[int, int]]:
    """Return the first and last frame of each anchor's window. Windows meet halfway between the anchors' `centres`."""
    ends = [(left + right) // 2 for left, right in pairwise(centres)] + [frames - 1]
    return [(before + 1, end) for before, end in pairwise([-1, *ends])]


def smooth(curves: ArrayLike, width: int) -> Floats:
    """Return a centred moving average of each row. An even `width` is rounded up to an odd one.

    The exact arithmetic matters, because its rounding decides ties between frames.
    """
    width |= 1
    padded = np.pad(np.asarray(curves, np.float64), [(0, 0), (width // 2, width // 2)], mode="reflect")
    return np.array([np.convolve(row, np.ones(width) / width, "valid") for row in padded])


def choose(curve: Floats, count: int) -> list[int]:
    """Return the position of the most similar candidate in the window of each of `count` anchors."""
    spans = windows(len(curve), anchors(len(curve), count))
    return [first + int(curve[first : last + 1].argmax()) for first, last in spans]
