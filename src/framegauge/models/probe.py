"""Checking that a network scores the same on an untested device or precision as it does in float32 on the CPU."""

import re
from collections.abc import Callable

import cv2
import numpy as np
from torch import Tensor

from framegauge.errors import FramegaugeError, describe
from framegauge.models.device import CPU, Device
from framegauge.video.views import Pixels, Yuv

EXACT, REDUCED = 1e-4, 2e-3

_UNSUPPORTED_GPU = re.compile(r"no kernel image|invalid device function|ARCH_MISMATCH|not compatible with the current")


def tolerance(precision: str) -> float:
    """Return how far a score at this precision may lie from the score in float32 on the CPU."""
    return EXACT if precision == "float32" else REDUCED


def frames(count: int, width: int, height: int, seed: int = 0) -> list[Pixels]:
    """Return synthetic RGB frames of broad shapes with fine detail, which slide diagonally from frame to frame."""
    random, size = np.random.RandomState(seed), (width + 2 * count, height + count)
    picture = sum(
        weight * cv2.resize(random.rand(cells, cells, 3).astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        for cells, weight in ((5, 0.6), (24, 0.3), (96, 0.1))
    )
    pixels = (255 * np.clip(picture, 0, 1)).astype(np.uint8)
    return [pixels[index : index + height, 2 * index : 2 * index + width].copy() for index in range(count)]


def unlike_frames() -> list[Pixels]:
    """Return two synthetic RGB frames that show unrelated pictures."""
    return [frames(1, 256, 144, seed)[0] for seed in (0, 1)]


def yuv_frames(count: int) -> list[Yuv]:
    """Return synthetic frames like those of `frames`, in YUV 4:2:0."""
    return [Yuv(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), "bt601", False) for rgb in frames(count, 320, 192)]


def move_checked(title: str, device: Device, move: Callable[[], None], score: Callable[[Device], Tensor]) -> None:
    """Move a network to a device, and raise an error if that changes its score on a probe by more than the tolerance.

    Args:
        title: The network's name, for error messages.
        device: The device and precision to move it to.
        move: Moves the network there from the CPU and float32.
        score: Runs the network on a fixed input, on the device that it is given. The means of its results are compared.
    """
    if device == CPU or device.target.type == "meta":
        move()
        return
    expected = float(score(CPU).mean())
    try:
        move()
        error = abs(float(score(device).mean()) - expected)
        problem = f"is off by {error:.1e}, where {tolerance(device.precision):.0e} is allowed"
    except (RuntimeError, MemoryError) as failure:
        if _UNSUPPORTED_GPU.search(str(failure)):
            raise FramegaugeError(
                f"The installed PyTorch does not support {device.description} ({describe(failure)}). Install a "
                'PyTorch that was built for this GPU, or use `device="cpu"`.'
            ) from failure
        error, problem = np.inf, f"fails ({describe(failure)})"
    if not error <= tolerance(device.precision):
        advice = '`device="cpu"`' if device.precision == "float32" else '`precision="float32"`'
        raise FramegaugeError(
            f"On {device.description} in {device.precision}, {title} {problem}. Use {advice}. "
            "`framegauge selftest` checks every network."
        )
