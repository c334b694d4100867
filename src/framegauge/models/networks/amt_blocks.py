"""The building blocks of AMT-S (Li et al., CVPR 2023). Attribute names match the official checkpoint's keys."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.ops.correlation import LEVELS, Correlation

RADIUS = 3
_SIDE_CHANNELS = 20


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    """Return a convolution that is padded to keep its input's size at stride 1."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


def conv_prelu(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Return a 3x3 convolution followed by a PReLU with a slope for each channel."""
    return nn.Sequential(conv(inputs, outputs, stride=stride), nn.PReLU(outputs))


def scale(x: Tensor, factor: float) -> Tensor:
    """Resize a batch of feature maps by a factor, with bilinear interpolation."""
    return x if factor == 1 else functional.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=False)


def cat_channels(*parts: Tensor) -> Tensor:
    """Concatenate tensors along their channels, in the channels-last layout, where convolutions are fastest."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts], -1).permute(0, 3, 1, 2)


def _instance_norm(x: Tensor) -> Tensor:
    """Apply instance normalisation. PyTorch's version would copy the tensor out of the channels-last layout."""
    centred = x - x.mean((2, 3), keepdim=True, dtype=torch.float32)
    return centred.mul_(centred.square().mean((2, 3), keepdim=True).add_(1e-5).rsqrt_())


class Bottleneck(nn.Module):
    """A residual block of three convolutions, which narrows to a quarter of its output channels in the middle."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        narrow = outputs // 4
        self.conv1, self.conv2, self.conv3 = (
            conv(inputs, narrow, 1),
            conv(narrow, narrow, 3, stride),
            conv(narrow, outputs, 1),
        )
        self.downsample = nn.Sequential(conv(inputs, outputs, 1, stride)) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in (self.conv1, self.conv2, self.conv3):
            y = _instance_norm(layer(y)).relu_()
        return y.add_(x if self.downsample is None else _instance_norm(self.downsample(x))).relu_()


class MatchingEncoder(nn.Module):
    """The encoder whose features are correlated between the two images. They have 1/8 of an image's resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = conv(3, 32, 7, stride=2)
        self.layer1 = nn.Sequential(Bottleneck(32, 32), Bottleneck(32, 32))
        self.layer2 = nn.Sequential(Bottleneck(32, 64, stride=2), Bottleneck(64, 64))
        self.layer3 = nn.Sequential(Bottleneck(64, 96, stride=2), Bottleneck(96, 96))
        self.conv2 = conv(96, 84, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.conv2.forward(self.layer3(self.layer2(self.layer1(_instance_norm(self.conv1(images)).relu_()))))


class Residual(nn.Module):
    """A decoder's residual block, in which the last 20 channels go through two extra convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.conv3 = conv_prelu(channels, channels), conv_prelu(channels, channels)
        self.conv2, self.conv4 = conv_prelu(_SIDE_CHANNELS, _SIDE_CHANNELS), conv_prelu(_SIDE_CHANNELS, _SIDE_CHANNELS)
        self.conv5, self.prelu = conv(channels, channels), nn.PReLU(channels)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for main, side in ((self.conv1, self.conv2), (self.conv3, self.conv4)):
            y = main(y)
            y[:, -_SIDE_CHANNELS:] = side(y[:, -_SIDE_CHANNELS:].contiguous(memory_format=torch.channels_last))
        return self.prelu.forward(self.conv5(y).add_(x))


class Decoder(nn.Module):
    """One level of the coarse-to-fine decoder. It concatenates its inputs and doubles their resolution."""

    def __init__(self, inputs: int, channels: int, outputs: int) -> None:
        super().__init__()
        self.convblock = nn.Sequential(
            conv_prelu(inputs, channels), Residual(channels), nn.ConvTranspose2d(channels, outputs, 4, 2, 1)
        )

    def forward(self, *parts: Tensor) -> Tensor:
        output: Tensor = self.convblock(cat_channels(*parts))
        return output.float()


class Update(nn.Module):
    """A block that corrects the flows and features by looking up the correlation, at 1/8 of the image's resolution.

    Args:
        channels: The number of channels in the features.
        ratio: The resolution of the flows and features, as a multiple of that 1/8 resolution.
    """

    def __init__(self, channels: int, ratio: int) -> None:
        super().__init__()

        def head(inputs: int, outputs: int) -> nn.Sequential:
            return nn.Sequential(conv(inputs, 76), nn.LeakyReLU(0.1, inplace=True), conv(76, outputs))

        self.ratio = ratio
        self.convc1 = conv(2 * LEVELS * (2 * RADIUS + 1) ** 2, 64, 1)
        self.convf1, self.convf2, self.conv = conv(4, 40, 7), conv(40, 20), conv(84, 68)
        self.gru, self.feat_head, self.flow_head = head(72 + channels, 76), head(76, channels), head(76, 4)

    def forward(
        self, features: Tensor, flows: Tensor, forward: Correlation, backward: Correlation
    ) -> tuple[Tensor, Tensor]:
        """Return the corrections to add to the features and to the flows."""

        def leaky(x: Tensor) -> Tensor:
            return functional.leaky_relu_(x, 0.1)

        coarse = scale(flows, 1 / self.ratio) / self.ratio
        matches = cat_channels(forward.lookup(2 * coarse[:, 2:]), backward.lookup(2 * coarse[:, :2]))
        motion = leaky(
            self.conv(cat_channels(leaky(self.convc1(matches)), leaky(self.convf2(leaky(self.convf1(coarse))))))
        )
        state = self.gru(cat_channels(motion, coarse, scale(features, 1 / self.ratio)))
        return scale(self.feat_head(state), self.ratio), self.ratio * scale(self.flow_head(state).float(), self.ratio)
