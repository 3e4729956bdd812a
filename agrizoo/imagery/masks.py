"""Masks of class indices: reading labels, and counting pixels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.bands import ALPHA
from agrizoo.errors import ImageError
from agrizoo.imagery.reading import read_file

Mask = NDArray[np.uint8]


def read_mask(path: Path) -> Mask:
    """The values of a gray, palette or one-bit label mask."""
    picture = read_file(path, indices=True)
    pixels = picture.pixels
    fix = "Save it with one band of class indices."
    if picture.bands[-1] == ALPHA:
        if not pixels[..., -1].all():
            raise ImageError(f"{path}: it has transparent pixels, which could be background or unlabelled. {fix}")
        pixels = pixels[..., :-1]
    if pixels.shape[2] > 1 and (pixels != pixels[..., :1]).any():
        raise ImageError(f"{path}: it is in colour, and nothing says which class each colour is. {fix}")
    values = pixels[..., 0]
    with np.errstate(invalid="ignore"):
        mask = np.ascontiguousarray(values, np.uint8)
    if (mask != values).any():
        raise ImageError(f"{path}: it holds {values[mask != values][0]}, which is not a class index. {fix}")
    return mask


def count_values(mask: Mask) -> NDArray[np.int64]:
    """How many pixels hold each of the 256 values. `np.bincount` would make a copy eight times the size."""
    return np.array(Image.fromarray(mask).histogram())
