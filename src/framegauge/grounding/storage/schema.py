"""What stored metrics must hold for tables and pages to be made of them. The reference's have only the first keys."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.grounding.data.scores import main_key, threshold_of
from framegauge.uncertainty import Interval

_Pairs = dict[str, list[tuple[float, float]]]


@dataclass
class _Class:
    Precision: float
    Recall: float
    F1: float
    mIoU: float


@dataclass
class _Threshold:
    per_class: dict[str, _Class]
    Macro_F1: float


@dataclass
class _Summary:
    num_videos: int


@dataclass
class _WithInterval:
    Macro_F1: float
    interval: Interval | None
    mAP: float | None = field(default=None, kw_only=True)


@dataclass
class _Headline(_WithInterval):
    per_class: dict[str, _Class]


@dataclass
class _Category(_WithInterval):
    num_videos: int


@dataclass
class _Length:
    GT: int
    Recall: float


@dataclass
class _Breakdown:
    by_category: dict[str, _Category]
    by_length: dict[str, _Length]
    errors: dict[str, int]


@dataclass
class _Precision:
    mAP: float


@dataclass
class _Coverage:
    annotated: int
    evaluated: int
    missing: list[str]


@dataclass
class _TheirMetrics:
    summary: _Summary
    per_threshold: dict[str, _Threshold]


@dataclass
class _OurMetrics:
    intervals: dict[str, Interval | None]
    baseline: dict[str, _WithInterval]
    missing_as_misses: dict[str, _Headline]
    breakdowns: dict[str, _Breakdown]
    mAP: dict[str, _Precision] | None
    coverage: _Coverage
    settings: dict[str, Any]
    notes: list[str]


@dataclass
class _Count:
    true: int
    predicted: int
    true_a_minute: float | None
    predicted_a_minute: float | None
    mean_error_a_video: float


@dataclass
class _LaterMetrics:
    counts: dict[str, _Count] = field(default_factory=dict)
    baseline_method: str = ""
    problems: list[str] = field(default_factory=list)
    remarks: dict[str, int] = field(default_factory=dict)
    tolerance: float = 0
    labels: dict[str, str] = field(default_factory=dict)
    absent_labels_count: bool = True


@dataclass
class _EveryKind:
    summary: _Summary
    baseline_method: str
    coverage: _Coverage
    settings: dict[str, Any]
    notes: list[str]


@dataclass
class _Queries(_Summary):
    thresholds: list[float]


@dataclass
class _Retrieval(_EveryKind):
    summary: _Queries
    retrieval: dict[str, float]
    intervals: dict[str, Interval | None]
    missing_as_misses: dict[str, float]
    baseline: dict[str, dict[str, float]]
    parsers: dict[str, dict[str, float]] = field(default_factory=dict)
    other_scorers: dict[str, dict[str, float]] = field(default_factory=dict)
    brief: dict[str, float | None] = field(default_factory=dict)


@dataclass
class _Means:
    mAP: list[float]
    average_mAP: float


@dataclass
class _Detected(_Means):
    thresholds: list[float]
    AP: dict[str, list[float]]


@dataclass
class _Detection(_EveryKind):
    detection: _Detected
    baseline: dict[str, _Means]


@dataclass
class _Video:
    truth: _Pairs
    prediction: _Pairs
    counts: dict[str, list[tuple[int, int, int]]] = field(default_factory=dict)
    duration: float | None = None
    category: str | None = None
    video: str = ""
    query: str = ""
    iou: float = 0
    AP: float = 0


@dataclass
class VideosFile:
    predictions: str
    predictions_sha256: str | None
    videos: dict[str, _Video]


def require_metrics(path: Path, data: dict[str, Any]) -> None:
    files.validate(path, data, _LaterMetrics)
    if shape := {"retrieval": _Retrieval, "detection": _Detection}.get(main_key(data) or ""):
        files.validate(path, data, shape)
        return
    thresholds = files.validate(path, data, _TheirMetrics).per_threshold.keys()
    with files.parsing_as(path, "metrics file"):
        for name in thresholds:
            threshold_of(name)
    if data.keys() & {"format_version", *_OurMetrics.__annotations__}:
        ours = files.validate(path, data, _OurMetrics)
        for part in (ours.baseline, ours.missing_as_misses, ours.breakdowns, ours.mAP or thresholds):
            _require_all(path, part, thresholds)
        first = next(iter(ours.breakdowns.values()), None)
        for breakdown in ours.breakdowns.values():
            for rows in vars(breakdown):
                _require_all(path, getattr(breakdown, rows), getattr(first, rows))


def checked_videos(path: Path, data: dict[str, Any], metrics: dict[str, Any]) -> VideosFile:
    found = files.validate(path, data, VideosFile)
    for name, video in found.videos.items():
        _require_all(path, video.counts, metrics.get("per_threshold", ()))
        _require_all(path, data["videos"][name], ("video", "query", "iou") if "retrieval" in metrics else ())
    return found


def _require_all(path: Path, present: Collection[str], needed: Collection[str]) -> None:
    for name in needed:
        if name not in present:
            raise FramegaugeError(f"{path} is damaged: {name!r} is missing.")
