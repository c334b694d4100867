"""The part that metrics on a dual encoder share, in both jobs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from framegauge.engine.metric import Metric
from framegauge.models.runtime import Runtime
from framegauge.video.frame import View
from framegauge.video.views import Mapped, SourceRgb

if TYPE_CHECKING:
    from framegauge.models.networks.dual_encoder import DualEncoder


class EmbeddingMetric(Metric):
    """Embeds single frames, prepared by the model's own image processor on the decoding thread."""

    runtime: Runtime
    trust_remote_code: bool
    network: "DualEncoder"

    def max_batch_size(self, views: Sequence[Any]) -> int:
        return self.network.max_batch_size(views[0])

    def load(self) -> "DualEncoder":
        from framegauge.models.networks.dual_encoder import DualEncoder

        [encoder] = self.weights
        return DualEncoder(encoder, replace(self.runtime.device, precision=self._precision), self.trust_remote_code)

    @property
    def _precision(self) -> str:
        """In bfloat16, real SigLIP's scores move by three times what is allowed."""
        return "float32" if self.runtime.precision == "bfloat16" else self.runtime.precision

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self._precision}

    @property
    def view(self) -> View:
        return Mapped(SourceRgb(), self.network.preprocess)

    @property
    def batch_size(self) -> int:
        return self.runtime.batch(cpu=4, gpu=128)
