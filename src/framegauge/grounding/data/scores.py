"""The scores of one predictions file, as its metrics file holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

KINDS = {"per_threshold": "actions", "retrieval": "retrieval", "detection": "detection"}
"""The kinds of run, by the key of the main part of their metrics file."""


@dataclass(frozen=True)
class Scores:
    """The scores of one predictions file.

    Args:
        data: The whole metrics file, whose keys are listed in docs/files.md.
        videos: The truth and the prediction of each video or sentence, and how they match.
    """

    data: dict[str, Any] = field(repr=False)
    videos: dict[str, Any] = field(repr=False)

    @property
    def kind(self) -> str:
        """Either "actions", "retrieval" or "detection"."""
        return KINDS[main_key(self.data) or "per_threshold"]

    @property
    def by_threshold(self) -> dict[str, Any]:
        """The table of actions at each threshold, in which a video with no answer counts as missed."""
        return self.data.get("missing_as_misses", self.data["per_threshold"]) if self.kind == "actions" else {}

    @property
    def macro_f1(self) -> dict[float, float]:
        """Macro-F1 by tIoU threshold, over all annotated videos. Only actions have it."""
        return {threshold_of(name): entry["Macro_F1"] for name, entry in self.by_threshold.items()}

    @property
    def baseline_macro_f1(self) -> dict[float, float]:
        """The Macro-F1 of equal parts with every label, on the same videos."""
        baseline = self.data.get("baseline", {}) if self.kind == "actions" else {}
        return {threshold_of(name): entry["Macro_F1"] for name, entry in baseline.items()}

    @property
    def notes(self) -> list[str]:
        """What a reader of these numbers must be told."""
        return list(self.data.get("notes", ()))

    @property
    def annotated(self) -> int:
        """The number of videos or sentences that the scores are of."""
        return self.data["coverage"]["annotated"] if "coverage" in self.data else self.data["summary"]["num_videos"]

    @property
    def missing(self) -> list[str]:
        """The videos or sentences that got no answer. A detector may rightly have none for a video."""
        return [] if self.kind == "detection" else self.data.get("coverage", {}).get("missing", [])

    @property
    def coverage(self) -> str:
        """How many of those were answered, as in "9 of 10". The reference's files tell only the first number."""
        answered = self.annotated - len(self.missing)
        return f"{answered} of {self.annotated}" if "coverage" in self.data else str(answered)

    @property
    def true_counts(self) -> dict[str, int | None]:
        """The number of annotated actions of each label."""
        return {
            label: row.get("GT") for entry in self.by_threshold.values() for label, row in entry["per_class"].items()
        }

    @cached_property
    def truths(self) -> dict[str, Any]:
        """Each item's true segments, in a form in which two runs' can be compared."""
        truths = {name: video["truth"] for name, video in self.videos.items()}
        return {name: {key: sorted(spans) for key, spans in truth.items() if spans} for name, truth in truths.items()}


def main_key(data: Mapping[str, Any]) -> str | None:
    """Return the key of the main part of a metrics file."""
    return next((key for key in KINDS if key in data), None)


def threshold_of(name: str) -> float:
    """Return the number in a name such as tIoU@0.5."""
    return float(name.removeprefix("tIoU@"))


def videos_path(metrics: Path) -> Path:
    """Return the path of the file beside a metrics file that holds each video's results."""
    return metrics.with_name(f"{metrics.stem}.videos.json")
