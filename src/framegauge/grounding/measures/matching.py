"""Matching predicted segments to true ones, and the scores that follow from the counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from framegauge.grounding.segments import Segment, Segments
from framegauge.uncertainty import Floats

ERROR_KINDS = ("missed", "wrong_label", "badly_placed", "duplicate", "background")
_FORBIDDEN = 1e6


def overlaps(predicted: Sequence[Segment], true: Sequence[Segment]) -> Floats:
    """tIoU, with a row for each prediction."""
    (starts, ends), (true_starts, true_ends) = (
        np.array([s[:2] for s in side]).reshape(-1, 2).T for side in (predicted, true)
    )
    shared = np.maximum(0, np.minimum(ends[:, None], true_ends) - np.maximum(starts[:, None], true_starts))
    return shared / ((ends - starts)[:, None] + (true_ends - true_starts) - shared)


def assign(ious: Floats, threshold: float) -> dict[int, int]:
    """The most one-to-one pairs that meet the threshold, and among those the largest summed tIoU: row to column."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.where(ious >= threshold, 1 - ious, _FORBIDDEN))
    return {
        row: column
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if ious.item(row, column) >= threshold
    }


@dataclass(frozen=True)
class Matched:
    """One video at one threshold."""

    counts: list[tuple[int, int, int]]
    """For each action: true positives, false positives and misses."""
    ious: list[list[float]]
    """For each action, those of its true positives."""
    found: list[bool]
    """For each truth, in the order of the actions."""
    errors: Counter[str]


def match(predicted: Segments, truth: Segments, thresholds: Sequence[float]) -> list[Matched]:
    """All actions are matched at once, with pairs across actions forbidden, which is the same as one by one."""
    sides = [[side[key] for key in truth] for side in (predicted, truth)]
    row_actions, column_actions = ([action for action, found in enumerate(side) for _ in found] for side in sides)
    everything = overlaps(*([segment for found in side for segment in found] for side in sides))
    own = np.where(np.equal.outer(row_actions, column_actions), everything, -1)
    best = list(zip(own.max(1, initial=-1).tolist(), everything.max(1, initial=-1).tolist(), strict=True))

    results = []
    for threshold in thresholds:
        pairs = assign(own, threshold)
        ious: list[list[float]] = [[] for _ in truth]
        for row, column in pairs.items():
            ious[row_actions[row]].append(own.item(row, column))
        counts = [
            (len(hit), len(said) - len(hit), len(true) - len(hit)) for hit, said, true in zip(ious, *sides, strict=True)
        ]
        errors = Counter(_kind(*overlap, threshold) for row, overlap in enumerate(best) if row not in pairs)
        errors["missed"] = len(column_actions) - len(pairs)
        taken = set(pairs.values())
        results.append(Matched(counts, ious, [column in taken for column in range(len(column_actions))], errors))
    return results


def _kind(best_own: float, best_any: float, threshold: float) -> str:
    """Why a prediction is a false positive, from its best overlap with its own action's truths and with any."""
    if best_own >= threshold:
        return "duplicate"
    if best_any >= threshold:
        return "wrong_label"
    return "badly_placed" if best_own > 0 else "background"


def count_rows(videos: Sequence[Matched]) -> Floats:
    """A row for each video, for `macro_f1`."""
    return np.array([matched.counts for matched in videos], float).reshape(len(videos), -1)


def macro_f1(sums: Floats) -> Floats:
    """From summed counts, with any leading axes."""
    hits, false, misses = np.moveaxis(sums.reshape(*sums.shape[:-1], -1, 3), -1, 0)
    return np.round(np.round(2 * hits / np.maximum(2 * hits + false + misses, 1), 4).mean(-1), 4)


def table(videos: Sequence[Matched], labels: Sequence[str]) -> dict[str, Any]:
    """One threshold's entry in the reference's metrics file, rounded as it rounds."""
    per_class = {}
    for number, label in enumerate(labels):
        hits, false, misses = (
            sum(column) for column in zip(*(matched.counts[number] for matched in videos), strict=True)
        )
        precision, recall = hits / (hits + false or 1), hits / (hits + misses or 1)
        per_class[label] = {
            "Precision": round(precision, 4),
            "Recall": round(recall, 4),
            "F1": round(2 * precision * recall / (precision + recall or 1), 4),
            "mIoU": round(sum(iou for matched in videos for iou in matched.ious[number]) / (hits or 1), 4),
            "TP": hits,
            "FP": false,
            "FN": misses,
            "GT": hits + misses,
            "Pred": hits + false,
        }
    return {"per_class": per_class, "Macro_F1": round(sum(row["F1"] for row in per_class.values()) / len(labels), 4)}


def average_precision(videos: Sequence[tuple[list[Segment], list[Segment]]], threshold: float) -> float | None:
    """One action's interpolated AP over (predicted, true) pairs, as ActivityNet has it; None with no truths."""
    truths = sum(len(true) for _, true in videos)
    ranked = []
    for predicted, true in videos:
        predicted = sorted(predicted, key=lambda segment: -(segment.score or 0))
        ious = overlaps(predicted, true)
        for segment, row in zip(predicted, ious, strict=True):
            if hit := bool(row.max(initial=-1) >= threshold):
                ious[:, row.argmax()] = -1
            ranked.append((-(segment.score or 0), hit))
    if not truths:
        return None
    # Among equal scores, misses come first: the order of the file must not help.
    hits = np.array([hit for _, hit in sorted(ranked)], bool)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / truths)
