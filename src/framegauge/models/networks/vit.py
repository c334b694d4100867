"""The transformer that DINO, MUSIQ, UMT and DreamSim share. Attribute names match the keys of DINO's checkpoint."""

from torch import Tensor, nn

from framegauge.models.networks import checkpoint
from framegauge.models.networks.transformer import GELU_GAIN, attend
from framegauge.models.ops import linear

EPSILON = 1e-6


class Block(nn.Module):
    """A pre-norm transformer block.

    Args:
        width: The number of features in a token.
        hidden: The width of its MLP.
        epsilon: The epsilon of its layer norms.
        has_quick_gelu: Whether it has CLIP's approximation of the GELU, in place of the exact one.
    """

    def __init__(self, width: int, hidden: int, epsilon: float, has_quick_gelu: bool) -> None:
        super().__init__()
        self._has_quick_gelu = has_quick_gelu
        self.norm1, self.norm2 = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, hidden), "fc2": nn.Linear(hidden, width)})

    def forward(self, x: Tensor, first_only: bool) -> Tensor:
        attended = attend(self.attn["qkv"](self.norm1(x)), first_only=first_only)
        x = (x[:, :1] if first_only else x) + self.attn["proj"](attended)
        if self._has_quick_gelu:
            hidden = self.mlp["fc1"](self.norm2(x))
            hidden = hidden * (GELU_GAIN * hidden).sigmoid_()
        else:
            hidden = linear.with_gelu(self.mlp["fc1"], self.norm2(x))
        return x.add_(self.mlp["fc2"](hidden))


class Blocks(nn.ModuleList):
    """A stack of transformer blocks whose output is the class token."""

    def __init__(
        self, width: int, hidden: int, depth: int, epsilon: float = EPSILON, has_quick_gelu: bool = False
    ) -> None:
        super().__init__(Block(width, hidden, epsilon, has_quick_gelu) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        """Return the class token after the last block, which computes no other token."""
        for number, block in enumerate(self, 1):
            x = block(x, first_only=number == len(self))
        return x[:, 0]


def size(tensors: dict[str, Tensor]) -> tuple[int, int, int]:
    """Return the width, the MLP's hidden width and the number of the blocks in a state dict."""
    hidden, width = tensors["blocks.0.mlp.fc1.weight"].shape
    return width, hidden, checkpoint.count_layers("blocks.", tensors)
