"""The outcome of each true and predicted segment of an item, by its protocol's matching, for the report to show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.evaluation import average_precision, matching
from framegauge.grounding.evaluation.matching import FOUND

MISSED, LATER_GUESS, OTHER_WINDOW = "missed", "later_guess", "other_window"


@dataclass(frozen=True)
class Marks:
    """The outcomes of one item's segments at one threshold.

    Both lists follow the keys of the truth, and then the keys that only the prediction has.

    Args:
        truths: `FOUND` or `MISSED` for each true segment. If a sentence was found in one of its true windows, the
            others are `OTHER_WINDOW`.
        predictions: `FOUND` or the kind of error for each prediction. A sentence's spans after the first are
            `LATER_GUESS`.
        score: The item's F1, or for a sentence, the IoU of its first span.
    """

    truths: list[str]
    predictions: list[str]
    score: float


Marker = Callable[[Segments, Segments, Sequence[float], float], list[Marks]]
"""A marker takes predictions, truths, thresholds and the tolerance for instants, and returns each threshold's marks."""


def _with_f1(recalled: list[bool], kinds: list[str]) -> Marks:
    tp = sum(recalled)
    truths = [FOUND if is_found else MISSED for is_found in recalled]
    return Marks(truths, kinds, matching.f1_of_video(tp, len(recalled) + len(kinds) - 2 * tp))


def _actions(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float) -> list[Marks]:
    return [
        _with_f1(matched.is_recalled, matched.kinds)
        for matched in matching.match(predicted, truth, thresholds, tolerance)
    ]


def _retrieval(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float) -> list[Marks]:
    spans, truths = predicted.get(MOMENT, []), truth.get(MOMENT, [])
    ious = [average_precision.overlap(spans[0], window, by_hull=True) if spans else 0.0 for window in truths]
    best, marks = max(ious, default=0.0), []
    for threshold in thresholds:
        is_tp = bool(spans and truths) and best >= threshold
        first_kind = FOUND if is_tp else matching.error_kind(best, best, threshold)
        kinds = [LATER_GUESS if rank else first_kind for rank in range(len(spans))]
        windows = [OTHER_WINDOW if is_tp else MISSED] * len(truths)
        if is_tp:
            windows[ious.index(best)] = FOUND
        marks.append(Marks(windows, kinds, best))
    return marks


def _detection(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float) -> list[Marks]:
    """Mark the segments by greedy matching. Each label's predictions must be sorted by confidence, highest first."""
    every_truth = [segment for segments in truth.values() for segment in segments]
    recalled: list[list[bool]] = [[] for _ in thresholds]
    kinds: list[list[str]] = [[] for _ in thresholds]
    for key in {**truth, **predicted}:
        ranked, label_truths = predicted.get(key, []), truth.get(key, [])
        best = [(_best_overlap(segment, label_truths), _best_overlap(segment, every_truth)) for segment in ranked]
        for level, matches in enumerate(average_precision.assign(ranked, label_truths, thresholds)):
            recalled[level] += [index in matches.values() for index in range(len(label_truths))]
            for rank, overlaps in enumerate(best):
                kinds[level].append(FOUND if rank in matches else matching.error_kind(*overlaps, thresholds[level]))
    return list(map(_with_f1, recalled, kinds))


def _best_overlap(segment: Segment, truths: Sequence[Segment]) -> float:
    return max((average_precision.overlap(segment, truth) for truth in truths), default=-1.0)


MARKERS: dict[str, Marker] = {"actions": _actions, "retrieval": _retrieval, "detection": _detection}
