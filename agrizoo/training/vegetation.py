"""Telling plants from soil without any label, with the released weights that suit an image's bands."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agrizoo.bands import INDICES, RGB
from agrizoo.engines.graph import Normalise, for_each_class
from agrizoo.imagery.image import RawImage
from agrizoo.imagery.preprocess import PreparedImage, prepare
from agrizoo.imagery.windows import FULL_WINDOW
from agrizoo.models.base import Network
from agrizoo.spec import ModelSpec
from agrizoo.weights.create import load_network

CANOPY, NDVI = "scoutnet.canopy", "threshold.ndvi"
NDVI_GAIN = 20
"""It turns the distance of NDVI from its threshold into about the log-odds that a network would give."""
SURE_SOIL = -2.0
"""Below these log-odds a pixel is taken for soil, even if no label says so."""


class Vegetation:
    """Gives the log-odds that each pixel shows a plant."""

    def __init__(self, name: str) -> None:
        self.name, self.network = name, load_network(name)

    @classmethod
    def for_images_like(cls, image: PreparedImage, reflectance: bool) -> Self | None:
        """Return None if no released weights suit these bands and values. Eight-bit NDVI is only relative."""
        if set(RGB) <= set(image.bands) and not reflectance:
            return cls(CANOPY)
        has_ndvi = "ndvi" in image.bands or set(INDICES["ndvi"]) <= set(image.bands)
        return cls(NDVI) if has_ndvi and image.pixels.dtype != np.uint8 else None

    def __call__(self, image: PreparedImage) -> NDArray[np.float32]:
        raw = RawImage("The image", image.pixels, image.bands, image.valid)
        soil, plant = logits(self.network, prepare(raw, self.network.spec.bands, image.full_scale))
        log_odds = (plant - soil).numpy() * (NDVI_GAIN if self.name == NDVI else 1)
        return log_odds if image.valid is None else np.where(image.valid, log_odds, SURE_SOIL)


def as_input(image: PreparedImage, spec: ModelSpec) -> Tensor:
    """Return a normalised batch of one image, which must have the bands of `spec`."""
    return Normalise(spec)(torch.from_numpy(image.values(FULL_WINDOW, spec.neutral)).permute(2, 0, 1)[None])


@torch.no_grad()
def logits(network: Network, image: PreparedImage) -> Tensor:
    """Return the K x H x W logits of an image that is small enough to need no tiles."""
    return for_each_class(network(as_input(image, network.spec)))[0]
