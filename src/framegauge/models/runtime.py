"""Where and how precisely networks run. Importing this does not import torch."""

import importlib.metadata
import logging
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from framegauge.errors import FramegaugeError, require_choice, require_count
from framegauge.models import hardware

if TYPE_CHECKING:
    from framegauge.models.device import Device

log = logging.getLogger(__name__)

REFERENCE = "reference"
"""What the references do on a GPU: CLIP in float16, and the rest in float32 with TF32 convolutions."""
PRECISIONS = ("auto", "float32", "float16", "bfloat16", REFERENCE)


class Lazy:
    """Pickles without its cached properties, so that a worker gets settings and loads its own networks."""

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not isinstance(getattr(type(self), k, None), cached_property)}


@dataclass(frozen=True)
class Runtime(Lazy):
    device_name: str = "auto"
    asked_precision: str = "auto"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device_name):
            raise FramegaugeError(f"Unknown device {self.device_name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
        require_choice("precision", self.asked_precision, PRECISIONS)
        if self.batch_size is not None:
            require_count("The batch size", self.batch_size, 1, 4096)

    def __getstate__(self) -> dict[str, Any]:
        # Values are stored under the precision that was decided here, whatever a worker would decide.
        return super().__getstate__() | {"asked_precision": self.precision}

    @cached_property
    def target(self) -> str:
        """The device, with "auto" decided."""
        if self.device_name != "auto":
            return self.device_name
        return "cuda" if hardware.has_usable_gpu() else "cpu"

    @cached_property
    def precision(self) -> str:
        if self.asked_precision != "auto":
            return self.asked_precision
        return REFERENCE if self.target.startswith("cuda") else "float32"

    @cached_property
    def device(self) -> "Device":
        from framegauge.models.device import Device

        return Device.named(self.target, self.precision)

    def announce(self, on_ray: bool = False) -> None:
        where = "Ray's workers" if on_ray else hardware.describe(self.target)
        log.info("Device: %s. Precision: %s.", where, self.precision)
        if self.precision == "bfloat16" and self.target == "cpu" and not on_ray and not hardware.has_fast_bfloat16():
            log.warning("This processor has no bfloat16 instructions, so it is slower than float32.")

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
