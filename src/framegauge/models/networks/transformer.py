"""The transformer that CLIP and ViCLIP share. Attribute names are those of the official tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.networks.checkpoint import Tensors
from framegauge.models.ops import linear

_HEAD_WIDTH = 64
_GELU_GAIN = 1.702


def attend(stacked: Tensor, causal: bool = False, first_only: bool = False) -> Tensor:
    """Self-attention from each token's query, key and value, side by side."""
    heads = stacked.unflatten(-1, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    # The CPU's kernel is a quarter faster on heads that lie together.
    query, key, value = heads.contiguous() if heads.is_cpu else heads
    if first_only:
        query = query[:, :, :1]
    return functional.scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"in_proj": nn.Linear(width, 3 * width), "out_proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor, causal: bool, first_only: bool) -> Tensor:
        attended = attend(self.attn["in_proj"](self.ln_1(x)), causal, first_only)
        x = (x[:, :1] if first_only else x) + self.attn["out_proj"](attended)
        return x.add_(self.mlp["c_proj"](linear.with_silu(self.mlp["c_fc"], self.ln_2(x))), alpha=1 / _GELU_GAIN)


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.resblocks = nn.ModuleList(Block(width) for _ in range(depth))

    def forward(self, x: Tensor, causal: bool = False, first_only: bool = False) -> Tensor:
        """With `first_only`, the last block works on the class token alone, since nothing else is read."""
        for number, block in enumerate(self.resblocks, 1):
            x = block(x, causal, first_only and number == len(self.resblocks))
        return x


def depth(tensors: Mapping[str, Tensor]) -> int:
    return 1 + max(int(name.split(".")[2]) for name in tensors if name.startswith("transformer.resblocks."))


def adapted(tensors: Tensors) -> Tensors:
    """Official tensors as `Block` wants them.

    `z * sigmoid(g z)` is `silu(g z) / g`, which is one fused kernel. g goes into the norm and the biases around it, so
    that no matrix is copied.
    """
    result = {}
    for name in list(tensors):
        tensor = tensors.pop(name)
        if name.endswith(("ln_2.weight", "ln_2.bias", "c_fc.bias", "c_proj.bias")):
            tensor = tensor.float() * _GELU_GAIN
        result[name.replace("in_proj_", "in_proj.")] = tensor
    return result


def parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))
