"""The parts of AMT-S (Li et al., CVPR 2023). Attribute names are those of the official tensors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framegauge.models.ops.correlation import LEVELS, Correlation

RADIUS = 3
_SIDE_CHANNELS = 20


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


def unit(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, stride=stride), nn.PReLU(outputs))


def scale(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else functional.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=False)


def join(*parts: Tensor) -> Tensor:
    """Concatenate channels, keeping them innermost: the layout that convolutions are fastest in."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts], -1).permute(0, 3, 1, 2)


def _norm(x: Tensor) -> Tensor:
    """Instance norm. PyTorch's own would copy the tensor out of the channels-last layout."""
    centred = x - x.mean((2, 3), keepdim=True, dtype=torch.float32)
    return centred.mul_(centred.square().mean((2, 3), keepdim=True).add_(1e-5).rsqrt_())


class Bottleneck(nn.Module):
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
            y = _norm(layer(y)).relu_()
        return y.add_(x if self.downsample is None else _norm(self.downsample(x))).relu_()


class MatchingEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = conv(3, 32, 7, stride=2)
        self.layer1 = nn.Sequential(Bottleneck(32, 32), Bottleneck(32, 32))
        self.layer2 = nn.Sequential(Bottleneck(32, 64, stride=2), Bottleneck(64, 64))
        self.layer3 = nn.Sequential(Bottleneck(64, 96, stride=2), Bottleneck(96, 96))
        self.conv2 = conv(96, 84, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.conv2.forward(self.layer3(self.layer2(self.layer1(_norm(self.conv1(images)).relu_()))))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.conv3 = unit(channels, channels), unit(channels, channels)
        self.conv2, self.conv4 = unit(_SIDE_CHANNELS, _SIDE_CHANNELS), unit(_SIDE_CHANNELS, _SIDE_CHANNELS)
        self.conv5, self.prelu = conv(channels, channels), nn.PReLU(channels)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for whole, side in ((self.conv1, self.conv2), (self.conv3, self.conv4)):
            y = whole(y)
            y[:, -_SIDE_CHANNELS:] = side(y[:, -_SIDE_CHANNELS:].contiguous(memory_format=torch.channels_last))
        return self.prelu.forward(self.conv5(y).add_(x))


class Decoder(nn.Module):
    def __init__(self, inputs: int, channels: int, outputs: int) -> None:
        super().__init__()
        self.convblock = nn.Sequential(
            unit(inputs, channels), Residual(channels), nn.ConvTranspose2d(channels, outputs, 4, 2, 1)
        )

    def forward(self, *parts: Tensor) -> Tensor:
        output: Tensor = self.convblock(join(*parts))
        return output.float()


class Update(nn.Module):
    """Corrects flows and features from the correlation, on the 1/8 grid. `ratio` is their grid's size over that."""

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
        """The increments to the features and to the flows."""

        def leaky(x: Tensor) -> Tensor:
            return functional.leaky_relu_(x, 0.1)

        coarse = scale(flows, 1 / self.ratio) / self.ratio
        matches = join(forward.look(2 * coarse[:, 2:]), backward.look(2 * coarse[:, :2]))
        motion = leaky(self.conv(join(leaky(self.convc1(matches)), leaky(self.convf2(leaky(self.convf1(coarse)))))))
        state = self.gru(join(motion, coarse, scale(features, 1 / self.ratio)))
        return scale(self.feat_head(state), self.ratio), self.ratio * scale(self.flow_head(state).float(), self.ratio)
