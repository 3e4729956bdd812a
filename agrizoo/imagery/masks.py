"""Count and resize masks of class indices."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.imagery.preprocess import Box
from agrizoo.imagery.windows import Shape
from agrizoo.spec import NODATA

type Mask = NDArray[np.uint8]
CENTRE_SUFFIX = "_centre"
"""A class whose name ends with this is a small mark on the centre of each object, and not its area."""
_USUAL_VALUES = (0, 1, NODATA, 2)
_STRIP_PIXELS = 1_000_000


def count_values(mask: Mask) -> NDArray[np.int64]:
    """Return the number of pixels with each of the 256 values. `np.bincount` would copy the mask as int64."""
    strips = np.array_split(mask, 1 + mask.size // _STRIP_PIXELS)
    return np.sum([_count_strip(strip) for strip in strips], axis=0)


def _count_strip(mask: Mask) -> NDArray[np.int64]:
    counts = np.zeros(256, np.int64)
    for value in _USUAL_VALUES:  # A histogram takes as long as about twenty of these passes.
        counts[value] = np.count_nonzero(mask == value)
        if counts.sum() == mask.size:
            return counts
    return np.array(Image.fromarray(mask).histogram())


def resize_mask(mask: Mask, shape: Shape, box: Box | None = None, prefer_classes: bool = False) -> Mask:
    """Resize each class bilinearly, and give each pixel the class with the most weight.

    Thin leaves stay smoother than they do with nearest-neighbour resizing.

    Args:
        mask: the class indices.
        shape: the new height and width.
        box: the part of the mask to resize, by default all of it.
        prefer_classes: make a pixel nodata only if no class has any weight there.
    """
    if mask.shape == shape and box is None:
        return mask
    values = np.flatnonzero(count_values(mask)).tolist()
    if len(values) == 1:
        return np.full(shape, values[0], np.uint8)
    result, best = np.full(shape, NODATA, np.uint8), np.zeros(shape, np.uint8)
    for value in values:
        if value == NODATA and prefer_classes:
            continue
        present = Image.fromarray((mask == value).view(np.uint8) * np.uint8(255))
        weight = np.asarray(present.resize(shape[::-1], Image.Resampling.BILINEAR, box))
        np.putmask(result, weight > best, value)
        np.maximum(best, weight, out=best)
    return result
