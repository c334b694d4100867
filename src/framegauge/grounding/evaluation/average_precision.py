"""The IoU of spans, and interpolated average precision (AP), as ActivityNet and QVHighlights compute them."""

from collections.abc import Iterable, Sequence

import numpy as np

from framegauge.grounding.data.segments import Segment


def overlap(a: Segment, b: Segment, by_hull: bool = False) -> float:
    """Return the IoU of two spans, which is 0 if either is reversed or empty.

    With `by_hull`, the union runs from the earliest start to the latest end. Otherwise it is the sum of the lengths
    less the intersection. The two differ only in rounding, which matters when an IoU lies exactly on a threshold.
    """
    intersection = min(a.end, b.end) - max(a.start, b.start)
    if intersection <= 0:
        return 0.0
    if by_hull:
        return intersection / (max(a.end, b.end) - min(a.start, b.start))
    return intersection / ((a.end - a.start) + (b.end - b.start) - intersection)


def by_falling_score(segments: Iterable[Segment]) -> list[Segment]:
    """Return the segments sorted by confidence, highest first. A segment without one counts as 0."""
    return sorted(segments, key=lambda segment: -(segment.score or 0))


def true_positives(ranked: Sequence[Segment], true: Sequence[Segment], thresholds: Sequence[float]) -> list[list[bool]]:
    """Return, for each threshold, whether each of the ranked predictions is a true positive."""
    return [[rank in matches for rank in range(len(ranked))] for matches in assign(ranked, true, thresholds)]


def assign(ranked: Sequence[Segment], true: Sequence[Segment], thresholds: Sequence[float]) -> list[dict[int, int]]:
    """Match predictions greedily: each in turn takes the unmatched true segment that it overlaps best.

    Returns:
        For each threshold, a mapping from the rank of each matched prediction to the index of its true segment.
    """
    lowest = min(thresholds)
    choices = []
    for segment in ranked:
        overlaps = ((overlap(segment, truth), index) for index, truth in enumerate(true))
        choices.append(sorted((pair for pair in overlaps if pair[0] >= lowest), reverse=True))
    matches: list[dict[int, int]] = []
    for threshold in thresholds:
        taken: set[int] = set()
        matches.append({})
        for rank, options in enumerate(choices):
            for iou, index in options:
                if iou >= threshold and index not in taken:
                    taken.add(index)
                    matches[-1][rank] = index
                    break
    return matches


def average_precision(ranked_hits: Sequence[bool], truths: int) -> float:
    """Return the interpolated AP, in which each true positive counts with the best precision at or after its rank.

    Args:
        ranked_hits: Whether each prediction is a true positive, from the most confident to the least.
        truths: The number of true segments.
    """
    ranks = [rank for rank, is_tp in enumerate(ranked_hits, 1) if is_tp]
    total = best = 0.0
    for count in range(len(ranks), 0, -1):
        best = max(best, count / ranks[count - 1])
        total += best
    return total / truths


def over_videos(
    videos: Iterable[tuple[Sequence[Segment], Sequence[Segment]]], thresholds: Sequence[float]
) -> list[float] | None:
    """Return one label's AP at each threshold, or None if the label has no true segments.

    Args:
        videos: The label's predicted segments and true segments in each video.
        thresholds: The tIoU thresholds.
    """
    negated_scores, true_count = [], 0
    is_tp: list[list[bool]] = [[] for _ in thresholds]
    for predicted, true in videos:
        ranked = by_falling_score(predicted)
        negated_scores += [-(segment.score or 0) for segment in ranked]
        true_count += len(true)
        for row, video_row in zip(is_tp, true_positives(ranked, true, thresholds), strict=True):
            row += video_row
    if not true_count:
        return None
    # Among equal scores, false positives come first, so that the order of the file cannot raise the AP.
    rows = np.array(is_tp, bool).reshape(len(thresholds), -1)
    return [average_precision(row[np.lexsort((row, negated_scores))].tolist(), true_count) for row in rows]


def by_key(
    pairs: Iterable[tuple[dict[str, list[Segment]], dict[str, list[Segment]]]], thresholds: Sequence[float]
) -> dict[str, list[float]]:
    """Return the AP at each threshold for each action key that has true segments.

    Args:
        pairs: The predicted segments and the true segments of each video.
        thresholds: The tIoU thresholds.
    """
    videos: dict[str, list[tuple[Sequence[Segment], Sequence[Segment]]]] = {}
    for predicted, truth in pairs:
        for key in {**truth, **predicted}:
            videos.setdefault(key, []).append((predicted.get(key, ()), truth.get(key, ())))
    aps = {key: over_videos(key_videos, thresholds) for key, key_videos in videos.items()}
    return {key: values for key, values in aps.items() if values is not None}
