"""What a suite makes of one model's videos: the prompt of each, and which scores see which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from framegauge.errors import Failure
from framegauge.quality.inputs.matching import Matches
from framegauge.quality.metric import Summary
from framegauge.quality.results import ModelResult


@dataclass(frozen=True)
class Subset:
    """The videos that one score sees, out of the number that its protocol `expected`."""

    videos: Collection[str]
    expected: int | None = None
    texts: Mapping[str, str] = field(default_factory=dict)
    """By video, what the score's metric gets in place of the prompt."""


@dataclass(frozen=True)
class VideoSelection:
    """By default every score sees every video."""

    matches: Matches
    subsets: Mapping[str, Subset] = field(default_factory=dict)
    """By score."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """How the videos were chosen. These are recorded with each of the suite's scores."""
    remarks: Sequence[str] = ()
    """For the start of a run."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `Setup` that the suite has decided for these videos, where the user left them open."""

    def applies_to(self, score: str, video: str) -> bool:
        return score not in self.subsets or video in self.subsets[score].videos

    def counted(self, score: str, summaries: Mapping[str, Summary | Failure]) -> Subset | None:
        """The score's share, once the videos that it sees have been measured."""
        return self.subsets.get(score)

    def export(self, model: ModelResult) -> dict[str, bytes]:
        """More files for the model's folder, by their paths in it."""
        return {}
