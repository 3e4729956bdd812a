"""LapSRN: Lai et al., CVPR 2017, in the configuration that matches the model size in Ji & Yang 2025.

Each level of the pyramid doubles the size of the image and of 64 feature maps, and adds a residual to the image.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from agrizoo.bands import BLACK, LUMA, LUMA_RANGE, RGB
from agrizoo.errors import require_choice
from agrizoo.models.base import Network, Outputs
from agrizoo.models.layers.channels import Channels
from agrizoo.models.layers.conv import conv, initialise
from agrizoo.models.layers.resample import bicubic

WIDTH = 64
LEVELS = {2: 1, 4: 2, 8: 3}

leaky = partial(nn.LeakyReLU, 0.2, inplace=True)
upsampler = partial(nn.ConvTranspose2d, kernel_size=4, stride=2, padding=1, bias=False)


class Level(nn.Module):
    """The feature extraction branch and the image reconstruction branch, for one doubling."""

    def __init__(self, chans: int) -> None:
        super().__init__()
        layers = [*(conv(WIDTH, WIDTH, 3) for _ in range(10)), upsampler(WIDTH, WIDTH)]
        self.features = nn.Sequential(*(part for layer in layers for part in (layer, leaky())))
        self.residual = conv(WIDTH, chans, 3)
        self.enlarge = upsampler(chans, chans)

    def forward(self, features: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(features)
        return features, self.enlarge(image) + self.residual(features)


class LapSRN(Network):
    """Laplacian pyramid super-resolution network.

    Args:
        scale: 2, 4 or 8.
        luminance: if True, the pyramid has one channel. It upscales the luminance of a colour image, and the chroma is
            upscaled bicubically. Other bands are upscaled one by one. If False, it has a channel for each band.
    """

    luma: Tensor

    def __init__(self, bands: Sequence[str], scale: int = 4, luminance: bool = True) -> None:
        super().__init__()
        require_choice("scale", scale, LEVELS)
        self.scale, self.luminance, self.colour = int(scale), luminance, luminance and set(bands) == set(RGB)
        luma = torch.tensor([LUMA.get(band, 0.0) for band in bands]).view(1, -1, 1, 1)
        self.register_buffer("luma", luma, persistent=False)
        chans = 1 if luminance else len(bands)
        self.entry = nn.Sequential(conv(chans, WIDTH, 3), leaky())
        levels = [Level(chans) for _ in range(LEVELS[scale])]
        self.levels = nn.ModuleList(levels)
        initialise(self, partial(nn.init.kaiming_normal_, mode="fan_out"), (nn.Conv2d, nn.ConvTranspose2d))
        taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
        for level in levels:
            level.enlarge.weight.data = torch.eye(chans)[:, :, None, None] * taps.outer(taps)

    def pyramid(self, image: Tensor) -> list[Tensor]:
        """Return the image at each level, in the pyramid's own channels."""
        if self.colour:
            image = self._luminance(image)
        elif self.luminance:
            image = image.flatten(0, 1)[:, None]
        features, images = self.entry(image), []
        for level in self.levels:
            features, image = level(features, image)
            images.append(image)
        return images

    def _luminance(self, image: Tensor) -> Tensor:
        return BLACK + (image * self.luma).sum(1, keepdim=True)

    def _as_bands(self, upscaled: Tensor, image: Tensor, scale: int) -> Tensor:
        if not self.colour:
            return upscaled.reshape(-1, self.luma.shape[1], *upscaled.shape[-2:])
        # Adding one value to red, green and blue changes only Y, so this converts back from YCbCr.
        return bicubic(image - self._luminance(image) / LUMA_RANGE, scale) + upscaled / LUMA_RANGE

    def compute(self, image: Tensor) -> Tensor:
        return self._as_bands(self.pyramid(image)[-1], image, self.scale)

    def compute_all(self, image: Tensor) -> Outputs:
        levels = [self._as_bands(level, image, 2**index) for index, level in enumerate(self.pyramid(image), 1)]
        return [(level, 1.0) for level in reversed(levels)]

    def head(self) -> list[nn.Module]:
        return [level.get_submodule("residual") for level in self.levels]

    def band_channels(self, bands: Sequence[str]) -> list[Channels]:
        if self.luminance:
            return []
        return [
            Channels(self.entry[0], inputs=bands),
            *(Channels(layer, outputs=bands) for layer in self.head()),
            *(Channels(level.get_submodule("enlarge"), bands, bands) for level in self.levels),
        ]
