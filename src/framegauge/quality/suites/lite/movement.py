"""The lite suite's motion magnitude and flow smoothness, from Farnebäck flow around sampled frames."""

from collections.abc import Mapping
from typing import Any

from framegauge.engine.metric import Batch, Plan, Record
from framegauge.quality.metric import Summary, over_time
from framegauge.quality.suites.helios import frames as sampling
from framegauge.quality.suites.helios.amplitude import FlowMetric

# In pixels a frame. It keeps the flow of compression noise in a still scene from counting as jerky motion.
_STILL = 0.25


class Movement(FlowMetric):
    name = "movement"

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"samples": self.setup.samples}

    def plan(self, frames: int) -> Plan:
        return [(index, index + 1, index + 2) for index in sampling.spread(frames - 2, self.setup.samples)]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        speed, change = self.network.steadiness(batch)
        return {"speed": speed, "change": change}

    def summarise(self, record: Record) -> dict[str, Summary]:
        if not record.columns:
            return {"motion_magnitude": Summary(), "flow_smoothness": Summary()}
        middles = [middle for _, middle, _ in self.plan(record.frames)]
        speed, change = record.columns["speed"], record.columns["change"]
        return {
            "motion_magnitude": over_time(record, middles, speed),
            "flow_smoothness": over_time(record, middles, 1 - change / (2 * (speed + _STILL))),
        }
