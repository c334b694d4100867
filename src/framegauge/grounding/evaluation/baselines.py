"""The blind baseline for actions, which cuts each video into equal parts and gives each part every label."""

from collections.abc import Iterable, Sequence

import numpy as np

from framegauge import limits
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.data.task import Task

EATBENCH_PARTS = 3
THREE_PARTS = "The blind baseline cuts each video into three equal parts, and gives each part every label."
_LENGTHS_TRIED = 96


def part_count(duration: float, length: float | None, among: int = 1) -> int:
    """Return the number of equal parts that a video is cut into.

    Args:
        duration: The video's length in seconds.
        length: The wanted length of a part in seconds, or None for EatBench's three parts.
        among: The number of labels that share the limit on a video's segments.
    """
    wanted = EATBENCH_PARTS if length is None else round(duration / length)
    return max(1, min(wanted, limits.SEGMENTS_PER_VIDEO // among))


def parts(duration: float, count: int, numbers: Iterable[int]) -> list[Segment]:
    """Cut a video into `count` equal parts, and return those whose indices are in `numbers`."""
    return [Segment(duration * number / count, duration * (number + 1) / count) for number in numbers]


def parts_near(truths: Sequence[Segment], duration: float, count: int, tolerance: float) -> list[Segment]:
    """Return the parts that lie near a true segment, since only those can be true positives.

    If there are no more than EatBench's three parts, all of them are returned.
    """
    if count <= EATBENCH_PARTS:
        return parts(duration, count, range(count))
    numbers: set[int] = set()
    for start, end, _ in truths:
        first, last = (int(time * count // duration) for time in (start - tolerance, end + tolerance))
        numbers.update(range(max(0, first), min(count, last + 1)))
    return parts(duration, count, sorted(numbers))


def fitted_length(items: Sequence[Item], task: Task, threshold: float) -> float | None:
    """Return the length of part that gives the best Macro-F1 on these items, which must all have durations.

    The search pairs each true segment with the part that holds its midpoint, which is close to the real matching.

    Returns:
        The length in seconds. It is None, which stands for three parts, if the task is EatBench's or there are no
        annotated actions.
    """
    truths = [
        (index, task.positions[key], *segment[:2])
        for index, item in enumerate(items if task.actions and not task.is_eatbench else ())
        for key, segments in item.truth.items()
        for segment in segments
    ]
    if not truths:
        return None
    videos, labels, starts, ends = np.array(truths).T
    videos, labels = videos.astype(int), labels.astype(int)
    durations = np.array([item.duration for item in items], float)
    true_counts = np.bincount(labels)

    def macro_f1(length: float) -> float:
        counts = np.clip(np.round(durations / length), 1, limits.SEGMENTS_PER_VIDEO)
        step = (durations / counts)[videos]
        part = np.clip((starts + ends) / 2 // step, 0, counts[videos] - 1)
        intersection = np.minimum(ends, (part + 1) * step) - np.maximum(starts, part * step)
        is_tp = (starts == ends) | (intersection >= threshold * (step + ends - starts - intersection))
        matched_parts = np.unique(
            ((videos * limits.SEGMENTS_PER_VIDEO + part.astype(int)) * len(true_counts) + labels)[is_tp]
        )
        return float(
            (
                2
                * np.bincount(matched_parts % len(true_counts), minlength=len(true_counts))
                / (counts.sum() + true_counts)
            ).sum()
        )

    shortest = max(
        float(np.quantile(ends - starts, 0.1, method="lower")) / 2, durations.max() / limits.SEGMENTS_PER_VIDEO
    )
    return max(np.geomspace(shortest, durations.max(), _LENGTHS_TRIED).tolist(), key=macro_f1)
