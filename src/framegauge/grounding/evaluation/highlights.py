"""QVHighlights' own scores, under its scorer's keys, beside those of all retrieval."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.evaluation import average_precision, retrieval
from framegauge.grounding.evaluation.interface import EvaluatorInput, EvaluatorOutput

_THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]
_MOST_SPANS = 10
# By a window's length: over the first, and up to the second.
_BUCKETS = {"full": (-np.inf, np.inf), "long": (30, 150), "middle": (10, 30), "short": (0, 10)}


def evaluate(answered: EvaluatorInput) -> EvaluatorOutput:
    result, items = retrieval.evaluate(answered), answered.all_items
    predicted = answered.all_predictions
    buckets = {name: _bucket(items, predicted, *bounds) for name, bounds in _BUCKETS.items()}
    full = buckets["full"]
    assert full
    brief = {f"MR-full-R1@{level}": full["MR-R1"][level] for level in ("0.5", "0.7")}
    brief |= {f"MR-full-mAP@{level}": full["MR-mAP"][level] for level in ("0.5", "0.75")}
    brief |= {f"MR-{name}-mAP": found and found["MR-mAP"]["average"] for name, found in buckets.items()}
    result.data |= {"brief": dict(sorted(brief.items())), **buckets}

    by_query = [_precisions(said, item.truth[MOMENT]) for item, said in zip(items, predicted, strict=True)]
    rows = retrieval.rows_of(np.mean(by_query, axis=1), [item.video for item in items])
    result.data["intervals"]["mAP"] = retrieval.interval(rows)
    result.data["missing_as_misses"]["mAP"] = 100 * float(np.mean(by_query))
    for item, values in zip(items, by_query, strict=True):
        result.by_item[item.id]["AP"] = float(np.mean(values))
    shares = {"whole video": (0.0, 1.0), "fitted span": result.data.get("fitted_span", ())}
    for name, baseline in result.data["baseline"].items():
        blind = zip(items, retrieval.blind_spans(items, *shares[name]), strict=True)
        baseline["mAP"] = 100 * float(np.mean([_precisions(said, item.truth[MOMENT]) for item, said in blind]))
    return result


def _precisions(said: Segments, truths: Sequence[Segment]) -> list[float]:
    ranked = average_precision.by_falling_score(said.get(MOMENT, [])[:_MOST_SPANS])
    return [
        average_precision.average_precision(hits, len(truths))
        for hits in average_precision.hits(ranked, truths, _THRESHOLDS)
    ]


def _bucket(items: Sequence[Item], predicted: Sequence[Segments], over: float, up_to: float) -> dict[str, Any] | None:
    """Predictions all stay, so one that fits a window of another length is false."""
    precisions, ious = [], []
    for item, said in zip(items, predicted, strict=True):
        if truths := [window for window in item.truth[MOMENT] if over < window.end - window.start <= up_to]:
            precisions.append(_precisions(said, truths))
            ious.append(retrieval.first_iou(said, truths))
    if not ious:
        return None
    means = np.mean(precisions, axis=0)
    return {
        "MR-mAP": dict(zip(map(str, _THRESHOLDS), map(_percent, means), strict=True))
        | {"average": _percent(means.mean())},
        "MR-R1": {str(threshold): _percent(np.mean(np.array(ious) >= threshold)) for threshold in _THRESHOLDS},
    }


def _percent(share: Any) -> float:
    return float(f"{100 * share:.2f}")
