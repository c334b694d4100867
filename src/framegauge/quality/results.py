"""A model's results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import uncertainty
from framegauge.errors import counted, listed
from framegauge.quality.diagnostics.findings import HEADLINE, Flag
from framegauge.quality.metric import Score
from framegauge.results import provenance
from framegauge.results.provenance import Difference, Provenance
from framegauge.uncertainty import Floats, Interval

UNOFFICIAL = "unofficial weights"
WITH_THROUGHPUT = "total_with_throughput"


@dataclass(frozen=True)
class VideoResult:
    """What is known of one video. Its size and rate are None if it could not be read, or were not recorded."""

    name: str
    id: int | str
    prompt: str | None = None
    target_frames: int | None = None
    sha256: str | None = None
    frames: int | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()
    diagnostics: dict[str, float] = field(default_factory=dict)
    """Seams, colour shift, and brightness and saturation with their signed drifts."""
    file_bytes: int | None = None
    """None for a folder of images."""


@dataclass(frozen=True)
class Mean:
    """A mean over `count` videos, with its 95% interval over the `prompts` that they were made from."""

    value: float | None
    interval: Interval | None
    count: int
    prompts: int


@dataclass(frozen=True)
class MetricResult:
    """One score of one model."""

    name: str
    raw: float | None
    """The mean over the videos scored; None if there are none."""
    interval: Interval | None
    """The 95% interval over prompts. It is None for one prompt, and for under ten whose values are all equal."""
    rating: int | None
    """On its suite's scale, such as HeliosBench's 1 to 10; None if the suite has none."""
    rating_range: tuple[int, int] | None
    """The lowest and highest rating within the interval."""
    num_videos: int
    per_video: dict[str, float] = field(repr=False)
    failed: dict[str, str]
    """The cause, by video name."""
    data: dict[str, Any] = field(repr=False)
    """The whole of its file."""
    num_prompts: int = field(default=0, repr=False)
    score: Score = field(default=Score(""), repr=False)
    """What it means, and which way is better."""
    provenance: Provenance = field(default=Provenance(), repr=False)
    signature: str | None = field(default=None, repr=False)
    """Its settings in one line, to quote beside it."""
    official_weights: bool | None = field(default=None, repr=False)
    normalized: Mean | None = field(default=None, repr=False)
    not_applicable: tuple[str, ...] = field(default=(), repr=False)
    """The videos that are too short for it."""
    video_weights: dict[str, float] = field(default_factory=dict, repr=False)
    """Those that are not 1."""
    decline_onsets: dict[str, float] = field(default_factory=dict, repr=False)
    companions: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)
    """By the companion's name, then by video."""
    changes: dict[str, dict[int, float]] = field(default_factory=dict, repr=False)
    """By video and stated time in seconds, the change since the first second."""
    extras: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    """By video, its entry in the file, which holds its summary's `extra`."""
    subset_size: int | None = field(default=None, repr=False)
    """If it sees only some of the model's videos, how many its protocol expects."""

    @property
    def seen(self) -> set[str]:
        return {*self.per_video, *self.failed, *self.not_applicable}

    @property
    def borderline(self) -> bool:
        """Whether the interval crosses a rating's threshold."""
        return self.rating_range is not None and self.rating_range[0] != self.rating_range[1]


@dataclass(frozen=True)
class TotalResult:
    """A suite's total. It is None if scores are `missing`, or were measured with settings that `conflict`."""

    name: str
    value: float | None
    interval: Interval | None
    missing: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    of: Callable[[Floats], Floats] | None = field(default=None, repr=False, compare=False)
    digits: int = field(default=3, repr=False)
    meaning: str = field(default="", repr=False)


@dataclass(frozen=True)
class ModelResult:
    """One model's scores and totals, with all that a reader must be told about them in `failed` and `notes`."""

    name: str
    folder: Path
    short: bool
    metrics: dict[str, MetricResult]
    videos: list[dict[str, Any]] = field(repr=False)
    """Each video's entry in videos.json. `by_video` has the same, typed."""
    prompts_without_video: list[int | str] = field(repr=False)
    fps: float | None
    """The generator's throughput, if one was stored."""
    by_video: dict[str, VideoResult] = field(default_factory=dict, repr=False)
    totals: dict[str, TotalResult] = field(default_factory=dict, repr=False)
    missing: list[str] = field(default_factory=list, repr=False)
    """The scores that the total needs and that are not there. With no suite that has one, the default suite's."""
    throughput_score: int | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = field(default=(), repr=False)
    """About its videos and prompts as a whole."""
    notes: list[str] = field(default_factory=list, repr=False)
    """What a reader of these numbers must be told."""
    left_out: dict[str, str] = field(default_factory=dict, repr=False)
    """Why each of these scores of its suite was not measured."""
    timed_frame_size: tuple[int, int] | None = field(default=None, repr=False)
    """The height and width of the frames whose throughput was timed."""

    @property
    def expected_videos(self) -> int:
        """The number of videos that the model should have. Each prompt without a video counts as one."""
        return len(self.seen) + len(self.prompts_without_video)

    @property
    def _first_total(self) -> TotalResult:
        return next(iter(self.totals.values()), TotalResult("", None, None))

    @property
    def total(self) -> float | None:
        return self._first_total.value

    @property
    def total_interval(self) -> Interval | None:
        return self._first_total.interval

    @property
    def total_with_throughput(self) -> float | None:
        return self.totals[WITH_THROUGHPUT].value if WITH_THROUGHPUT in self.totals else None

    @property
    def total_with_throughput_interval(self) -> Interval | None:
        return self.totals[WITH_THROUGHPUT].interval if WITH_THROUGHPUT in self.totals else None

    @property
    def official_weights(self) -> bool | None:
        """None if no file says."""
        known = {metric.official_weights for metric in self.metrics.values()} - {None}
        return all(known) if known else None

    @property
    def failed(self) -> dict[str, str]:
        """The videos that at least one metric failed on, with the causes."""
        causes: dict[str, dict[str, list[str]]] = {}
        for name, metric in self.metrics.items():
            for video, cause in metric.failed.items():
                causes.setdefault(video, {}).setdefault(cause, []).append(name)

        def with_scores(video: str, cause: str, names: list[str]) -> str:
            is_of_the_video = video in self.by_video and self.by_video[video].error == cause
            return cause if is_of_the_video else f"{cause} (in {listed(names, 3)})"

        return {
            video: "; ".join(with_scores(video, cause, names) for cause, names in found.items())
            for video, found in causes.items()
        }

    @cached_property
    def seen(self) -> set[str]:
        """The videos that some score is of."""
        if any(metric.subset_size is None for metric in self.metrics.values()):
            return set(self.by_video)
        return {video for metric in self.metrics.values() for video in metric.seen}

    def marked_seconds(self, video: str) -> list[float]:
        """When each of a video's flags and declines begins."""
        onsets = [drift.decline_onsets[video] for drift in self.drifts.values() if video in drift.decline_onsets]
        return sorted({round(time, 3) for time in (*onsets, *(flag.start for flag in self.by_video[video].flags))})

    @property
    def declines(self) -> dict[str, dict[str, float]]:
        """By video name and metric, the time in seconds at which a lasting decline begins."""
        found: dict[str, dict[str, float]] = {}
        for name, drift in self.drifts.items():
            for video, onset in drift.decline_onsets.items():
                found.setdefault(video, {})[name] = onset
        return found

    @cached_property
    def drifts(self) -> dict[str, MetricResult]:
        """By the name of the score that each is the drift of."""
        return {name.replace("drifting_", "", 1): found for name, found in self.metrics.items() if found.score.drift_of}

    def rows(self) -> list[dict[str, Any]]:
        """A plain dict for each video, as `pandas.DataFrame` and `wandb.log` take it. A score that it lacks is None."""
        failed, has_diagnostics = self.failed, any(video.diagnostics for video in self.by_video.values())
        return [
            {"model": self.name, "video": video.name, "id": video.id, "prompt": video.prompt}
            | {name: metric.per_video.get(video.name) for name, metric in self.metrics.items()}
            | {name: video.diagnostics.get(name) for name in HEADLINE if has_diagnostics}
            | {"error": failed.get(video.name)}
            for video in self.by_video.values()
        ]

    @cached_property
    def prompt_of(self) -> dict[str, str]:
        """By video name, a key that the seeds of one prompt share."""
        return prompt_keys(list(self.by_video.values()))

    def of_suite(self, suite: str) -> dict[str, MetricResult]:
        """That suite's scores, by the names that it gives them."""
        return {metric.score.name: metric for metric in self.metrics.values() if metric.provenance.suite == suite}

    @cached_property
    def provenance(self) -> Provenance:
        """What holds for all its scores."""
        seen = [video for video in self.by_video.values() if video.fps is not None]
        scored, expected = coverage(self)
        settings = {
            "protocol": "short" if self.short else "long",
            "frame rate": sorted({f"{video.fps:.4g}" for video in seen}) or None,
            "resolution": sorted({f"{video.width}x{video.height}" for video in seen}) or None,
            "coverage": f"{scored} of {counted(expected, 'video')} scored",
        }
        return Provenance(settings, {str(video.id): video.prompt for video in self.by_video.values() if video.prompt})


def prompt_keys(videos: Sequence[VideoResult]) -> dict[str, str]:
    """By video name: its prompt's words, whatever the file is called, or else its id."""
    by_id = {video.id: video.prompt for video in videos if video.prompt}
    return {video.name: " ".join((video.prompt or by_id.get(video.id) or str(video.id)).split()) for video in videos}


def share_ids(a: ModelResult, b: ModelResult) -> bool:
    """Whether an id means the same prompt in both, as far as can be seen. A CSV may count from 1, and a text from 0."""

    def ids(model: ModelResult) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for video in model.by_video.values():
            found.setdefault(model.prompt_of[video.name], set()).add(str(video.id))
        return found

    first, second = ids(a), ids(b)
    return all(first[prompt] & second[prompt] for prompt in first.keys() & second.keys())


def differences(a: ModelResult, b: ModelResult) -> list[Difference]:
    """All in which two models were measured differently."""

    def by_score(model: ModelResult) -> dict[str, Provenance]:
        shared = {name: metric for name, metric in model.metrics.items() if name in a.metrics and name in b.metrics}
        # A drift is measured with its score.
        with_their_score = {drift.name for name, drift in model.drifts.items() if name in shared}
        return {name: metric.provenance for name, metric in shared.items() if name not in with_their_score}

    found = provenance.between_scores(by_score(a), by_score(b)) + provenance.differences(a.provenance, b.provenance)
    return [one for one in found if one.setting != provenance.PROMPTS or share_ids(a, b)]


def conflicts(metrics: Iterable[MetricResult]) -> tuple[str, ...]:
    """The settings in which these scores of one model differ, each with two scores that show it."""
    found: dict[str, str] = {}
    for a, b in combinations(metrics, 2):
        for conflict in provenance.conflicts(a.provenance, b.provenance):
            found.setdefault(conflict.setting, f"{conflict.setting} ({a.name} and {b.name})")
    return tuple(found.values())


def coverage(model: ModelResult) -> tuple[int, int]:
    """How many videos have every score that they are long enough for, and how many there should be."""
    metrics = model.metrics.values()
    if not model.by_video:  # only the means were kept
        counts = [metric.num_videos for metric in metrics]
        return min(counts, default=0), max(counts, default=0)
    whole = set(model.seen)
    for metric in metrics:
        if metric.subset_size is None:
            whole &= {*metric.per_video, *metric.not_applicable}
        else:
            whole -= metric.failed.keys()
    return len(whole), model.expected_videos


def rows(metrics: Sequence[MetricResult], videos: Sequence[str]) -> Floats:
    """A row for each video, from whose sums `uncertainty.means` gives each score."""
    values = np.array([[metric.per_video.get(video, np.nan) for video in videos] for metric in metrics]).T
    weights = np.array([[metric.video_weights.get(video, 1.0) for video in videos] for metric in metrics]).T
    return uncertainty.with_counts(values * [metric.score.scale for metric in metrics], weights)


def mean_of(model: ModelResult, metric: MetricResult, videos: Iterable[str]) -> Mean:
    """Over those of these videos that have the score."""
    scored = [video for video in videos if video in metric.per_video]
    return mean_by_prompt(rows([metric], scored), [model.prompt_of[video] for video in scored])


def mean_by_prompt(found: Floats, prompts: Sequence[str]) -> Mean:
    """Every video counts once in the mean. Seeds of one prompt are not independent, so they are resampled together."""
    if not prompts:
        return Mean(None, None, 0, 0)
    together = uncertainty.grouped(found, prompts)
    return Mean(uncertainty.mean_of_rows(found), uncertainty.mean_interval(together), len(found), len(together))


@dataclass(frozen=True)
class Breakdown:
    companions: dict[str, Mean]
    by_target_length: dict[int, dict[str, Mean]]
    at_stated_times: dict[int, dict[str, Mean]]


def breakdown(model: ModelResult) -> Breakdown:
    return Breakdown(companions(model), by_target_length(model), at_stated_times(model))


def companions(model: ModelResult) -> dict[str, Mean]:
    """The figures shown beside the scores. Drifts here are signed: end minus start."""
    by_name = {name: dict(found) for metric in model.metrics.values() for name, found in metric.companions.items()}
    by_name |= diagnostics_by_video(model)
    return {name: _plain_mean(model, found) for name, found in by_name.items() if found}


def diagnostics_by_video(model: ModelResult) -> dict[str, dict[str, float]]:
    """By name, then by video, for the videos that some score is of."""
    by_name: dict[str, dict[str, float]] = {}
    for video in model.by_video.values():
        for name, value in video.diagnostics.items() if video.name in model.seen else ():
            by_name.setdefault(name, {})[video.name] = value
    return by_name


def headline_diagnostics(model: ModelResult) -> dict[str, Mean]:
    found = diagnostics_by_video(model)
    return {name: _plain_mean(model, found[name]) for name in HEADLINE if name in found}


def _plain_mean(model: ModelResult, by_video: Mapping[str, float]) -> Mean:
    values = uncertainty.with_counts(np.array(list(by_video.values()))[:, None])
    return mean_by_prompt(values, [model.prompt_of[video] for video in by_video])


def at_stated_times(model: ModelResult) -> dict[int, dict[str, Mean]]:
    """For each time in seconds, each score's change since the first second, over the videos that last so long."""
    found: dict[int, dict[str, dict[str, float]]] = {}
    for name, metric in model.metrics.items():
        for video, changes in metric.changes.items():
            for seconds, change in changes.items():
                found.setdefault(seconds, {}).setdefault(name, {})[video] = change * metric.score.scale
    return {
        seconds: {name: _plain_mean(model, one) for name, one in found[seconds].items()} for seconds in sorted(found)
    }


def by_target_length(model: ModelResult) -> dict[int, dict[str, Mean]]:
    """For each target length in frames, each score."""
    groups: dict[int, list[str]] = {}
    for video in model.by_video.values():
        if video.target_frames:
            groups.setdefault(video.target_frames, []).append(video.name)
    return {
        length: {name: mean_of(model, metric, groups[length]) for name, metric in model.metrics.items()}
        for length in sorted(groups)
    }


def shown(metric: MetricResult, score_type: str) -> Mean:
    """A table's value. A score with no rating or normal form is always raw."""
    if score_type == "rating" and metric.rating is not None:
        return Mean(metric.rating, metric.rating_range, metric.num_videos, metric.num_prompts)
    if score_type == "normalized" and metric.normalized:
        return metric.normalized
    return Mean(metric.raw, metric.interval, metric.num_videos, metric.num_prompts)
