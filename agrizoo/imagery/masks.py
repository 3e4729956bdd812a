"""Masks of class indices: their palette, counting their pixels, and resizing them."""

import colorsys

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.imagery.preprocess import resample
from agrizoo.imagery.windows import Shape
from agrizoo.spec import NODATA

type Mask = NDArray[np.uint8]
# The first class is black. The others step round the hues from magenta, which no crop or soil has.
_HUES = [(5 / 6 + 0.618034 * index) % 1 for index in range(NODATA - 1)]
PALETTE = bytes([0, 0, 0, *(round(255 * part) for hue in _HUES for part in colorsys.hsv_to_rgb(hue, 1, 1)), *[128] * 3])


def count_values(mask: Mask) -> NDArray[np.int64]:
    """How many pixels hold each of the 256 values. `np.bincount` would make a copy eight times the size."""
    return np.array(Image.fromarray(mask).histogram())


def resize_mask(mask: Mask, shape: Shape) -> Mask:
    """Resize each class as an image, which keeps thin leaves smoother than nearest neighbours do."""
    if mask.shape == shape:
        return mask
    result, best = np.zeros((2, *shape), np.uint8)
    for value in np.flatnonzero(count_values(mask)).tolist():
        share = resample((mask == value)[..., None] * np.uint8(255), shape, "bilinear")[..., 0]
        np.putmask(result, share > best, value)
        np.maximum(best, share, out=best)
    return result
