"""A CLIP- or SigLIP-like model from transformers: images and texts as unit vectors in one space."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn import functional

from framegauge.errors import FramegaugeError
from framegauge.models import pretrained, probe
from framegauge.models.device import Device
from framegauge.models.ops import linear
from framegauge.models.runtime import has_transformers
from framegauge.models.weights import Weights
from framegauge.video.views import Pixels

# For each input value and each channel of the model: with patches of 14, what a block holds at once and some to spare.
_BYTES_A_VALUE_AND_CHANNEL = 0.2


class DualEncoder:
    def __init__(self, weights: Weights, device: Device, trust_remote_code: bool) -> None:
        self._device = device
        options = {"trust_remote_code": trust_remote_code}
        with pretrained.loading(weights):
            self._model = pretrained.load_model(transformers.AutoModel, weights, torch.float32, trust_remote_code)
            if not (hasattr(self._model, "get_image_features") and hasattr(self._model, "get_text_features")):
                raise FramegaugeError("it is not a dual encoder such as CLIP or SigLIP")
            # The default back end, and with it the pixels, depends on what is installed.
            pillow = {"backend": "pil"} if has_transformers("5.4") else {"use_fast": False}
            self._processor = transformers.AutoImageProcessor.from_pretrained(weights.path, **pillow, **options)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(weights.path, **options)
            if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):  # built empty when its files are absent
                raise FramegaugeError("its tokenizer files are missing")
            positions = self._model.config.text_config.max_position_embeddings
            self._context = min(positions, self._tokenizer.model_max_length)
            self._width = getattr(self._model.config.vision_config, "hidden_size", 1024)
        probe.move_checked(weights.name, device, lambda: linear.prepare(self._model, device), self._probe)

    def _probe(self, device: Device) -> Tensor:
        with device.inference():
            images = self._embed_images([self.preprocess(rgb) for rgb in probe.frames(2, 320, 192)], device)
            return images @ self._embed_texts(["A wall of colours."], device).T

    def max_batch_size(self, image: dict[str, Pixels]) -> int:
        return self._device.max_batch_size(
            _BYTES_A_VALUE_AND_CHANNEL * self._width * sum(part.size for part in image.values())
        )

    def preprocess(self, rgb: Pixels) -> dict[str, Pixels]:
        inputs = self._processor(images=Image.fromarray(rgb), return_tensors="np")
        return {name: np.asarray(values)[0] for name, values in inputs.items()}

    def embed_images(self, images: Sequence[dict[str, Pixels]]) -> Tensor:
        return self._embed_images(images, self._device)

    def _embed_images(self, images: Sequence[dict[str, Pixels]], device: Device) -> Tensor:
        with device.inference(), device.reduced():
            inputs = {name: device.upload([image[name] for image in images]) for name in images[0]}
            return _unit(self._model.get_image_features(**inputs))

    def cosines(self, images: Sequence[dict[str, Pixels]], texts: Sequence[Pixels]) -> Tensor:
        """A row for each image, and a column for each embedded text."""
        with self._device.inference():
            return self.embed_images(images) @ self._device.upload(texts).T

    def embed_text(self, text: str) -> Pixels:
        """The whole text: one too long for the model is embedded in pieces, averaged by their length."""
        pieces = self._pieces(text)
        embeddings = self._embed_texts(pieces, self._device).cpu().numpy()
        mean: Pixels = np.average(embeddings, axis=0, weights=[self._length(piece) for piece in pieces])
        return (mean / np.linalg.norm(mean)).astype(np.float32)

    def _embed_texts(self, texts: list[str], device: Device) -> Tensor:
        with device.inference(), device.reduced():
            tokens = self._tokenizer(
                texts, padding="max_length", max_length=self._context, truncation=True, return_tensors="pt"
            )
            return _unit(self._model.get_text_features(**tokens.to(device.target)))

    def _pieces(self, text: str) -> list[str]:
        """Halve the text until each piece fits: at a sentence's end if it has one, else at a space."""
        if self._length(text) <= self._context or len(text) < 2:
            return [text]
        for boundary in (r"(?<=[.!?;])\s+(?=\S)|(?<=\u3002)(?=.)", r"(?<=\S)\s+(?=\S)", r"(?<=.)(?=.)"):
            if cuts := [match.start() for match in re.finditer(boundary, text, re.DOTALL)]:
                break
        cut = min(cuts, key=lambda position: abs(position - len(text) / 2))
        return self._pieces(text[:cut].strip()) + self._pieces(text[cut:].strip())

    def _length(self, text: str) -> int:
        return len(self._tokenizer(text, verbose=False)["input_ids"])


def _unit(output: Any) -> Tensor:
    embeddings = output if isinstance(output, Tensor) else output.pooler_output  # before transformers 5, and since
    return functional.normalize(embeddings.float(), dim=-1)
