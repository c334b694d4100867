"""Aesthetic: LAION's predictor on CLIP ViT-L/14, for every frame."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from framegauge.engine.metric import Batch, Plan, Record
from framegauge.quality.metric import CheckpointMetric, Summary, over_time
from framegauge.video.views import WorkingYuv

if TYPE_CHECKING:
    from framegauge.models.networks.clip import AestheticPredictor


class Aesthetic(CheckpointMetric):
    name = "aesthetic"

    @property
    def view(self) -> WorkingYuv:
        return WorkingYuv(self.setup.size)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=2, gpu=128)

    @cached_property
    def network(self) -> "AestheticPredictor":
        from framegauge.models.networks.clip import AestheticPredictor

        clip, head = self.weights
        return AestheticPredictor(clip.path, head.path, self.setup.runtime.device)

    def plan(self, frames: int) -> Plan:
        return [(index,) for index in range(frames)]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"rating": self.network([frame for (frame,) in batch])}

    def summarise(self, record: Record) -> dict[str, Summary]:
        return {self.name: over_time(record, range(record.frames), record.columns["rating"] / 10)}
