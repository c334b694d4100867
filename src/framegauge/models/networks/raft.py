"""RAFT (Teed and Deng, ECCV 2020): torchvision's layers, with the authors' own weights."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.optical_flow import raft_large

from framegauge.models import probe
from framegauge.models.device import Device
from framegauge.models.networks import checkpoint
from framegauge.models.networks.amt_blocks import join
from framegauge.models.networks.checkpoint import Tensors
from framegauge.models.ops import colour
from framegauge.models.ops.correlation import Correlation
from framegauge.video.views import Pixels

_ITERATIONS, _RADIUS, _STATE = 20, 4, 128

# From the authors' names to torchvision's, applied in turn.
_RENAMED = {
    r"^module\.": "",
    r"^(.net)\.conv1": r"\1.convnormrelu.0",
    r"^(.net)\.norm1": r"\1.convnormrelu.1",
    r"^(.net)\.conv2": r"\1.conv",
    r"(layer.\..)\.conv(.)\.": r"\1.convnormrelu\2.0.",
    r"(layer.\..)\.norm(.)\.": r"\1.convnormrelu\2.1.",
    r"^fnet": "feature_encoder",
    r"^cnet": "context_encoder",
    r"\.encoder\.convc(.)": r".motion_encoder.convcorr\1.0",
    r"\.encoder\.convf(.)": r".motion_encoder.convflow\1.0",
    r"\.encoder\.conv": ".motion_encoder.conv.0",
    r"\.gru\.conv(.)(.)": r".recurrent_block.convgru\2.conv\1",
    r"^update_block\.mask\.0": "mask_predictor.convrelu.0",
    r"^update_block\.mask\.2": "mask_predictor.conv",
}


def _adapted(official: Tensors) -> Tensors:
    tensors = {}
    for name, tensor in official.items():
        if ".norm3." not in name:  # a second name of downsample.1
            for pattern, ours in _RENAMED.items():
                name = re.sub(pattern, ours, name)
            tensors[name] = tensor
    return tensors


class Raft:
    def __init__(self, weights: Path, device: Device) -> None:
        self._device = device
        with checkpoint.loading(weights):
            self.network: Any = checkpoint.build(raft_large, _adapted(checkpoint.read(weights)))
        probe.move_checked("RAFT", device, self._move, self._probe)

    def _move(self) -> None:
        self.network.to(self._device.target, memory_format=torch.channels_last)

    def _probe(self, device: Device) -> Tensor:
        """As a logarithm, so that the tolerance is a share of the motion."""
        return self._largest_motion([probe.frames(4, 192, 128)[::3]], 0.05, device).log()

    def largest_motion(self, pairs: Sequence[Sequence[Pixels]], share: float) -> Tensor:
        """For each pair of RGB frames, the mean length of this share of its longest flow vectors, padding included."""
        return self._largest_motion(pairs, share, self._device)

    def _largest_motion(self, pairs: Sequence[Sequence[Pixels]], share: float, device: Device) -> Tensor:
        with device.inference():
            first, second = (_prepared(colour.to_rgb(frames, device)) for frames in zip(*pairs, strict=True))
            lengths = torch.hypot(*self.flow(first, second).flatten(2).unbind(1))
            return lengths.topk(int(share * lengths.shape[1]), sorted=False).values.mean(1)

    def flow(self, first: Tensor, second: Tensor, iterations: int = _ITERATIONS) -> Tensor:
        """torchvision's own loop enlarges the flow of every iteration, and holds the correlation twice."""
        network = self.network
        own, other = (network.feature_encoder(images) for images in (first, second))
        correlation = Correlation(own, other, _RADIUS, always_kept=True)
        state, context = network.context_encoder(first).split(_STATE, 1)
        state, context = state.tanh(), context.relu()
        flow = torch.zeros_like(state[:, :2])
        update = network.update_block
        passes = [_GruPass(gru, context) for gru in (update.recurrent_block.convgru1, update.recurrent_block.convgru2)]
        for _ in range(iterations):
            motion = update.motion_encoder(flow, correlation.look(flow))
            for gru in passes:
                state = gru(state, motion)
            flow = flow + update.flow_head(state)
        return _enlarged(flow, network.mask_predictor(state))


class _GruPass:
    """torchvision's ConvGRU. A third of its input is the context, which is convolved once, as it never changes."""

    def __init__(self, gru: Any, context: Tensor) -> None:
        self._padding, self._parts = gru.convz.padding, []
        for layers in ((gru.convz, gru.convr), (gru.convq,)):
            for_state, for_context, for_motion = torch.cat([layer.weight for layer in layers]).split(_STATE, 1)
            bias = torch.cat([layer.bias for layer in layers])
            self._parts.append(
                (join(for_state, for_motion), functional.conv2d(context, for_context, bias, 1, self._padding))
            )

    def __call__(self, state: Tensor, motion: Tensor) -> Tensor:
        update, reset = self._convolved(0, state, motion).sigmoid_().chunk(2, 1)
        return torch.lerp(state, self._convolved(1, reset * state, motion).tanh_(), update)

    def _convolved(self, part: int, state: Tensor, motion: Tensor) -> Tensor:
        weight, from_context = self._parts[part]
        return functional.conv2d(join(state, motion), weight, None, 1, self._padding).add_(from_context)


def _prepared(rgb: Tensor) -> Tensor:
    rows, columns = (-side % 8 for side in rgb.shape[-2:])
    padding = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
    images = functional.pad(2 * (rgb / 255) - 1, padding, mode="replicate")
    return images.contiguous(memory_format=torch.channels_last)


def _enlarged(flow: Tensor, mask: Tensor) -> Tensor:
    """Eight times: each pixel's vector is a weighted mean of the nine coarse ones around it."""
    count, _, height, width = flow.shape
    weights = mask.reshape(count, 1, 9, 64, height, width).softmax(2)
    around = functional.unfold(8 * flow, 3, padding=1).view(count, 2, 9, 1, height, width)
    return functional.pixel_shuffle((weights * around).sum(2).flatten(1, 2), 8)
