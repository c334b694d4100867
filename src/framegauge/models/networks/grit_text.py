"""GRiT's text decoder, which names and describes the object in a box. Attribute names match its checkpoint's keys."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.device import Device
from framegauge.models.networks import bert, wordpiece
from framegauge.models.networks.transformer import parameter

NAME, DESCRIPTION = 101, 104
"""The token that a text starts from decides which of these the decoder writes."""
POOLED_SIDE = 14
_POSITIONS, _MAX_NEW_TOKENS, _EMBEDDING_EPSILON = 1024, 39, 1e-8


class TextDecoder(nn.Module):
    """A BERT that runs on a box's cells followed by the tokens of a text.

    The cells do not see the tokens. So their keys and values are computed once, for every step of every text.
    """

    def __init__(self, channels: int, width: int, depth: int) -> None:
        super().__init__()
        self.object_feature_projection = nn.Sequential(nn.Linear(channels, width), nn.LayerNorm(width))
        self.embedding = nn.ModuleDict(
            {
                "words": nn.Embedding(wordpiece.SIZE, width),
                "positions": nn.Embedding(_POSITIONS, width),
                "layer_norm": nn.LayerNorm(width, _EMBEDDING_EPSILON),
            }
        )
        self.transformer = bert.Stack([bert.Layer(width) for _ in range(depth)])
        self.output = nn.ParameterDict({"bias": parameter(wordpiece.SIZE)})

    def encode_cells(self, pooled: Tensor) -> list[bert.KeysValues]:
        """Return each layer's keys and values for the cells of some boxes, given their pooled features."""
        x, cache = self.object_feature_projection(pooled.flatten(2).mT), []
        for layer in self.transformer.layers:
            cache.append(layer.attention.keys_values(x))
            if len(cache) < len(self.transformer.layers):  # Nothing reads the last layer's output for the cells.
                x = layer.feed_forward(layer.attention(x, cache[-1]))
        return cache

    def next_logits(self, tokens: Tensor, position: int, cache: list[bert.KeysValues]) -> Tensor:
        """Return the logits of each text's next token, and add its latest token to the cache.

        Args:
            tokens: The latest token of each text, with the shape (boxes, texts).
            position: The position of those tokens in their texts.
            cache: Each layer's keys and values: those of a box's cells, and then those of its texts, interleaved.
        """
        texts = tokens.shape[1]
        own_tokens = torch.eye(texts, dtype=torch.bool, device=tokens.device).repeat(1, position + 1)
        visible = functional.pad(own_tokens, (POOLED_SIDE**2, 0), value=True)
        positions = self.embedding["positions"](torch.full_like(tokens, position))
        x = self.embedding["layer_norm"](self.embedding["words"](tokens) + positions)
        for number, layer in enumerate(self.transformer.layers):
            cache[number] = layer.attention.keys_values(x, cache[number])
            x = layer.feed_forward(layer.attention(x, cache[number], visible))
        return functional.linear(x, self.get_parameter("embedding.words.weight"), self.output["bias"])

    def write(self, pooled: Tensor, starts: Sequence[int], device: Device) -> list[list[list[int]]]:
        """Decode greedily, and return for each box the tokens of the text that follows each of the starting tokens."""
        cache, tokens = self.encode_cells(pooled), device.constant([starts] * len(pooled), np.int64)
        steps, has_ended = [], torch.zeros_like(tokens, dtype=torch.bool)
        for position in range(_MAX_NEW_TOKENS):
            logits = self.next_logits(tokens, position, cache)
            if position:  # A token may not follow itself.
                logits.scatter_(2, tokens[..., None], -torch.inf)
            steps.append(tokens := logits.argmax(2))
            has_ended |= tokens == wordpiece.END
            if has_ended.all():
                break
        return [
            [list(takewhile(lambda token: token != wordpiece.END, text)) for text in texts]
            for texts in torch.stack(steps, 2).tolist()
        ]
