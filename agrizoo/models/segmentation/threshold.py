"""The agronomist's baseline: plant is wherever a vegetation index, or one band, is above a cut."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agrizoo.bands import RGB, canonical
from agrizoo.errors import UsageError
from agrizoo.models.base import Network

INDEX_DEFAULTS = {"exg": (RGB, 0.1), "ndvi": (("red", "nir"), 0.5)}
"""The bands that each index needs, and its usual cut."""
TIE = 1e-6
"""Values of 8 bits often fall exactly on the cut. Rounding must not decide which side they are on."""


class Threshold(Network):
    """It has no weights. Above the cut is the class called `plant`, or else the second.

    Args:
        index: `exg` for 2 green - red - blue, `ndvi` for (nir - red) / (nir + red), or a band's name. By default
            it is NDVI if the bands allow, or else excess green, or else the first band.
        cut: for values from 0 to 1. By default 0.1 for `exg`, and else 0.5.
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
            raise UsageError(f"A cut tells two classes apart, not {num_classes}.")
        needed, usual = ((self.index,), 0.5) if self.index in bands else INDEX_DEFAULTS[self.index]
        self.cut = usual if cut is None else cut
        if not math.isfinite(self.cut):
            raise UsageError(f"cut must be a finite number, not {cut}.")
        self.reads, self.two_logits = [bands.index(band) for band in needed], num_classes == 2
        self.sign = -1 if classes[0].casefold() == "plant" else 1

    def compute(self, image: Tensor) -> Tensor:
        match [image[:, band : band + 1] for band in self.reads]:
            case red, green, blue:
                value = 2 * green - red - blue
            case red, nir:
                value = (nir - red) / (nir + red).clamp(min=1e-12)
            case bands:
                value = bands[0]
        logit = self.sign * (value - (self.cut + TIE))
        return torch.cat([-logit, logit], 1) if self.two_logits else logit

    def head(self) -> list[nn.Module]:
        return []
