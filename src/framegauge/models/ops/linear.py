"""Linear layers made ready for inference on one device."""

import platform

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.device import Device


class PackedLinear(nn.Module):
    """A float32 linear layer run by oneDNN on weights packed once.

    PyTorch's default, MKL, leaves AVX-512 unused on AMD processors, and repacks the weights on every call.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), None)
        self.bias = None if layer.bias is None else layer.bias.detach().clone()

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x.contiguous(), self.weight, self.bias, activation, [], "")
        return result


def with_silu(layer: nn.Module, x: Tensor) -> Tensor:
    """`silu(layer(x))`, in one pass over memory where the layer can."""
    return layer.forward(x, "swish") if isinstance(layer, PackedLinear) else functional.silu(layer(x), inplace=True)


def prepare(network: nn.Module, device: Device) -> None:
    """Move a network to the device. Only linear layers take its precision; norms and sums stay float32."""
    pack = device.is_cpu and device.dtype == torch.float32 and _has_onednn()
    network.eval().requires_grad_(False).to(device.target)
    for parent in [module for module in network.modules() if any(module.children())]:
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:  # subclasses have their weights read directly by their owner
                setattr(parent, name, PackedLinear(child) if pack else child.to(device.dtype))


def _has_onednn() -> bool:
    return (
        platform.machine() in ("x86_64", "AMD64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    )
