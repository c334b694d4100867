"""The scene dimension, which looks for the scene's words in Tag2Text's captions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from framegauge.engine.metric import Batch, Columns, Record
from framegauge.quality.metric import Summary
from framegauge.quality.suites.vbench.dimension import RecognisingDimension, dimension
from framegauge.quality.suites.vbench.side_figures import WHOLE_VIDEO
from framegauge.quality.suites.vbench.weights import TAG2TEXT, TAGS, WORDPIECE
from framegauge.video.frame import Frame
from framegauge.video.views import Pixels, SourceRgb

if TYPE_CHECKING:
    from framegauge.models.networks.tag2text import Tag2Text

_SIDE = 384
# The reference repeats each frame for its three beams once too often, so frame j gets the caption of frame j // 3.
_FRAMES_PER_CAPTION = 3


@dataclass(frozen=True)
class Tag2TextView:
    """A view of the frame squashed to 384x384, by FFmpeg while it is still YUV, or by Pillow if it is RGB."""

    def render(self, frame: Frame) -> Pixels:
        """Return the squashed frame in RGB."""
        if frame.picture.format.is_rgb or frame.picture.format.has_palette:
            image = Image.fromarray(frame.view(SourceRgb()))
            return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
        chain = (f"scale={_SIDE}:{_SIDE}:flags=bilinear", "format=rgb24")
        return frame.converter.filter(frame.picture, chain).to_ndarray()


def names_scene(caption: str, scene: str) -> bool:
    """Return whether a caption holds every word of the scene. As in the reference, "barn" counts as "bar"."""
    return all(word in caption for word in scene.split(" "))


def names_scene_in_whole_words(caption: str, scene: str) -> bool:
    """Return whether a caption holds every word of the scene as a whole word."""
    return all(re.search(rf"\b{re.escape(word)}\b", caption) for word in scene.split())


class Scene(RecognisingDimension):
    """The dimension that captions each frame, and counts the captions that name the scene."""

    name = "scene"
    scores = (
        dimension(
            name,
            "The share of frames whose caption names the scene, by Tag2Text",
            needs_prompt=True,
            companions=(WHOLE_VIDEO,),
        ),
    )
    weight_files = (TAG2TEXT, TAGS, WORDPIECE)
    network: "Tag2Text"

    @property
    def view(self) -> Tag2TextView:
        return Tag2TextView()

    def load(self) -> "Tag2Text":
        from framegauge.models.networks.tag2text import Tag2Text

        return self.shared(Tag2Text, count=3)

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        captions = self.network.caption([frame for (frame,) in batch])
        return {
            "caption": np.array([caption.text for caption in captions]),
            "activation": np.array([caption.mean_tag_probability for caption in captions]),
        }

    def finish(self, columns: Columns, scene: str) -> Columns:
        return columns | {"scene": np.array(scene)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        captions, scene = record.columns["caption"].tolist(), record.columns["scene"].item()
        counted = [names_scene(captions[index // _FRAMES_PER_CAPTION], scene) for index in range(len(captions))]
        strict = float(np.mean([names_scene_in_whole_words(caption, scene) for caption in captions]))
        return {self.name: Summary(float(np.mean(counted)), extra={WHOLE_VIDEO: strict, "captions": captions})}
