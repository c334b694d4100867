"""The cosine between every frame and each action's text: SAFR's input, and the similarity back end's."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from framegauge.engine import runner
from framegauge.engine.cluster import Cluster
from framegauge.engine.embedding import EmbeddingMetric
from framegauge.engine.metric import Batch, Job, Plan, Record
from framegauge.engine.store import Store
from framegauge.errors import Failure
from framegauge.grounding.settings import SAFR_ENCODER, Encoder
from framegauge.grounding.task import Task
from framegauge.models.runtime import Runtime
from framegauge.models.weights import Weights, hub_model
from framegauge.video.scan import VideoInfo
from framegauge.video.sources import VideoFile
from framegauge.video.views import Pixels


class Similarity(EmbeddingMetric):
    name = "similarity"

    def __init__(self, encoder: Encoder, task: Task) -> None:
        self.runtime = Runtime(encoder.device, encoder.precision, encoder.batch_size)
        self.trust_remote_code = encoder.trust_remote_code
        self._encoder = hub_model(str(encoder.name or SAFR_ENCODER))
        self._texts = [action.safr_text for action in task.actions]

    @property
    def weights(self) -> Sequence[Weights]:
        return [self._encoder]

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"texts": self._texts}

    @property
    def facts(self) -> dict[str, Any]:
        """For the files that describe a run."""
        [weights] = self.weights
        return {"encoder": weights.name, "encoder_sha256": weights.sha256, **super().settings}

    @cached_property
    def _embedded_texts(self) -> list[Pixels]:
        return [self.network.embed_text(text) for text in self._texts]

    def plan(self, video: VideoInfo) -> Plan:
        return [(index,) for index in range(video.frames)]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"cosine": self.network.cosines([image for (image,) in batch], self._embedded_texts)}

    def ensure(
        self, videos: Mapping[str, VideoFile], store: Store, ray: str | None, progress: bool
    ) -> dict[str, Failure]:
        """Measure the curves that the store lacks. Returns the failures by video name."""
        jobs = {name: self._job(video) for name, video in videos.items()}
        cluster = Cluster(ray, self.runtime.device_name) if ray else None
        self.runtime.announce(on_ray=cluster is not None)
        measured = runner.run(list(jobs.values()), [self], store, cluster, progress)
        return {name: failure for name, job in jobs.items() if (failure := measured.failure(job, self))}

    def record(self, video: VideoFile, store: Store) -> Record:
        return store.get(self._job(video).key(self))

    def _job(self, video: VideoFile) -> Job:
        return Job(video, None, (self.name,))
