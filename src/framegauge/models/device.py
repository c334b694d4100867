"""A torch device with its precision: uploads that do not wait, and the settings that inference runs under."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from framegauge.errors import FramegaugeError


@dataclass(frozen=True)
class Device:
    target: torch.device
    dtype: torch.dtype = torch.float32

    @classmethod
    def named(cls, name: str, precision: str) -> "Device":
        target = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        if target.type == "cuda" and (target.index or 0) >= torch.cuda.device_count():
            raise FramegaugeError(
                f'There is no {name}: PyTorch sees {torch.cuda.device_count()} GPUs. Try `device="cpu"`.'
            )
        if target.type == "mps" and not torch.backends.mps.is_available():
            raise FramegaugeError('PyTorch sees no mps device. Try `device="cpu"`.')
        return cls(target, getattr(torch, precision))

    @property
    def is_cpu(self) -> bool:
        return self.target.type == "cpu"

    def upload(self, arrays: Sequence[NDArray[Any]]) -> torch.Tensor:
        """Stack arrays on the device. Pinned memory lets the copy queue behind running work."""
        dtype = torch.from_numpy(np.empty(0, arrays[0].dtype)).dtype
        staged = torch.empty((len(arrays), *arrays[0].shape), dtype=dtype, pin_memory=self.target.type == "cuda")
        np.stack(arrays, out=staged.numpy())
        return staged.to(self.target, non_blocking=self.target.type == "cuda")

    def constant(self, values: Any, dtype: Any = np.float32) -> torch.Tensor:
        """Like `torch.tensor(values, device=...)`, which would wait for the device."""
        return self.upload([np.asarray(values, dtype)])[0]

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients, and true float32 whatever a training loop around us has set."""
        with torch.inference_mode(), self._autocast(enabled=False), _true_float32():
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise MemoryError(f"{self.target} ran out of memory") from error

    def reduced(self) -> AbstractContextManager[Any]:
        """Run matrix work at the chosen precision."""
        return self._autocast(enabled=self.dtype != torch.float32)

    def _autocast(self, enabled: bool) -> AbstractContextManager[Any]:
        if not torch.amp.is_autocast_available(self.target.type):
            return nullcontext()
        return torch.autocast(self.target.type, torch.float16, enabled=enabled)


@contextmanager
def _true_float32() -> Iterator[None]:
    """cuDNN rounds float32 to ten bits by default, and a caller may have let cuBLAS or oneDNN round it too."""
    backends: Any = torch.backends
    with ExitStack() as restore:
        if hasattr(backends.cudnn, "conv"):  # PyTorch 2.9 replaced the older switches
            for switch in (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul):
                restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        else:
            restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            backends.cudnn.allow_tf32 = False
            torch.set_float32_matmul_precision("highest")
        yield
