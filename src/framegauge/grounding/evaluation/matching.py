"""Matching predicted segments to true ones, and the scores that follow from the counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from framegauge import uncertainty
from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import Task
from framegauge.uncertainty import Floats, Interval

ERROR_KINDS = ("missed", "wrong_label", "badly_placed", "duplicate", "background")
FOUND = "found"
FEW_ACTIONS = 20
_FORBIDDEN = 1e6


def overlaps(predicted: Sequence[Segment], true: Sequence[Segment], tolerance: float) -> Floats:
    """tIoU, with a row for each prediction. That of a true instant is 1 within the tolerance, and else 0."""
    (starts, ends), (true_starts, true_ends) = (
        np.array([s[:2] for s in side]).reshape(-1, 2).T for side in (predicted, true)
    )
    reach = np.minimum(ends[:, None], true_ends) - np.maximum(starts[:, None], true_starts)
    shared, lengths = np.maximum(0, reach), true_ends - true_starts
    unions = (ends - starts)[:, None] + lengths - shared
    return np.divide(shared, unions, out=(reach >= -tolerance - 1e-9).astype(float), where=lengths > 0)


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

    counts: dict[str, tuple[int, int, int]]
    """By the key of each action that either side has: true positives, false positives and misses."""
    ious: dict[str, list[float]]
    """Those of its true positives."""
    found: list[bool]
    """For each truth, in the order of the actions."""
    kinds: list[str]
    """For each prediction in that order: FOUND, or its kind of error."""

    @property
    def errors(self) -> Counter[str]:
        return Counter([kind for kind in self.kinds if kind != FOUND] + ["missed"] * self.found.count(False))


def match(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float = 0) -> list[Matched]:
    """All actions are matched at once, with pairs across actions forbidden, which is the same as one by one."""
    keys = list({**truth, **predicted})
    sides = [[side.get(key, []) for key in keys] for side in (predicted, truth)]
    row_actions, column_actions = ([action for action, found in enumerate(side) for _ in found] for side in sides)
    said_in_turn, true_in_turn = ([segment for found in side for segment in found] for side in sides)
    everything = overlaps(said_in_turn, true_in_turn, tolerance)
    own = np.where(np.equal.outer(row_actions, column_actions), everything, -1)
    best = list(zip(own.max(1, initial=-1).tolist(), everything.max(1, initial=-1).tolist(), strict=True))

    results = []
    for threshold in thresholds:
        pairs = assign(own, threshold)
        ious: list[list[float]] = [[] for _ in keys]
        for row, column in pairs.items():
            ious[row_actions[row]].append(own.item(row, column))
        counts = {
            key: (len(hit), len(said) - len(hit), len(true) - len(hit))
            for key, hit, said, true in zip(keys, ious, *sides, strict=True)
        }
        kinds = [FOUND if row in pairs else error_kind(*overlap, threshold) for row, overlap in enumerate(best)]
        taken = set(pairs.values())
        found = [column in taken for column in range(len(column_actions))]
        results.append(Matched(counts, dict(zip(keys, ious, strict=True)), found, kinds))
    return results


def error_kind(best_own: float, best_any: float, threshold: float) -> str:
    """Why a prediction is a false positive, from its best overlap with its own action's truths and with any."""
    if best_own >= threshold:
        return "duplicate"
    if best_any >= threshold:
        return "wrong_label"
    return "badly_placed" if best_own > 0 else "background"


def f1_of_video(hits: int, wrong: int) -> float:
    """From its true positives, and its false ones and misses together. Rightly saying that nothing happens is 1."""
    return 2 * hits / (2 * hits + wrong) if hits or wrong else 1.0


def macro_f1(sums: Floats, counts_absent_labels: bool = True) -> Floats:
    """Return Macro-F1 from summed counts, three for each action, with any leading axes.

    A label that neither occurs nor is predicted counts as 0, as in EatBench, or else is left out of the mean.
    """
    hits, false, misses = np.moveaxis(sums.reshape(*sums.shape[:-1], -1, 3), -1, 0)
    f1s = np.round(2 * hits / np.maximum(2 * hits + false + misses, 1), 4)
    if counts_absent_labels:
        return np.round(f1s.mean(-1), 4)
    present = (hits + false + misses > 0).sum(-1)
    means: Floats = np.where(present, f1s.sum(-1) / np.maximum(present, 1), 1.0)
    return np.round(means, 4)


def interval(videos: Sequence[Matched], task: Task, everywhere: Sequence[int] | None = None) -> Interval | None:
    """Macro-F1's. `everywhere` is as in `table`. Its rows are sparse, so that absent actions cost nothing."""
    from scipy.sparse import coo_array

    cells = [
        (row, 3 * task.positions[key] + part, count)
        for row, video in enumerate(videos)
        for key, (hits, false, misses) in video.counts.items()
        for part, count in enumerate((hits, false if everywhere is None else -hits, misses))
    ]
    width = 3 * len(task.keys)
    cells += [(row, width, count) for row, count in enumerate(everywhere or ())]
    rows, columns, counts = np.array(cells, int).reshape(-1, 3).T

    def statistic(sums: Floats) -> Floats:
        sums[..., 1:width:3] += sums[..., width:]
        return macro_f1(sums[..., :width], counts_absent_labels=task.is_eatbench)

    matrix = coo_array((counts.astype(float), (rows, columns)), shape=(len(videos), width + 1)).tocsr()
    return uncertainty.interval(matrix.toarray() if len(task.keys) <= FEW_ACTIONS else matrix, statistic)


def table(videos: Sequence[Matched], task: Task, everywhere: Sequence[int] | None = None) -> dict[str, Any]:
    """One threshold's entry in the reference's metrics file, rounded as it rounds.

    With `everywhere`, each video has that many predictions of every action, of which only the likely hits were matched.
    """
    totals = {key: [0, 0, 0] for key in task.keys}
    ious: dict[str, list[float]] = {key: [] for key in task.keys}
    for video in videos:
        for key, counts in video.counts.items():
            totals[key] = [total + count for total, count in zip(totals[key], counts, strict=True)]
            ious[key] += video.ious[key]
    per_class, said = {}, sum(everywhere or ())
    for action in task.actions:
        hits, false, misses = totals[action.key]
        false = false if everywhere is None else said - hits
        precision, recall = hits / (hits + false or 1), hits / (hits + misses or 1)
        per_class[action.label] = {
            "Precision": round(precision, 4),
            "Recall": round(recall, 4),
            "F1": round(2 * precision * recall / (precision + recall or 1), 4),
            "mIoU": round(sum(ious[action.key]) / (hits or 1), 4),
            "TP": hits,
            "FP": false,
            "FN": misses,
            "GT": hits + misses,
            "Pred": hits + false,
        }
    f1s = [row["F1"] for row in per_class.values() if task.is_eatbench or row["GT"] or row["Pred"]]
    return {"per_class": per_class, "Macro_F1": round(sum(f1s) / len(f1s), 4) if f1s else 1.0}
