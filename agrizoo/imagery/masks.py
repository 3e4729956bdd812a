"""Masks of class indices: reading labels, and counting pixels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agrizoo.bands import ALPHA
from agrizoo.errors import ImageError
from agrizoo.imagery.picture import Array, Window
from agrizoo.imagery.reading import read_file
from agrizoo.spec import NODATA

Mask = NDArray[np.uint8]


def read_label(path: Path, as_colours: bool = False, window: Window | None = None) -> Array:
    """The uint8 values of a gray, palette or one-bit mask. A colour mask, or any `as_colours`, gives 0xRRGGBB."""
    picture = read_file(path, indices=True, window=window)
    pixels = picture.pixels
    fix = "Save it with one band of class indices."
    if picture.bands[-1] == ALPHA or (pixels.shape[2] == 4 and (pixels[..., -1] == 255).all()):
        if not pixels[..., -1].all():
            raise ImageError(f"{path}: it has transparent pixels, which could be background or unlabelled. {fix}")
        pixels = pixels[..., :-1]
    if picture.nodata is not None and not 0 <= picture.nodata <= NODATA:  # GIS programs also call class 0 nodata.
        pixels = np.where((pixels == picture.nodata) | np.isnan(pixels), NODATA, pixels)
    with np.errstate(invalid="ignore"):
        values = pixels.astype(np.uint8, copy=False)
    if (values != pixels).any():
        raise ImageError(f"{path}: it holds {pixels[values != pixels][0]}, which is not a class index. {fix}")
    if (values != values[..., :1]).any():
        if values.shape[2] != 3:
            raise ImageError(f"{path}: it has {values.shape[2]} bands. {fix}")
        return _packed(values)
    mask = np.ascontiguousarray(values[..., 0])
    if path.suffix.lower() in (".jpg", ".jpeg") and count_values(mask)[40:216].sum() < 0.02 * mask.size:
        mask = _without_ringing(mask)
    if not as_colours:
        return mask
    return (np.arange(256, dtype=np.uint32) * 0x010101 if picture.palette is None else _packed(picture.palette))[mask]


def _without_ringing(mask: Mask) -> Mask:
    """A black and white mask that was saved as JPEG."""
    return (mask >= 128) * np.uint8(255) if mask.max() >= 128 else mask


def _packed(colours: Array) -> NDArray[np.uint32]:
    return colours[..., 0].astype(np.uint32) << 16 | colours[..., 1].astype(np.uint32) << 8 | colours[..., 2]


def count_values(mask: Mask) -> NDArray[np.int64]:
    """How many pixels hold each of the 256 values. `np.bincount` would make a copy eight times the size."""
    return np.array(Image.fromarray(mask).histogram())
