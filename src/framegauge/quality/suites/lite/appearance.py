"""The lite suite's prompt match, image quality and consistency, from one dual-encoder pass over sampled frames."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from framegauge import redaction
from framegauge.engine.embedding import EmbeddingMetric
from framegauge.engine.metric import Batch, Columns, Plan, Prompt, Record
from framegauge.errors import Failure
from framegauge.quality.common.curves import spread, windows
from framegauge.quality.metric import QualityMetric, Score, Setup, Summary
from framegauge.quality.suites.lite.options import LiteOptions
from framegauge.uncertainty import Floats
from framegauge.video.scan import VideoInfo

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
    scores = (
        Score(
            "prompt_match",
            "The cosine between each frame and its prompt",
            needs_prompt=True,
            takes_several_prompts=True,
            smallest_decline=0.04,
        ),
        Score("image_quality", "How sharp, clean and natural the frames look, from 0 to 1", smallest_decline=0.2),
        Score("consistency", "The cosine between each frame and the opening ones", smallest_decline=0.15),
    )

    @classmethod
    def hub_models(cls, setup: Setup) -> Sequence[str]:
        return [str(setup.options_of(LiteOptions).encoder)]

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.runtime, self.trust_remote_code = setup.runtime, setup.trust_remote_code

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"samples": self.setup.samples}

    @property
    def facts(self) -> dict[str, Any]:
        return {"encoder": redaction.model_name(self.weights[0].name)}

    @cached_property
    def _towards_good(self) -> Floats:
        embed = self.network.embed_text
        return np.mean([embed(good) - embed(bad) for good, bad in _GOOD_AND_BAD], axis=0)

    def plan(self, video: VideoInfo) -> Plan:
        return [(index,) for index in spread(video.frames, self.setup.samples)]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"embedding": self.network.embed_images([image for (image,) in batch])}

    def finish(self, columns: Columns, prompt: Prompt | None) -> Columns:
        images = columns["embedding"].astype(float)
        opening = images[windows(len(images))[0]].mean(0)
        values = {
            "image_quality": 1 / (1 + np.exp(-_SHARPNESS * images @ self._towards_good)),
            "consistency": images @ opening / np.linalg.norm(opening),
        }
        if isinstance(prompt, tuple):
            values["prompt_match"] = np.stack([images @ self.network.embed_text(text) for text in prompt], axis=1)
        elif prompt is not None:
            values["prompt_match"] = images @ self.network.embed_text(prompt)
        return values

    def summarise(self, record: Record) -> dict[str, Summary | Failure]:
        return {
            name: _by_stretch(record, values) if values.ndim == 2 else Summary.over_time(record, values)
            for name, values in record.columns.items()
        }


def _by_stretch(record: Record, cosines: Floats) -> Summary | Failure:
    """From a column for each prompt, each frame's cosine with the prompt of its own share of the video."""
    count = cosines.shape[1]
    own = [index * count // record.frames for (index,) in record.plan]
    if len(set(own)) < count:
        return Failure(f"its {len(own)} sampled frames miss some of its {count} prompts; raise `samples=`")
    return Summary.over_time(record, cosines[np.arange(len(own)), own])
