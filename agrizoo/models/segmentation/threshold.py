"""The classical baseline: a pixel is plant if a vegetation index, or one band, is above a threshold."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.bands import INDICES, RGB, canonical, excess_green, normalised_difference
from agrizoo.errors import UsageError
from agrizoo.models.base import Network

INDEX_DEFAULTS = {"exg": (RGB, 0.1), "ndvi": (INDICES["ndvi"], 0.5)}
"""The bands that each index is computed from, and its default threshold."""
TIE_MARGIN = 1e-6
"""Eight-bit values often equal the threshold exactly. This margin keeps rounding from deciding their class."""


class Threshold(Network):
    """A model without weights. Pixels above the threshold get the class `plant`, or else the second class.

    Args:
        index: `exg` for 2 green - red - blue, `ndvi` for (nir - red) / (nir + red), or a band's name. By default
            it is NDVI if the bands allow that, or else excess green, or else the first band.
        cut: the threshold, for bands with values from 0 to 1. By default it is 0.1 for `exg`, and otherwise 0.5.
    """

    def __init__(
        self,
        bands: Sequence[str],
        num_classes: int,
        classes: Sequence[str],
        index: str | None = None,
        cut: float | None = None,
    ) -> None:
        super().__init__()
        possible = [name for name in ("ndvi", "exg") if set(INDEX_DEFAULTS[name][0]) <= set(bands)] + list(bands)
        self.index = possible[0] if index is None else canonical(index)
        if self.index not in possible:
            raise UsageError(f"With the bands {', '.join(bands)}, index is one of {', '.join(possible)}, not {index}.")
        if num_classes > 2:
            raise UsageError(f"A threshold separates two classes, not {num_classes}.")
        needed, default = ((self.index,), 0.5) if self.index in bands else INDEX_DEFAULTS[self.index]
        self.cut = default if cut is None else cut
        if not math.isfinite(self.cut):
            raise UsageError(f"cut must be a finite number, not {cut}.")
        self.channels, self.two_logits = [bands.index(band) for band in needed], num_classes == 2
        self.sign = -1 if classes[0].casefold() == "plant" else 1

    def compute(self, image: Tensor) -> Tensor:
        match [image[:, band : band + 1] for band in self.channels]:
            case red, green, blue:
                value = excess_green(red, green, blue)
            case nir, red:
                value = normalised_difference(nir, red, epsilon=1e-12)
            case bands:
                value = bands[0]
        logit = self.sign * (value - (self.cut + TIE_MARGIN))
        return torch.cat([-logit, logit], 1) if self.two_logits else logit

    def head(self) -> list[nn.Module]:
        return []
