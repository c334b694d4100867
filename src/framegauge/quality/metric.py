"""What a quality metric adds to the engine's: turning a record into scores."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from framegauge.engine.metric import Metric, Record
from framegauge.models.runtime import Runtime
from framegauge.models.weights import Weights
from framegauge.quality.curves import Curve
from framegauge.quality.suites.helios import frames as sampling
from framegauge.uncertainty import Floats
from framegauge.video.views import WorkingSize


@dataclass(frozen=True)
class Setup:
    runtime: Runtime = field(default_factory=Runtime)
    size: WorkingSize = field(default_factory=WorkingSize)
    drift: bool = True
    samples: int = 20


@dataclass(frozen=True)
class Summary:
    """One score of one video. None means that the video is too short for it."""

    value: float | None = None
    start: float | None = None
    end: float | None = None
    curve: Curve | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    drift_extra: dict[str, Any] = field(default_factory=dict)

    @property
    def signed_drift(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start

    @property
    def drift(self) -> float | None:
        return None if self.signed_drift is None else abs(self.signed_drift)


class QualityMetric(Metric):
    @property
    def facts(self) -> dict[str, Any]:
        """More keys for its result files."""
        return {}

    @abstractmethod
    def summarise(self, record: Record) -> dict[str, Summary]: ...


class CheckpointMetric(QualityMetric):
    """A network from HeliosBench's weight files, at the working size."""

    def __init__(self, setup: Setup, *weights: Weights) -> None:
        self.setup, self._weights = setup, weights

    @property
    def weights(self) -> Sequence[Weights]:
        return self._weights

    @property
    def settings(self) -> dict[str, Any]:
        return {"size": str(self.setup.size), "precision": self.setup.runtime.precision}


def over_time(record: Record, indices: Sequence[int], values: Floats) -> Summary:
    """The mean of values taken at some frames, and of those in the first and last 15% of them."""
    at, values = np.asarray(indices), values.astype(float)
    start, end = sampling.windows(at[-1] - at[0] + 1)
    return Summary(
        float(values.mean()),
        float(values[at - at[0] < start.stop].mean()),
        float(values[at - at[0] >= end.start].mean()),
        Curve(record.seconds[at], values),
    )
