"""What a comparison of either job gives."""

from dataclasses import dataclass, field

import numpy as np

from framegauge.quality.provenance import Difference, brief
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


def settings(found: list[Difference]) -> dict[str, tuple[str, str]]:
    return {difference.title: (brief(difference.a), brief(difference.b)) for difference in found}


def largest(names: list[str], a: Floats, b: Floats) -> list[tuple[str, float, float]]:
    order = np.argsort(-np.abs(b - a), kind="stable")[:_SHOWN_VIDEOS]
    return [(names[row], float(a[row]), float(b[row])) for row in order if a[row] != b[row]]
