"""Linear layers made ready for inference on one device."""

import platform

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models import hardware
from framegauge.models.device import Device


class PackedLinear(nn.Module):
    """A linear layer run by oneDNN on weights packed once.

    PyTorch's default, MKL, leaves AVX-512 unused on AMD processors, and repacks the weights on every call.
    """

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), None)
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype, copy=True)
        self._dtype = dtype

    def forward(self, x: Tensor, activation: str = "none", algorithm: str = "") -> Tensor:
        x = x.to(self._dtype).contiguous()
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, activation, [], algorithm)
        return result


def with_silu(layer: nn.Module, x: Tensor) -> Tensor:
    """`silu(layer(x))`, in one pass over memory where the layer can."""
    return layer.forward(x, "swish") if isinstance(layer, PackedLinear) else functional.silu(layer(x), inplace=True)


def with_gelu(layer: nn.Module, x: Tensor) -> Tensor:
    """The same for the exact GELU."""
    return layer.forward(x, "gelu", "none") if isinstance(layer, PackedLinear) else functional.gelu(layer(x))


def prepare(network: nn.Module, device: Device) -> None:
    """Move a network to the device. Only linear layers take its precision; norms and sums stay float32."""
    pack = device.is_cpu and _packing_pays(device.dtype)
    network.eval().requires_grad_(False).to(device.target)
    for parent in [module for module in network.modules() if any(module.children())]:
        for name in [name for name, _ in parent.named_children()]:  # by name, so that each is freed once replaced
            if type(child := getattr(parent, name)) is nn.Linear:  # a subclass has its weights read by its owner
                setattr(parent, name, PackedLinear(child, device.dtype) if pack else child.to(device.dtype))
    hardware.return_freed_memory()


def _packing_pays(dtype: torch.dtype) -> bool:
    is_there = (
        platform.machine() in ("x86_64", "AMD64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    )
    if is_there and dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    # Without AVX-512, MKL is a quarter faster.
    return is_there and dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX512"
