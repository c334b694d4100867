"""A torch device with its precision: uploads that do not wait, and the settings that inference runs under."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from framegauge.errors import FramegaugeError
from framegauge.models.runtime import REFERENCE

# cuDNN, cuBLAS, MPS and the CPU's allocator raise a plain RuntimeError.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|ALLOC_FAILED|ALLOCATION_FAILED|can't allocate memory|find a valid cuDNN algorithm|find an engine",
    re.IGNORECASE,
)
_SHARE_OF_FREE_MEMORY = 0.6
# Larger batches gain nothing. This is also the bound where the free memory is not known.
_MOST_BYTES_IN_A_BATCH = 6 * 2**30


@dataclass(frozen=True)
class Device:
    target: torch.device
    precision: str = "float32"

    @classmethod
    def named(cls, name: str, precision: str) -> "Device":
        target = torch.device(name)
        usable = torch.cuda.device_count() if target.type == "cuda" and torch.cuda.is_available() else 0
        if target.type == "cuda" and (target.index or 0) >= usable:
            raise FramegaugeError(f'There is no {name}: PyTorch can use {usable} GPUs. Try `device="cpu"`.')
        if target.type == "mps" and not torch.backends.mps.is_available():
            raise FramegaugeError('PyTorch sees no mps device. Try `device="cpu"`.')
        return cls(target, precision)

    @property
    def is_cpu(self) -> bool:
        return self.target.type == "cpu"

    @property
    def dtype(self) -> torch.dtype:
        """That of the matrix work."""
        return torch.float32 if self.precision == REFERENCE else getattr(torch, self.precision)

    @property
    def description(self) -> str:
        if self.target.type != "cuda":
            return str(self.target)
        found = torch.cuda.get_device_properties(self.target)
        return f"{self.target} ({found.name}, {found.total_memory / 2**30:.0f} GiB)"

    def for_clip(self) -> "Device":
        """OpenAI's CLIP is the one network that the references run in float16."""
        return replace(self, precision="float16") if self.precision == REFERENCE else self

    def exact(self) -> "Device":
        return replace(self, precision="float32")

    def max_batch_size(self, bytes_each: float) -> int:
        """How many items of this size one batch can hold now."""
        room: float = _MOST_BYTES_IN_A_BATCH
        if self.target.type == "cuda":
            cached = torch.cuda.memory_reserved(self.target) - torch.cuda.memory_allocated(self.target)
            room = min(room, _SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info(self.target)[0] + cached))
        return max(1, int(room // bytes_each))

    def upload(self, arrays: Sequence[NDArray[Any]]) -> torch.Tensor:
        """Stack arrays on the device. Pinned memory lets the copy queue behind running work."""
        dtype, is_cuda = torch.from_numpy(np.empty(0, arrays[0].dtype)).dtype, self.target.type == "cuda"
        staged = torch.empty((len(arrays), *arrays[0].shape), dtype=dtype, device="cpu", pin_memory=is_cuda)
        np.stack(arrays, out=staged.numpy())
        return staged.to(self.target, non_blocking=is_cuda)

    def constant(self, values: Any, dtype: Any = np.float32) -> torch.Tensor:
        """Like `torch.tensor(values, device=...)`, which would wait for the device."""
        return self.upload([np.asarray(values, dtype)])[0]

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients, and our own precision and default device, whatever a training loop around us has set."""
        with torch.inference_mode(), to_host(), self._autocast(enabled=False), self._rounding():
            try:
                yield
            except RuntimeError as error:
                if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
                    raise MemoryError(f"{self.target} ran out of memory") from error
                raise

    def reduced(self) -> AbstractContextManager[Any]:
        """Run matrix work at the chosen precision."""
        return self._autocast(enabled=self.dtype != torch.float32)

    def _autocast(self, enabled: bool) -> AbstractContextManager[Any]:
        if not torch.amp.is_autocast_available(self.target.type):
            return nullcontext()
        return torch.autocast(self.target.type, self.dtype if enabled else None, enabled=enabled)

    @contextmanager
    def _rounding(self) -> Iterator[None]:
        """cuDNN rounds float32 to ten bits by default, and a caller may have let cuBLAS or oneDNN round it too."""
        backends: Any = torch.backends
        convolutions = "tf32" if self.precision == REFERENCE else "ieee"
        with ExitStack() as restore:
            if not hasattr(backends.cudnn, "conv"):  # PyTorch 2.9 replaced these switches
                restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
                restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
                backends.cudnn.allow_tf32 = convolutions == "tf32"
                torch.set_float32_matmul_precision("highest")
            else:
                # Once set, a switch no longer follows its parent, so the convolutions' parent is tried first.
                for switch in (backends.cudnn, backends.cudnn.conv):
                    if _rounding_of(backends.cudnn.conv) != convolutions:
                        _switch(switch, convolutions, restore)
                for switch in (backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul):
                    if _rounding_of(switch) != "ieee":
                        _switch(switch, "ieee", restore)
            yield


def to_host() -> AbstractContextManager[Any]:
    """Undoes a caller's `torch.set_default_device`. It slows every operation, so it is entered only then."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


def _rounding_of(switch: Any) -> str:
    return "ieee" if switch.fp32_precision == "none" else switch.fp32_precision


def _switch(switch: Any, rounding: str, restore: ExitStack) -> None:
    before = switch.fp32_precision

    def put_back() -> None:
        # Reading gives the inherited value too, and writing that back would pin it.
        switch.fp32_precision = "none"
        if switch.fp32_precision != before:
            switch.fp32_precision = before

    restore.callback(put_back)
    switch.fp32_precision = rounding


CPU = Device(torch.device("cpu"))
