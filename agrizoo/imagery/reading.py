"""The one reader: paths, Pillow images and arrays, for prediction, training and evaluation alike."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.mosaics import find_mosaic
from agrizoo.imagery.naming import named
from agrizoo.imagery.photos import decoding, from_pillow, open_photo, orientation
from agrizoo.imagery.picture import Array, Picture, Window, whole
from agrizoo.imagery.search import RAW_SUFFIXES
from agrizoo.imagery.sidecars import TIFF_MAGIC
from agrizoo.spec import MAX_BANDS

ImageLike = FilePath | Image.Image | Array

_GIS_TAGS = {34735, 42112, 42113}  # a CRS, band names, nodata
_PNG_DEPTH = 24  # the offset of the bit depth in a PNG file


def read_image(image: ImageLike, bands: Sequence[str] | None = None, nodata: float | None = None) -> Picture:
    """A whole image, with its bands named and its alpha turned into `valid`. The options overrule the file's own."""
    if isinstance(image, str | os.PathLike):
        if mosaic := find_mosaic(as_path(image)):
            with mosaic.open(bands, nodata) as read:
                return read(whole(mosaic.grid.shape))
        picture = read_file(as_path(image))
    elif isinstance(image, Image.Image):
        name = str(getattr(image, "filename", "") or "The image")
        with decoding(name):
            picture = from_pillow(image, name)
    else:
        picture = _from_array(image)
    return named(picture, bands, nodata)


def expected_pixels(image: ImageLike) -> int:
    """About how many pixels reading it will hold in memory, from its header."""
    if not isinstance(image, str | os.PathLike):
        return 0
    path = as_path(image)
    with suppress(ImageError), decoding(str(path)):
        if not path.is_file():
            return 0
        with suppress(UnidentifiedImageError), open_photo(path) as photo:
            return photo.width * photo.height
        return path.stat().st_size
    return 0


def read_file(path: Path, indices: bool = False, window: Window | None = None) -> Picture:
    """A file's pixels, whatever its extension says. See `from_pillow` for `indices`. A `window` is of a TIFF."""
    with decoding(str(path)):
        if window:
            from agrizoo.imagery.rasters import opened, read_part

            with opened(path) as source:
                return read_part(path, source, window, indices=indices)
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise ImageError(f"{path}: it is a pipe or a device. Save the image in a file.")
        with path.open("rb") as file:
            header = file.read(_PNG_DEPTH + 1)
        if path.suffix.lower() in RAW_SUFFIXES:  # Most are TIFFs, whose first picture is a thumbnail.
            raise ImageError(f"{path}: it is a camera's raw file, which has no colours yet. Export it as JPEG or TIFF.")
        driver = None
        if header.startswith(TIFF_MAGIC):
            driver = "GTiff"
        elif header.startswith(b"\x89PNG") and header[_PNG_DEPTH:] == b"\x10":
            driver = "PNG"
        turn = 1
        try:
            with open_photo(path) as image:
                # Only Pillow applies palettes and colour profiles.
                profiled = image.info.get("icc_profile") and not _GIS_TAGS & set(getattr(image, "tag_v2", ()))
                if not driver or profiled or image.mode in ("1", "P", "CMYK"):
                    return from_pillow(image, str(path), indices)
                turn = orientation(image)
        except UnidentifiedImageError:
            if not driver:
                cause = "it is damaged, or in a format that is not read" if header else "the file is empty"
                raise ImageError(f"{path}: {cause}. Save it again as JPEG, PNG or TIFF.") from None

        from agrizoo.imagery.rasters import read_raster  # GDAL takes longer to load than a photo to predict

        return read_raster(path, driver, turn, indices)


def _from_array(array: object) -> Picture:
    if not isinstance(array, np.ndarray):
        raise ImageError(f"An image is a path, a PIL image or an H x W x C array, not {type(array).__name__}.")
    channels_first = array.ndim == 3 and array.shape[0] <= 4 and array.shape[2] > 32
    if array.ndim not in (2, 3) or not array.size or channels_first or np.atleast_3d(array).shape[2] > MAX_BANDS:
        raise ImageError(f"The array has shape {array.shape}. Pass one image as H x W x C, or a list of them.")
    pixels = np.atleast_3d(np.ma.getdata(array))
    valid = np.asarray(~np.atleast_3d(np.ma.getmaskarray(array)).any(2)) if np.ma.is_masked(array) else None
    return Picture("The array", pixels, band_names.numbered(pixels.shape[2]), valid)
