"""The one reader: paths, Pillow images and arrays, for prediction, training and evaluation alike."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.photos import decoding, from_pillow, open_photo, orientation
from agrizoo.imagery.picture import Array, Picture, Window
from agrizoo.spec import MAX_BANDS

ImageLike = FilePath | Image.Image | Array

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GIS_TAGS = {34735, 42112, 42113}  # a CRS, band names, nodata
_PNG_DEPTH = 24  # the offset of the bit depth in a PNG file


def read_image(image: ImageLike, bands: Sequence[str] | None = None, window: Window | None = None) -> Picture:
    """An image with its bands named and its alpha turned into `valid`.

    `bands` overrides the file's own names. `window` is for a file that has a `raster_shape`.
    """
    if isinstance(image, str | os.PathLike):
        picture = read_file(as_path(image), window=window)
    elif isinstance(image, Image.Image):
        name = str(getattr(image, "filename", "") or "The image")
        with decoding(name):
            picture = from_pillow(image, name)
    else:
        picture = _from_array(image)
    return _named(picture, bands)


def raster_shape(path: Path, paletted: bool = False) -> tuple[int, int] | None:
    """The height and width of a GeoTIFF that can be read in windows, and else None. Only a mask may be `paletted`."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return None
    from agrizoo.imagery.rasters import read_grid

    try:
        grid = read_grid(path)
    except OSError:
        return None
    return grid.shape if grid.crs and (paletted or not grid.paletted) else None


def read_file(path: Path, indices: bool = False, window: Window | None = None) -> Picture:
    """A file's pixels, whatever its extension says. See `from_pillow` for `indices`."""
    with decoding(str(path)):
        if window:
            from agrizoo.imagery.rasters import read_window

            return read_window(path, window, indices)
        with path.open("rb") as file:
            header = file.read(_PNG_DEPTH + 1)
        driver = None
        if header.startswith(_TIFF_MAGIC):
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

        return read_raster(path, driver, turn)


def _from_array(array: object) -> Picture:
    if not isinstance(array, np.ndarray):
        raise ImageError(f"An image is a path, a PIL image or an H x W x C array, not {type(array).__name__}.")
    channels_first = array.ndim == 3 and array.shape[0] <= 4 and array.shape[2] > 32
    if array.ndim not in (2, 3) or not array.size or channels_first or np.atleast_3d(array).shape[2] > MAX_BANDS:
        raise ImageError(f"The array has shape {array.shape}. Pass one image as H x W x C, or a list of them.")
    pixels = np.atleast_3d(np.ma.getdata(array))
    valid = np.asarray(~np.atleast_3d(np.ma.getmaskarray(array)).any(2)) if np.ma.is_masked(array) else None
    return Picture("The array", pixels, band_names.numbered(pixels.shape[2]), valid)


def _named(picture: Picture, given: Sequence[str] | None) -> Picture:
    pixels, names, valid = picture.pixels, picture.bands, picture.valid
    last_band = (picture.overview or picture).pixels[..., -1]
    if given is not None and len(given) == len(names):
        names = tuple(given)
    elif len(names) > 3 and names[-1] == band_names.numbered(len(names))[-1] and _looks_like_alpha(last_band):
        names = (*names[:-1], band_names.ALPHA)

    if band_names.ALPHA in names and len(names) > 1:
        index = names.index(band_names.ALPHA)
        valid = (pixels[..., index] > 0) & (True if valid is None else valid)
        pixels = pixels[..., :-1] if index == len(names) - 1 else np.delete(pixels, index, 2)
        names = names[:index] + names[index + 1 :]

    if given is not None:
        named = tuple(name for name in given if name != band_names.ALPHA)
        if len(named) != len(names):
            raise ImageError(f"{picture.name}: it has {len(names)} bands, but --bands names {len(named)}.")
        names = named
    elif names == band_names.numbered(len(names)):
        names = band_names.by_count(len(names))
    overview = picture.overview and _named(picture.overview, given)
    return replace(picture, pixels=pixels, bands=names, valid=valid, overview=overview)


def _looks_like_alpha(band: Array) -> bool:
    """Files mistag both ways, so the values decide: an alpha band is opaque or clear, but for its edges."""
    top = band.max()
    return bool(top in (1, 255, 65535) and np.count_nonzero(band == top) > 0.8 * np.count_nonzero(band))
