"""The part that metrics on a dual encoder share, in both jobs."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from framegauge.engine.metric import Metric
from framegauge.models.runtime import Runtime
from framegauge.models.weights import Weights
from framegauge.video.frame import View
from framegauge.video.views import Mapped, SourceRgb

if TYPE_CHECKING:
    from framegauge.models.networks.dual_encoder import DualEncoder


class EmbeddingMetric(Metric):
    """Embeds single frames, prepared by the model's own image processor on the decoding thread."""

    def __init__(self, encoder: Weights, runtime: Runtime, trust_remote_code: bool) -> None:
        self._weights, self.runtime, self._trust_remote_code = encoder, runtime, trust_remote_code

    @cached_property
    def network(self) -> "DualEncoder":
        from framegauge.models.networks.dual_encoder import DualEncoder

        return DualEncoder(self._weights, self.runtime.device, self._trust_remote_code)

    @property
    def weights(self) -> Sequence[Weights]:
        return [self._weights]

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self.runtime.precision}

    @property
    def view(self) -> View:
        return Mapped(SourceRgb(), self.network.preprocess)

    @property
    def batch_size(self) -> int:
        return self.runtime.batch(cpu=4, gpu=128)
