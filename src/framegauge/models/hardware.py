"""What this machine has. PyTorch, which takes seconds to import, is asked only where there may be a GPU."""

import ctypes
import importlib.metadata
import logging
import mmap
import os
import platform
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from framegauge.errors import counted

log = logging.getLogger(__name__)

_MADV_PAGEOUT = 21

# NVIDIA's, AMD's, and that of Windows' Linux subsystem.
_GPU_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def cores() -> int:
    """The cores that this process may use. Ray and job schedulers say so through OMP_NUM_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, int(asked))) if asked.isdecimal() else allowed


def thread_pool() -> ThreadPoolExecutor:
    """For work on many files, each of which holds its pictures in memory meanwhile."""
    return ThreadPoolExecutor(min(cores(), 16))


def has_usable_gpu() -> bool:
    """Warns of one that PyTorch cannot use, since the run would take days on the CPU without a word."""
    shows_signs = shutil.which("nvidia-smi") or any(Path(name).exists() for name in _GPU_FILES)
    if sys.platform == "linux" and "torch" not in sys.modules and not shows_signs:
        return False
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return True
        found = nvidia_gpus() or (["a GPU"] if caught or torch.cuda.device_count() else [])
    if found and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
        said = f" It says: {str(caught[0].message).splitlines()[0][:200]}" if caught else ""
        log.warning(
            "This machine has %s, and PyTorch %s, which is built for %s, cannot use it. The run is on the CPU, and far "
            "slower. Install a PyTorch that fits the driver, or a newer driver.%s",
            found[0],
            torch.__version__,
            built_for,
            said,
        )
    return False


def nvidia_gpus() -> list[str]:
    """Each one's name and driver, by the driver's own account."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return ["an NVIDIA GPU whose driver does not answer"] if Path(_GPU_FILES[0]).exists() else []
    return [line.replace(", ", " with driver ") for line in lines if line.strip()]


def describe(target: str) -> str:
    if target == "cpu":
        name = re.search(r"model name\s*: (.*)", _processor_facts())
        return f"cpu ({name[1] if name else platform.machine()}, {counted(cores(), 'core')})"
    from framegauge.models.device import Device

    return Device.named(target, "float32").description


def has_fast_bfloat16() -> bool:
    return bool(re.search(r"\b(avx512_bf16|amx_bf16|bf16)\b", _processor_facts()))


def _processor_facts() -> str:
    with suppress(OSError):
        return Path("/proc/cpuinfo").read_text()
    return ""


def return_freed_memory() -> None:
    """glibc keeps the holes that converted weights and batches leave, which come to half a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def page_out(address: int, size: int) -> None:
    """Ask Linux to take back this memory until it is next read. Its contents stay, whether or not it does."""
    if platform.libc_ver()[0] == "glibc":
        start = address - address % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), _MADV_PAGEOUT)


def reset_peak_memory(target: str) -> None:
    if target.startswith("cuda"):
        import torch

        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(target)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory(target: str) -> int | None:
    """In bytes: of a CUDA device, or else of this process, where the system tells."""
    if target.startswith("cuda"):
        import torch

        return torch.cuda.max_memory_reserved(target)
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*([0-9]+) kB", Path("/proc/self/status").read_text()):
            return 1024 * int(found[1])
    return None


def versions() -> dict[str, str | None]:
    import cv2
    import torch

    return {
        "driver": next(iter(nvidia_gpus()), None),
        "Python": platform.python_version(),
        "PyTorch": str(torch.__version__),
        "CUDA": torch.version.cuda,
        "cuDNN": str(torch.backends.cudnn.version()) if torch.cuda.is_available() else None,
        "transformers": importlib.metadata.version("transformers"),
        "NumPy": importlib.metadata.version("numpy"),
        "OpenCV": cv2.__version__,
        "PyAV": importlib.metadata.version("av"),
    }
