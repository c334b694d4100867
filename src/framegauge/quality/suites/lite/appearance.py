"""The lite suite's prompt match, image quality and consistency, from one dual-encoder pass over sampled frames."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from framegauge.engine.embedding import EmbeddingMetric
from framegauge.engine.metric import Batch, Columns, Plan, Record
from framegauge.models.weights import Weights
from framegauge.quality.metric import QualityMetric, Setup, Summary, over_time
from framegauge.quality.suites.helios import frames as sampling
from framegauge.uncertainty import Floats

LITE_ENCODER = "google/siglip-base-patch16-224"

_GOOD_AND_BAD = (
    ("a sharp photo", "a blurry photo"),
    ("a clean photo", "a noisy, grainy photo"),
    ("a photo with natural colours", "an oversaturated photo with garish colours"),
    ("a high quality photo", "a low quality photo with compression artifacts"),
)
# About the logit scale that CLIP and SigLIP learn.
_SHARPNESS = 100


class Appearance(EmbeddingMetric, QualityMetric):
    name = "appearance"
    uses_prompt = True

    def __init__(self, setup: Setup, encoder: Weights, trust_remote_code: bool) -> None:
        super().__init__(encoder, setup.runtime, trust_remote_code)
        self._samples = setup.samples

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"samples": self._samples}

    @property
    def facts(self) -> dict[str, Any]:
        return {"encoder": self.weights[0].name}

    @cached_property
    def _towards_good(self) -> Floats:
        embed = self.network.embed_text
        return np.mean([embed(good) - embed(bad) for good, bad in _GOOD_AND_BAD], axis=0)

    def plan(self, frames: int) -> Plan:
        return [(index,) for index in sampling.spread(frames, self._samples)]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"embedding": self.network.embed_images([image for (image,) in batch])}

    def finish(self, columns: Columns, prompt: str | None) -> Columns:
        images = columns["embedding"].astype(float)
        opening = images[sampling.windows(len(images))[0]].mean(0)
        values = {
            "image_quality": 1 / (1 + np.exp(-_SHARPNESS * images @ self._towards_good)),
            "consistency": images @ opening / np.linalg.norm(opening),
        }
        return values if prompt is None else values | {"prompt_match": images @ self.network.embed_text(prompt)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        indices = sampling.spread(record.frames, self._samples)
        return {name: over_time(record, indices, values) for name, values in record.columns.items()}
