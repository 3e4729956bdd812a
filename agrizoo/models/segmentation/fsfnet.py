"""FSFNet: Kim, Park and Chi, IEEE Access, 2020.

For K classes:

    stem, four units A     64   at 1/8
    four units B           96   at 1/16
    four units C          128   at 1/32
    decoder                 K   at 1/8, resized to the input
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.conv import ConvBn, ConvBnRelu, conv
from agrizoo.models.layers.factorised import Factorised
from agrizoo.models.layers.resample import resize

cb, cbr = partial(ConvBn, eps=1e-3, bias=True), partial(ConvBnRelu, eps=1e-3, bias=True)
DILATIONS_AND_DROPOUT = ((1, 0.05), (2, 0.06), (4, 0.07), (8, 0.08))


def halve(x: Tensor) -> Tensor:
    return F.interpolate(x, (x.shape[-2] // 2, x.shape[-1] // 2), mode="bilinear", align_corners=True)


class FsfUnit(nn.Module):
    """Fast spatial feature unit: a residual branch that works at half the size."""

    def __init__(self, dropout: float, *body: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.dropout = nn.Dropout2d(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return (self.dropout(resize(self.body(halve(x)), x, aligned=True)) + x).relu()


def unit_a(dropout: float) -> FsfUnit:
    return FsfUnit(dropout, cbr(64, 64), cb(64, 64))


def unit_b(dilation: int, dropout: float) -> FsfUnit:
    depthwise = cb(96, 96, groups=96, dilation=dilation)
    return FsfUnit(dropout, Factorised(96), nn.BatchNorm2d(96, eps=1e-3), nn.ReLU(), depthwise)


def unit_c(dilation: int, dropout: float) -> FsfUnit:
    depthwise = cb(128, 128, groups=128, dilation=dilation)
    return FsfUnit(dropout, conv(128, 128, 1, bias=True), nn.ReLU(), cbr(128, 128, 1), depthwise)


class FSFNet(Network):
    """Fast spatial feature network."""

    size_multiple = 32
    smallest_side = 64

    def __init__(self, in_chans: int, num_classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            cbr(in_chans, 32, stride=2), cbr(32, 64, stride=2), cbr(64, 64), cbr(64, 64, stride=2), cbr(64, 64)
        )
        self.stage8 = nn.Sequential(*map(unit_a, (0.01, 0.02, 0.03, 0.04)))
        self.stage16 = nn.Sequential(cbr(64, 96, 1), *(unit_b(*settings) for settings in DILATIONS_AND_DROPOUT))
        self.stage32 = nn.Sequential(cbr(96, 128, 1), *(unit_c(*settings) for settings in DILATIONS_AND_DROPOUT))
        self.decode32 = cbr(128, 32, 1)
        self.decode16 = nn.Sequential(cbr(32 + 96, 32, 1), cbr(32, 48, 1))
        self.decode8 = cbr(48 + 64, 32, 1)
        self.score = conv(32, num_classes, 1, bias=True)

    def compute(self, image: Tensor) -> Tensor:
        x8 = self.stage8(self.stem(image))
        x16 = self.stage16(halve(x8))
        x = self.decode32(self.stage32(halve(x16)))
        for decode, skip in ((self.decode16, x16), (self.decode8, x8)):
            x = decode(torch.cat([resize(x, skip, aligned=True), skip], 1))
        return resize(self.score(x), image, aligned=True)

    def head(self) -> list[nn.Module]:
        return [self.score]
