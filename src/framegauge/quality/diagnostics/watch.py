"""Trouble that the scores miss: colour drift, and frozen, repeated or looping frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from framegauge.engine.metric import Batch, Columns, Record
from framegauge.quality.diagnostics import repetition
from framegauge.quality.metric import QualityMetric, Score, Summary
from framegauge.video.views import Mapped, Pixels, Thumbnail

COLOURS = ("brightness", "saturation")
_RULES = 2
_MINIATURE_SIZE = (24, 24)


@dataclass(frozen=True)
class Flag:
    """A finding in one video, from `start` to `end` in seconds."""

    kind: str
    start: float
    end: float
    message: str
    share: float | None = None
    """Of the frames that are repeats."""
    period: int | None = None
    """In frames."""


class Watch(QualityMetric):
    name = "signs"  # part of the key that its values are stored under
    scores = tuple(Score(name, f"The mean {name}, from 0 to 1", better=None) for name in COLOURS)

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    @property
    def view(self) -> Mapped:
        return Mapped(Thumbnail(160), _read_frame)

    @property
    def batch_size(self) -> int:
        return 256

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {name: np.array([frame[name] for (frame,) in batch]) for name in (*COLOURS, "miniature")}

    def finish(self, columns: Columns, prompt: str | None) -> Columns:
        miniatures = columns.pop("miniature")
        return columns | {
            "still": np.array(repetition.still(miniatures), int),
            "loop": np.array(repetition.loop(miniatures) or (), int),
            "repeat": repetition.repeats(miniatures),
            "rules": np.array(_RULES),
        }

    def is_outdated(self, record: Record) -> bool:
        # The first rules took slow motion beside a jump for repeats, and were right about all else.
        return "rules" not in record.columns and any(flag.kind == "repeated" for flag in flags(record))

    def summarise(self, record: Record) -> dict[str, Summary]:
        return {name: Summary.over_time(record, record.columns[name]) for name in COLOURS}


def _read_frame(rgb: Pixels) -> dict[str, Any]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return {
        "brightness": np.float32(cv2.mean(grey)[0] / 255),
        "saturation": np.float32(cv2.mean(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))[1] / 255),
        "miniature": cv2.resize(rgb, _MINIATURE_SIZE, interpolation=cv2.INTER_AREA).ravel(),
    }


def flags(record: Record) -> list[Flag]:
    def span(first: int, last: int) -> tuple[float, float, str]:
        start, end = float(record.seconds[first]), float(record.seconds[last])
        return start, end, f"from {start:.1f} to {end:.1f} s"

    found = []
    repeats = record.columns["repeat"].copy()
    for first, last in record.columns["still"].tolist():
        if repetition.is_frozen(record.seconds, first, last):
            start, end, when = span(first, last)
            found.append(Flag("frozen", start, end, f"frozen {when}, which flatters smoothness and drift"))
            repeats[first : last + 1] = False
    if stretch := repetition.repeated_stretch(repeats):
        first, last = stretch
        start, end, when = span(first, last)
        share = float(repeats[first : last + 1].mean())
        message = f"{share:.0%} repeated frames {when}, which flatters smoothness"
        found.append(Flag("repeated", start, end, message, share=share))
    if loop := record.columns["loop"].tolist():
        first, last, period = loop
        start, end, when = span(first, last)
        message = f"looping with period {period} frames {when}, which flatters drift"
        found.append(Flag("looping", start, end, message, period=period))
    return found
