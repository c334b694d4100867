"""ViCLIP: one embedding for eight frames, and one for a text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from framegauge.errors import FramegaugeError
from framegauge.models.device import Device
from framegauge.models.networks import checkpoint, clip, transformer
from framegauge.models.networks.checkpoint import Tensors
from framegauge.models.networks.tokenizer import CONTEXT, ClipTokenizer
from framegauge.models.ops import colour, linear
from framegauge.video.views import Yuv

FRAMES = 8


class TextTower(nn.Module):
    def __init__(self, width: int, depth: int, embedding: int, vocabulary: int) -> None:
        super().__init__()
        self.token_embedding = nn.ParameterDict({"weight": transformer.parameter(vocabulary, width)})
        self.positional_embedding = transformer.parameter(CONTEXT, width)
        self.transformer = transformer.Transformer(width, depth)
        self.ln_final = nn.LayerNorm(width)
        self.text_projection = transformer.parameter(width, embedding)

    @classmethod
    def load(cls, tensors: Tensors, device: Device) -> "TextTower":
        width, embedding = tensors["text_projection"].shape
        depth, vocabulary = transformer.depth(tensors), len(tensors["token_embedding.weight"])
        tower = checkpoint.build(lambda: cls(width, depth, embedding, vocabulary), transformer.adapted(tensors))
        linear.prepare(tower, device)
        return tower

    def forward(self, tokens: Tensor, end: int) -> Tensor:
        x = self.transformer(self.token_embedding["weight"][tokens] + self.positional_embedding, causal=True)
        embedding: Tensor = self.ln_final(x[:, end]) @ self.text_projection
        return embedding.float()


class ViClip:
    def __init__(self, weights: Path, vocabulary: Path, device: Device) -> None:
        self._device = device
        with checkpoint.loading(weights):
            tensors = checkpoint.read(weights)["model"]
            self._vision = clip.VisionTower.load(checkpoint.under("vision_encoder.", tensors), device, FRAMES)
            self._text = TextTower.load(checkpoint.under("text_encoder.", tensors), device)
        with checkpoint.loading(vocabulary):
            self._tokenizer = ClipTokenizer(vocabulary)
            if (size := len(self._text.token_embedding["weight"])) != self._tokenizer.end + 1:
                raise FramegaugeError(f"it gives {self._tokenizer.end + 1} tokens, and the network has {size}")

    def embed(self, rgb: Tensor) -> Tensor:
        """One embedding for each run of eight frames."""
        images = clip.preprocess(rgb, self._device, rounded=True)
        with self._device.reduced():
            return self._vision.forward(images)

    def embed_clips(self, clips: Sequence[Sequence[Yuv]]) -> Tensor:
        with self._device.inference():
            return self.embed(colour.to_rgb([frame for frames in clips for frame in frames], self._device).float())

    def embed_text(self, text: str) -> NDArray[np.float32]:
        tokens = self._tokenizer(text)
        with self._device.inference(), self._device.reduced():
            embedding = self._text.forward(self._device.constant([tokens], np.int64), tokens.index(self._tokenizer.end))
        return embedding[0].cpu().numpy()
