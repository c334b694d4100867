"""What a suite is: some metrics, and what is made of their scores."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from framegauge.models.texts import PublishedScript
from framegauge.models.weights import PublishedFile
from framegauge.quality.inputs.scan import PromptSource
from framegauge.quality.metric import QualityMetric, Score, Setup
from framegauge.quality.results import MetricResult, ModelResult, VideoResult
from framegauge.quality.selection import VideoSelection
from framegauge.uncertainty import Floats
from framegauge.video.listing import VideoListing


@dataclass(frozen=True)
class Total:
    """One number from several scores. It is given only if all are there, and from the same settings."""

    name: str
    needs: tuple[str, ...]
    of: Callable[[Floats], Floats]
    """From raw scores along the last axis, in the order of `needs`. Resamples lie along the others."""
    digits: int = 3
    meaning: str = ""


@dataclass(frozen=True)
class RatingScale:
    """Other forms of a raw score. Neither may fall as the score gets better."""

    rating: Callable[[str, float], int]
    normalized: Callable[[float], float]


@dataclass(frozen=True)
class ThroughputRule:
    """How a generator's frames a second, at this frame size, are scored and added to the first total."""

    score: Callable[[float], int]
    added: Callable[[float, int], float]
    height: int
    width: int


@dataclass(frozen=True)
class PaperResults:
    """A paper's results, to show beside the models that can be compared with them."""

    source: str
    rows: Mapping[str, tuple[float, Sequence[float]]]
    """By model: the first total, and the ratings of the scores that it needs."""
    obstacles: Callable[[ModelResult], list[str]]


@dataclass(frozen=True)
class Imported:
    """What a reference's files in a model's folder hold."""

    metrics: Sequence[MetricResult] = ()
    videos: Sequence[VideoResult] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Suite:
    """A name and metrics are enough. A subclass can add notes, a choice of videos, and a reference's files."""

    name: str
    metrics: Sequence[type[QualityMetric]]
    totals: Sequence[Total] = ()
    options: Collection[str] = ()
    """The arguments of `Scorer` that its metrics follow, besides those of every suite. Any other is refused."""
    scripts: Sequence[PublishedScript] = ()
    """The published scripts that hold its prompts."""
    drift: bool = True
    max_frames: int | None = None
    short: "Suite | None" = None
    """The same suite under its short protocol."""
    scale: RatingScale | None = None
    throughput: ThroughputRule | None = None
    published: PaperResults | None = None
    licences: Mapping[str, str] = field(default_factory=dict)
    """Of the hub models that its metrics use by default."""
    weights_advice: str = ""
    """For a user who cannot get its weights."""
    auto_precision: str = "auto"
    probe_size: tuple[int, int] = (832, 480)
    """Of the self-test's video, which the CPU must score in seconds."""
    imported_scores: Sequence[Score] = ()
    """Those that only a reference computes."""
    needs_subset: Mapping[str, str] = field(default_factory=dict)
    """The scores that cannot be given for just any video, each with the reason."""
    exported_files: Sequence[str] = ()
    """What its selections export. These go when one of its scores is set aside."""

    @cached_property
    def scores(self) -> dict[str, Score]:
        """By name: its metrics' scores, their drifts, then the imported ones."""
        basic = [score for metric in self.metrics for score in metric.described_scores()]
        found = [*basic, *(score.drift for score in basic if score.has_drift), *self.imported_scores]
        if len(by_name := {score.name: score for score in found}) < len(found):
            raise ValueError(f"The {self.name} suite has two scores of one name.")
        return by_name

    @property
    def weight_files(self) -> list[PublishedFile]:
        return list(dict.fromkeys(file for metric in self.metrics for file in metric.weight_files))

    def hub_models(self, setup: Setup) -> list[str]:
        return list(dict.fromkeys(name for metric in self.metrics for name in metric.hub_models(setup)))

    def notes(self, model: ModelResult) -> list[str]:
        """What a reader of this suite's numbers must be told, besides what holds for all suites."""
        return []

    def recorded_settings(self, facts: Mapping[str, Any], extras: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Settings that a score's file shows outside its signature: in a metric's `facts`, or summaries' `extra`."""
        return {}

    def select(self, folder: Path, listing: VideoListing, prompts: PromptSource, setup: Setup) -> VideoSelection:
        return VideoSelection(prompts.match(folder, listing.videos))

    def reference_files(self, folder: Path) -> list[Path]:
        """Those of a model's folder that are in a reference's own format."""
        return []

    def imported_files(self, folder: Path) -> list[Path]:
        """Return all that a reference has written into a model's folder. It is set aside when the videos change."""
        return []

    def read_reference(self, folder: Path, own: Sequence[MetricResult], videos: Sequence[VideoResult]) -> Imported:
        """What those add to the folder's `own` scores of this suite, and its `videos`."""
        return Imported()
