"""Detecting defects that the scores miss: seams, colour drift, and frozen, repeated or looping frames."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import cv2
import numpy as np

from framegauge.engine.metric import Batch, Columns, Record
from framegauge.quality.common.curves import Curve, start_and_end_windows
from framegauge.quality.diagnostics import colour, repetition, seams
from framegauge.quality.metric import QualityMetric, Score, Summary
from framegauge.video.views import Mapped, Pixels, Thumbnail

COLOURS = ("brightness", "saturation")
CURVES = (*COLOURS, "colour_shift")
DISPLAYED_DIAGNOSTICS = {
    score.name: score
    for score in (
        Score(
            "seams",
            "The size of the periodic discontinuity, as a multiple of the usual one between frames",
            "lower",
        ),
        Score("colour_shift", "How far the mean colour moves from start to end, in CIELAB", "lower"),
        *(Score(f"{name}_drift", f"The mean {name} at the end minus that at the start", None) for name in COLOURS),
    )
}
"""These diagnostics are shown beside the scores of every suite."""
DIAGNOSTICS = (*COLOURS, *DISPLAYED_DIAGNOSTICS)
_THUMBNAIL_SIZE = (24, 24)


@dataclass(frozen=True)
class Flag:
    """A defect that was found in one video.

    Args:
        kind: One of "frozen", "repeated", "looping", "seams" and "colour_shift".
        start: The time at which it starts, in seconds.
        end: The time at which it ends, in seconds.
        message: A description for the user.
        share: For repeated frames, the fraction of the frames in that stretch that are repeats.
        period: For a loop or seams, the period in frames.
    """

    kind: str
    start: float
    end: float
    message: str
    share: float | None = None
    period: int | None = None


class Diagnostics(QualityMetric):
    """The metric that measures each frame's brightness and saturation, and looks for defects in the thumbnails."""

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
        thumbnails = columns.pop("miniature")
        discontinuities, cuts = seams.steps(thumbnails)
        colour_shifts, is_a_cast = colour.shift(thumbnails, cuts)
        return columns | {
            "seams": np.array(astuple(seams.find(discontinuities, cuts))),
            "colour": colour_shifts.astype(np.float32),
            "cast": np.array(is_a_cast),
            "still": np.array(repetition.still(thumbnails), int),
            "loop": np.array(repetition.loop(thumbnails) or (), int),
            "repeat": repetition.repeats(thumbnails),
        }

    def summarise(self, record: Record) -> dict[str, Summary]:
        summaries = {name: Summary.over_time(record, record.columns[name]) for name in COLOURS}
        # A single frame cannot change, so it would get the best value of every measure of change.
        if record.frames < 2:
            return {name: Summary(summary.value, curve=summary.curve) for name, summary in summaries.items()}
        colour_shifts = record.columns["colour"].astype(float)
        final_shift = float(np.hypot(*colour_shifts[start_and_end_windows(len(colour_shifts))[1]].mean(0)))
        return summaries | {
            "colour_shift": Summary(final_shift, curve=Curve(record.seconds, np.hypot(*colour_shifts.T))),
            "seams": Summary(float(record.columns["seams"][0])),
        }


def diagnostics(summaries: Mapping[str, Summary]) -> dict[str, float]:
    """Return one video's diagnostic values by their names in `DIAGNOSTICS`, leaving out any that it lacks."""
    values = {name: summary.value for name, summary in summaries.items()}
    values |= {f"{name}_drift": summaries[name].signed_drift for name in COLOURS}
    return {name: value for name, value in values.items() if value is not None}


def _read_frame(rgb: Pixels) -> dict[str, Any]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return {
        "brightness": np.float32(cv2.mean(grey)[0] / 255),
        "saturation": np.float32(cv2.mean(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))[1] / 255),
        "miniature": cv2.resize(rgb, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel(),
    }


def flags(record: Record) -> list[Flag]:
    """Return the defects of one video, from the record that `Diagnostics` stored for it."""

    def span(first: int, last: int) -> tuple[float, float, str]:
        start, end = float(record.seconds[first]), float(record.seconds[last])
        return start, end, f"from {start:.1f} to {end:.1f} s"

    defects = []
    repeats = record.columns["repeat"].copy()
    for first, last in record.columns["still"].tolist():
        if repetition.is_frozen(record.seconds, first, last):
            start, end, when = span(first, last)
            defects.append(Flag("frozen", start, end, f"frozen {when}, which flatters smoothness and drift"))
            repeats[first : last + 1] = False
    if stretch := repetition.repeated_stretch(repeats):
        first, last = stretch
        start, end, when = span(first, last)
        share = float(repeats[first : last + 1].mean())
        message = f"{share:.0%} repeated frames {when}, which flatters smoothness"
        defects.append(Flag("repeated", start, end, message, share=share))
    if loop := record.columns["loop"].tolist():
        first, last, period = loop
        start, end, when = span(first, last)
        message = f"looping with period {period} frames {when}, which flatters drift"
        defects.append(Flag("looping", start, end, message, period=period))
    strength, period, first, last = record.columns["seams"].tolist()
    # A loop jumps back to its start, so seams at a multiple of its period are not reported.
    if period and not (loop and period % loop[2] == 0):
        start, end, when = span(int(first), int(last))
        message = f"seams every {period:.0f} frames {when}, with {strength:.1f} times the usual discontinuity"
        defects.append(Flag("seams", start, end, message, period=int(period)))
    if record.columns["cast"]:
        distances = np.hypot(*record.columns["colour"].T)
        closing = distances[start_and_end_windows(len(distances))[1]].mean()
        start, end, when = span(int(np.flatnonzero(distances <= closing / 4).max(initial=0)), record.frames - 1)
        defects.append(Flag("colour_shift", start, end, f"colour shifts {when}, by {closing:.0f} in CIELAB"))
    return defects
