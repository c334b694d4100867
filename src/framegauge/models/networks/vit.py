"""The transformer that DINO and MUSIQ share. Attribute names match the keys of DINO's checkpoint."""

from torch import Tensor, nn

from framegauge.models.networks.transformer import attend
from framegauge.models.ops import linear

EPSILON = 1e-6


class Block(nn.Module):
    """A pre-norm transformer block with the exact GELU. `hidden` is the width of its MLP."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, EPSILON), nn.LayerNorm(width, EPSILON)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, hidden), "fc2": nn.Linear(hidden, width)})

    def forward(self, x: Tensor, first_only: bool) -> Tensor:
        attended = attend(self.attn["qkv"](self.norm1(x)), first_only=first_only)
        x = (x[:, :1] if first_only else x) + self.attn["proj"](attended)
        return x.add_(self.mlp["fc2"](linear.with_gelu(self.mlp["fc1"], self.norm2(x))))


class Blocks(nn.ModuleList):
    """A stack of transformer blocks whose output is the class token."""

    def __init__(self, width: int, hidden: int, depth: int) -> None:
        super().__init__(Block(width, hidden) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        """Return the class token after the last block, which computes no other token."""
        for number, block in enumerate(self, 1):
            x = block(x, first_only=number == len(self))
        return x[:, 0]


def size(tensors: dict[str, Tensor]) -> tuple[int, int, int]:
    """Return the width, the MLP's hidden width and the number of the blocks in a state dict."""
    hidden, width = tensors["blocks.0.mlp.fc1.weight"].shape
    return width, hidden, 1 + max(int(name.split(".")[1]) for name in tensors if name.startswith("blocks."))
