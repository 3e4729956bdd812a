"""Open an image as an `ImageSource`: a photo, an array, a raster, or a raster with one file per band."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, UnidentifiedImageError

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.image import Array, BandLayout, Grid, RawImage, find_band_layout, require_size
from agrizoo.imagery.photos import apply_profile, decoding, from_pillow, open_photo, orientation
from agrizoo.imagery.raster_files import RasterFiles, driver_of, find_raster, merge_files
from agrizoo.imagery.search import RAW_SUFFIXES
from agrizoo.imagery.sidecars import TIFF_MAGIC
from agrizoo.imagery.vrt import is_vrt
from agrizoo.imagery.windows import Shape, Window, full_window
from agrizoo.spec import MAX_BANDS

type ImageLike = FilePath | Image.Image | Array
READ_PIXELS = 1_000_000
"""The number of pixels to read at once from a striped file."""
_GIS_TAGS = {34735, 42112, 42113}  # the TIFF tags for a CRS, band names and nodata
_PNG_DEPTH = 24  # the offset of the bit depth in a PNG file


class Reader(Protocol):
    def __call__(self, window: Window, shape: Shape | None = None) -> RawImage:
        """Return a window with its bands named. A raster's window is resampled to `shape`, if that is given."""


@dataclass(frozen=True)
class ImageSource:
    """An image whose windows can be read. It holds no open file, so it can be sent to another thread or machine."""

    sample: RawImage
    """The pixels that the checks look at: strips from all over a raster, or all of any other image."""
    layout: BandLayout
    raster: RasterFiles | None = None
    """None for a photo or an array, which is held in memory."""

    @property
    def name(self) -> str:
        return self.sample.name

    @property
    def grid(self) -> Grid | None:
        return self.raster.grid if self.raster else None

    @property
    def shape(self) -> Shape:
        return self.raster.grid.shape if self.raster else self.sample.pixels.shape[:2]

    @property
    def striped(self) -> bool:
        return self.raster is not None and self.raster.striped and not self.raster.cache

    @property
    def may_have_nodata(self) -> bool:
        """Whether the image has a mask, a nodata value, or a type that can hold NaN."""
        return self.sample.valid is not None or self.sample.nodata is not None or self.sample.pixels.dtype.kind == "f"

    def read(self, window: Window | None = None, shape: Shape | None = None) -> RawImage:
        """Return one window, by default the full image. Use `reader` for many windows."""
        with self.reader() as read:
            return read(window or full_window(self.shape), shape)

    @contextmanager
    def reader(self, overviews: bool = False) -> Iterator[Reader]:
        """Yield a function that reads windows. Use it in one thread only.

        `overviews` makes a reduced window faster to read, but they can be outdated, so use them only for a picture.
        """
        if self.raster is None:
            yield lambda window, shape=None: self.sample.crop(window)
            return
        from agrizoo.imagery import rasters

        raster, names = self.raster, self.layout.names
        with ExitStack() as stack:
            readers = [
                stack.enter_context(rasters.window_reader(path, raster.driver, names, overviews))
                for path in raster.files
            ]

            def read(window: Window, shape: Shape | None = None) -> RawImage:
                if (cache := raster.cache) and shape is None:
                    parts = [cache.read(path, raster.driver, window, meanings=names) for path in raster.files]
                else:
                    parts = [read_window(window, shape) for read_window in readers]
                return replace(self.layout.apply(merge_files(raster, parts)), sample=self.sample)

            yield read


def open_image(
    image: ImageLike | RasterFiles, bands: Sequence[str] | None = None, nodata: float | None = None
) -> ImageSource:
    """Open an image. A photo is decoded now, and a georeferenced raster is read later, window by window.

    Args:
        image: a path, a PIL image, an H x W x C array, or the files of a raster.
        bands: the names of the bands in order, which override the file's own.
        nodata: the value of pixels without data, which overrides the file's own.
    """
    if isinstance(image, RasterFiles):
        return _open_raster(image, bands, nodata)
    if isinstance(image, str | os.PathLike):
        path = as_path(image)
        if raster := find_raster(path):
            return _open_raster(raster, bands, nodata)
        decoded = read_file(path)
        if decoded.grid and (raster := find_raster(path, "GTiff")):  # a GeoTIFF with an unusual extension
            return _open_raster(raster, bands, nodata)
    elif isinstance(image, Image.Image):
        name = str(getattr(image, "filename", "") or "The image")
        with decoding(name):
            decoded = from_pillow(image, name)
    else:
        decoded = _from_array(image)
    layout = find_band_layout(decoded, bands, nodata)
    return ImageSource(layout.apply(decoded), layout)


def read_image(image: ImageLike, bands: Sequence[str] | None = None, nodata: float | None = None) -> RawImage:
    """Read a full image into memory. The arguments are those of `open_image`."""
    return open_image(image, bands, nodata).read()


def _open_raster(raster: RasterFiles, bands: Sequence[str] | None, nodata: float | None) -> ImageSource:
    from agrizoo.imagery.raster_sample import read_sample

    if len(raster.files) > 1:  # The names of the files say which band is which.
        bands = None
    elif bands is not None:
        raster = replace(raster, file_bands=())
    sample = merge_files(raster, [read_sample(path, raster.driver) for path in raster.files])
    layout = find_band_layout(sample, bands, nodata)
    return ImageSource(layout.apply(sample), layout, raster)


def expected_pixels(image: ImageLike) -> int:
    """Estimate from a file's header how many pixels reading it will add to memory."""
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


def read_file(path: Path, indices: bool = False, window: Window | None = None) -> RawImage:
    """Decode a file by its contents, whatever its extension is.

    Args:
        path: the file.
        indices: keep the stored values, as for a label mask, and apply no palette, scale or colour profile.
        window: read only this window. The file must then be a TIFF or a VRT.
    """
    with decoding(str(path)):
        if window:
            from agrizoo.imagery.rasters import open_dataset, read_window

            with open_dataset(path, "VRT" if is_vrt(path) else "GTiff") as dataset:
                return read_window(path, dataset, window, indices=indices)
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise ImageError(f"{path}: it is a pipe or a device. Save the image in a file.")
        with path.open("rb") as file:
            header = file.read(_PNG_DEPTH + 1)
        if path.suffix.lower() in RAW_SUFFIXES:  # Most raw files are TIFFs whose first image is only a thumbnail.
            raise ImageError(f"{path}: it is a camera's raw file, which is not supported. Export it as JPEG or TIFF.")
        driver = None
        if header.startswith(TIFF_MAGIC):
            driver = "GTiff"
        elif header.startswith(b"\x89PNG") and header[_PNG_DEPTH:] == b"\x10":
            driver = "PNG"
        elif is_vrt(path):
            driver = "VRT"
        exif_orientation, profile = 1, None
        try:
            with open_photo(path) as image:
                if not driver or image.mode in ("1", "P", "CMYK"):  # Pillow reads these best.
                    photo = from_pillow(image, str(path), indices, may_close=True)
                    return replace(photo, unplaced="" if indices else _why_unplaced(path))
                require_size(str(path), image.height, image.width)  # Finding a PNG's orientation decodes it.
                exif_orientation = orientation(image)
                if not (indices or _GIS_TAGS & set(getattr(image, "tag_v2", ()))):  # A GIS applies no profile.
                    profile = image.info.get("icc_profile")
        except UnidentifiedImageError:
            if not driver:
                cause = "it is damaged, or its format is not supported" if header else "the file is empty"
                raise ImageError(f"{path}: {cause}. Save it again as JPEG, PNG or TIFF.") from None

        from agrizoo.imagery.rasters import read_raster  # Importing GDAL takes longer than predicting on a photo.

        return apply_profile(read_raster(path, driver, exif_orientation, indices), profile)


def _why_unplaced(path: Path) -> str:
    if not (driver := driver_of(path)):
        return ""
    from agrizoo.imagery.georeferencing import why_unplaced
    from agrizoo.imagery.rasters import open_dataset

    with suppress(OSError), open_dataset(path, driver) as dataset:
        return why_unplaced(dataset)
    return ""


def _from_array(array: object) -> RawImage:
    if not isinstance(array, np.ndarray):
        raise ImageError(f"An image is a path, a PIL image or an H x W x C array, not {type(array).__name__}.")
    channels_first = array.ndim == 3 and array.shape[0] <= 4 and array.shape[2] > 32
    if array.ndim not in (2, 3) or not array.size or channels_first or np.atleast_3d(array).shape[2] > MAX_BANDS:
        raise ImageError(f"The array has shape {array.shape}. Pass one image as H x W x C, or a list of them.")
    pixels = np.atleast_3d(np.ma.getdata(array))
    valid = np.asarray(~np.atleast_3d(np.ma.getmaskarray(array)).any(2)) if np.ma.is_masked(array) else None
    return RawImage("The array", pixels, band_names.numbered(pixels.shape[2]), valid)
