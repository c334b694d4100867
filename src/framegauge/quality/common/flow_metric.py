"""The base class of the metrics that use Farnebäck optical flow, in any suite."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from framegauge.models.hardware import cores
from framegauge.quality.metric import QualityMetric
from framegauge.video.views import WorkingYuv

if TYPE_CHECKING:
    from framegauge.models.ops.flow import OpticalFlow


class FlowMetric(QualityMetric):
    """A metric that computes Farnebäck optical flow on frames at the working size."""

    network: "OpticalFlow"

    @property
    def settings(self) -> dict[str, Any]:
        return {"size": str(self.setup.size)}

    @property
    def view(self) -> WorkingYuv:
        return WorkingYuv(self.setup.size)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=max(8, 2 * cores()), gpu=64)

    def max_batch_size(self, views: Sequence[Any]) -> int:
        return self.network.max_batch_size(views)

    def load(self) -> "OpticalFlow":
        from framegauge.models.ops.flow import OpticalFlow

        return OpticalFlow(self.setup.runtime.device)
