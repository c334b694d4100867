"""HeliosBench's semantic score, which is the cosine between ViCLIP's embeddings of eight frames and of the prompt."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from framegauge.engine.metric import Batch, Columns, Plan, Record
from framegauge.models.published import VICLIP, VOCABULARY
from framegauge.quality.common.sampling import clip_frames
from framegauge.quality.metric import QualityMetric, Score, Summary
from framegauge.quality.suites.helios import frames
from framegauge.video.scan import VideoInfo
from framegauge.video.views import WorkingYuv

if TYPE_CHECKING:
    from framegauge.models.networks.viclip import ViClip


class Semantic(QualityMetric):
    """The metric that compares the prompt with the whole video, and with its start and end for the drift."""

    name = "semantic"
    scores = (Score(name, "How well eight frames match the prompt's first 30 tokens, by ViCLIP", needs_prompt=True),)
    weight_files = (VICLIP, VOCABULARY)
    network: "ViClip"

    @property
    def settings(self) -> dict[str, Any]:
        return {"size": str(self.setup.size), "precision": self.setup.runtime.precision, "drift": self.setup.drift}

    @property
    def view(self) -> WorkingYuv:
        return WorkingYuv(self.setup.size)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=1, gpu=3)

    def max_batch_size(self, views: Sequence[Any]) -> int:
        return self.network.max_batch_size(views[0])

    def load(self) -> "ViClip":
        from framegauge.models.networks.viclip import ViClip

        viclip, vocabulary = self.weights
        return ViClip(viclip.path, vocabulary.path, self.setup.runtime.device)

    def plan(self, video: VideoInfo) -> Plan:
        windows = frames.semantic_windows(video.frames) if self.setup.drift else []
        return [clip_frames(video.frames), *windows]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"embedding": self.network.embed_clips(batch)}

    def finish(self, columns: Columns, prompt: str | None) -> Columns:
        assert prompt is not None
        clips, text = columns["embedding"].astype(float), self.network.embed_text(prompt).astype(float)
        return {"cosine": clips @ text / np.linalg.norm(clips, axis=1) / np.linalg.norm(text)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        return {self.name: Summary(*record.columns["cosine"].tolist())}
