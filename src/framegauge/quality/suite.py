"""`Suite`, which is a set of metrics with its options and totals. docs/extending.md shows how to add one."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from framegauge.models.texts import PublishedScript
from framegauge.models.weights import PublishedFile
from framegauge.quality.inputs.scan import PromptSource
from framegauge.quality.metric import QualityMetric, Score, Setup
from framegauge.quality.results import MetricResult, ModelResult, VideoResult
from framegauge.quality.selection import VideoSelection
from framegauge.results.notes import Note
from framegauge.uncertainty import Statistic
from framegauge.video.listing import VideoListing


def option(default: Any, help_text: str | None = None) -> Any:
    """Declare a field of a suite's options. It becomes an argument of `Scorer`, and a flag of `quality score`.

    Args:
        default: The value to use if the user gives none.
        help_text: The flag's help. A flag without any is hidden.
    """
    return field(default=default, metadata={"help": help_text})


@dataclass(frozen=True)
class NoOptions:
    """The options of a suite that has none of its own."""


@dataclass(frozen=True)
class Total:
    """One number that is made from several scores. It is given only if all are there, and from the same settings.

    Args:
        name: Its name in results.
        needs: The names of the scores that it is made from.
        of: The function from raw scores to the total. The scores lie along the last axis of its argument, in the order
            of `needs`, and resamples lie along the other axes.
        digits: The decimals that tables show.
        meaning: A sentence that says what it measures.
    """

    name: str
    needs: tuple[str, ...]
    of: Statistic
    digits: int = 3
    meaning: str = ""


@dataclass(frozen=True)
class RatingScale:
    """The functions that turn a raw score into a rating and into a normalised score.

    Neither may fall as the score gets better. `rating` also gets the score's name.
    """

    rating: Callable[[str, float], int]
    normalized: Callable[[float], float]


@dataclass(frozen=True)
class ThroughputRule:
    """How a generator's frames a second, at this frame size, are scored and added to the suite's first total."""

    score: Callable[[float], int]
    added: Callable[[float, int], float]
    height: int
    width: int

    def accepts(self, frame_size: tuple[int, int] | None) -> bool:
        """Return whether a rate that was timed at this height and width counts. One that the user gave always does."""
        return frame_size in (None, (self.height, self.width))


@dataclass(frozen=True)
class PaperResults:
    """A paper's results, to show beside the models that can be compared with them.

    Args:
        source: Where the rows were published.
        rows: For each published model, the suite's first total, and the ratings of the scores that it needs.
        obstacles: Gives the reasons why a model cannot be compared with these rows.
    """

    source: str
    rows: Mapping[str, tuple[float, Sequence[float]]]
    obstacles: Callable[[ModelResult], list[str]]


@dataclass(frozen=True)
class Imported:
    """The scores, videos and notes that come from a reference's own files in a model's folder."""

    metrics: Sequence[MetricResult] = ()
    videos: Sequence[VideoResult] = ()
    notes: Sequence[Note] = ()


@dataclass(frozen=True, eq=False)
class Suite:
    """A benchmark. A name and metrics are enough, and a subclass can add notes, metadata and a reference's files.

    Args:
        name: Its name, as in `--suite NAME`.
        metrics: The classes of its metrics.
        totals: The numbers that it makes from several scores. The first is its main total.
        description: A sentence for `framegauge list`.
        options: A frozen dataclass of its own options, whose fields are declared with `option`.
        shared_options: Those of "judge", "samples", "width" and "height" that its metrics follow.
        scripts: The published scripts that hold its prompts.
        drift: Whether its scores come with drifts.
        max_frames: The number of frames at the start of a video that it reads, if not all.
        short: The same suite under its short protocol.
        scale: How its scores are rated.
        throughput: How it scores a generator's speed.
        published: Its paper's results.
        licences: The licence of each Hugging Face model that its metrics use by default.
        weights_advice: A sentence for a user who cannot get its weights.
        auto_precision: What the precision "auto" stands for in this suite.
        probe_size: The width and height of the self-test's video, which the CPU must score in seconds.
        imported_scores: The scores that only its reference computes.
        needs_subset: The scores that cannot be given for just any video, each with the reason.
        exported_files: The files that its selections export. They are set aside with any of its scores.
    """

    name: str
    metrics: Sequence[type[QualityMetric]]
    totals: Sequence[Total] = ()
    description: str = ""
    options: type[Any] = NoOptions
    shared_options: Collection[str] = ()
    scripts: Sequence[PublishedScript] = ()
    drift: bool = True
    max_frames: int | None = None
    short: "Suite | None" = None
    scale: RatingScale | None = None
    throughput: ThroughputRule | None = None
    published: PaperResults | None = None
    licences: Mapping[str, str] = field(default_factory=dict)
    weights_advice: str = ""
    auto_precision: str = "auto"
    probe_size: tuple[int, int] = (832, 480)
    imported_scores: Sequence[Score] = ()
    needs_subset: Mapping[str, str] = field(default_factory=dict)
    exported_files: Sequence[str] = ()

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Its scores by name: those of its metrics, then their drifts, then the imported ones."""
        basic = [score for metric in self.metrics for score in metric.described_scores()]
        scores = [*basic, *(score.drift for score in basic if score.has_drift), *self.imported_scores]
        if len(by_name := {score.name: score for score in scores}) < len(scores):
            raise ValueError(f"The {self.name} suite has two scores of one name.")
        return by_name

    @property
    def option_names(self) -> set[str]:
        """The names of all the options that change its scores."""
        return {*self.shared_options, *(declared.name for declared in fields(self.options))}

    @property
    def weight_files(self) -> list[PublishedFile]:
        """The published checkpoints that its metrics load."""
        return list(dict.fromkeys(file for metric in self.metrics for file in metric.weight_files))

    def hub_models(self, setup: Setup) -> list[str]:
        """Return the Hugging Face models that its metrics load."""
        return list(dict.fromkeys(name for metric in self.metrics for name in metric.hub_models(setup)))

    def notes(self, model: ModelResult) -> Iterable[str]:
        """Return what a reader of this suite's numbers must be told. A `Note` can say which scores it concerns."""
        return []

    def recorded_settings(self, facts: Mapping[str, Any], extras: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return the settings that show outside a score's signature: in its metric's facts, or its videos' extras."""
        return {}

    def select(self, folder: Path, listing: VideoListing, prompts: PromptSource, setup: Setup) -> VideoSelection:
        """Give each video of a folder its prompt, and decide which scores apply to it."""
        return VideoSelection(prompts.match(folder, listing.videos))

    def reference_files(self, folder: Path) -> list[Path]:
        """Return the result files in a model's folder that are in its reference's own format."""
        return []

    def imported_files(self, folder: Path) -> list[Path]:
        """Return all that its reference has written into a model's folder. It is set aside when the videos change."""
        return []

    def read_reference(self, folder: Path, own: Sequence[MetricResult], videos: Sequence[VideoResult]) -> Imported:
        """Return what its reference's files add to the folder's `own` scores of this suite, and to its `videos`."""
        return Imported()
