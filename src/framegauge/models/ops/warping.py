"""Bilinear sampling at pixel positions. Always float32: half precision cannot tell 600.0 from 600.2."""

import torch
from torch import Tensor
from torch.nn import functional


def displaced(flow: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's position plus its flow, as x and y."""
    height, width = flow.shape[-2:]
    x = flow[:, 0] + torch.arange(width, device=flow.device, dtype=torch.float32)
    y = flow[:, 1] + torch.arange(height, device=flow.device, dtype=torch.float32)[:, None]
    return x, y


def sample(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Pixel centres lie at integers, and outside them are zeros. `x` and `y` broadcast."""
    height, width = image.shape[-2:]
    grid = torch.stack(torch.broadcast_tensors((2 * x + 1) / width - 1, (2 * y + 1) / height - 1), -1)
    return functional.grid_sample(image.float(), grid, align_corners=False)


def sample_clamped(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """With the border repeated outside. `grid_sample` has a mode for that, but not on Apple's GPUs."""
    height, width = image.shape[-2:]
    return sample(image, x.clamp(0, width - 1), y.clamp(0, height - 1))


def warp(image: Tensor, flow: Tensor) -> Tensor:
    return sample_clamped(image, *displaced(flow))
