"""The transformer that DINO and MUSIQ share. Attribute names are those of DINO's tensors."""

from torch import Tensor, nn

from framegauge.models.networks.transformer import attend
from framegauge.models.ops import linear

EPSILON = 1e-6


class Block(nn.Module):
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
    def __init__(self, width: int, hidden: int, depth: int) -> None:
        super().__init__(Block(width, hidden) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        """The first token, on which alone the last block works."""
        for number, block in enumerate(self, 1):
            x = block(x, first_only=number == len(self))
        return x[:, 0]


def size(tensors: dict[str, Tensor]) -> tuple[int, int, int]:
    """The width, hidden width and depth of the blocks among these tensors."""
    hidden, width = tensors["blocks.0.mlp.fc1.weight"].shape
    return width, hidden, 1 + max(int(name.split(".")[1]) for name in tensors if name.startswith("blocks."))
