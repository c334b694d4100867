"""The lite suite's identity: whether what a frame shows was there before, by DINOv2's patches."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from framegauge.engine.metric import Batch, Columns, Plan, Record
from framegauge.quality.common.curves import Curve, spread, windows
from framegauge.quality.metric import QualityMetric, Score, Setup, Summary
from framegauge.quality.suites.lite.options import LiteOptions
from framegauge.video.scan import VideoInfo
from framegauge.video.views import Mapped, Pixels, SourceRgb

if TYPE_CHECKING:
    from framegauge.models.networks.dinov2 import Dinov2

_PATCH, _PATCHES = 14, 144
# Every pair of frames is compared.
_MOST_SAMPLES = 32


def _fitted(rgb: Pixels) -> Pixels:
    """The whole frame in about `_PATCHES` patches."""
    height, width = rgb.shape[:2]
    columns = min(max(1, round((_PATCHES * width / height) ** 0.5)), _PATCHES)
    return cv2.resize(rgb, (_PATCH * columns, _PATCH * round(_PATCHES / columns)), interpolation=cv2.INTER_AREA)


class Identity(QualityMetric):
    name = "identity"
    scores = (
        Score(name, "How like the opening frames the most changed quarter of each later frame is, up to 1"),
        Score(
            "far_identity",
            "The same likeness between frames that are half the video or more apart",
            has_drift=False,
            curve_title="likeness by distance in time",
        ),
    )
    is_optional = True
    network: "Dinov2"

    @classmethod
    def hub_models(cls, setup: Setup) -> Sequence[str]:
        return [str(setup.options_of(LiteOptions).identity_model)]

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self.setup.runtime.precision, "samples": self.setup.samples}

    @property
    def view(self) -> Mapped:
        return Mapped(SourceRgb(), _fitted)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=8, gpu=_MOST_SAMPLES)

    def load(self) -> "Dinov2":
        from framegauge.models.networks.dinov2 import Dinov2

        return Dinov2(self.weights[0], self.setup.runtime.device.exact())

    def plan(self, video: VideoInfo) -> Plan:
        chosen = spread(video.frames, min(self.setup.samples, _MOST_SAMPLES))
        return [(index,) for index in chosen] if len(chosen) > 1 else []

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"patches": self.network.patches([frame for (frame,) in batch])}

    def finish(self, columns: Columns, prompt: None) -> Columns:
        return {"likeness": self.network.likeness(columns["patches"])}

    def summarise(self, record: Record) -> dict[str, Summary]:
        likeness = record.columns["likeness"].astype(float)
        count, seconds = len(likeness), record.seconds[[index for (index,) in record.plan]]
        opening = windows(count)[0].stop
        to_opening = likeness[:opening, opening:].mean(0)
        by_step = [likeness.diagonal(step) for step in range(1, count)]
        distances = np.array([(seconds[step:] - seconds[:-step]).mean() for step in range(1, count)])
        far = np.concatenate(by_step[count // 2 - 1 :])
        return {
            "identity": Summary.over_time(replace(record, plan=record.plan[opening:]), to_opening),
            "far_identity": Summary(
                float(far.mean()), curve=Curve(distances, np.array([one.mean() for one in by_step]))
            ),
        }
