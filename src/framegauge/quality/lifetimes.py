"""How long a model's videos last before their first flag: its survival curve, its score and its table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from framegauge import uncertainty
from framegauge.quality import means
from framegauge.quality.common.curves import STATED_SECONDS
from framegauge.quality.results import ModelResult
from framegauge.results.evaluation import Band, MeanRows, TimedRows
from framegauge.results.survival import Survival
from framegauge.results.table import Cell, Number, Table

SCORE, CURVE = "seconds_before_failure", "not_failed"
CURVE_TITLE = "share of videos not yet failed"
MEANING = "The mean time until a video's first flag, counted up to the length of the longest video"
_POINTS = 101


@dataclass(frozen=True)
class Lifetimes:
    """The times at which one model's videos fail or end.

    Args:
        model: The model's results.
        videos: The names of the videos that the detectors examined.
    """

    model: ModelResult
    videos: list[str]

    @classmethod
    def of(cls, model: ModelResult) -> "Lifetimes | None":
        """Return a model's lifetimes, or None if the detectors examined none of its videos."""
        videos = [name for name, video in model.by_video.items() if video.detectors and name in model.attempted]
        return cls(model, videos) if videos else None

    @cached_property
    def _lengths(self) -> list[float]:
        videos = (self.model.by_video[name] for name in self.videos)
        return [(video.frames or 0) / (video.fps or 1) for video in videos]

    @property
    def horizon(self) -> float:
        """The length of the longest video, in seconds."""
        return max(self._lengths)

    @cached_property
    def survival(self) -> Survival:
        """The times themselves. Repeated frames are no failure here, since they come from a change of frame rate."""
        onsets = [
            [flag.start for flag in self.model.by_video[name].flags if flag.kind != "repeated"] for name in self.videos
        ]
        seconds = [min(starts, default=length) for starts, length in zip(onsets, self._lengths, strict=True)]
        prompts = [self.model.prompt_of[name] for name in self.videos]
        return Survival(np.array(seconds), np.array(list(map(bool, onsets))), prompts)

    def number(self) -> Number:
        """Return the mean time before failure, with its interval over prompts."""
        values = self.survival.seconds_before_failure(self.horizon).tolist()
        mean = means.mean_of_values(self.model, dict(zip(self.videos, values, strict=True)))
        interval = mean.interval and (max(0.0, mean.interval[0]), min(self.horizon, mean.interval[1]))
        return Number(mean.value, interval, digits=1, count=mean.count, out_of=self.model.coverage[1])

    def rows(self) -> TimedRows:
        """Return the score's values for each of the model's prompts, for a paired test."""

        def up_to(horizon: float) -> MeanRows:
            by_video = dict(zip(self.videos, self.survival.seconds_before_failure(horizon), strict=True))
            values = np.array([by_video.get(name, np.nan) for name in self.model.by_video])
            sums = uncertainty.grouped(uncertainty.with_counts(values[:, None]), list(self.model.prompt_of.values()))
            return MeanRows(uncertainty.means(sums)[:, 0])

        return TimedRows(self.horizon, up_to)

    @cached_property
    def band(self) -> Band:
        """The survival curve against time, with its 95% band."""
        survival, seconds = self.survival, np.linspace(0, self.horizon, _POINTS)
        series = (seconds, survival.share_not_failed(seconds), *survival.band(seconds))
        x, y, low, high = (np.round(values, 6).tolist() for values in series)
        known = [int(np.sum(survival.has_failed | (survival.seconds >= time - 1e-9))) for time in seconds]
        return Band(x, y, low, high, known, len(self.model.attempted))

    def table(self) -> Table:
        """Return the table of how many videos failed, when half had, and what share had not at the stated times."""
        survival, band = self.survival, self.band
        times = [time for time in STATED_SECONDS if time <= self.horizon + 0.3]
        seconds = np.minimum(times, self.horizon)
        shares = zip(survival.share_not_failed(seconds), *survival.band(seconds), strict=True)
        ends = [
            next((x for x, y in zip(band.x, edge, strict=True) if y <= 0.5), None) for edge in (band.low, band.high)
        ]
        median = Number(survival.median, digits=1)
        if ends[0] is not None and ends[1] is not None and survival.median is not None:
            median = replace(median, interval=(min(ends[0], survival.median), ends[1]))
        row: list[Cell] = [self.model.name, f"{survival.has_failed.sum()} of {len(self.videos)}", median]
        row += [Number(float(share), (float(low), float(high)), digits=2) for share, low, high in shares]
        columns = ["model", "flagged", "median_seconds_to_failure", *(f"not_failed_at_{time}s" for time in times)]
        note = "A video fails at its first flag. The median is the time by which half have failed, if that many do."
        return Table("How long the videos last", columns, [row], [note], unit="prompts")
