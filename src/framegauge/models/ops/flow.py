"""Optical flow between pairs of frames. A CPU runs OpenCV on all its cores; other devices use tensor operations."""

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

# This estimate of one pair's peak memory was counted on fake tensors, and includes a margin.
_BYTES_PER_PIXEL = 300


class OpticalFlow:
    """Farnebäck optical flow on a device, reduced to a few statistics for each pair or triple of frames."""

    def __init__(self, device: Device) -> None:
        self._device = device.exact()  # TF32 would change the flow by more than the protocol allows.
        self.on_tensors = not device.is_cpu
        probe.move_checked("the optical flow", self._device, lambda: None, self._probe)

    def _probe(self, device: Device) -> Tensor:
        return (self if device == self._device else OpticalFlow(device)).means([probe.yuv_frames(2)])[0]

    def max_batch_size(self, frames: Sequence[Yuv]) -> int:
        """Return how many pairs or triples like this one fit in a batch on the device."""
        return self._device.max_batch_size(_BYTES_PER_PIXEL * frames[0].pixels * (len(frames) - 1))

    def means(self, pairs: Sequence[Sequence[Yuv]]) -> tuple[Tensor, Tensor]:
        """Return each pair's mean signed flow, over both components together, and its mean flow length."""
        with self._device.inference():
            flow = self._flows(pairs)
            return flow.mean((1, 2, 3)), _length(flow)

    def speed_and_change(self, triples: Sequence[Sequence[Yuv]]) -> tuple[Tensor, Tensor]:
        """Return the speed of the motion at the middle frame of each triple, and how much the motion changes there.

        Returns:
            The mean length of the flows from the middle frame to its two neighbours, and the mean length of their sum,
                which is zero for steady motion. Both are in pixels.
        """
        with self._device.inference():
            pairs = [(middle, other) for before, middle, after in triples for other in (before, after)]
            backward, forward = self._flows(pairs).unflatten(0, (-1, 2)).unbind(1)
            return (_length(backward) + _length(forward)) / 2, _length(backward + forward)

    def _flows(self, pairs: Sequence[Sequence[Yuv]]) -> Tensor:
        """Return the flow for each pair. A frame that is in several pairs is converted to grey only once."""
        distinct = {id(frame): frame for pair in pairs for frame in pair}
        index_of = {key: index for index, key in enumerate(distinct)}
        index_pairs = [[index_of[id(frame)] for frame in pair] for pair in pairs]
        greys = colour.to_grey(colour.to_rgb(list(distinct.values()), self._device))
        if self.on_tensors:
            first, second = self._device.constant(index_pairs, np.int64).T
            return farneback.farneback(greys, first, second, self._device)
        images = greys.numpy()
        with ThreadPoolExecutor(cores()) as pool:
            fields = list(pool.map(lambda pair: opencv_flow(images[pair[0]], images[pair[1]]), index_pairs))
        return torch.from_numpy(np.stack(fields)).permute(0, 3, 1, 2)


def opencv_flow(first: Pixels, second: Pixels) -> Pixels:
    """Return OpenCV's Farnebäck flow from one grey frame to another, with the shape (height, width, 2)."""
    initial_flow: Any = None
    settings = farneback.LEVELS, farneback.WINDOW, farneback.ITERATIONS, farneback.POLY_RADIUS, farneback.POLY_SIGMA
    return cv2.calcOpticalFlowFarneback(first, second, initial_flow, 0.5, *settings, 0)


def _length(flow: Tensor) -> Tensor:
    """Return the mean length of the vectors in each flow field."""
    return torch.hypot(flow[:, 0], flow[:, 1]).mean((1, 2))
