"""ENet: Paszke et al., arXiv:1606.02147, 2016, in the PyTorch form that Ulku 2024 ran.

For K classes:

    initial block       16   at 1/2
    stage 1             64   at 1/4
    stages 2 and 3     128   at 1/8
    stage 4             64   at 1/4, unpooled with stage 2's indices
    stage 5             16   at 1/2, unpooled with stage 1's
    head                 K   at full size
"""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from agrizoo.models.base import Network
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import ConvBn, conv, doubling
from agrizoo.models.layers.downsampler import ImageDownsampler


class InitialBlock(ImageDownsampler):
    """ENet's first layer, which pools over 3x3 windows and ends in PReLU."""

    def __init__(self, bands: Sequence[str]) -> None:
        super().__init__(bands, 16)
        self.conv = conv(len(bands), 16 - len(bands), 3, stride=2)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)
        self.bn = nn.BatchNorm2d(16)
        self.act = nn.PReLU()


class Bottleneck(nn.Module):
    """A residual block of `convs` and a 1x1 convolution. All its layers share one activation module."""

    def __init__(
        self, convs: Sequence[nn.Conv2d | nn.ConvTranspose2d], width: int, dropout: float, act: nn.Module
    ) -> None:
        super().__init__()
        layers = [*convs, conv(convs[-1].out_channels, width, 1)]
        self.steps = nn.ModuleList(nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels)) for layer in layers)
        self.act = act
        self.dropout = nn.Dropout2d(dropout)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        branch = x
        for step in self.steps:
            branch = self.act(step(branch))
        return self.act((x if shortcut is None else shortcut) + self.dropout(branch))


def regular(width: int, dilation: int = 1, dropout: float = 0.1, act: type[nn.Module] = nn.PReLU) -> Bottleneck:
    inner = width // 4
    return Bottleneck([conv(width, inner, 1), conv(inner, inner, 3, dilation=dilation)], width, dropout, act())


def asymmetric(width: int) -> Bottleneck:
    inner = width // 4
    convs = [conv(width, inner, 1), conv(inner, inner, (5, 1)), conv(inner, inner, (1, 5))]
    return Bottleneck(convs, width, 0.1, nn.PReLU())


class DownBlock(nn.Module):
    """A downsampling block, whose shortcut is max pooling padded with zero channels. It also returns the indices."""

    def __init__(self, in_chans: int, out_chans: int, dropout: float) -> None:
        super().__init__()
        inner, self.extra = in_chans // 4, out_chans - in_chans
        self.pool = nn.MaxPool2d(2, return_indices=True)
        convs = [conv(in_chans, inner, 2, stride=2), conv(inner, inner, 3)]
        self.bottleneck = Bottleneck(convs, out_chans, dropout, nn.PReLU())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pooled, indices = self.pool(x)
        return self.bottleneck(x, F.pad(pooled, (0, 0, 0, 0, 0, self.extra))), indices


class UpBlock(nn.Module):
    """An upsampling block, whose shortcut is a 1x1 convolution and max unpooling."""

    def __init__(self, in_chans: int, out_chans: int) -> None:
        super().__init__()
        inner = in_chans // 4
        self.narrow = ConvBn(in_chans, out_chans, 1)
        self.unpool = nn.MaxUnpool2d(2)
        self.bottleneck = Bottleneck([conv(in_chans, inner, 1), doubling(inner, inner)], out_chans, 0.1, nn.ReLU())

    def forward(self, x: Tensor, indices: Tensor) -> Tensor:
        return self.bottleneck(x, self.unpool(self.narrow(x), indices))


def _dilated_stage() -> nn.Sequential:
    rates = (1, 2, None, 4, 1, 8, None, 16)
    return nn.Sequential(*(regular(128, rate) if rate else asymmetric(128) for rate in rates))


class ENet(Network):
    """Efficient neural network."""

    size_multiple = 8

    def __init__(self, bands: Sequence[str], num_classes: int) -> None:
        super().__init__()
        self.initial = InitialBlock(bands)
        self.down1 = DownBlock(16, 64, 0.01)
        self.stage1 = nn.Sequential(*(regular(64, dropout=0.01) for _ in range(4)))
        self.down2 = DownBlock(64, 128, 0.1)
        self.stage2 = _dilated_stage()
        self.stage3 = _dilated_stage()
        self.up4 = UpBlock(128, 64)
        self.stage4 = nn.Sequential(regular(64, act=nn.ReLU), regular(64, act=nn.ReLU))
        self.up5 = UpBlock(64, 16)
        self.stage5 = regular(16, act=nn.ReLU)
        self.score = doubling(16, num_classes)

    def compute(self, image: Tensor) -> Tensor:
        x, indices1 = self.down1(self.initial(image))
        x, indices2 = self.down2(self.stage1(x))
        x = self.stage4(self.up4(self.stage3(self.stage2(x)), indices2))
        return self.score(self.stage5(self.up5(x, indices1)))

    def head(self) -> list[nn.Module]:
        return [self.score]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        return self.initial.band_channels(bands)
