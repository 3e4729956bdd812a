"""Draw masks and overlays, and write them as PNG or JPEG files."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from agrizoo.bands import INDICES, RGB
from agrizoo.imagery.colours import Colour
from agrizoo.imagery.image import LARGE_PHOTO_PIXELS, RawImage, Valid
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import PreparedImage, prepare
from agrizoo.imagery.windows import Shape
from agrizoo.spec import NODATA
from agrizoo.writing import replacing

SIGNATURE = "Written by agrizoo"
"""The comment in every image, GeoPackage and report that `predict` writes."""
MAX_JPEG_SIDE = 65500
REDUCED_OVERLAY_PIXELS = 8_000_000
"""The most pixels in the overlay of a large photo."""
OPACITY = 160
"""The opacity of a class's colour in an overlay, from 0 to 255."""
STRIPE_COLOUR, STRIPE_SPACING = (255, 255, 0), 24


def mask_image(mask: Mask, colours: Mapping[int, Colour]) -> Image.Image:
    """Return a mask as a palette image. Values without a colour are black."""
    palette = bytearray(3 * 256)
    for value, colour in colours.items():
        palette[3 * value : 3 * value + 3] = colour
    image = Image.fromarray(mask)
    image.putpalette(palette)
    return image


def display_bands(bands: tuple[str, ...]) -> tuple[str, ...]:
    """Choose the bands to show: true colour if possible, or else false colour, or else one band in gray."""
    usual = (choice for choice in (RGB, ("nir", "red", "green")) if set(choice) <= set(bands))
    return next(usual, bands[:3] if len(bands) > 2 else bands[:1])


def display_white(sample: RawImage) -> float:
    """Return the value to show as white. Rasters with more than 8 bits are stretched, because reflectance is dark."""
    image = prepare(sample, display_bands(sample.bands), 1)
    values = image.pixels if image.valid is None else image.pixels[image.valid]
    if values.dtype == np.uint8 or not values.size or INDICES.keys() & image.bands:
        return 255
    return max(1e-6, 1.1 * float(np.percentile(values, 99.5)))


def as_photo(image: PreparedImage) -> Image.Image:
    """Return an image in 8-bit RGB, for display."""
    names = (display_bands(image.bands) * 3)[:3]
    pixels = image.pixels if names == image.bands else image.pixels[..., [image.bands.index(name) for name in names]]
    if pixels.dtype != np.uint8 or image.full_scale != 255:
        scaled = np.empty(pixels.shape, np.uint8)
        for row, values in zip(scaled, pixels, strict=True):  # Working by rows avoids a float copy of the full image.
            row[:] = np.nan_to_num(values).clip(0, image.full_scale) * (255 / image.full_scale)
        pixels = scaled
    return Image.fromarray(pixels)


def overlay_step(shape: Shape) -> int:
    """Return n, such that a photo's overlay shows one in every n rows and columns."""
    pixels = math.prod(shape)
    return 1 if pixels <= LARGE_PHOTO_PIXELS else math.ceil(math.sqrt(pixels / REDUCED_OVERLAY_PIXELS))


def overlay(photo: Image.Image, mask: Mask, colours: Mapping[int, Colour], striped: Valid = None) -> Image.Image:
    """Tint each class that has a colour, and cover the nodata pixels. `photo` is changed in place and returned.

    The pixels where `striped` is true are not covered, and get diagonal stripes instead.
    """
    opacities = [OPACITY if value in colours else 0 for value in range(NODATA)] + [255]
    opacity = Image.fromarray(mask).point(opacities)
    if striped is not None:
        opacity.paste(0, mask=Image.fromarray(striped))
    photo.paste(mask_image(mask, colours), mask=opacity)
    if striped is not None:
        diagonals = np.add.outer(*(np.arange(side) for side in mask.shape)) % STRIPE_SPACING < STRIPE_SPACING // 4
        photo.paste(STRIPE_COLOUR, mask=Image.fromarray(striped & diagonals))
    return photo


def write_png(image: Image.Image, path: Path, classes: Sequence[str] = ()) -> None:
    """Write a PNG file with agrizoo's signature and, for a mask, the names of its classes."""
    info = PngImagePlugin.PngInfo()
    info.add_text("comment", SIGNATURE)
    if classes:
        info.add_text("classes", json.dumps(classes))
    with replacing(path) as partial:
        image.save(partial, "PNG", pnginfo=info, compress_level=1)


def write_jpeg(image: Image.Image, path: Path) -> None:
    """Write a JPEG file with agrizoo's signature. An image that is too large for the format is reduced."""
    if max(image.size) > MAX_JPEG_SIDE:
        image = image.reduce(max(image.size) // MAX_JPEG_SIDE + 1)
    encoded = io.BytesIO()  # Pillow's JPEG writer does not report a full disk when it writes to a file.
    image.save(encoded, "JPEG", quality=88, comment=SIGNATURE)
    with replacing(path) as partial:
        partial.write_bytes(encoded.getbuffer())
