"""DINOv2 from transformers: features of a whole frame, with no crop."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from framegauge.models import pretrained, probe
from framegauge.models.device import Device
from framegauge.models.ops import colour, linear
from framegauge.models.weights import Weights
from framegauge.video.views import Pixels


class Dinov2:
    def __init__(self, weights: Weights, device: Device) -> None:
        self._device = device
        with pretrained.loading(weights):
            self._model = pretrained.load_model(transformers.Dinov2Model, weights, torch.float32, False)
        probe.move_checked(weights.name, device, lambda: linear.prepare(self._model, device), self._probe)

    def _probe(self, device: Device) -> Tensor:
        first, second = self._patches(probe.unlike_frames(), device)
        return (first * second).sum(-1)

    def patches(self, frames: Sequence[Pixels]) -> Tensor:
        """For each frame, a unit vector for each patch."""
        return self._patches(frames, self._device)

    def _patches(self, frames: Sequence[Pixels], device: Device) -> Tensor:
        with device.inference():
            images = colour.imagenet_scaled(colour.to_rgb(frames, device), device)
            return functional.normalize(self._model(pixel_values=images).last_hidden_state[:, 1:], dim=-1)

    def likeness(self, patches: Pixels) -> Pixels:
        """Above the diagonal: how well the later frame's worst quarter of patches is found anywhere in the earlier one.

        That tells a changed subject better than all patches do, or one feature for the whole frame.
        """
        with self._device.inference():
            frames = self._device.upload(list(patches))
            found = frames.new_zeros(len(frames), len(frames))
            for number, earlier in enumerate(frames[:-1]):
                best = (frames[number + 1 :] @ earlier.T).amax(-1)
                found[number, number + 1 :] = best.topk(max(1, best.shape[1] // 4), largest=False).values.mean(1)
            return found.cpu().numpy()
