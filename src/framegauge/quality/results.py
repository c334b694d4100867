"""A model's rated results."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import uncertainty
from framegauge.errors import listed
from framegauge.quality import caveats
from framegauge.quality.catalogue import SCORES
from framegauge.quality.suites.helios import ratings
from framegauge.uncertainty import Floats, Interval


@dataclass(frozen=True)
class MetricResult:
    """One score of one model."""

    name: str
    raw: float | None
    """The mean over the videos scored; None if there are none."""
    interval: Interval | None
    """95%, by bootstrap over videos; None under two."""
    rating: int | None
    """HeliosBench's, from 1 to 10; None for the lite suite."""
    rating_range: tuple[int, int] | None
    """The lowest and highest rating within the interval."""
    num_videos: int
    per_video: dict[str, float] = field(repr=False)
    failed: dict[str, str]
    """The cause, by video name."""
    data: dict[str, Any] = field(repr=False)
    """The whole of its file."""

    @property
    def borderline(self) -> bool:
        """Whether the interval crosses a rating's threshold."""
        return self.rating_range is not None and self.rating_range[0] != self.rating_range[1]


@dataclass(frozen=True)
class ModelResult:
    name: str
    folder: Path
    short: bool
    metrics: dict[str, MetricResult]
    videos: list[dict[str, Any]] = field(repr=False)
    """What is known of each video, as in videos.json."""
    prompts_without_video: list[int | str] = field(repr=False)
    fps: float | None
    """The generator's throughput, if one was stored."""

    @property
    def missing(self) -> list[str]:
        """The scores that the total needs and that are not there."""
        return [
            name for name in ratings.weights(self.short) if name not in self.metrics or self.metrics[name].raw is None
        ]

    @property
    def total(self) -> float | None:
        rated = {name: metric.rating or 0 for name, metric in self.metrics.items()}
        return None if self.missing else ratings.total(rated, self.short)

    @cached_property
    def total_interval(self) -> Interval | None:
        names = list(ratings.weights(self.short))
        if self.missing or not all(self.metrics[name].per_video for name in names):
            return None
        rows = uncertainty.with_counts(matrix(self, names, [video["video_name"] for video in self.videos]))
        return uncertainty.interval(rows, lambda sums: ratings.totals(uncertainty.means(sums), self.short))

    @property
    def throughput_score(self) -> int | None:
        return None if self.fps is None else ratings.throughput_score(self.fps)

    @property
    def total_with_throughput(self) -> float | None:
        total, score = self.total, self.throughput_score
        return None if total is None or score is None else ratings.with_throughput(total, score)

    @property
    def total_with_throughput_interval(self) -> Interval | None:
        ends, score = self.total_interval, self.throughput_score
        if ends is None or score is None:
            return None
        return ratings.with_throughput(ends[0], score), ratings.with_throughput(ends[1], score)

    @property
    def official_weights(self) -> bool | None:
        """None if no file says."""
        known = {metric.data.get("official_weights") for metric in self.metrics.values()} - {None}
        return all(known) if known else None

    @property
    def failed(self) -> dict[str, str]:
        """The videos that at least one metric failed on, with the causes."""
        causes: dict[str, dict[str, list[str]]] = {}
        for name, metric in self.metrics.items():
            for video, cause in metric.failed.items():
                causes.setdefault(video, {}).setdefault(cause, []).append(name)
        return {
            video: "; ".join(
                cause if len(names) == len(self.metrics) else f"{cause} (in {listed(names, 3)})"
                for cause, names in found.items()
            )
            for video, found in causes.items()
        }

    @property
    def declines(self) -> dict[str, dict[str, float]]:
        """By video name and metric, the time in seconds at which a lasting decline begins."""
        found: dict[str, dict[str, float]] = {}
        for name, metric in self.metrics.items():
            for entry in metric.data.get("per_video_results", ()):
                if (onset := entry.get("decline_onset_seconds")) is not None:
                    found.setdefault(entry["video_name"], {})[SCORES[name].base] = onset
        return found

    @property
    def notes(self) -> list[str]:
        """What a reader of these numbers must be told."""
        return caveats.notes(self)


def is_rated(model: ModelResult) -> bool:
    """Whether it has any HeliosBench score."""
    return any(name in ratings.RATING_STEPS for name in model.metrics)


def matrix(model: ModelResult, names: list[str], videos: list[str]) -> Floats:
    """A row for each video and a column for each score, with NaN where there is no value."""
    return np.array([[model.metrics[name].per_video.get(video, np.nan) for name in names] for video in videos])
