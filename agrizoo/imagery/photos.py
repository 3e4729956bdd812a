"""Read photos with Pillow: rotated as EXIF says, converted to sRGB, and with any transparency as an alpha band."""

import io
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from agrizoo.bands import ALPHA, GRAY, RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Array, RawImage, require_size

# Pillow's other formats are not photos, and some start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypheim", b"ftypheis", b"ftypmif1", b"ftypmsf1")
_PILLOW_LIMIT = threading.Lock()
_DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    Image.DecompressionBombError,
    LookupError,
    TypeError,
    struct.error,
)


def open_photo(path: Path) -> Image.Image:
    """Open a photo without decoding it. Pillow's size limit is turned off, because phone photos can exceed it."""
    with path.open("rb") as file:
        if (header := file.read(40))[4:12] in _HEIF_BRANDS and b"avif" not in header:
            try:
                from pillow_heif import HeifImageFile
            except ImportError:
                raise ImageError(
                    f"{path}: HEIC photos need the heif extra. Install it with: pip install 'agrizoo[heif]'"
                ) from None
            return HeifImageFile(path)
    with _PILLOW_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path, formats=_FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Raise any error from a decoder as an ImageError that names the image."""
    try:
        yield
    except _DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"{name}: {error.strerror}.") from error
        raise ImageError(f"{name}: it is damaged or cut short ({error}). Copy it again from its source.") from error


def from_pillow(image: Image.Image, name: str, indices: bool = False) -> RawImage:
    """Decode a photo. With `indices`, as for a label mask, keep the stored values and apply no colour profile."""
    require_size(name, image.height, image.width)
    image.load()
    exif_orientation = orientation(image)  # Read after loading, because Pillow rotates a TIFF itself.
    if indices and image.mode == "P" and _is_packed_gray(image):
        image = image.convert("L")
    gray = Image.getmodebase(image.mode) == "L" and image.mode != "P"
    if not (indices and image.mode == "P") and not image.mode.startswith(("I", "F")):
        mode = ("L" if gray else "RGB") + ("A" if image.has_transparency_data else "")
        image = _as_srgb(image, mode) if not (gray or indices) else _as_mode(image, mode)
    pixels = np.atleast_3d(np.asarray(image))
    count = pixels.shape[2]
    palette = np.resize(np.array(image.getpalette(), np.uint8), (256, 3)) if image.mode == "P" else None
    return RawImage(
        name, upright(pixels, exif_orientation), (*(GRAY if count < 3 else RGB), ALPHA)[:count], palette=palette
    )


def _is_packed_gray(image: Image.Image) -> bool:
    """Return whether a PNG optimiser moved a gray mask's values into a palette. The shades are then the classes."""
    palette = image.getpalette() or []
    shades = palette[::3]
    is_gray = shades == palette[1::3] == palette[2::3] and len(set(shades)) == len(shades) > np.asarray(image).max()
    return bool(is_gray) and all(shade < 32 or shade == 255 for shade in shades)


def _as_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _as_srgb(image: Image.Image, mode: str) -> Image.Image:
    """Apply an embedded profile such as a phone's Display P3. A broken profile is ignored, as in a browser."""
    embedded = image.info.get("icc_profile")
    if image.mode != "CMYK":
        image = _as_mode(image, mode)
    if embedded:
        with suppress(OSError, ImageCms.PyCMSError):
            profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
            if not ImageCms.getProfileDescription(profile).startswith("sRGB"):
                image = (
                    ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode=mode) or image
                )
    return _as_mode(image, mode)


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, from 1 to 8."""
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def upright(pixels: Array, exif_orientation: int) -> Array:
    """Return a view of the pixels with an EXIF orientation applied."""
    if exif_orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if exif_orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if exif_orientation in (3, 4, 7, 8) else pixels
