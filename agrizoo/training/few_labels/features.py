"""The frozen feature maps that the teacher classifies pixels with."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from agrizoo.bands import RGB
from agrizoo.errors import HubError
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.render import as_photo
from agrizoo.imagery.windows import FULL_WINDOW
from agrizoo.log import log
from agrizoo.models.classification.dinov2 import PATCH, DinoV2
from agrizoo.models.segmentation.scoutnet import ScoutNet
from agrizoo.training.vegetation import CANOPY, as_input
from agrizoo.weights.create import create_model, load_network

DINOV2 = "dinov2.lvd142m"
ZOOMS = (1, 2)
"""At twice the size a token covers 7 pixels, which is about the width of a thin leaf."""
WITHOUT_DINOV2 = (
    "DINOv2 could not be downloaded, so the teacher used only ScoutNet's features, and confuses kinds of plant more "
    "often. Go online once, and train again."
)


class FeatureMaps:
    """Extracts the bands themselves, the maps of the canopy model's encoder, and DINOv2's if it can be downloaded.

    `white` is the value that the networks see as full brightness, on a scale from 0 to 1.
    """

    def __init__(self, white: float, device: str, precision: torch.dtype) -> None:
        self._white, self._device, self._precision = white, device, precision
        canopy = load_network(CANOPY)
        assert isinstance(canopy, ScoutNet)
        self.canopy = canopy
        self.dinov2: DinoV2 | None = None
        try:
            dinov2 = create_model(DINOV2, num_classes=2)
        except HubError as error:
            log.info("%s", error)
        else:
            assert isinstance(dinov2, DinoV2)
            self.dinov2 = dinov2.to(device)

    @torch.no_grad()
    def __call__(self, image: PreparedImage) -> list[Tensor]:
        """Return C x H x W maps of different sizes, each of which covers exactly the image."""
        photo = as_photo(replace(image, full_scale=self._white * image.full_scale))
        rgb = PreparedImage(np.asarray(photo), RGB, 255, image.valid)
        bands = torch.from_numpy(image.values(FULL_WINDOW, None)).permute(2, 0, 1)
        maps = [F.avg_pool2d(bands, 3, 1, 1, count_include_pad=False)]
        batch = _resized(as_input(rgb, self.canopy.spec), 1, self.canopy.size_multiple)
        maps += [each[0] for each in self.canopy.encoder(batch)]
        if self.dinov2 is None:
            return maps
        for zoom in ZOOMS:
            batch = _resized(as_input(rgb, self.dinov2.spec), zoom, PATCH).to(self._device)
            with torch.autocast(batch.device.type, self._precision, enabled=self._precision != torch.float32):
                (_, earlier), *_, (_, last) = self.dinov2.tokens(batch)
            maps += [grid[0].permute(2, 0, 1).half().cpu() for grid in (earlier, last)]
        return maps


def _resized(batch: Tensor, zoom: int, multiple: int) -> Tensor:
    size = [multiple * max(1, round(zoom * side / multiple)) for side in batch.shape[2:]]
    return F.interpolate(batch, size, mode="bicubic")
