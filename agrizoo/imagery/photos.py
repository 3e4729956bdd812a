"""Read photos with Pillow: rotated as EXIF says, converted to sRGB, and with any transparency as an alpha band."""

import io
import re
import struct
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from agrizoo.bands import ALPHA, GRAY, RGB
from agrizoo.errors import MAKE_ROOM, ImageError
from agrizoo.imagery.image import LARGE_PHOTO_PIXELS, Array, RawImage, is_alpha, require_size
from agrizoo.imagery.windows import Shape, spans

# Pillow's other formats are not photos, and some start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypheim", b"ftypheis", b"ftypmif1", b"ftypmsf1")
STRIP_PIXELS = 2_000_000
"""A large photo is converted in strips of this size. At once, that would take ten bytes for each pixel."""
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


def from_pillow(image: Image.Image, name: str, indices: bool = False, may_close: bool = False) -> RawImage:
    """Decode a photo.

    Args:
        image: the opened photo.
        name: its name in messages.
        indices: keep the stored values, as for a label mask, and apply no colour profile.
        may_close: whether the caller has no more use for `image`, so that a large one can be freed early.
    """
    require_size(name, image.height, image.width)
    image.load()
    exif_orientation = orientation(image)  # Read after loading, because Pillow rotates a TIFF itself.
    if indices and image.mode == "P" and _is_packed_gray(image):
        image = image.convert("L")
    palette = np.resize(np.array(image.getpalette(), np.uint8), (256, 3)) if indices and image.mode == "P" else None
    if may_close and image.height * image.width > LARGE_PHOTO_PIXELS:
        pixels = _through_a_file(image, name, indices)
    else:
        pixels = _as_array(image, indices)
    bands = (*(GRAY if pixels.shape[2] < 3 else RGB), ALPHA)[: pixels.shape[2]]
    return RawImage(name, upright(pixels, exif_orientation), bands, palette=palette)


def _as_array(image: Image.Image, indices: bool) -> Array:
    gray = Image.getmodebase(image.mode) == "L" and image.mode != "P"
    if not (indices and image.mode == "P") and not image.mode.startswith(("I", "F")):
        mode = ("L" if gray else "RGB") + ("A" if image.has_transparency_data else "")
        image = _as_srgb(image, mode) if not (gray or indices) else _as_mode(image, mode)
    return np.atleast_3d(np.asarray(image))


def _through_a_file(image: Image.Image, name: str, indices: bool) -> Array:
    """Convert an image strip by strip, and close it before its array is made, so that both are never in memory."""
    height, width = image.height, image.width
    try:
        with tempfile.TemporaryFile() as file:
            for rows in spans(slice(0, height), max(1, STRIP_PIXELS // width)):
                strip = _as_array(image.crop((0, rows.start, width, rows.stop)), indices)
                file.write(strip)
            image.close()
            file.seek(0)
            return np.fromfile(file, strip.dtype).reshape(height, width, -1)
    except OSError as error:
        raise ImageError(f"{name}: {error}. {MAKE_ROOM}") from error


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
    profile = _profile_to_apply(image.info.get("icc_profile"))
    if image.mode != "CMYK":
        image = _as_mode(image, mode)
    if profile:
        with suppress(OSError, ImageCms.PyCMSError):
            image = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode=mode) or image
    return _as_mode(image, mode)


def _profile_to_apply(embedded: bytes | None) -> ImageCms.ImageCmsProfile | None:
    with suppress(OSError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded or b""))
        name = ImageCms.getProfileDescription(profile)
        return profile if not name.startswith("sRGB") or re.search("linear|g10", name, re.IGNORECASE) else None
    return None


def apply_profile(image: RawImage, embedded: bytes | None) -> RawImage:
    """Convert a colour picture that GDAL decoded to sRGB, and keep its depth.

    A profile does not describe a band such as near infrared, nor 12-bit values that are stored in 16 bits.
    """
    pixels, profile = image.pixels, _profile_to_apply(embedded)
    is_picture = image.bands[:3] == RGB and (len(image.bands) == 3 or is_alpha(pixels[..., 3]))
    is_full_range = pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and pixels[..., :3].max() >= 2**14)
    if not (profile and is_picture and is_full_range):
        return image
    try:
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except ImageCms.PyCMSError:
        return image

    def convert(levels: Array) -> Array:
        return np.asarray(transform.apply(Image.fromarray(levels.astype(np.uint8))), np.int32)

    for top in range(0, len(pixels), 256):
        strip = pixels[top : top + 256, :, :3]
        if pixels.dtype == np.uint8:
            strip[:] = convert(strip)
        else:  # Pillow converts 8 bits, so interpolate between the two nearest levels.
            level, rest = np.divmod(strip, 257)
            strip[:] = convert(level) * (257 - rest) + convert(np.minimum(level + 1, 255)) * rest
    return image


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, from 1 to 8."""
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def stored_frame(path: Path) -> tuple[Shape, int]:
    """Return a photo's height and width before any rotation, and its EXIF orientation, from its header alone.

    A file that cannot be opened has no size: reading that file gives the error message.
    """
    with suppress(ImageError), decoding(str(path)), open_photo(path) as image:
        exif = Image.Image.getexif(image)  # The method of a PNG would decode the pixels.
        height, width = image.height, image.width
        if image.format == "TIFF":  # Pillow gives a TIFF's size after its rotation.
            height, width = exif[ExifTags.Base.ImageLength], exif[ExifTags.Base.ImageWidth]
        return (height, width), exif.get(ExifTags.Base.Orientation, 1)
    return (0, 0), 1


def upright(pixels: Array, exif_orientation: int) -> Array:
    """Return a view of the pixels with an EXIF orientation applied."""
    if exif_orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if exif_orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if exif_orientation in (3, 4, 7, 8) else pixels
