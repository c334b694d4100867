"""Both towers of CLIP ViT-B/32."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from framegauge.models import probe
from framegauge.models.device import CPU, Device
from framegauge.models.networks import checkpoint, clip
from framegauge.models.networks.viclip import TextTower
from framegauge.models.ops import colour, linear
from framegauge.video.views import Pixels

PATCH, CONTEXT = 32, 77
_NOT_WEIGHTS = ("input_resolution", "context_length", "vocab_size")


class ClipImages:
    def __init__(self, weights: Path, device: Device) -> None:
        self._device = device.for_clip()
        with checkpoint.loading(weights):
            tensors = checkpoint.under("visual.", checkpoint.read(weights, "visual."))
            self._tower = clip.VisionTower.load(tensors, patch=PATCH)
        probe.move_checked("CLIP", self._device, lambda: linear.prepare(self._tower, self._device), self._probe)

    def _probe(self, device: Device) -> Tensor:
        first, second = self._embed(probe.unlike_frames(), device)
        return functional.cosine_similarity(first, second, dim=0)

    def max_batch_size(self, frame: Pixels) -> int:
        return self._device.max_batch_size(self._tower.bytes_for(frame))

    def embed(self, frames: Sequence[Pixels]) -> Tensor:
        return self._embed(frames, self._device)

    def _embed(self, frames: Sequence[Pixels], device: Device) -> Tensor:
        with device.inference():
            images = clip.preprocess(colour.to_rgb(frames, device).float(), device, rounded=False)
            return self._tower.forward(images, device)


class ClipTexts:
    """A few short texts a run, so it stays on the CPU."""

    def __init__(self, weights: Path, vocabulary: Path) -> None:
        with checkpoint.loading(weights):
            read = checkpoint.read(weights).items()
            tensors = {name: tensor for name, tensor in read if not name.startswith(("visual.", *_NOT_WEIGHTS))}
            self.logit_factor = float(tensors.pop("logit_scale").float().exp())
            self._tower = TextTower.load(tensors, CONTEXT)
        self.tokenizer = self._tower.tokenizer(vocabulary)

    def embed(self, text: str) -> NDArray[np.float32]:
        tokens = self.tokenizer(text)
        with CPU.inference():
            return self._tower.forward(CPU.constant([tokens], np.int64), tokens.index(self.tokenizer.end))[0].numpy()
