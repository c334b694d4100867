"""Functions that prepare a network's linear layers for inference on one device, and fuse their activations."""

import platform

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models import hardware
from framegauge.models.device import Device


class PackedLinear(nn.Module):
    """A linear layer that runs on oneDNN, with weights that are packed into its layout only once.

    PyTorch's default, MKL, leaves AVX-512 unused on AMD processors, and repacks the weights on every call.
    """

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), None)
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype, copy=True)
        self._dtype = dtype

    def forward(self, x: Tensor, activation: str = "none", algorithm: str = "") -> Tensor:
        """Apply the layer and an optional fused activation. `activation` and `algorithm` are passed to oneDNN."""
        x = x.to(self._dtype).contiguous()
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, activation, [], algorithm)
        return result


def with_silu(layer: nn.Module, x: Tensor) -> Tensor:
    """Apply a linear layer and then SiLU, in one pass over memory if the layer is packed."""
    return layer.forward(x, "swish") if isinstance(layer, PackedLinear) else functional.silu(layer(x), inplace=True)


def with_gelu(layer: nn.Module, x: Tensor) -> Tensor:
    """Apply a linear layer and then the exact GELU, in one pass over memory if the layer is packed."""
    return layer.forward(x, "gelu", "none") if isinstance(layer, PackedLinear) else functional.gelu(layer(x))


def prepare(network: nn.Module, device: Device) -> None:
    """Move a network to the device for inference, and pack its linear layers on a CPU where that is faster.

    Only the linear layers take the device's precision. Norms and sums stay in float32.
    """
    pack = device.is_cpu and _should_pack(device.dtype)
    network.eval().requires_grad_(False).to(device.target)
    for parent in [module for module in network.modules() if any(module.children())]:
        # The list holds only names, so that each layer is freed as soon as it is replaced.
        for name in [name for name, _ in parent.named_children()]:
            # A subclass of `nn.Linear` is left alone, because its parent module reads its weights directly.
            if type(child := getattr(parent, name)) is nn.Linear:
                setattr(parent, name, PackedLinear(child, device.dtype) if pack else child.to(device.dtype))
    hardware.return_freed_memory()


def _should_pack(dtype: torch.dtype) -> bool:
    """Return whether oneDNN's packed layers are available, and worth using, for this dtype on this CPU."""
    has_onednn = (
        platform.machine() in ("x86_64", "AMD64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    )
    if has_onednn and dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    # Without AVX-512, MKL is a quarter faster.
    return has_onednn and dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX512"
