"""A few small frames of each video, stored so that a report needs no video."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from framegauge.engine.metric import Batch, Metric, Plan
from framegauge.errors import VideoError
from framegauge.quality.common.curves import spread
from framegauge.video.scan import VideoInfo
from framegauge.video.sources import Source
from framegauge.video.views import Thumbnail, to_jpeg

_FRAMES = 6
_MARKED_VIEW = Thumbnail(320)


def strip_indices(frames: int) -> list[int]:
    return spread(frames, _FRAMES)


def frames_at(video: Source, times: Mapping[str, float]) -> dict[str, bytes]:
    """A JPEG of the frame nearest to each time. A video that has gone or changed since it was measured gives none."""
    found: dict[str, bytes] = {}
    try:
        with closing(video.frames()) as frames:
            for frame in frames:
                for name, time in times.items():
                    if name not in found and frame.seconds >= time - 0.5 / video.info.fps:
                        found[name] = to_jpeg(frame.view(_MARKED_VIEW), quality=80)
                if len(found) == len(times):
                    break
        video.require_unchanged()
    except VideoError:
        return {}
    return found


class Filmstrip(Metric):
    name = "filmstrip"

    @property
    def view(self) -> Thumbnail:
        return Thumbnail(160)

    def plan(self, video: VideoInfo) -> Plan:
        return [tuple(strip_indices(video.frames))]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        [frames] = batch
        return {"jpeg": np.frombuffer(to_jpeg(np.hstack(frames), quality=80), np.uint8)[None]}
