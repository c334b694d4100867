"""CLIP's image tower, with LAION's aesthetic head on it."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models import probe
from framegauge.models.device import Device
from framegauge.models.networks import checkpoint, transformer
from framegauge.models.networks.checkpoint import Tensors
from framegauge.models.ops import colour, linear
from framegauge.models.ops.colour import Picture

SIDE, PATCH = 224, 14
# Counted on fake tensors, with some to spare.
_BYTES_A_PIXEL, _BYTES_A_FEATURE, _BYTES_AN_INPUT = 32, 80, 2**22
_MEAN = (0.48145466, 0.4578275, 0.40821073)
_DEVIATION = (0.26862954, 0.26130258, 0.27577711)


def resized_shape(images: Tensor) -> list[int]:
    height, width = images.shape[-2:]
    return [int(SIDE * side / min(height, width)) for side in (height, width)]


def preprocess(rgb: Tensor, device: Device, rounded: bool) -> Tensor:
    """Float RGB in 0..255, channels first, to the network's input."""
    size = resized_shape(rgb)
    resized = functional.interpolate(rgb, size, mode="bicubic", align_corners=False)
    top, left = (round((side - SIDE) / 2) for side in size)
    crop = resized[..., top : top + SIDE, left : left + SIDE]
    if rounded:
        crop = crop.clamp(0, 255).round()
    mean, deviation = device.constant([_MEAN, _DEVIATION])[..., None, None]
    return (crop / 255 - mean) / deviation


class VisionTower(nn.Module):
    """Embeds images, or clips of `frames` images as one sequence."""

    def __init__(self, width: int, depth: int, embedding: int, frames: int | None = None, patch: int = PATCH) -> None:
        super().__init__()
        self.conv1 = (
            nn.Conv3d(3, width, (1, patch, patch), bias=False) if frames else nn.Conv2d(3, width, patch, bias=False)
        )
        self.class_embedding = transformer.parameter(width)
        self.positional_embedding = transformer.parameter((SIDE // patch) ** 2 + 1, width)
        self.temporal_positional_embedding = transformer.parameter(1, frames, width) if frames else None
        self.ln_pre, self.ln_post = nn.LayerNorm(width), nn.LayerNorm(width)
        self.transformer = transformer.Transformer(width, depth)
        self.proj = transformer.parameter(width, embedding)

    @classmethod
    def load(cls, tensors: Tensors, frames: int | None = None, patch: int = PATCH) -> "VisionTower":
        width, embedding = tensors["proj"].shape
        depth = transformer.depth(tensors)
        return checkpoint.build(lambda: cls(width, depth, embedding, frames, patch), transformer.adapted(tensors))

    def bytes_for(self, frame: Picture) -> int:
        """The most memory that one more frame of a batch takes."""
        tokens, width = self.positional_embedding.shape
        return _BYTES_A_PIXEL * colour.area(frame) + _BYTES_A_FEATURE * tokens * width + _BYTES_AN_INPUT

    def forward(self, images: Tensor, device: Device) -> Tensor:
        """Only the blocks' matrix work is at the device's precision."""
        patch = self.conv1.weight.shape[-1]
        patches = functional.conv2d(images, self.conv1.weight.view(-1, 3, patch, patch), stride=patch)
        x = patches.flatten(2).transpose(1, 2) + self.positional_embedding[1:]
        if self.temporal_positional_embedding is not None:
            times = self.temporal_positional_embedding[:, : len(x)]  # a probe is shorter than a clip
            x = (x.unflatten(0, (-1, times.shape[1])) + times[:, :, None]).flatten(1, 2)
        first = (self.class_embedding + self.positional_embedding[0]).expand(len(x), 1, -1)
        with device.reduced():
            x = self.transformer(self.ln_pre(torch.cat([first, x], 1)), first_only=True)
        embedding: Tensor = self.ln_post(x[:, 0]) @ self.proj
        return embedding


class AestheticPredictor:
    def __init__(self, clip: Path, head: Path, device: Device) -> None:
        self._device = device.for_clip()
        with checkpoint.loading(clip):
            self._tower = VisionTower.load(checkpoint.under("visual.", checkpoint.read(clip, "visual.")))
        with checkpoint.loading(head):
            embedding = self._tower.proj.shape[1]
            self._head = checkpoint.build(lambda: nn.Linear(embedding, 1), checkpoint.read(head))
        probe.move_checked(
            "CLIP", self._device, self._move, lambda device: self._rate(probe.yuv_frames(2), device) / 10
        )

    def _move(self) -> None:
        linear.prepare(self._tower, self._device)
        self._head.to(self._device.target)

    def max_batch_size(self, frame: Picture) -> int:
        return self._device.max_batch_size(self._tower.bytes_for(frame))

    def embed(self, rgb: Tensor, device: Device) -> Tensor:
        return self._tower.forward(preprocess(rgb, device, rounded=False), device)

    def __call__(self, frames: Sequence[Picture]) -> Tensor:
        """LAION's 1 to 10 rating of each frame."""
        return self._rate(frames, self._device)

    def _rate(self, frames: Sequence[Picture], device: Device) -> Tensor:
        with device.inference():
            embeddings = self.embed(colour.to_rgb(frames, device).float(), device)
            return self._head.forward(functional.normalize(embeddings, dim=-1))[:, 0]
