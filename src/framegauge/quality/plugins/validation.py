"""From a metric's stored values to its scores for one video, whatever the metric does wrong."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from framegauge.engine.metric import Record
from framegauge.errors import METRIC_ERRORS, Failure, FramegaugeError, listed
from framegauge.quality.common.curves import Curve
from framegauge.quality.metric import QualityMetric, Summary

_TAKEN = {"id", "video_name", "prompt", "weight", "decline_onset_seconds", "change_at_seconds"}


def summarise(metric: QualityMetric, outcome: Record | Failure, names: Sequence[str]) -> dict[str, Summary | Failure]:
    if isinstance(outcome, Failure):
        return dict.fromkeys(names, outcome)
    if not outcome.plan:
        return dict.fromkeys(names, Summary())
    try:
        found = metric.summarise(outcome)
        if lacking := [name for name in names if name not in found]:
            raise FramegaugeError(f"it gave no value called {lacking[0]!r}")
        return {name: _checked(found[name]) for name in names}
    except METRIC_ERRORS as error:
        return dict.fromkeys(names, Failure.of(error))


def _checked(summary: Summary | Failure) -> Summary | Failure:
    """With plain, finite numbers, so that any file can hold it."""
    if isinstance(summary, Failure):
        return summary
    if not isinstance(summary, Summary):
        raise FramegaugeError(f"its summarise must give a quality.Summary for each score, not {summary!r:.40}")
    value, start, end = (None if x is None else float(x) for x in (summary.value, summary.start, summary.end))
    curve = summary.curve and Curve(*np.array([summary.curve.seconds, summary.curve.values], float))
    numbers = [number for number in (value, start, end) if number is not None]
    if not all(map(math.isfinite, numbers)) or (curve and not np.isfinite(curve.values).all()):
        raise FramegaugeError("it gave NaN or infinity")
    if not 0 < summary.weight < math.inf:
        raise FramegaugeError(f"it gave a weight of {summary.weight}, where one above 0 is needed")
    if taken := {*summary.extra, *summary.drift_extra} & _TAKEN:
        raise FramegaugeError(f"its extra keys cannot be called {listed(taken)}")
    json.dumps([summary.extra, summary.drift_extra], allow_nan=False)
    return replace(summary, value=value, start=start, end=end, curve=curve, weight=float(summary.weight))
