"""What became of each of an item's segments at a threshold, by the matching of its own protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.evaluation import average_precision, matching
from framegauge.grounding.evaluation.matching import FOUND

MISSED, LATER_GUESS, OTHER_WINDOW = "missed", "later_guess", "other_window"


@dataclass(frozen=True)
class Marks:
    """Both lists go through the keys of the truth, and then the other keys of the prediction."""

    truths: list[str]
    """FOUND or MISSED; or OTHER_WINDOW, for those of a sentence that was found in another of its windows."""
    predictions: list[str]
    """FOUND, LATER_GUESS, or its kind of error."""
    score: float
    """The item's F1, or for a sentence its first span's IoU."""


Marker = Callable[[Segments, Segments, Sequence[float], float], list[Marks]]
"""From predictions, truths, thresholds and the tolerance of instants, the marks at each threshold."""


def _with_f1(found: list[bool], kinds: list[str]) -> Marks:
    hits = sum(found)
    truths = [FOUND if is_found else MISSED for is_found in found]
    return Marks(truths, kinds, matching.f1_of_video(hits, len(found) + len(kinds) - 2 * hits))


def _actions(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float) -> list[Marks]:
    return [_with_f1(one.found, one.kinds) for one in matching.match(predicted, truth, thresholds, tolerance)]


def _retrieval(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float) -> list[Marks]:
    spans, truths = predicted.get(MOMENT, []), truth.get(MOMENT, [])
    ious = [average_precision.overlap(spans[0], one, by_hull=True) if spans else 0.0 for one in truths]
    best, marks = max(ious, default=0.0), []
    for threshold in thresholds:
        is_hit = bool(spans and truths) and best >= threshold
        first = FOUND if is_hit else matching.error_kind(best, best, threshold)
        kinds = [LATER_GUESS if rank else first for rank in range(len(spans))]
        windows = [OTHER_WINDOW if is_hit else MISSED] * len(truths)
        if is_hit:
            windows[ious.index(best)] = FOUND
        marks.append(Marks(windows, kinds, best))
    return marks


def _detection(predicted: Segments, truth: Segments, thresholds: Sequence[float], tolerance: float) -> list[Marks]:
    """Each label's predictions must come surest first."""
    every_truth = [segment for segments in truth.values() for segment in segments]
    found: list[list[bool]] = [[] for _ in thresholds]
    kinds: list[list[str]] = [[] for _ in thresholds]
    for key in {**truth, **predicted}:
        ranked, own = predicted.get(key, []), truth.get(key, [])
        best = [(_best_overlap(segment, own), _best_overlap(segment, every_truth)) for segment in ranked]
        for level, taken in enumerate(average_precision.assign(ranked, own, thresholds)):
            found[level] += [number in taken.values() for number in range(len(own))]
            for rank, overlaps in enumerate(best):
                kinds[level].append(FOUND if rank in taken else matching.error_kind(*overlaps, thresholds[level]))
    return list(map(_with_f1, found, kinds))


def _best_overlap(segment: Segment, truths: Sequence[Segment]) -> float:
    return max((average_precision.overlap(segment, truth) for truth in truths), default=-1.0)


MARKERS: dict[str, Marker] = {"actions": _actions, "retrieval": _retrieval, "detection": _detection}
