"""Cheap signs of trouble that the scores miss: colour drift, and frozen, repeated or looping frames."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from framegauge.engine.metric import Batch, Columns, Plan, Record
from framegauge.quality.diagnostics import repetition
from framegauge.quality.metric import QualityMetric, Summary, over_time
from framegauge.video.views import Mapped, Pixels, Thumbnail

COLOURS = ("brightness", "saturation")
_MINIATURE_SIZE = (24, 24)


class Signs(QualityMetric):
    name = "signs"

    @property
    def view(self) -> Mapped:
        return Mapped(Thumbnail(160), _read_frame)

    @property
    def batch_size(self) -> int:
        return 256

    def plan(self, frames: int) -> Plan:
        return [(index,) for index in range(frames)]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {name: np.array([frame[name] for (frame,) in batch]) for name in (*COLOURS, "miniature")}

    def finish(self, columns: Columns, prompt: str | None) -> Columns:
        miniatures = columns.pop("miniature")
        stretches = {
            "still": np.array(repetition.still(miniatures), int),
            "loop": np.array(repetition.loop(miniatures) or (), int),
        }
        return columns | stretches | {"repeat": repetition.repeats(miniatures)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        return {name: over_time(record, range(record.frames), record.columns[name]) for name in COLOURS}


def _read_frame(rgb: Pixels) -> dict[str, Any]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return {
        "brightness": np.float32(cv2.mean(grey)[0] / 255),
        "saturation": np.float32(cv2.mean(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))[1] / 255),
        "miniature": cv2.resize(rgb, _MINIATURE_SIZE, interpolation=cv2.INTER_AREA).ravel(),
    }


def flags(record: Record) -> list[dict[str, Any]]:
    """Each finding, with its `kind`, its `start` and `end` in seconds, and a `message`."""

    def flag(kind: str, first: int, last: int, message: str, **more: float) -> dict[str, Any]:
        start, end = float(record.seconds[first]), float(record.seconds[last])
        return {
            "kind": kind,
            "start": start,
            "end": end,
            "message": message.format(f"from {start:.1f} to {end:.1f} s"),
            **more,
        }

    found = []
    repeats = record.columns["repeat"].copy()
    for first, last in record.columns["still"].tolist():
        if repetition.is_frozen(record.seconds, first, last):
            found.append(flag("frozen", first, last, "frozen {}, which flatters smoothness and drift"))
            repeats[first : last + 1] = False
    if stretch := repetition.repeated_stretch(repeats):
        first, last = stretch
        share = float(repeats[first : last + 1].mean())
        found.append(
            flag("repeated", first, last, f"{share:.0%} repeated frames {{}}, which flatters smoothness", share=share)
        )
    if loop := record.columns["loop"].tolist():
        first, last, period = loop
        found.append(
            flag(
                "looping", first, last, f"looping with period {period} frames {{}}, which flatters drift", period=period
            )
        )
    return found
