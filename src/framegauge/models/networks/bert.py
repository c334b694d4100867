"""The BERT layer that Tag2Text and GRiT are built from, with keys and values that can be computed once and reused.

Attribute names match the keys of those checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.ops import linear

EPSILON = 1e-12
_HEAD_WIDTH = 64

KeysValues = tuple[Tensor, Tensor]
"""These are an attention's keys and values, each of the shape (batch, heads, tokens, features)."""


class _Output(nn.Module):
    """The linear layer, residual connection and layer norm that end each half of a BERT layer."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(inputs, width), nn.LayerNorm(width, EPSILON)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm.forward(self.dense(x) + residual)


class Attention(nn.Module):
    """Multi-head attention from tokens of `width` features to tokens of `source_width` features."""

    def __init__(self, width: int, source_width: int, heads: int | None = None) -> None:
        super().__init__()
        self._heads = heads or width // _HEAD_WIDTH
        inputs = {"query": width, "key": source_width, "value": source_width}
        self.self = nn.ModuleDict({name: nn.Linear(features, width) for name, features in inputs.items()})
        self.output = _Output(width, width)

    def _project(self, name: str, x: Tensor) -> Tensor:
        return self.self[name].forward(x).unflatten(-1, (self._heads, -1)).transpose(1, 2)

    def keys_values(self, source: Tensor, earlier: KeysValues | None = None) -> KeysValues:
        """Return the keys and values of the source's tokens, appended to the `earlier` ones if any are given."""
        keys, values = self._project("key", source), self._project("value", source)
        return (torch.cat([earlier[0], keys], 2), torch.cat([earlier[1], values], 2)) if earlier else (keys, values)

    def forward(self, x: Tensor, source: KeysValues, visible: Tensor | None = None) -> Tensor:
        """Attend to the source. `visible` is a boolean mask of the keys that each token may see."""
        attended = functional.scaled_dot_product_attention(self._project("query", x), *source, attn_mask=visible)
        return self.output.forward(attended.transpose(1, 2).flatten(2), x)


class Layer(nn.Module):
    """A BERT layer. Its caller runs the attentions that it has, and then `feed_forward`.

    Args:
        width: The number of features in a token.
        has_self_attention: Whether it has `attention`, in which the tokens attend to each other.
        cross_width: The number of features in the tokens that its `crossattention` sees, or None if it has none.
        heads: The number of heads in the cross-attention. By default, each head has 64 features.
    """

    def __init__(
        self, width: int, has_self_attention: bool = True, cross_width: int | None = None, heads: int | None = None
    ) -> None:
        super().__init__()
        if has_self_attention:
            self.attention = Attention(width, width)
        if cross_width:
            self.crossattention = Attention(width, cross_width, heads)
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(width, 4 * width)})
        self.output = _Output(4 * width, width)

    def feed_forward(self, x: Tensor) -> Tensor:
        """Apply the layer's MLP, with its residual connection and layer norm."""
        return self.output.forward(linear.with_gelu(self.intermediate["dense"], x), x)


class Stack(nn.Module):
    """A list of BERT layers, stored under the checkpoints' name `encoder.layer`."""

    def __init__(self, layers: list[Layer]) -> None:
        super().__init__()
        self.encoder, self.layers = nn.ModuleDict({"layer": nn.ModuleList(layers)}), layers
