"""ViCLIP: one embedding for eight frames, and one for a text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from framegauge.errors import FramegaugeError
from framegauge.models import hardware, probe
from framegauge.models.device import Device
from framegauge.models.networks import checkpoint, clip, transformer
from framegauge.models.networks.checkpoint import Tensors
from framegauge.models.networks.tokenizer import CONTEXT, ClipTokenizer
from framegauge.models.ops import colour, linear
from framegauge.models.ops.colour import Picture

FRAMES = 8


class TextTower(nn.Module):
    def __init__(self, width: int, depth: int, embedding: int, vocabulary: int, context: int = CONTEXT) -> None:
        super().__init__()
        self.token_embedding = nn.ParameterDict({"weight": transformer.parameter(vocabulary, width)})
        self.positional_embedding = transformer.parameter(context, width)
        self.transformer = transformer.Transformer(width, depth)
        self.ln_final = nn.LayerNorm(width)
        self.text_projection = transformer.parameter(width, embedding)

    @classmethod
    def load(cls, tensors: Tensors, context: int = CONTEXT) -> "TextTower":
        width, embedding = tensors["text_projection"].shape
        depth, vocabulary = transformer.depth(tensors), len(tensors["token_embedding.weight"])
        return checkpoint.build(lambda: cls(width, depth, embedding, vocabulary, context), transformer.adapted(tensors))

    def tokenizer(self, vocabulary: Path) -> ClipTokenizer:
        with checkpoint.loading(vocabulary):
            tokenizer = ClipTokenizer(vocabulary, len(self.positional_embedding))
            if (size := len(self.token_embedding["weight"])) != tokenizer.end + 1:
                raise FramegaugeError(f"it gives {tokenizer.end + 1} tokens, and the network has {size}")
        return tokenizer

    def forward(self, tokens: Tensor, end: int) -> Tensor:
        x = self.transformer(self.token_embedding["weight"][tokens] + self.positional_embedding, causal=True)
        embedding: Tensor = self.ln_final(x[:, end]) @ self.text_projection
        return embedding


class ViClip:
    def __init__(self, weights: Path, vocabulary: Path, device: Device) -> None:
        self._device = device
        with checkpoint.loading(weights):
            tensors = checkpoint.read(weights)["model"]
            self._vision = clip.VisionTower.load(checkpoint.under("vision_encoder.", tensors), FRAMES)
            # It is half a gigabyte, used once a video, so on the CPU it stays in its file in between.
            if device.is_cpu:
                tensors = checkpoint.read(weights, mapped=True)["model"]
            self._text = TextTower.load(checkpoint.under("text_encoder.", tensors))
        self._tokenizer = self._text.tokenizer(vocabulary)
        self._rest_text()
        probe.move_checked("ViCLIP", device, self._move, self._probe)

    def _move(self) -> None:
        linear.prepare(self._vision, self._device)
        # A few tokens a video are not worth a lower precision, or the time and memory of packing.
        self._text.to(self._device.target)

    def _rest_text(self) -> None:
        for tensor in self._text.parameters() if self._device.is_cpu else ():
            hardware.page_out(tensor.data_ptr(), tensor.nbytes)

    def _probe(self, device: Device) -> Tensor:
        with device.inference():
            video = self.embed(colour.to_rgb(probe.yuv_frames(1), device).float(), device)
            return functional.cosine_similarity(video, self._embed_text("A wall of colours.", device))

    def max_batch_size(self, frame: Picture) -> int:
        return self._device.max_batch_size(FRAMES * self._vision.bytes_for(frame))

    def embed(self, rgb: Tensor, device: Device) -> Tensor:
        """One embedding for each run of eight frames."""
        return self._vision.forward(clip.preprocess(rgb, device, rounded=True), device)

    def embed_clips(self, clips: Sequence[Sequence[Picture]]) -> Tensor:
        with self._device.inference():
            rgb = colour.to_rgb([frame for frames in clips for frame in frames], self._device)
            return self.embed(rgb.float(), self._device)

    def embed_text(self, text: str) -> NDArray[np.float32]:
        with self._device.inference():
            return self._embed_text(text, self._device)[0].cpu().numpy()

    def _embed_text(self, text: str, device: Device) -> Tensor:
        tokens = self._tokenizer(text)
        if self._device.is_cpu:
            hardware.return_freed_memory()
        embedding = self._text.forward(device.constant([tokens], np.int64), tokens.index(self._tokenizer.end))
        self._rest_text()
        return embedding
