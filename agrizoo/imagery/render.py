"""Pictures of results: a mask, its overlay on the photo, and an enlargement. Each is signed as ours."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from agrizoo.bands import GRAY, RGB
from agrizoo.errors import ImageError, OutputError
from agrizoo.imagery.masks import PALETTE, Mask
from agrizoo.imagery.photos import decoding, open_photo
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.spec import NODATA
from agrizoo.writing import replacing

SIGNATURE = "Written by agrizoo"
_JPEG_SIDE = 65500
_OPACITY = [0, *[110] * (NODATA - 1), 255]


def mask_image(mask: Mask) -> Image.Image:
    image = Image.fromarray(mask)
    image.putpalette(PALETTE)
    return image


def shown_bands(bands: tuple[str, ...]) -> tuple[str, ...]:
    """True colour if there are the bands for it, and else false colour, or one band in gray."""
    usual = (choice for choice in (RGB, ("nir", "red", "green")) if set(choice) <= set(bands))
    return next(usual, bands[:3] if len(bands) > 2 else bands[:1])


def as_photo(scene: PreparedImage) -> Image.Image:
    names = (shown_bands(scene.bands) * 3)[:3]
    shown = scene.pixels if names == scene.bands else scene.pixels[..., [scene.bands.index(name) for name in names]]
    if shown.dtype != np.uint8 or scene.full_scale != 255:
        scaled = np.empty(shown.shape, np.uint8)
        for row, values in zip(scaled, shown, strict=True):  # by rows, so that no float copy of it all is made
            row[:] = np.nan_to_num(values).clip(0, scene.full_scale) * (255 / scene.full_scale)
        shown = scaled
    return Image.fromarray(shown)


def overlay(scene: PreparedImage, mask: Mask) -> Image.Image:
    return tinted(as_photo(scene), mask)


def tinted(image: Image.Image, mask: Mask) -> Image.Image:
    """Tint each class but the first, and make gray what has no data."""
    image.paste(mask_image(mask), mask=Image.fromarray(mask).point(_OPACITY))
    return image


def write_mask(mask: Mask, path: Path) -> None:
    write_png(mask_image(mask), path)


def fits_png(scene: PreparedImage) -> bool:
    """Whether a PNG would read back with the same bands and values."""
    return scene.pixels.dtype == np.uint8 and set(scene.bands) in (set(RGB), set(GRAY))


def write_png(image: Image.Image, path: Path) -> None:
    notes = PngImagePlugin.PngInfo()
    notes.add_text("comment", SIGNATURE)
    with replacing(path) as partial:
        image.save(partial, "PNG", pnginfo=notes, compress_level=1)


def write_jpeg(image: Image.Image, path: Path) -> None:
    if max(image.size) > _JPEG_SIDE:
        image = image.reduce(max(image.size) // _JPEG_SIDE + 1)
    encoded = io.BytesIO()  # Into a file, Pillow's JPEG writer would not notice that the disk is full.
    image.save(encoded, "JPEG", quality=88, comment=SIGNATURE)
    with replacing(path) as partial:
        partial.write_bytes(encoded.getbuffer())


def is_ours(path: Path) -> bool:
    """Whether agrizoo wrote this file. Only then may it be replaced, or passed over as an input."""
    try:
        with decoding(str(path)):
            if path.suffix == ".tif":
                from agrizoo.imagery.rasters import read_comment

                return read_comment(path) == SIGNATURE
            if path.suffix == ".gpkg":
                from agrizoo.imagery import vectors

                return vectors.read_comment(path) == SIGNATURE
            with open_photo(path) as image:
                return image.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    except ImageError:
        return False


def require_ours(*paths: Path) -> None:
    """Refuse to go on if writing to `paths` would replace a file of the user's."""
    for path in paths:
        if path.exists() and not is_ours(path):
            raise OutputError(f"{path} exists, and agrizoo did not write it. Choose another --out.")
