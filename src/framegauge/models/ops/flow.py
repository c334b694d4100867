"""Optical flow between pairs of frames: OpenCV across the cores of a CPU, tensor operations elsewhere."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from framegauge.models import probe
from framegauge.models.device import Device
from framegauge.models.hardware import cores
from framegauge.models.ops import colour, farneback
from framegauge.video.views import Pixels, Yuv

# For each pair, counted on fake tensors, with some to spare.
_BYTES_A_PIXEL = 300


class OpticalFlow:
    def __init__(self, device: Device) -> None:
        self._device = device.exact()  # TF32 would move the flow by more than the protocol allows
        self.on_tensors = not device.is_cpu
        probe.move_checked("the optical flow", self._device, lambda: None, self._probe)

    def _probe(self, device: Device) -> Tensor:
        return (self if device == self._device else OpticalFlow(device)).means([probe.yuv_frames(2)])[0]

    def max_batch_size(self, frames: Sequence[Yuv]) -> int:
        """How many pairs or triples like this one a batch can hold."""
        return self._device.max_batch_size(_BYTES_A_PIXEL * frames[0].pixels * (len(frames) - 1))

    def means(self, pairs: Sequence[Sequence[Yuv]]) -> tuple[Tensor, Tensor]:
        """For each pair, the mean of both signed components, and the mean length."""
        with self._device.inference():
            flow = self._between(pairs)
            return flow.mean((1, 2, 3)), _length(flow)

    def steadiness(self, triples: Sequence[Sequence[Yuv]]) -> tuple[Tensor, Tensor]:
        """For each triple, the mean length of the flow out of its middle frame, and of its change across it."""
        with self._device.inference():
            pairs = [(middle, other) for before, middle, after in triples for other in (before, after)]
            backward, forward = self._between(pairs).unflatten(0, (-1, 2)).unbind(1)
            return (_length(backward) + _length(forward)) / 2, _length(backward + forward)

    def _between(self, pairs: Sequence[Sequence[Yuv]]) -> Tensor:
        distinct = {id(frame): frame for pair in pairs for frame in pair}
        number_of = {key: number for number, key in enumerate(distinct)}
        numbers = [[number_of[id(frame)] for frame in pair] for pair in pairs]
        greys = colour.to_grey(colour.to_rgb(list(distinct.values()), self._device))
        if self.on_tensors:
            first, second = self._device.constant(numbers, np.int64).T
            return farneback.farneback(greys, first, second, self._device)
        images = greys.numpy()
        with ThreadPoolExecutor(cores()) as pool:
            fields = list(pool.map(lambda pair: opencv_flow(images[pair[0]], images[pair[1]]), numbers))
        return torch.from_numpy(np.stack(fields)).permute(0, 3, 1, 2)


def opencv_flow(first: Pixels, second: Pixels) -> Pixels:
    start: Any = None
    settings = farneback.LEVELS, farneback.WINDOW, farneback.ITERATIONS, farneback.POLY_RADIUS, farneback.POLY_SIGMA
    return cv2.calcOpticalFlowFarneback(first, second, start, 0.5, *settings, 0)


def _length(flow: Tensor) -> Tensor:
    return torch.hypot(flow[:, 0], flow[:, 1]).mean((1, 2))
