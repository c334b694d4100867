"""Colour conversions in integer arithmetic, which give the same bytes on every device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from framegauge.models.device import Device
from framegauge.video.views import Pixels, Yuv

# Luma gain, red from V, blue from U, green from V, green from U; by matrix and full range.
_COEFFICIENTS = {
    ("bt601", False): (9539, 13075, 16525, 6660, 3209),
    ("bt709", False): (9539, 14686, 17305, 4366, 1747),
    ("bt2020", False): (9539, 13752, 17545, 5328, 1535),
    ("bt601", True): (8192, 11485, 14516, 5850, 2819),
    ("bt709", True): (8192, 12901, 15201, 3835, 1535),
    ("bt2020", True): (8192, 12080, 15412, 4681, 1348),
}


Picture = Yuv | Pixels


def area(frame: Picture) -> int:
    return frame.pixels if isinstance(frame, Yuv) else frame.size // 3


def to_rgb(frames: Sequence[Any], device: Device) -> Tensor:
    """Pictures of one size and kind as uint8 RGB, channels first."""
    return _from_yuv(frames, device) if isinstance(frames[0], Yuv) else device.upload(frames).permute(0, 3, 1, 2)


def _from_yuv(frames: Sequence[Yuv], device: Device) -> Tensor:
    """The rounding is part of the HeliosBench protocol."""
    planes = device.upload([frame.planes for frame in frames])
    rows = [(0 if frame.full_range else 16, *_COEFFICIENTS[frame.matrix, frame.full_range]) for frame in frames]
    black, luma, red_v, blue_u, green_v, green_u = device.constant(rows, np.int32).T[..., None, None]
    count, height, width = len(frames), planes.shape[1] * 2 // 3, planes.shape[2]

    y = _scaled(_widened((planes[:, :height].int() - black).clamp_(min=0)), luma).short()
    u, v = (_widened(planes[:, height:].reshape(count, 2, height // 2, width // 2).int()) - 514).unbind(1)
    chroma = torch.stack([_scaled(v, red_v), -_scaled(v, green_v) - _scaled(u, green_u), _scaled(u, blue_u)], 1).short()
    across = torch.stack([chroma, chroma], -1).view(count, 3, height // 2, 1, width)
    rgb = y.view(count, 1, height // 2, 2, width) + across
    return rgb.clamp_(0, 255).to(torch.uint8).view(count, 3, height, width)


def imagenet_scaled(rgb: Tensor, device: Device) -> Tensor:
    mean, deviation = device.constant([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])[..., None, None]
    return (rgb / 255 - mean) / deviation


def to_grey(rgb: Tensor) -> Tensor:
    """OpenCV's RGB2GRAY, to the byte."""
    red, green, blue = rgb.int().unbind(1)
    return ((red * 9798 + green * 19235 + blue * 3735 + 16384) >> 15).to(torch.uint8)


def _widened(x: Tensor) -> Tensor:
    return 4 * x + (x >> 6)


def _scaled(x: Tensor, coefficient: Tensor) -> Tensor:
    return (x * coefficient + 16384) >> 15
