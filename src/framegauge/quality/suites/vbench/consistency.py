"""Subject and background consistency, which measure how similar each frame is to the previous one and the first."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from framegauge.engine.metric import Batch, Columns, Plan, Record
from framegauge.quality.metric import Summary
from framegauge.quality.suites.vbench.dimension import Dimension, dimension, summarise_frames
from framegauge.quality.suites.vbench.weights import CLIP_B32, DINO
from framegauge.video.scan import VideoInfo

if TYPE_CHECKING:
    from framegauge.models.networks.clip_b32 import ClipImages
    from framegauge.models.networks.dino import Dino


class Consistency(Dimension):
    """The base class of the consistency metrics, which differ only in the network that embeds the frames."""

    def plan(self, video: VideoInfo) -> Plan:
        return super().plan(video) if video.frames > 1 else []

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"embedding": self.network.embed([frame for (frame,) in batch])}

    def finish(self, columns: Columns, prompt: None) -> Columns:
        embeddings = columns["embedding"].astype(float)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        to_previous, to_first = (embeddings[1:] * embeddings[:-1]).sum(1), embeddings[1:] @ embeddings[0]
        return {"likeness": (to_previous.clip(0) + to_first.clip(0)) / 2}

    def summarise(self, record: Record) -> dict[str, Summary]:
        return {self.name: summarise_frames(record, record.columns["likeness"], weight=record.frames - 1)}


class SubjectConsistency(Consistency):
    """The dimension that compares frames by their DINO embeddings."""

    name = "subject_consistency"
    scores = (dimension(name, "The similarity of each frame to the one before and to the first, by DINO, from 0 to 1"),)
    weight_files = (DINO,)

    def load(self) -> "Dino":
        from framegauge.models.networks.dino import Dino

        return self.shared(Dino)


class BackgroundConsistency(Consistency):
    """The dimension that compares frames by their CLIP ViT-B/32 embeddings."""

    name = "background_consistency"
    scores = (
        dimension(
            name, "The similarity of each frame to the one before and to the first, by CLIP ViT-B/32, from 0 to 1"
        ),
    )
    weight_files = (CLIP_B32,)

    def load(self) -> "ClipImages":
        from framegauge.models.networks.clip_b32 import ClipImages

        return self.shared(ClipImages)
