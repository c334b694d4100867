"""What the dimensions' metrics share. All start from RGB at the video's own size."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from framegauge import limits
from framegauge.engine.metric import Plan, Record
from framegauge.errors import VideoError
from framegauge.quality.common.curves import Curve
from framegauge.quality.metric import QualityMetric, Score, Summary
from framegauge.video.scan import VideoInfo

if TYPE_CHECKING:
    from framegauge.models.device import Device

Network = TypeVar("Network")

# The transformers' work grows with the square of this.
_LONGEST_SHAPE = 10
_loaded: WeakValueDictionary[object, Any] = WeakValueDictionary()


def dimension(name: str, meaning: str, **more: Any) -> Score:
    return Score(name, meaning, has_drift=False, **more)


class Dimension(QualityMetric):
    can_be_reduced: ClassVar[bool] = True
    """Whether its scores hold in 16 bits."""

    @property
    def precision(self) -> str:
        asked = self.setup.runtime.precision
        return asked if self.can_be_reduced or not asked.endswith("16") else "float32"

    @property
    def device(self) -> "Device":
        return replace(self.setup.runtime.device, precision=self.precision)

    @property
    def settings(self) -> dict[str, Any]:
        # A lower precision that was asked for marks every score, so that one run's scores can be totalled.
        return {"precision": self.setup.runtime.precision}

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=4, gpu=64)

    def max_batch_size(self, views: Sequence[Any]) -> int | None:
        count: int = self.network.max_batch_size(views[0])
        return count

    def shared(self, make: Callable[..., Network]) -> Network:
        """The network of its first weights file, loaded once for all the metrics that use it."""
        key = make, self.weights[0].sha256, self.device
        network: Network = _loaded.get(key) or make(self.weights[0].path, self.device)
        _loaded[key] = network
        return network

    def plan(self, video: VideoInfo) -> Plan:
        require_shape(video)
        return super().plan(video)


def require_shape(video: VideoInfo) -> None:
    if max(video.width, video.height) > _LONGEST_SHAPE * min(video.width, video.height):
        raise VideoError(f"at {video.width}x{video.height}, one side is over {_LONGEST_SHAPE} times the other")


def require_size(video: VideoInfo, network: str, shortest: int) -> None:
    if min(video.width, video.height) < shortest:
        raise VideoError(f"{video.width}x{video.height} is too small for {network}, which needs sides of {shortest}")
    if video.width * video.height > limits.WORKING_PIXELS:
        raise VideoError(f"{video.width}x{video.height} is past {network}'s limit of {limits.WORKING_PIXELS:,} pixels")


def mean_to_the_end(record: Record, values: NDArray[Any], **more: Any) -> Summary:
    """From a value for each of the video's last frames."""
    return Summary(float(values.mean(dtype=float)), curve=Curve(record.seconds[-len(values) :], values), **more)
