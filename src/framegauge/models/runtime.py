"""Where and how precisely networks run. Importing this does not import torch."""

import importlib.metadata
import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from framegauge.errors import FramegaugeError, require_choice, require_count

if TYPE_CHECKING:
    from framegauge.models.device import Device

PRECISIONS = ("float32", "float16")


class Lazy:
    """Pickles without its cached properties, so that a worker gets settings and loads its own networks."""

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not isinstance(getattr(type(self), k, None), cached_property)}


@dataclass(frozen=True)
class Runtime(Lazy):
    device_name: str = "auto"
    precision: str = "float32"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device_name):
            raise FramegaugeError(f"Unknown device {self.device_name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
        require_choice("precision", self.precision, PRECISIONS)
        if self.batch_size is not None:
            require_count("The batch size", self.batch_size, 1, 4096)

    @cached_property
    def device(self) -> "Device":
        from framegauge.models.device import Device

        return Device.named(self.device_name, self.precision)

    def batch(self, cpu: int, gpu: int) -> int:
        return self.batch_size or (cpu if self.device.is_cpu else gpu)


def has_transformers(version: str) -> bool:
    """That one or a later. A generator's environment may pin an old one."""
    return Version(importlib.metadata.version("transformers")) >= Version(f"{version}.dev0")


def wait_for_gpus() -> None:
    """Wait for queued GPU work. Asking a GPU that is not in use would take memory on it."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        for index in range(torch.cuda.device_count()):
            if torch.cuda.memory_reserved(index):
                torch.cuda.synchronize(index)


def cores() -> int:
    """The cores that this process may use. Ray and job schedulers say so through OMP_NUM_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, int(asked))) if asked.isdecimal() else allowed
