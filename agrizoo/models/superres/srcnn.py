"""SRCNN: Dong et al., IEEE Transactions on Pattern Analysis and Machine Intelligence, 2016.

Bicubic upscaling is followed by three convolutions: 9x9 to 64 channels, 5x5 to 32, and 5x5 back to the bands.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from agrizoo.errors import require_choice
from agrizoo.models.base import Network
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import conv
from agrizoo.models.layers.resample import bicubic


class SRCNN(Network):
    """Super-resolution convolutional neural network.

    Args:
        scale: from 2 to 8.
    """

    def __init__(self, in_chans: int, scale: int = 4) -> None:
        super().__init__()
        require_choice("scale", scale, range(2, 9))
        self.scale = int(scale)
        self.extract = conv(in_chans, 64, 9, bias=True)
        self.map = conv(64, 32, 5, bias=True)
        self.reconstruct = conv(32, in_chans, 5, bias=True)

    def compute(self, image: Tensor) -> Tensor:
        return self.reconstruct(self.map(self.extract(bicubic(image, self.scale)).relu()).relu())

    def head(self) -> list[nn.Module]:
        return [self.reconstruct]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        return [Channels(self.extract, inputs=bands), Channels(self.reconstruct, outputs=bands)]
