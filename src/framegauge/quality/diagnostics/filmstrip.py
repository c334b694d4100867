"""A few small frames side by side, stored so that a report needs no video."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from framegauge.engine.metric import Batch, Metric, Plan
from framegauge.quality.curves import spread
from framegauge.video.scan import VideoInfo
from framegauge.video.views import Thumbnail, to_jpeg

_FRAMES = 6


class Filmstrip(Metric):
    name = "filmstrip"

    @property
    def view(self) -> Thumbnail:
        return Thumbnail(160)

    def plan(self, video: VideoInfo) -> Plan:
        return [tuple(spread(video.frames, _FRAMES))]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        [frames] = batch
        return {"jpeg": np.frombuffer(to_jpeg(np.hstack(frames), quality=80), np.uint8)[None]}
