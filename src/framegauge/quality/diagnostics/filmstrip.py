"""A few small frames of each video, which are stored so that a report can be made without the videos."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from framegauge.engine.metric import Batch, Metric, Plan
from framegauge.errors import VideoError
from framegauge.quality.common.curves import evenly_spaced
from framegauge.video.scan import VideoInfo
from framegauge.video.sources import Source
from framegauge.video.views import Thumbnail, to_jpeg

_FRAMES = 6
_MARKED_VIEW = Thumbnail(320)


def strip_indices(frames: int) -> list[int]:
    """Return the indices of the frames in the filmstrip of a video of this length."""
    return evenly_spaced(frames, _FRAMES)


def frames_at(video: Source, times: Mapping[str, float]) -> dict[str, bytes]:
    """Return a JPEG of the frame nearest to each time, under the same key as the time.

    The result is empty if the video has been removed or changed since it was measured.
    """
    jpegs: dict[str, bytes] = {}
    try:
        with closing(video.frames()) as frames:
            for frame in frames:
                for name, time in times.items():
                    if name not in jpegs and frame.seconds >= time - 0.5 / video.info.fps:
                        jpegs[name] = to_jpeg(frame.view(_MARKED_VIEW), quality=80)
                if len(jpegs) == len(times):
                    break
        video.require_unchanged()
    except VideoError:
        return {}
    return jpegs


class Filmstrip(Metric):
    """A metric that gives no score, and stores a few evenly spaced frames side by side in one JPEG."""

    name = "filmstrip"

    @property
    def view(self) -> Thumbnail:
        return Thumbnail(160)

    def plan(self, video: VideoInfo) -> Plan:
        return [tuple(strip_indices(video.frames))]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        [frames] = batch
        return {"jpeg": np.frombuffer(to_jpeg(np.hstack(frames), quality=80), np.uint8)[None]}
