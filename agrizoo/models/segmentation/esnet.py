"""ESNet: Wang et al., PRCV 2019.

For K classes:

    downsampler, three FCU(3)     16   at 1/2
    downsampler, two FCU(5)       64   at 1/4
    downsampler, three PFCU      128   at 1/8
    upsampler, two FCU(5)         64   at 1/4
    upsampler, two FCU(3)         16   at 1/2
    head                           K   at full size
"""

from collections.abc import Sequence

from torch import Tensor, nn

from agrizoo.models.base import Network
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import doubling
from agrizoo.models.layers.downsampler import Downsampler, ImageDownsampler
from agrizoo.models.layers.factorised import Factorised, factorised_twice


class Fcu(nn.Module):
    """Factorised convolutional unit."""

    def __init__(self, width: int, kernel_size: int, dropout: float = 0) -> None:
        super().__init__()
        self.branch = factorised_twice(width, dropout, kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + x).relu()


class Pfcu(nn.Module):
    """Parallel FCU: one trunk and three dilated branches, which share a batch normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(Factorised(width), nn.BatchNorm2d(width, eps=1e-3), nn.ReLU(inplace=True))
        self.branches = nn.ModuleList(Factorised(width, dilation=dilation) for dilation in (2, 5, 9))
        self.finish = nn.Sequential(nn.BatchNorm2d(width, eps=1e-3), nn.Dropout2d(0.3))

    def forward(self, x: Tensor) -> Tensor:
        trunk = self.trunk(x)
        return sum((self.finish(branch(trunk)) for branch in self.branches), x).relu()


def upsampler(in_chans: int, out_chans: int) -> nn.Sequential:
    return nn.Sequential(doubling(in_chans, out_chans, bias=True), nn.BatchNorm2d(out_chans, eps=1e-3), nn.ReLU())


class ESNet(Network):
    """Efficient symmetric network."""

    size_multiple = 8

    def __init__(self, bands: Sequence[str], num_classes: int) -> None:
        super().__init__()
        self.initial = ImageDownsampler(bands, 16)
        self.encoder = nn.Sequential(
            *(Fcu(16, 3, 0.03) for _ in range(3)),
            Downsampler(16, 64),
            *(Fcu(64, 5, 0.03) for _ in range(2)),
            Downsampler(64, 128),
            *(Pfcu(128) for _ in range(3)),
        )
        self.decoder = nn.Sequential(
            upsampler(128, 64), Fcu(64, 5), Fcu(64, 5), upsampler(64, 16), Fcu(16, 3), Fcu(16, 3)
        )
        self.score = nn.ConvTranspose2d(16, num_classes, 2, stride=2)

    def compute(self, image: Tensor) -> Tensor:
        return self.score(self.decoder(self.encoder(self.initial(image))))

    def head(self) -> list[nn.Module]:
        return [self.score]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        return self.initial.band_channels(bands)
