"""LEDNet: Wang et al., ICIP 2019.

For K classes:

    downsampler, three split-shuffle units     32   at 1/2
    downsampler, two units                     64   at 1/4
    downsampler, eight dilated units          128   at 1/8
    attention pyramid network (APN)             K   at 1/8, resized to the input
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import ConvBn, ConvBnRelu, conv
from agrizoo.models.layers.downsampler import Downsampler, ImageDownsampler
from agrizoo.models.layers.factorised import factorised_twice
from agrizoo.models.layers.resample import resize

cbr = partial(ConvBnRelu, eps=1e-3, bias=True)


class SplitShuffle(nn.Module):
    """Split-shuffle non-bottleneck unit (SS-nbt): each half of the channels has a branch, and they are shuffled."""

    def __init__(self, width: int, dropout: float, dilation: int = 1) -> None:
        super().__init__()
        self.left = factorised_twice(width // 2, dropout, dilation=dilation)
        self.right = factorised_twice(width // 2, dropout, dilation=dilation, swapped=True)

    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1)
        return torch.stack([self.left(left) + left, self.right(right) + right], 2).flatten(1, 2).relu()


class PooledNorm(nn.BatchNorm2d):
    """BatchNorm after global pooling. A batch of one image has no variance, so it uses the running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and len(input) == 1:
            return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(input)


class AttentionPyramid(nn.Module):
    """APN: class scores weighted by a one-channel pyramid, plus class scores from global average pooling."""

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.down1, self.down2 = cbr(width, 1, 7, stride=2), cbr(1, 1, 5, stride=2)
        self.down3 = nn.Sequential(cbr(1, 1, stride=2), cbr(1, 1))
        self.across1, self.across2 = cbr(1, 1, 7), cbr(1, 1, 5)
        self.main = ConvBn(width, num_classes, 1, eps=1e-3, bias=True)
        self.whole = nn.Sequential(conv(width, num_classes, 1, bias=True), PooledNorm(num_classes, eps=1e-3))
        self.act = nn.ReLU() if num_classes > 1 else nn.Identity()  # A single logit must be able to go below zero.

    def forward(self, x: Tensor) -> Tensor:
        p1 = self.down1(x)
        p2 = self.down2(p1)
        u2 = self.across2(p2) + resize(self.down3(p2), p2, aligned=True)
        u1 = self.across1(p1) + resize(u2, p1, aligned=True)
        whole = self.act(self.whole(x.mean((2, 3), keepdim=True)))
        return self.act(self.main(x)) * resize(u1, x, aligned=True) + whole


class LEDNet(Network):
    """Lightweight encoder-decoder network."""

    size_multiple = 32

    def __init__(self, bands: Sequence[str], num_classes: int) -> None:
        super().__init__()
        self.initial = ImageDownsampler(bands, 32)
        self.encoder = nn.Sequential(
            *(SplitShuffle(32, 0.03) for _ in range(3)),
            Downsampler(32, 64),
            *(SplitShuffle(64, 0.03) for _ in range(2)),
            Downsampler(64, 128),
            *(SplitShuffle(128, 0.3, dilation) for dilation in (1, 2, 5, 9, 2, 5, 9, 17)),
        )
        self.decoder = AttentionPyramid(128, num_classes)

    def compute(self, image: Tensor) -> Tensor:
        return resize(self.decoder(self.encoder(self.initial(image))), image, aligned=True)

    def head(self) -> list[nn.Module]:
        return [self.decoder.main, self.decoder.whole, self.decoder.act]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        return self.initial.band_channels(bands)
