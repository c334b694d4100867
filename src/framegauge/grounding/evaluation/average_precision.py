"""Overlaps of spans, and interpolated average precision, as ActivityNet and QVHighlights compute them."""

from collections.abc import Iterable, Sequence

import numpy as np

from framegauge.grounding.data.segments import Segment


def overlap(a: Segment, b: Segment, by_hull: bool = False) -> float:
    """IoU; 0 for a reversed or empty span. The two unions differ only in rounding, which matters on a threshold."""
    shared = min(a.end, b.end) - max(a.start, b.start)
    if shared <= 0:
        return 0.0
    if by_hull:
        return shared / (max(a.end, b.end) - min(a.start, b.start))
    return shared / ((a.end - a.start) + (b.end - b.start) - shared)


def by_falling_score(segments: Iterable[Segment]) -> list[Segment]:
    return sorted(segments, key=lambda segment: -(segment.score or 0))


def hits(ranked: Sequence[Segment], true: Sequence[Segment], thresholds: Sequence[float]) -> list[list[bool]]:
    """For each threshold, whether each prediction finds a truth."""
    return [[rank in taken for rank in range(len(ranked))] for taken in assign(ranked, true, thresholds)]


def assign(ranked: Sequence[Segment], true: Sequence[Segment], thresholds: Sequence[float]) -> list[dict[int, int]]:
    """For each threshold, the truth that each prediction in turn takes: its best that is still free."""
    lowest = min(thresholds)
    choices = []
    for segment in ranked:
        overlaps = ((overlap(segment, truth), number) for number, truth in enumerate(true))
        choices.append(sorted((pair for pair in overlaps if pair[0] >= lowest), reverse=True))
    found: list[dict[int, int]] = []
    for threshold in thresholds:
        taken: set[int] = set()
        found.append({})
        for rank, options in enumerate(choices):
            for iou, number in options:
                if iou >= threshold and number not in taken:
                    taken.add(number)
                    found[-1][rank] = number
                    break
    return found


def average_precision(ranked_hits: Sequence[bool], truths: int) -> float:
    """Each hit counts with the best precision at or after it."""
    ranks = [rank for rank, hit in enumerate(ranked_hits, 1) if hit]
    total = best = 0.0
    for count in range(len(ranks), 0, -1):
        best = max(best, count / ranks[count - 1])
        total += best
    return total / truths


def over_videos(
    videos: Iterable[tuple[Sequence[Segment], Sequence[Segment]]], thresholds: Sequence[float]
) -> list[float] | None:
    """One label's AP at each threshold, from each video's predicted and true segments. None with no truths."""
    scores, truths = [], 0
    found: list[list[bool]] = [[] for _ in thresholds]
    for predicted, true in videos:
        ranked = by_falling_score(predicted)
        scores += [-(segment.score or 0) for segment in ranked]
        truths += len(true)
        for row, more in zip(found, hits(ranked, true, thresholds), strict=True):
            row += more
    if not truths:
        return None
    # Among equal scores, misses come first: the order of the file must not help.
    rows = np.array(found, bool).reshape(len(thresholds), -1)
    return [average_precision(row[np.lexsort((row, scores))].tolist(), truths) for row in rows]


def by_key(
    pairs: Iterable[tuple[dict[str, list[Segment]], dict[str, list[Segment]]]], thresholds: Sequence[float]
) -> dict[str, list[float]]:
    """From each video's predictions and truths, the APs of each key that has truths."""
    videos: dict[str, list[tuple[Sequence[Segment], Sequence[Segment]]]] = {}
    for predicted, truth in pairs:
        for key in {**truth, **predicted}:
            videos.setdefault(key, []).append((predicted.get(key, ()), truth.get(key, ())))
    found = {key: over_videos(its_own, thresholds) for key, its_own in videos.items()}
    return {key: values for key, values in found.items() if values is not None}
