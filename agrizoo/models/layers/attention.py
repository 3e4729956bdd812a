"""The convolutional block attention module (CBAM) of Woo et al., ECCV 2018, and its two parts."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from agrizoo.models.layers.conv import conv


class SpatialAttention(nn.Module):
    """Weights each position by the mean and the maximum over its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = conv(2, 1, 7)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.conv(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()


class ChannelAttention(nn.Module):
    """Weights each channel by its mean and its maximum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.excite = nn.Sequential(conv(width, width // 16, 1), nn.ReLU(inplace=True), conv(width // 16, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True))

    def gate(self, means: Tensor, maxima: Tensor) -> Tensor:
        """Return the weight of each channel, from N x C x 1 x 1 summaries."""
        return (self.excite(means) + self.excite(maxima)).sigmoid()


class Cbam(nn.Sequential):
    """Channel attention, followed by spatial attention."""

    def __init__(self, width: int) -> None:
        super().__init__(OrderedDict(channel=ChannelAttention(width), spatial=SpatialAttention()))
