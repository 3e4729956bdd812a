"""FASSD-Net: Rosas-Arias et al., ICPR 2020.

For K classes:

    stem                              48   at 1/4
    four harmonic dense blocks        48, 78, 160 and 214   at 1/4 to 1/32
    pyramid (DAPF)                   224   at 1/32
    three times: MDA, dense block    160, 78 and 48   at 1/16 to 1/4, each with a skip connection
    head                               K   at 1/4, resized to the input
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import BnPrelu, ConvBnPrelu, ConvBnRelu, conv, initialise
from agrizoo.models.layers.resample import resize

H1, H2 = (10, 18, 10, 28), (16, 28, 16, 46)
H3, H4 = (18, 30, 18, 52, 18, 30, 18, 88), (24, 40, 24, 70, 24, 40, 24, 118)
LINKS = ((0,), (1, 0), (2,), (3, 2, 0), (4,), (5, 4), (6,), (7, 6, 4, 0))
"""The inputs of each layer of a harmonic dense block, by layer number. 0 is the block's input."""


class HarmonicBlock(nn.Module):
    """Harmonic dense block. It concatenates the outputs of its odd-numbered layers and of its last layer."""

    def __init__(self, in_chans: int, widths: Sequence[int]) -> None:
        super().__init__()
        chans = (in_chans, *widths)
        self.layers = nn.ModuleList(
            ConvBnRelu(sum(chans[index] for index in links), width) for links, width in zip(LINKS, widths, strict=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for links, layer in zip(LINKS, self.layers, strict=False):
            maps.append(layer(torch.cat([maps[index] for index in links], 1) if len(links) > 1 else maps[-1]))
        return torch.cat([*maps[1::2], maps[-1]], 1)


class Dapf(nn.Module):
    """Dilated asymmetric pyramidal fusion."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        dilated = (
            nn.Sequential(ConvBnRelu(width, half, (3, 1), dilation=rate), ConvBnRelu(half, half, (1, 3), dilation=rate))
            for rate in (12, 24, 36)
        )
        self.branches = nn.ModuleList([ConvBnRelu(width, half, 1), *dilated])
        self.fuse = ConvBnRelu(4 * half, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.fuse(torch.cat([branch(x) for branch in self.branches], 1))


class Mda(nn.Module):
    """Multi-resolution dilated asymmetric module."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        half = width // 2
        self.squeeze = nn.Sequential(BnPrelu(width), ConvBnPrelu(width, half))
        self.near = ConvBnPrelu(half, half)
        self.far = nn.Sequential(*(ConvBnPrelu(half, half, kernel, dilation=dilation) for kernel in ((3, 1), (1, 3))))
        self.expand = nn.Sequential(BnPrelu(half), conv(half, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze(x)
        return self.expand(self.near(squeezed) + self.far(squeezed)) + x


class FASSDNet(Network):
    """Fast and accurate real-time semantic segmentation network."""

    smallest_side = 32

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            ConvBnRelu(in_chans, 16, stride=2), ConvBnRelu(16, 24), ConvBnRelu(24, 32, stride=2), ConvBnRelu(32, 48)
        )
        self.encoder = nn.ModuleList([HarmonicBlock(48, H1), HarmonicBlock(64, H2), HarmonicBlock(96, H3)])
        self.transitions = nn.ModuleList([ConvBnRelu(48, 64, 1), ConvBnRelu(78, 96, 1), ConvBnRelu(160, 160, 1)])
        self.bottom = nn.Sequential(HarmonicBlock(160, H4), ConvBnRelu(214, 224, 1), Dapf(224))
        self.decoder = nn.ModuleList(
            nn.Sequential(ConvBnRelu(2 * width, width, 1), Mda(width, dilation), HarmonicBlock(width, block))
            for width, dilation, block in ((192, 8, H3), (119, 4, H2), (63, 2, H1))
        )
        self.score = conv(48, num_classes, 1, bias=True)
        initialise(self, nn.init.xavier_normal_)

    def compute(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for block, transition in zip(self.encoder, self.transitions, strict=True):
            skips.append(block(x))
            x = F.avg_pool2d(transition(skips[-1]), 2)
        x = self.bottom(x)
        for decode, skip in zip(self.decoder, reversed(skips), strict=True):
            x = decode(torch.cat([resize(x, skip, aligned=True), skip], 1))
        return resize(self.score(x), image, aligned=True)

    def head(self) -> list[nn.Module]:
        return [self.score]
