"""Motion smoothness: how well AMT-S predicts every other frame from its neighbours."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from framegauge.engine.metric import Batch, Plan, Record
from framegauge.quality.curves import Curve
from framegauge.quality.metric import CheckpointMetric, Summary
from framegauge.quality.suites.helios import frames as sampling
from framegauge.video.views import WorkingRgb

if TYPE_CHECKING:
    from framegauge.models.networks.amt import Interpolator

_SHORTEST_WINDOW = 4


class MotionSmoothness(CheckpointMetric):
    name = "motion_smoothness"

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"drift": self.setup.drift}

    @property
    def view(self) -> WorkingRgb:
        return WorkingRgb(self.setup.size)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=1, gpu=16)

    @cached_property
    def network(self) -> "Interpolator":
        from framegauge.models.networks.amt import Interpolator

        [amt] = self.weights
        return Interpolator(amt.path, self.setup.runtime.device)

    def _spans(self, frames: int) -> list[Plan]:
        """The triples of the whole video, then of each window, whose pairing starts again at its first frame."""
        has_drift = self.setup.drift and frames >= _SHORTEST_WINDOW
        windows = sampling.windows(frames, _SHORTEST_WINDOW) if has_drift else ()
        return [sampling.triples(span) for span in (range(frames), *windows)]

    def plan(self, frames: int) -> Plan:
        return [triple for span in self._spans(frames) for triple in span]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"error": self.network.errors(batch)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        if not record.columns:
            return {self.name: Summary()}
        spans = self._spans(record.frames)
        scores = (255 - record.columns["error"].astype(float)) / 255
        whole, *windows = np.split(scores, np.cumsum([len(span) for span in spans[:-1]], dtype=int))
        start, end = [float(window.mean()) for window in windows] or (None, None)
        curve = Curve(record.seconds[[middle for _, middle, _ in spans[0]]], whole)
        return {self.name: Summary(float(whole.mean()), start, end, curve)}
