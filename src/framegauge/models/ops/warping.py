"""Bilinear sampling of images at pixel positions.

It always runs in float32, because half precision cannot tell position 600.0 from 600.2.
"""

import torch
from torch import Tensor
from torch.nn import functional


def displaced(flow: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x and y coordinates that each pixel's flow points to."""
    height, width = flow.shape[-2:]
    x = flow[:, 0] + torch.arange(width, device=flow.device, dtype=torch.float32)
    y = flow[:, 1] + torch.arange(height, device=flow.device, dtype=torch.float32)[:, None]
    return x, y


def sample(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Sample images at the given positions, treating everything outside an image as zero.

    Pixel centres lie at integer positions. `x` and `y` are broadcast against each other.
    """
    height, width = image.shape[-2:]
    grid = torch.stack(torch.broadcast_tensors((2 * x + 1) / width - 1, (2 * y + 1) / height - 1), -1)
    return functional.grid_sample(image.float(), grid, align_corners=False)


def sample_clamped(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Sample images at the given positions, repeating an image's border outside it.

    `grid_sample` has a padding mode for this, but Apple's GPUs do not support it.
    """
    height, width = image.shape[-2:]
    return sample(image, x.clamp(0, width - 1), y.clamp(0, height - 1))


def warp(image: Tensor, flow: Tensor) -> Tensor:
    """Warp images backwards: each output pixel is sampled where its flow points, clamped to the border."""
    return sample_clamped(image, *displaced(flow))
