"""Reading checkpoints without running code from them, and loading them strictly."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import torch
from torch import Tensor, nn

from framegauge.errors import FramegaugeError, describe, listed
from framegauge.models import hardware
from framegauge.models.device import to_host

Tensors = dict[str, Tensor]
"""Each step of loading takes tensors out of the last one's dict, so that no network is in memory twice."""
Network = TypeVar("Network", bound=nn.Module)

_STORAGES = {"HalfStorage": torch.float16, "FloatStorage": torch.float32, "LongStorage": torch.int64}


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read or fitted to a network."""
    try:
        with to_host():
            yield
    except pickle.UnpicklingError as error:
        raise FramegaugeError(
            f"Cannot load {path}: it is damaged, or holds more than weights. Code in a checkpoint is never run."
        ) from error
    except KeyError as error:
        raise FramegaugeError(f"Cannot load {path}: {error} is missing.") from error
    except Exception as error:
        raise FramegaugeError(f"Cannot load {path}: {describe(error)}") from error


def read(path: Path, prefix: str = "", mapped: bool = False) -> Any:
    """Of a TorchScript archive, only the tensors whose names start with `prefix` are read.

    `mapped` tensors stay in the file, and take memory only once they are used.
    """
    if is_zip := zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                return _read_torchscript(archive, prefix)
    # AMT's authors pickled their state dict under the alias in `typing`.
    with torch.serialization.safe_globals([(OrderedDict, "typing.OrderedDict")]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped and is_zip)


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}


def build(make: Callable[[], Network], tensors: Tensors) -> Network:
    """A float32 network holding exactly these tensors."""
    with torch.device("meta"):
        network = make()
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    problems = {
        "missing": [name for name in shapes if name not in tensors],
        "unexpected": [name for name in tensors if name not in shapes],
        "wrongly shaped": [name for name in shapes if name in tensors and tensors[name].shape != shapes[name]],
    }
    floats = {name: tensors.pop(name).float() for name in list(tensors)}
    problems["NaN or infinite"] = [name for name, tensor in floats.items() if not tensor.sum().isfinite()]
    if any(problems.values()):
        raise FramegaugeError(
            "; ".join(f"{kind} tensors: {listed(names, 4)}" for kind, names in problems.items() if names)
        )
    network.load_state_dict(floats, assign=True)
    hardware.return_freed_memory()
    return network.eval().requires_grad_(False)


class _ScriptModule:
    """Takes the attributes of a TorchScript module, and none of its code."""


class _StoredTensor:
    """Read only if it is wanted."""

    def __init__(self, storage: Callable[[], Tensor], offset: int, shape: Any, strides: Any, *_: Any) -> None:
        self.read: Callable[[], Tensor] = lambda: storage().as_strided(shape, strides, offset)


class _ScriptUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile, root: str) -> None:
        super().__init__(file)
        self._archive, self._root = archive, root

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "__torch__":
            return type(name, (_ScriptModule,), {})
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _StoredTensor
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch.jit._pickle":  # type tags around plain lists and dicts
            return lambda value, *_: value
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed")

    def persistent_load(self, saved: Any) -> Callable[[], Tensor]:
        _, dtype, key, *_ = saved

        def storage() -> Tensor:
            data = bytearray(self._archive.read(f"{self._root}/data/{key}"))
            return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)

        return storage


def _read_torchscript(archive: zipfile.ZipFile, wanted: str) -> Tensors:
    """The state dict of a TorchScript archive. `torch.jit.load` has no `weights_only`, and runs the archive's code."""

    def tensors(module: _ScriptModule, prefix: str) -> Iterator[tuple[str, Tensor]]:
        for name, value in vars(module).items():
            if isinstance(value, _ScriptModule):
                yield from tensors(value, f"{prefix}{name}.")
            elif isinstance(value, _StoredTensor) and (prefix + name).startswith(wanted):
                yield prefix + name, value.read()

    root = archive.namelist()[0].partition("/")[0]
    with archive.open(f"{root}/data.pkl") as file:
        return dict(tensors(_ScriptUnpickler(file, archive, root).load(), ""))
