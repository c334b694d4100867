"""All that a metric's author reads. docs/extending.md has examples."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from framegauge import files
from framegauge.engine.metric import Batch, Metric, Plan, Prompt, Record, Sample
from framegauge.errors import Failure, FramegaugeError, require_choice
from framegauge.models.runtime import Runtime
from framegauge.models.weights import PublishedFile, Weights, hub_model
from framegauge.quality.common.curves import Curve, windows
from framegauge.quality.common.judge import Judge
from framegauge.quality.plugins import source_code
from framegauge.results.table import Better
from framegauge.video.frame import View
from framegauge.video.scan import VideoInfo
from framegauge.video.views import Pixels, SourceRgb, WorkingSize

NO_PROMPT = "no prompt matches its name"

Options = TypeVar("Options")


@dataclass(frozen=True)
class Score:
    """One number that a metric gives for each video. It is stored with the results, which need no code to be read."""

    name: str
    meaning: str = ""
    better: Better = "higher"
    """None where neither way is."""
    needs_prompt: bool = False
    takes_several_prompts: bool = False
    """Whether it can score a video whose prompts follow one another. `finish` then gets them as a tuple."""
    has_drift: bool = True
    smallest_decline: float | None = None
    """The least fall in its curve that is reported as a lasting decline. None reports none."""
    scale: float = 1.0
    """A model's score is this times the mean over its videos, each counted by its summary's `weight`."""
    companions: tuple[str, ...] = ()
    """Numbers in a summary's `extra` that are averaged and shown beside the scores."""
    curve_title: str | None = None
    """Where the curve shows something other than the score."""
    reference_key: str | None = None
    """Its key in a reference's files, where that is not its name."""
    drift_of: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.meaning, str):
            raise FramegaugeError(f"A score's name and meaning are texts, not {self.name!r} and {self.meaning!r}.")
        if self.better is not None:
            require_choice(f"better way for {self.name}", self.better, ("higher", "lower"))
        object.__setattr__(self, "companions", tuple(self.companions))

    def why_not(self, prompt: Prompt | None) -> str | None:
        """Why a video with this prompt cannot have the score, if it cannot."""
        if self.needs_prompt and prompt is None:
            return NO_PROMPT
        if self.needs_prompt and isinstance(prompt, tuple) and not self.takes_several_prompts:
            return "it has several prompts in turn, and this score takes only one"
        return None

    @property
    def drift(self) -> "Score":
        return Score(
            name=f"drifting_{self.name}",
            meaning=f"How far {self.name.replace('_', ' ')} rises or falls from the first to the last 15% of frames",
            better="lower" if self.better else None,
            needs_prompt=self.needs_prompt,
            has_drift=False,
            smallest_decline=self.smallest_decline,
            scale=self.scale,
            drift_of=self.name,
        )


@dataclass(frozen=True)
class Summary:
    """One score of one video, and its value at the start and the end. None means that the video is too short."""

    value: float | None = None
    start: float | None = None
    end: float | None = None
    curve: Curve | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """More keys for the video's entry in the score's file, and `drift_extra` in its drift's."""
    drift_extra: dict[str, Any] = field(default_factory=dict)
    weight: float = 1.0

    @classmethod
    def over_time(cls, record: Record, values: ArrayLike) -> "Summary":
        """From one value for each tuple of the record's plan, taken to lie at the tuple's middle frame."""
        at, values = np.array([indices[len(indices) // 2] for indices in record.plan]), np.asarray(values, float)
        if values.shape != at.shape:
            raise ValueError(f"expected {len(at)} numbers, one for each tuple of frames, not the shape {values.shape}")
        since_first = at - at.min()
        start, end = windows(since_first.max() + 1)
        return cls(
            value=float(values.mean()),
            start=float(values[since_first < start.stop].mean()),
            end=float(values[since_first >= end.start].mean()),
            curve=Curve(record.seconds[at], values),
        )

    @property
    def signed_drift(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start

    @property
    def drift(self) -> float | None:
        return None if self.signed_drift is None else abs(self.signed_drift)


@dataclass(frozen=True)
class Setup:
    """The settings of a run, which every metric gets as `self.setup`.

    Args:
        runtime: The device, precision and batch size.
        size: The working size, for metrics that resize frames.
        drift: Whether scores come with drifts.
        samples: The number of frames to look at, for metrics that sample a video.
        judge: The chat model, for metrics that ask one.
        options: The suite's own options. `options_of` gives them with their type.
        trust_remote_code: Whether a Hugging Face model may run its own Python code.
        checkpoints: The folder that the user gave for weights and published texts.
        found_weights: The checkpoint that was found for each published file.
    """

    runtime: Runtime = field(default_factory=Runtime)
    size: WorkingSize = field(default_factory=WorkingSize)
    drift: bool = True
    samples: int = 20
    judge: Judge = field(default_factory=Judge)
    options: object = None
    trust_remote_code: bool = False
    checkpoints: Path | None = None
    found_weights: Mapping[PublishedFile, Weights] = field(default_factory=dict)

    def options_of(self, options_class: type[Options]) -> Options:
        """Return the options of the suite that declares this class, or their defaults if another suite is running."""
        return self.options if isinstance(self.options, options_class) else options_class()


class QualityMetric(Metric):
    """A function of tuples of frames, which may use the prompt and a network. It keeps no state for a video.

    Give it a `name` and `measure`. By default it sees every frame alone, in RGB at the video's own size, and has one
    score of its own name: the mean of the column of that name, with a curve and a drift.
    """

    scores: ClassVar[Sequence[Score]] = ()
    weight_files: ClassVar[Sequence[PublishedFile]] = ()
    is_optional: ClassVar[bool] = False
    """Whether its suite goes on without it where its hub models cannot be downloaded."""
    version: ClassVar[int | str | None] = None
    """Declare it in a metric of your own to let later runs reuse its values, and change it when they would change."""
    _source_sha256: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if not source_code.is_built_in(cls):
            # The hash is taken now, since the file may be edited while this code stays loaded.
            cls.custom_modules, cls._source_sha256 = source_code.modules_of(cls), source_code.source_hash(cls)

    def __init__(self, setup: Setup | None = None) -> None:
        self.setup = setup or Setup()
        self._weights = [self.setup.found_weights[file] for file in self.files_for(self.setup)]
        self._weights += [hub_model(name) for name in self.hub_models(self.setup)]

    def __getstate__(self) -> dict[str, Any]:
        # Ray's workers ask no judge, so they get no key.
        return super().__getstate__() | {"setup": replace(self.setup, judge=Judge())}

    @classmethod
    def described_scores(cls) -> Sequence[Score]:
        return cls.scores or [Score(cls.name, better=None)]

    @classmethod
    def files_for(cls, setup: Setup) -> Sequence[PublishedFile]:
        """For a metric whose weights depend on the settings."""
        return cls.weight_files

    @classmethod
    def hub_models(cls, setup: Setup) -> Sequence[str]:
        """The transformers models that it needs, by name or folder. They follow `weight_files` in `weights`."""
        return ()

    @classmethod
    def problem(cls, setup: Setup) -> str | None:
        """Why it cannot run with these settings, if it cannot."""
        return None

    def input_for(self, sample: Sample) -> Any:
        """Return what `finish` needs to know about a sample. By default, that is its prompt if a score needs one.

        The video's values are stored under this, and under nothing else of the sample. A path counts by its content.
        """
        is_used = any(score.needs_prompt and not score.why_not(sample.prompt) for score in self.described_scores())
        return sample.prompt if is_used else None

    @property
    def weights(self) -> Sequence[Weights]:
        return self._weights

    @property
    def settings(self) -> dict[str, Any]:
        """All of the run's, unless a metric knows that fewer change its values."""
        return {
            "size": str(self.setup.size),
            "precision": self.setup.runtime.precision,
            "drift": self.setup.drift,
            "samples": self.setup.samples,
        }

    @property
    def signature(self) -> dict[str, Any]:
        if source_code.is_built_in(type(self)):
            return super().signature
        return super().signature | {"source": files.digest([self._source_sha256, repr(self.version)])}

    @property
    def reuses_stored_values(self) -> bool:
        # A custom metric can depend on any module or data file, so only its author can say that nothing has changed.
        return source_code.is_built_in(type(self)) or None not in (self.version, self._source_sha256)

    @property
    def facts(self) -> dict[str, Any]:
        """More keys for its result files."""
        return {}

    @property
    def view(self) -> View:
        return SourceRgb()

    def plan(self, video: VideoInfo) -> Plan:
        return [(index,) for index in range(video.frames)]

    def summarise(self, record: Record) -> Mapping[str, Summary | Failure]:
        """Each score by its name, from stored values alone. It is not called for a video whose plan is empty."""
        return {name: Summary.over_time(record, values) for name, values in record.columns.items()}


class FrameMetric(QualityMetric):
    """One number for each frame. It needs a `name` and `value`, and may say its `meaning` and which way is `better`."""

    meaning: ClassVar[str] = ""
    better: ClassVar[Better] = None

    @classmethod
    def described_scores(cls) -> Sequence[Score]:
        return [Score(cls.name, cls.meaning, cls.better)]

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch_size or 8

    @abstractmethod
    def value(self, rgb: Pixels, /, *second: Pixels) -> float:
        """Return the number for one frame, which is uint8 of the shape (height, width, 3).

        If the metric has a `second_video`, that video's frame follows as a second argument.
        """

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        frames = [view if isinstance(view, tuple) else (view,) for (view,) in batch]
        # The metric gets copies, which it may change.
        return {self.name: np.array([float(self.value(*map(np.copy, arguments))) for arguments in frames])}
