"""The Swin transformer (Liu et al., ICCV 2021) that encodes Tag2Text's pictures of 384x384 pixels.

Attribute names match the keys of Tag2Text's checkpoint. Unlike torchvision's Swin, this one has fused attention.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.networks.transformer import parameter
from framegauge.models.ops import linear, windows

_PATCH, _WINDOW, _HEAD_WIDTH = 4, 12, 32
# This is added to the logits between tokens that only the cyclic shift has brought into one window.
_MASKED_LOGIT = -100.0


class _WindowAttention(nn.Module):
    """Self-attention within windows, with a learned bias for each relative position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.relative_position_bias_table = parameter((2 * _WINDOW - 1) ** 2, width // _HEAD_WIDTH)

    def _bias(self, side: int, shift: int) -> Tensor:
        """Return what is added to the logits in each window, with the shape (windows, heads, tokens, tokens)."""
        table = self.relative_position_bias_table
        tokens = torch.arange(_WINDOW**2, device=table.device)
        codes = tokens // _WINDOW * (2 * _WINDOW - 1) + tokens % _WINDOW
        bias = table[codes[:, None] - codes + len(table) // 2].permute(2, 0, 1)
        is_wrapped = (torch.arange(side, device=table.device) >= side - shift).int()
        regions = windows.split((2 * is_wrapped[:, None] + is_wrapped)[None, ..., None], _WINDOW)
        return (bias + _MASKED_LOGIT * (regions != regions.mT)[:, None]).contiguous()

    def forward(self, x: Tensor, shift: int) -> Tensor:
        side = x.shape[1]
        stacked = self.qkv(windows.split(x.roll((-shift, -shift), (1, 2)), _WINDOW))
        query, key, value = stacked.unflatten(-1, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        bias = self._bias(side, shift).repeat(len(x), 1, 1, 1)
        attended = functional.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return windows.join(self.proj(attended.transpose(1, 2).flatten(2)), side, side).roll((shift, shift), (1, 2))


class _Block(nn.Module):
    """A pre-norm transformer block whose windows are shifted by `shift` tokens."""

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self._shift = shift
        self.norm1, self.norm2, self.attn = nn.LayerNorm(width), nn.LayerNorm(width), _WindowAttention(width)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.norm1(x), self._shift)
        return x.add_(self.mlp["fc2"](linear.with_gelu(self.mlp["fc1"], self.norm2(x))))


class _Stage(nn.Module):
    """A run of blocks. Every stage but the last then merges each 2x2 tokens into one of twice the width."""

    def __init__(self, width: int, depth: int, is_last: bool) -> None:
        super().__init__()
        # The last stage is a single window, so it has nothing to shift.
        shifts = [_WINDOW // 2 if number % 2 and not is_last else 0 for number in range(depth)]
        self.blocks = nn.Sequential(*(_Block(width, shift) for shift in shifts))
        self.downsample = nn.ModuleDict()
        if not is_last:
            self.downsample["norm"] = nn.LayerNorm(4 * width)
            self.downsample["reduction"] = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(x)
        if not self.downsample:
            return x
        merged = torch.cat([x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)], -1)
        return self.downsample["reduction"].forward(self.downsample["norm"](merged))


class Swin(nn.Module):
    """A Swin transformer whose first stage has `width` features, with `depths` blocks in its four stages."""

    def __init__(self, width: int, depths: Sequence[int]) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, _PATCH, _PATCH), "norm": nn.LayerNorm(width)})
        self.layers = nn.Sequential(
            *(_Stage(width << stage, depth, is_last=stage == len(depths) - 1) for stage, depth in enumerate(depths))
        )
        self.norm = nn.LayerNorm(width << len(depths) - 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return each normalised image's 144 tokens, preceded by their mean."""
        x = self.patch_embed["norm"](self.patch_embed["proj"](images).permute(0, 2, 3, 1))
        tokens = self.norm(self.layers(x)).flatten(1, 2)
        return torch.cat([tokens.mean(1, keepdim=True), tokens], 1)
