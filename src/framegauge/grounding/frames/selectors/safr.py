"""Uniform anchors, and SAFR (Semantic-Anchored Frame Relocation), which moves each to its window's best frame."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from framegauge.uncertainty import Floats


def budget(duration: float, fps: float, most: int) -> int:
    return max(1, min(round(fps * duration), most))


def anchors(frames: int, count: int) -> list[int]:
    if count >= frames:
        return list(range(frames))
    tick = frames / count
    return [int(tick / 2 + tick * i) for i in range(count)]


def windows(frames: int, centres: list[int]) -> list[tuple[int, int]]:
    """Each anchor's first and last frame."""
    ends = [(left + right) // 2 for left, right in pairwise(centres)] + [frames - 1]
    return [(before + 1, end) for before, end in pairwise([-1, *ends])]


def smooth(curves: ArrayLike, width: int) -> Floats:
    """A centred moving average of each row. This exact arithmetic decides ties."""
    width |= 1
    padded = np.pad(np.asarray(curves, np.float64), [(0, 0), (width // 2, width // 2)], mode="reflect")
    return np.array([np.convolve(row, np.ones(width) / width, "valid") for row in padded])


def choose(curve: Floats, count: int) -> list[int]:
    spans = windows(len(curve), anchors(len(curve), count))
    return [first + int(curve[first : last + 1].argmax()) for first, last in spans]
