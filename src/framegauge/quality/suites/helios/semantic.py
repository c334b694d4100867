"""Semantic: the cosine between ViCLIP's embeddings of eight frames and of the prompt."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from framegauge.engine.metric import Batch, Columns, Plan, Record
from framegauge.quality.metric import CheckpointMetric, Summary
from framegauge.quality.suites.helios import frames as sampling
from framegauge.video.views import WorkingYuv

if TYPE_CHECKING:
    from framegauge.models.networks.viclip import ViClip


class Semantic(CheckpointMetric):
    name = "semantic"
    uses_prompt = True

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"drift": self.setup.drift}

    @property
    def view(self) -> WorkingYuv:
        return WorkingYuv(self.setup.size)

    @property
    def batch_size(self) -> int:
        return self.setup.runtime.batch(cpu=1, gpu=3)

    @cached_property
    def network(self) -> "ViClip":
        from framegauge.models.networks.viclip import ViClip

        viclip, vocabulary = self.weights
        return ViClip(viclip.path, vocabulary.path, self.setup.runtime.device)

    def plan(self, frames: int) -> Plan:
        return [sampling.semantic(frames), *(sampling.semantic_windows(frames) if self.setup.drift else ())]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"embedding": self.network.embed_clips(batch)}

    def finish(self, columns: Columns, prompt: str | None) -> Columns:
        assert prompt is not None
        clips, text = columns["embedding"].astype(float), self.network.embed_text(prompt).astype(float)
        return {"cosine": clips @ text / np.linalg.norm(clips, axis=1) / np.linalg.norm(text)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        return {self.name: Summary(*record.columns["cosine"].tolist())}
