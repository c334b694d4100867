"""The evaluator of temporal action detection, which gives ActivityNet's mAP for its files and for THUMOS14's."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segment, Segments, pairs
from framegauge.grounding.evaluation import average_precision
from framegauge.grounding.evaluation import baselines as blind
from framegauge.grounding.evaluation.interface import EvaluatorInput, EvaluatorOutput

_ACTIVITYNET_THRESHOLDS, _THUMOS_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist(), np.linspace(0.3, 0.7, 5).tolist()
_MAX_SHOWN = 20


def evaluate(inputs: EvaluatorInput) -> EvaluatorOutput:
    """Return each label's AP and the mAP at each threshold, with two blind baselines.

    The default thresholds are THUMOS14's if the name of the annotations' subset starts with "test", and otherwise
    ActivityNet's.
    """
    annotations = inputs.annotations
    default_thresholds = _THUMOS_THRESHOLDS if str(annotations.subset).startswith("test") else _ACTIVITYNET_THRESHOLDS
    thresholds = [float(threshold) for threshold in inputs.thresholds or default_thresholds]
    items = inputs.all_items
    videos = [(segments, item.truth) for item, segments in zip(items, inputs.all_predictions, strict=True)]
    aps = average_precision.by_key(
        [*videos, *((unannotated, {}) for unannotated in inputs.not_annotated.values())], thresholds
    )
    if not aps:
        raise FramegaugeError("The annotations have no actions to find.")
    by_label = {action.label: aps[action.key] for action in annotations.task.actions if action.key in aps}
    data: dict[str, Any] = {
        "summary": {"num_videos": len(items)},
        "detection": {"subset": annotations.subset, "thresholds": thresholds, **_means(aps.values()), "AP": by_label},
        **_baselines(items, thresholds),
    }
    result = EvaluatorOutput(
        data, {item.id: _entry(item, predicted) for item, (predicted, _) in zip(items, videos, strict=True)}
    )
    if _has_ties(predicted for predicted, _ in videos):
        result.notes.append(
            "Some predictions of one label have equal scores, or none. The official scorer leaves their order to "
            "chance; here false positives come first."
        )
    best = max((baseline["average_mAP"] for baseline in data["baseline"].values()), default=-1)
    if data["detection"]["average_mAP"] <= best:
        result.notes.append(f"The model does not beat a baseline that knows only each video's labels ({best:.4f}).")
    return result


def _means(by_key: Iterable[list[float]]) -> dict[str, Any]:
    means = np.mean(list(by_key), axis=0)
    return {"mAP": means.tolist(), "average_mAP": float(means.mean())}


def _has_ties(videos: Iterable[Segments]) -> bool:
    scores = [(key, segment.score) for video in videos for key, segments in video.items() for segment in segments]
    return len(set(scores)) < len(scores)


def _baselines(items: Sequence[Item], thresholds: Sequence[float]) -> dict[str, Any]:
    if not all(item.duration for item in items):
        return {"baseline": {}, "baseline_method": "There is no baseline, since the videos' lengths are not known."}
    length = float(np.median([segment.end - segment.start for item in items for segment in item.true_segments]))
    random, baselines = np.random.RandomState(uncertainty.SEED), {}
    for name, part_length in {"whole video": np.inf, "equal parts": max(length, 0.1)}.items():
        videos = []
        for item in items:
            count = blind.part_count(item.duration or 0, part_length)
            parts = blind.parts(item.duration or 0, count, range(count))
            predicted = {key: [Segment(start, end, random.rand()) for start, end, _ in parts] for key in item.truth}
            videos.append((predicted, item.truth))
        baselines[name] = _means(average_precision.by_key(videos, thresholds).values())
    method = (
        "The baselines know each video's true labels, but never see it, and have random scores. The parts are as long "
        f"as these same annotations' median action, {length:.3g} s."
    )
    return {"baseline": baselines, "baseline_method": method}


def _entry(item: Item, predicted: Segments) -> dict[str, Any]:
    """Return a video's entry for the report. Detectors give hundreds of segments, so only the best scored are kept."""
    ranked = sorted(
        ((key, span) for key, spans in predicted.items() for span in spans), key=lambda pair: -(pair[1].score or 0)
    )
    shown: Segments = {key: [] for key in item.truth}
    for key, segment in ranked[: max(_MAX_SHOWN, len(item.true_segments))]:
        shown.setdefault(key, []).append(segment)
    return {"duration": item.duration, "truth": pairs(item.truth), "prediction": pairs(shown)}
