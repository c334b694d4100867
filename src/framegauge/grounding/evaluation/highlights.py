"""QVHighlights' evaluator, which adds the official scorer's results, under its keys, to those of retrieval."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.evaluation import average_precision, retrieval, saliency
from framegauge.grounding.evaluation.interface import EvaluatorInput, EvaluatorOutput

_THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]
_MAX_SPANS = 10
# A true window is in a bucket if its length in seconds is over the first bound, and at most the second.
_BUCKETS = {"full": (-np.inf, np.inf), "long": (30, 150), "middle": (10, 30), "short": (0, 10)}


def evaluate(inputs: EvaluatorInput) -> EvaluatorOutput:
    """Return the retrieval scores, together with QVHighlights' mAP and its R1 and mAP by the true window's length."""
    result, items = retrieval.evaluate(inputs), inputs.all_items
    predicted = inputs.all_predictions
    buckets = {name: _bucket_scores(items, predicted, *bounds) for name, bounds in _BUCKETS.items()}
    full = buckets["full"]
    assert full
    brief = {f"MR-full-R1@{level}": full["MR-R1"][level] for level in ("0.5", "0.7")}
    brief |= {f"MR-full-mAP@{level}": full["MR-mAP"][level] for level in ("0.5", "0.75")}
    brief |= {f"MR-{name}-mAP": bucket and bucket["MR-mAP"]["average"] for name, bucket in buckets.items()}
    result.data |= {"brief": dict(sorted(brief.items())), **buckets}
    if inputs.saliency and all(item.saliency is not None and item.duration for item in items):
        for level, scores in saliency.scores(items, inputs.saliency).items():
            result.data[level] = scores
            result.data["brief"] |= {level + name.removeprefix("HL"): value for name, value in scores.items()}
    elif inputs.saliency:
        result.problems.append("Highlight detection is not scored, since the annotations lack ratings or lengths.")

    by_query = [
        _average_precisions(segments, item.truth[MOMENT]) for item, segments in zip(items, predicted, strict=True)
    ]
    rows = retrieval.rows_of(np.mean(by_query, axis=1), [item.video for item in items])
    result.data["intervals"]["mAP"] = retrieval.interval(rows)
    result.data["missing_as_misses"]["mAP"] = 100 * float(np.mean(by_query))
    for item, values in zip(items, by_query, strict=True):
        result.by_item[item.id]["AP"] = float(np.mean(values))
    shares = {"whole video": (0.0, 1.0), "fitted span": result.data.get("fitted_span", ())}
    for name, baseline in result.data["baseline"].items():
        blind = zip(items, retrieval.blind_spans(items, *shares[name]), strict=True)
        baseline["mAP"] = 100 * float(
            np.mean([_average_precisions(segments, item.truth[MOMENT]) for item, segments in blind])
        )
    return result


def _average_precisions(segments: Segments, truths: Sequence[Segment]) -> list[float]:
    """Return one query's average precision at each threshold."""
    ranked = average_precision.by_falling_score(segments.get(MOMENT, [])[:_MAX_SPANS])
    return [
        average_precision.average_precision(is_tp, len(truths))
        for is_tp in average_precision.true_positives(ranked, truths, _THRESHOLDS)
    ]


def _bucket_scores(
    items: Sequence[Item], predicted: Sequence[Segments], over: float, up_to: float
) -> dict[str, Any] | None:
    """Return the scores against the true windows in a range of lengths, or None if there are no such windows.

    All predictions are kept, so one that matches a window of another length is a false positive.
    """
    aps, ious = [], []
    for item, segments in zip(items, predicted, strict=True):
        if truths := [window for window in item.truth[MOMENT] if over < window.end - window.start <= up_to]:
            aps.append(_average_precisions(segments, truths))
            ious.append(retrieval.first_iou(segments, truths))
    if not ious:
        return None
    means = np.mean(aps, axis=0)
    return {
        "MR-mAP": dict(zip(map(str, _THRESHOLDS), map(_percent, means), strict=True))
        | {"average": _percent(means.mean())},
        "MR-R1": {str(threshold): _percent(np.mean(np.array(ious) >= threshold)) for threshold in _THRESHOLDS},
    }


def _percent(share: Any) -> float:
    return float(f"{100 * share:.2f}")
