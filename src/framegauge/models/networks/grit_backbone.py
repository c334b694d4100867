"""GRiT's backbone: a vision transformer with windows and relative positions, and a feature pyramid on top of it.

Attribute names match the keys of GRiT's checkpoint.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.networks import vit
from framegauge.models.networks.transformer import parameter
from framegauge.models.ops import linear, windows

STRIDES = (8, 16, 32, 64, 128)
"""These are the numbers of pixels between the cells of the pyramid's levels, P3 to P7."""
_PATCH, _GRID, _WINDOW, _HEAD_WIDTH = 16, 14, 14, 64
# The tables of relative positions in the global blocks were learned for a grid of this side.
_TRAINING_GRID = 64


def _relative_positions(table: Tensor, side: int) -> Tensor:
    """Return the embedding of the offset between each two positions on a side, as (side, side, features)."""
    resized = functional.interpolate(table.T[None], 2 * side - 1, mode="linear")[0].T
    positions = torch.arange(side, device=table.device)
    return resized[positions[:, None] - positions + side - 1]


class _Attention(nn.Module):
    """Self-attention with relative positions, over the whole grid or within windows."""

    def __init__(self, width: int, is_global: bool) -> None:
        super().__init__()
        self._is_global = is_global
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        offsets = 2 * (_TRAINING_GRID if is_global else _WINDOW) - 1
        self.rel_pos_h, self.rel_pos_w = parameter(offsets, _HEAD_WIDTH), parameter(offsets, _HEAD_WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        count, rows, columns, width = x.shape
        stacked = self.qkv(x)
        if self._is_global:
            return self.proj.forward(self._attend(stacked.flatten(1, 2), rows, columns).reshape(x.shape))
        # The grid is padded with tokens of zeros, which are not masked. They are all equal, so one is projected.
        padded_rows, padded_columns = rows + -rows % _WINDOW, columns + -columns % _WINDOW
        padded = self.qkv(x.new_zeros(1, width)).repeat(count, padded_rows, padded_columns, 1)
        padded[:, :rows, :columns] = stacked
        attended = self._attend(windows.split(padded, _WINDOW), _WINDOW, _WINDOW)
        return self.proj.forward(windows.join(attended, padded_rows, padded_columns)[:, :rows, :columns])

    def _attend(self, stacked: Tensor, rows: int, columns: int) -> Tensor:
        """Attend within grids of this size, given each token's concatenated query, key and value."""
        query, key, value = stacked.unflatten(-1, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4).contiguous()
        grid = query.unflatten(2, (rows, columns))
        vertical = torch.einsum("bhyxc,ykc->bhyxk", grid, _relative_positions(self.rel_pos_h, rows)).flatten(2, 3)
        horizontal = torch.einsum("bhyxc,xkc->bhyxk", grid, _relative_positions(self.rel_pos_w, columns)).flatten(2, 3)
        # The bias grows with the square of the number of tokens, so it is made for one head at a time.
        heads = []
        for head in range(query.shape[1]):
            bias = (vertical[:, head, None, :, :, None] + horizontal[:, head, None, :, None, :]).flatten(3)
            inputs = query[:, head, None], key[:, head, None], value[:, head, None]
            heads.append(functional.scaled_dot_product_attention(*inputs, attn_mask=bias)[:, 0])
        return torch.cat(heads, -1)


class _Block(nn.Module):
    """A pre-norm transformer block on a grid of tokens."""

    def __init__(self, width: int, is_global: bool) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, vit.EPSILON), nn.LayerNorm(width, vit.EPSILON)
        self.attn = _Attention(width, is_global)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.norm1(x))
        return x.add_(self.mlp["fc2"](linear.with_gelu(self.mlp["fc1"], self.norm2(x))))


class _Transformer(nn.Module):
    """The vision transformer, in which every third block attends over the whole grid."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.pos_embed = parameter(1, 1 + _GRID**2, width)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, _PATCH, _PATCH)})
        self.blocks = nn.Sequential(*(_Block(width, is_global=number % 3 == 2) for number in range(depth)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images)
        grid = self.pos_embed[:, 1:].unflatten(1, (_GRID, _GRID)).permute(0, 3, 1, 2)
        x = patches + functional.interpolate(grid, patches.shape[-2:], mode="bicubic", align_corners=False)
        return self.blocks.forward(x.permute(0, 2, 3, 1).contiguous()).permute(0, 3, 1, 2)


class Backbone(nn.Module):
    """A transformer of `depth` blocks and `width` features, under a pyramid whose levels have `channels` channels."""

    def __init__(self, width: int, depth: int, channels: int) -> None:
        super().__init__()
        self.bottom_up = _Transformer(width, depth)
        self.fpn_stride_16_8 = nn.ConvTranspose2d(width, width, 2, 2, bias=False)
        for stride in STRIDES[:3]:
            self.add_module(f"fpn_stride{stride}_conv1", nn.Conv2d(width, channels, 1, bias=False))
            self.add_module(f"fpn_stride{stride}_conv2", nn.Conv2d(channels, channels, 3, padding=1, bias=False))
            for number in (1, 2):
                self.add_module(f"fpn_stride{stride}_norm{number}", nn.LayerNorm(channels))
        self.top_block = nn.ModuleDict({name: nn.Conv2d(channels, channels, 3, 2, 1) for name in ("p6", "p7")})

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the five levels for normalised images whose sides are multiples of 32."""
        grid = self.bottom_up(images)
        levels = []
        for stride, x in zip(STRIDES, (self.fpn_stride_16_8(grid), grid, functional.max_pool2d(grid, 2)), strict=False):
            for number in (1, 2):
                convolve, norm = (getattr(self, f"fpn_stride{stride}_{kind}{number}") for kind in ("conv", "norm"))
                x = norm(convolve(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            levels.append(x)
        p6 = self.top_block["p6"](levels[-1])
        return [*levels, p6, self.top_block["p7"](p6.relu())]
