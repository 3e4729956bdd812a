"""EDSR: Lim et al., CVPR Workshops, 2017.

Residual blocks without normalisation work at the input's size, and pixel shuffles upscale their output.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from agrizoo.bands import RGB
from agrizoo.errors import require_choice
from agrizoo.models.base import Network
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import conv

SIZES = {"baseline": (64, 16, 1.0), "full": (256, 32, 0.1)}
"""For each size: the number of channels, the number of blocks, and the factor on their residuals."""
FACTORS = {2: [2], 3: [3], 4: [2, 2], 8: [2, 2, 2]}
MEAN = dict(zip(RGB, (0.4488, 0.4371, 0.4040), strict=True))

conv3 = partial(conv, kernel_size=3, bias=True)


class ResidualBlock(nn.Module):
    """Two convolutions, whose output is scaled by `gain` and added to the input."""

    def __init__(self, width: int, gain: float) -> None:
        super().__init__()
        self.branch = nn.Sequential(conv3(width, width), nn.ReLU(inplace=True), conv3(width, width))
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gain * self.branch(x)


class EDSR(Network):
    """Enhanced deep super-resolution network.

    Args:
        scale: 2, 3, 4 or 8.
        size: `baseline` or `full`.
    """

    shift: Tensor

    def __init__(self, bands: Sequence[str], scale: int = 4, size: str = "baseline") -> None:
        super().__init__()
        require_choice("scale", scale, FACTORS)
        require_choice("size", size, SIZES)
        width, depth, gain = SIZES[size]
        self.scale = int(scale)
        shift = torch.tensor([MEAN.get(band, 0.0) for band in bands]).view(1, -1, 1, 1)
        self.register_buffer("shift", shift, persistent=False)
        self.entry = conv3(len(bands), width)
        self.blocks = nn.Sequential(*(ResidualBlock(width, gain) for _ in range(depth)), conv3(width, width))
        self.enlarge = nn.Sequential(
            *(nn.Sequential(conv3(width, width * factor**2), nn.PixelShuffle(factor)) for factor in FACTORS[scale])
        )
        self.reconstruct = conv3(width, len(bands))

    def compute(self, image: Tensor) -> Tensor:
        x = self.entry(image - self.shift)
        return self.reconstruct(self.enlarge(self.blocks(x) + x)) + self.shift

    def head(self) -> list[nn.Module]:
        return [self.reconstruct]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        return [Channels(self.entry, inputs=bands), Channels(self.reconstruct, outputs=bands)]
