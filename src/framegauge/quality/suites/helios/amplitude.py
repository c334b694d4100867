"""Motion amplitude: the size of the mean signed Farnebäck flow."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from framegauge.engine.metric import Batch, Plan, Record
from framegauge.models.runtime import cores
from framegauge.quality.curves import Curve
from framegauge.quality.metric import QualityMetric, Setup, Summary
from framegauge.video.views import WorkingYuv

if TYPE_CHECKING:
    from framegauge.models.ops.flow import OpticalFlow


@dataclass(eq=False)
class FlowMetric(QualityMetric):
    setup: Setup

    @property
    def settings(self) -> dict[str, Any]:
        return {"size": str(self.setup.size)}

    @property
    def view(self) -> WorkingYuv:
        return WorkingYuv(self.setup.size)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=max(8, 2 * cores()), gpu=64)

    @cached_property
    def network(self) -> "OpticalFlow":
        from framegauge.models.ops.flow import OpticalFlow

        return OpticalFlow(self.setup.runtime.device)


class MotionAmplitude(FlowMetric):
    name = "motion_amplitude"

    def plan(self, frames: int) -> Plan:
        return list(pairwise(range(frames)))

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        # The reference first shrinks each field by area, which leaves its mean as it is.
        signed, length = self.network.means(batch)
        return {"signed": signed, "length": length}

    def summarise(self, record: Record) -> dict[str, Summary]:
        if not record.columns:
            return {self.name: Summary()}
        signed, length = (record.columns[name].astype(float) for name in ("signed", "length"))
        # Opposite motions cancel in the signed mean, so the curve is that of the flow's length.
        curve = Curve(record.seconds[1:], length)
        return {
            self.name: Summary(abs(float(signed.mean())), curve=curve, extra={"mean_flow_length": float(length.mean())})
        }
