"""Baselines for actions that never see the video: equal parts, each with every label."""

from collections.abc import Iterable, Sequence

import numpy as np

from framegauge import limits
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.data.task import Task

EATBENCH_PARTS = 3
THREE_PARTS = "The blind baseline cuts each video into three equal parts, and gives each part every label."
_LENGTHS_TRIED = 96


def count(duration: float, length: float | None, among: int = 1) -> int:
    """How many parts a video gets, if `among` labels share the limit on its segments."""
    wanted = EATBENCH_PARTS if length is None else round(duration / length)
    return max(1, min(wanted, limits.SEGMENTS_PER_VIDEO // among))


def parts(duration: float, count: int, numbers: Iterable[int]) -> list[Segment]:
    return [Segment(duration * number / count, duration * (number + 1) / count) for number in numbers]


def parts_near(truths: Sequence[Segment], duration: float, count: int, tolerance: float) -> list[Segment]:
    """Only these can be hits."""
    if count <= EATBENCH_PARTS:
        return parts(duration, count, range(count))
    numbers: set[int] = set()
    for start, end, _ in truths:
        first, last = (int(time * count // duration) for time in (start - tolerance, end + tolerance))
        numbers.update(range(max(0, first), min(count, last + 1)))
    return parts(duration, count, sorted(numbers))


def fitted_length(items: Sequence[Item], task: Task, threshold: float) -> float | None:
    """The length of part that scores best on these items, which have durations. None for EatBench's three parts.

    Each truth is given the part that holds its middle, which is close to what the real matching does.
    """
    truths = [
        (number, task.positions[key], *segment[:2])
        for number, item in enumerate(items if task.actions and not task.is_eatbench else ())
        for key, found in item.truth.items()
        for segment in found
    ]
    if not truths:
        return None
    videos, labels, starts, ends = np.array(truths).T
    videos, labels = videos.astype(int), labels.astype(int)
    durations = np.array([item.duration for item in items], float)
    true = np.bincount(labels)

    def macro_f1(length: float) -> float:
        counts = np.clip(np.round(durations / length), 1, limits.SEGMENTS_PER_VIDEO)
        step = (durations / counts)[videos]
        part = np.clip((starts + ends) / 2 // step, 0, counts[videos] - 1)
        shared = np.minimum(ends, (part + 1) * step) - np.maximum(starts, part * step)
        is_hit = (starts == ends) | (shared >= threshold * (step + ends - starts - shared))
        taken = np.unique(((videos * limits.SEGMENTS_PER_VIDEO + part.astype(int)) * len(true) + labels)[is_hit])
        return float((2 * np.bincount(taken % len(true), minlength=len(true)) / (counts.sum() + true)).sum())

    shortest = max(
        float(np.quantile(ends - starts, 0.1, method="lower")) / 2, durations.max() / limits.SEGMENTS_PER_VIDEO
    )
    return max(np.geomspace(shortest, durations.max(), _LENGTHS_TRIED).tolist(), key=macro_f1)
