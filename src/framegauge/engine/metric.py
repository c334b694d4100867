"""What the engine asks of a metric, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

from numpy.typing import NDArray

from framegauge import files
from framegauge.errors import Failure
from framegauge.models.runtime import Lazy
from framegauge.models.weights import Weights
from framegauge.video.frame import View
from framegauge.video.scan import VideoInfo
from framegauge.video.sources import Source

Prompt = str | tuple[str, ...]
"""A video's prompt, or several in order, each for an equal share of it."""
Plan = list[tuple[int, ...]]
Batch = Sequence[Sequence[Any]]
Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Record:
    """One metric's values for one video."""

    seconds: NDArray[Any]
    """The time of every frame that the plan was made for."""
    columns: Columns
    """One row for each tuple of the plan, unless the metric stopped early, or its `finish` says otherwise."""
    warnings: tuple[str, ...] = ()
    plan: Plan = field(default_factory=list)

    @property
    def frames(self) -> int:
        return len(self.seconds)


class Metric(Lazy, ABC):
    """A function of tuples of frames. It keeps no state for a video, and loads its networks on first use."""

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    """Raise it when a change to the code changes the values, so that stored ones are measured again."""
    may_stop_early: ClassVar[bool] = False
    custom_modules: ClassVar[Sequence[ModuleType]] = ()
    """A user's code behind it, which Ray's workers cannot import, and are sent."""

    def prompt_for(self, prompt: Prompt | None) -> Prompt | None:
        """What it uses of a video's prompt. Its values are stored under that."""
        return None

    @property
    def weights(self) -> Sequence[Weights]:
        return ()

    @property
    def settings(self) -> dict[str, Any]:
        """Everything besides the weights that changes the values, and nothing that does not."""
        return {}

    @property
    def signature(self) -> dict[str, Any]:
        hashes = [weights.sha256 for weights in self.weights]
        return {"metric": self.name, "revision": self.revision, "weights": hashes, **self.settings}

    @property
    def reuses_stored_values(self) -> bool:
        """Whether its signature tells all that its values depend on. If not, every run measures them again."""
        return True

    def start_run(self) -> None:
        """Look up whatever the signature depends on and may have changed since the last run."""

    @property
    @abstractmethod
    def view(self) -> View: ...

    @property
    def batch_size(self) -> int:
        return 1

    def max_batch_size(self, views: Sequence[Any]) -> int | None:
        """How many tuples like this one the device's memory holds, if that is known."""
        return None

    @cached_property
    def reduced_batch_sizes(self) -> dict[int, int]:
        """By the size of its views, the batch that worked after one ran out of memory. It outlives a run."""
        return {}

    def load(self) -> Any:
        """Make `network`. It is called before the first video, so that a bad checkpoint stops the run at once."""
        return None

    @cached_property
    def network(self) -> Any:
        return self.load()

    @abstractmethod
    def plan(self, video: VideoInfo) -> Plan:
        """The tuples of frames to measure, by index."""

    @abstractmethod
    def measure(self, batch: Batch) -> Mapping[str, Any]:
        """Named arrays with a row for each tuple of views. Tensors may stay on their device."""

    def should_stop(self, columns: Columns, planned: int) -> bool:
        """Whether the rest of a video's `planned` tuples can no longer change its result, and are left out.

        It is asked only if `may_stop_early`, since it waits for the device. The rows so far, if there are any, come
        in the order of their tuples' last frames.
        """
        return False

    def finish(self, columns: Columns, prompt: Any) -> Columns:
        """Reduce a video's measurements to what is stored. The prompt is that of `prompt_for`."""
        return columns


@dataclass(frozen=True)
class Job:
    """A video, and the names of the metrics to take of its first `max_frames` frames."""

    video: Source
    prompt: Prompt | None
    metrics: tuple[str, ...]
    max_frames: int | None = None
    texts: Mapping[str, str] = field(default_factory=dict, hash=False)
    """By a metric's name, what it gets in place of the prompt."""

    def prompt_for(self, metric: Metric) -> Prompt | None:
        return metric.prompt_for(self.texts.get(metric.name, self.prompt))

    @property
    def frames(self) -> int:
        return min(self.video.info.frames, self.max_frames or self.video.info.frames)

    def plan(self, metric: Metric, frames: int) -> Plan:
        """For this many frames, which in a rare file is not the number that it lists."""
        plan = [tuple(indices) for indices in metric.plan(replace(self.video.info, frames=frames)) or ()]
        for indices in plan:
            if not indices or min(indices) < 0 or max(indices) >= frames:
                raise IndexError(f"its plan asks for the frames {indices}, and the video has 0 to {frames - 1}")
        return plan

    def key(self, metric: Metric, signature: Mapping[str, Any] | None = None) -> str:
        """Return the key of this video's record in the store, by the metric's signature unless another is given."""
        cut = self.max_frames if self.frames < self.video.info.frames else None
        return files.digest(
            [self.video.sha256, self.prompt_for(metric), cut, signature or metric.signature, *self.video.info.reading]
        )


Outcomes = dict[str, Record | Failure]
"""By metric name."""
