"""Trouble that the scores miss: seams, colour drift, and frozen, repeated or looping frames."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import cv2
import numpy as np

from framegauge.engine.metric import Batch, Columns, Record
from framegauge.quality.common.curves import Curve, windows
from framegauge.quality.diagnostics import colour, repetition, seams
from framegauge.quality.metric import QualityMetric, Score, Summary
from framegauge.video.views import Mapped, Pixels, Thumbnail

COLOURS = ("brightness", "saturation")
CURVES = (*COLOURS, "colour_shift")
HEADLINE = {
    score.name: score
    for score in (
        Score("seams", "How much harder the picture jolts at a fixed period than between; 1 is no harder", "lower"),
        Score("colour_shift", "How far the mean colour moves from start to end, in CIELAB", "lower"),
        *(Score(f"{name}_drift", f"The mean {name} at the end, less that at the start", None) for name in COLOURS),
    )
}
"""The diagnostics that stand beside every suite's scores."""
DIAGNOSTICS = (*COLOURS, *HEADLINE)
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


class Diagnostics(QualityMetric):
    name = "signs"  # The name is part of the key that its values are stored under.
    revision = 2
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
        jolts, cuts = seams.steps(miniatures)
        moved, is_a_cast = colour.shift(miniatures, cuts)
        return columns | {
            "seams": np.array(astuple(seams.find(jolts, cuts))),
            "colour": moved.astype(np.float32),
            "cast": np.array(is_a_cast),
            "still": np.array(repetition.still(miniatures), int),
            "loop": np.array(repetition.loop(miniatures) or (), int),
            "repeat": repetition.repeats(miniatures),
        }

    def summarise(self, record: Record) -> dict[str, Summary]:
        found = {name: Summary.over_time(record, record.columns[name]) for name in COLOURS}
        if record.frames < 2:  # it would have the best of every change
            return {name: Summary(one.value, curve=one.curve) for name, one in found.items()}
        moved = record.columns["colour"].astype(float)
        at_the_end = float(np.hypot(*moved[windows(len(moved))[1]].mean(0)))
        return found | {
            "colour_shift": Summary(at_the_end, curve=Curve(record.seconds, np.hypot(*moved.T))),
            "seams": Summary(float(record.columns["seams"][0])),
        }


def diagnostics(summaries: Mapping[str, Summary]) -> dict[str, float]:
    """By the names in `DIAGNOSTICS`."""
    found = {name: summary.value for name, summary in summaries.items()}
    found |= {f"{name}_drift": summaries[name].signed_drift for name in COLOURS}
    return {name: value for name, value in found.items() if value is not None}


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
    strength, period, first, last = record.columns["seams"].tolist()
    if period and not (loop and period % loop[2] == 0):  # a loop jumps back to its start
        start, end, when = span(int(first), int(last))
        message = f"seams every {period:.0f} frames {when}, with {strength:.1f} times the usual jolt"
        found.append(Flag("seams", start, end, message, period=int(period)))
    if record.columns["cast"]:
        distances = np.hypot(*record.columns["colour"].T)
        closing = distances[windows(len(distances))[1]].mean()
        start, end, when = span(int(np.flatnonzero(distances <= closing / 4).max(initial=0)), record.frames - 1)
        found.append(Flag("colour_shift", start, end, f"colour shifts {when}, by {closing:.0f} in CIELAB"))
    return found
