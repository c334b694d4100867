"""What a comparison of either job gives."""

from dataclasses import dataclass, field, replace

import numpy as np

from framegauge.results.provenance import Difference, brief
from framegauge.results.table import Better
from framegauge.results.verdicts import Verdict, judge
from framegauge.uncertainty import Floats, Paired

_SHOWN_VIDEOS = 3


@dataclass
class Comparison:
    """B minus A for each score, with all in which the two runs differ."""

    a: str
    b: str
    shared: int
    """How many prompts or videos were paired. Quality averages a model's videos of one prompt."""
    obstacles: list[str] = field(default_factory=list)
    """Why the runs are not comparable; empty if they are."""
    differences: dict[str, Paired] = field(default_factory=dict)
    """By score."""
    largest: dict[str, list[tuple[str, float, float]]] = field(default_factory=dict)
    """By score, the videos that differ most: each one's name, and its value in a and in b."""
    settings: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Every setting in which the runs differ."""
    notes: list[str] = field(default_factory=list)
    unit: str = "video"
    """What was paired: "prompt" or "video"."""
    better: dict[str, Better] = field(default_factory=dict)
    """By score, which way is."""
    not_comparable: set[str] = field(default_factory=set)
    """The scores that the obstacles bear on."""

    @property
    def reversed(self) -> "Comparison":
        """A minus B. Its notes stay as they are."""
        return replace(
            self,
            a=self.b,
            b=self.a,
            differences={name: found.reversed for name, found in self.differences.items()},
            largest={name: [(video, b, a) for video, a, b in found] for name, found in self.largest.items()},
            settings={name: (b, a) for name, (a, b) in self.settings.items()},
        )

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """By score, what can be said of b beside a, allowing for the number of scores."""
        tested = {name: found for name, found in self.differences.items() if name not in self.not_comparable}
        found = judge(tested, self.better, self.unit)
        return {name: found.get(name, Verdict("not comparable")) for name in self.differences}


def settings(found: list[Difference]) -> dict[str, tuple[str, str]]:
    return {difference.title: (brief(difference.a), brief(difference.b)) for difference in found}


def largest(names: list[str], a: Floats, b: Floats) -> list[tuple[str, float, float]]:
    order = np.argsort(-np.abs(b - a), kind="stable")[:_SHOWN_VIDEOS]
    return [(names[row], float(a[row]), float(b[row])) for row in order if a[row] != b[row]]
