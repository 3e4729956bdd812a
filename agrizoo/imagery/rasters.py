"""Read TIFF, 16-bit PNG and georeferenced files with rasterio. Pillow would drop their bands, low bytes and names."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio import windows
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from agrizoo import bands
from agrizoo.errors import ImageError
from agrizoo.imagery.georeferencing import grid_of, why_unplaced
from agrizoo.imagery.image import Array, RawImage, combine_valid, differs_from_nodata, is_also_a_shade, require_size
from agrizoo.imagery.ogr_paths import rasterio_path
from agrizoo.imagery.photos import decoding, upright
from agrizoo.imagery.sidecars import nested_rasters, sidecars_of
from agrizoo.imagery.vrt import read_vrt
from agrizoo.imagery.windows import Shape, Window, full_window, window_shape
from agrizoo.spec import MAX_BANDS

CACHE_BYTES = 32 * 2**20
NO_OVERVIEWS = {"OVERVIEW_LEVEL": "NONE"}
"""The options that keep GDAL from reading overviews, which a GIS does not update after an edit."""
_WARNINGS_LOCK = threading.Lock()
"""Warning filters are global, so only one thread may change them at a time."""


@contextmanager
def small_cache() -> Iterator[None]:
    """Limit GDAL's block cache. By default it grows to 5 % of the machine's memory."""
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_TIFF_INTERNAL_MASK=True):
        yield


@contextmanager
def open_dataset(path: Path, driver: str = "GTiff", mode: str = "r", **options: Any) -> Iterator[Any]:
    """Open a rasterio dataset with one fixed driver, so that the file cannot send GDAL to other files or hosts."""
    with as_os_errors(), ExitStack() as stack:
        name = _checked_vrt(path, stack) if driver == "VRT" else Path(stack.enter_context(rasterio_path(path)))
        dataset = stack.enter_context(_open(name, mode, driver, **options))
        if mode == "r":
            _require_self_contained(path.absolute(), dataset)
        yield dataset


def _checked_vrt(path: Path, stack: ExitStack) -> str:
    """Check the sources of a VRT, and return its text for rasterio, which is valid until `stack` is closed."""
    xml, sources = read_vrt(path)
    for source, driver in sources.items():
        with open_dataset(source, driver) as dataset:
            require_readable_size(source, dataset, dataset.block_shapes[0])
        if (name := stack.enter_context(rasterio_path(source))) != str(source):
            xml = xml.replace(f">{escape(str(source), quote=False)}<", f">{escape(name, quote=False)}<")
    return xml


def files_read(path: Path, driver: str) -> list[Path]:
    """Return every file that a raster's pixels depend on: itself, the sources of a VRT, and their sidecars."""
    files = [path, *(read_vrt(path).sources if driver == "VRT" else ())]
    return [*files, *(sidecar for file in files for sidecar in sidecars_of(file))]


def modification_times(path: Path, driver: str) -> tuple[int, ...]:
    """Return a key for a cache of a raster's pixels, which changes when any of its files does."""
    return tuple(file.stat().st_mtime_ns for file in files_read(path, driver))


def is_striped(path: Path, dataset: Any) -> bool:
    """Return whether reading a window decodes rows of the full width. A VRT's first source stands for all."""
    if dataset.driver == "VRT":
        for source, driver in read_vrt(path).sources.items():
            with open_dataset(source, driver) as first:
                return is_striped(source, first)
    return bool(dataset.block_shapes[0][1] == dataset.width)


def _open(*arguments: Any, **options: Any) -> Any:
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(*arguments, **options)


def _require_self_contained(path: Path, dataset: Any) -> None:
    if dataset.tags(ns="OVERVIEWS"):
        raise PermissionError(0, "its metadata names another file as its overviews. Export it again without that")
    for file in nested_rasters(path):
        with open_dataset(file):
            pass


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Raise rasterio's errors as OSError, with GDAL's own message."""
    try:
        yield
    except RasterioError as error:
        raise OSError(str(error.__cause__ or error)) from error


def read_raster(path: Path, driver: str, orientation: int = 1, indices: bool = False) -> RawImage:
    """Read a full file, and apply its EXIF orientation."""
    with open_dataset(path, driver) as dataset:
        image = _add_pages(path, dataset, read_window(path, dataset, full_window(dataset.shape), indices=indices))
        is_raw_band = len(image.bands) == 1 and not image.grid and "BandName" in str(dataset.tags(ns="xml:XMP"))
        image = replace(image, unplaced="" if image.grid else why_unplaced(dataset), is_raw_band=is_raw_band)
    valid = None if image.valid is None else upright(image.valid, orientation)
    return replace(image, pixels=upright(image.pixels, orientation), valid=valid)


def _add_pages(path: Path, dataset: Any, first: RawImage) -> RawImage:
    """Add a TIFF's other single-band pages as bands, as ImageJ and tifffile store them. Thumbnails are skipped."""
    pages = []
    for number in range(2, min(len(dataset.subdatasets), MAX_BANDS + 1) + 1):
        with _open(f"GTIFF_DIR:{number}:{dataset.name}", "r", "GTiff") as page:
            if page.shape != dataset.shape:
                continue
            if (dataset.count, page.count, page.dtypes) != (1, 1, dataset.dtypes):
                raise ImageError(f"{path}: it has several pages. Save each page as its own file.")
            require_size(str(path), page.height, page.width, number * first.pixels.itemsize, number)
            pages.append(page.read(1))
    if not pages:
        return first
    return replace(first, pixels=np.dstack([first.pixels, *pages]), bands=bands.numbered(1 + len(pages)))


@contextmanager
def window_reader(
    path: Path, driver: str, meanings: tuple[str, ...], overviews: bool = False
) -> Iterator[Callable[[Window, Shape | None], RawImage]]:
    """Open a file, and yield a function that reads a window of it. Any failure is an ImageError.

    `meanings` are the names that were decided for its bands. GDAL hides a file's own together with its overviews.
    """

    def read(window: Window, shape: Shape | None) -> RawImage:
        with decoding(str(path)), as_os_errors():
            return read_window(path, dataset, window, shape, meanings=meanings)

    with ExitStack() as stack:
        with decoding(str(path)):
            options = {} if overviews else _without_stale_overviews(path, driver)
            dataset = stack.enter_context(open_dataset(path, driver, **options))
        yield read


def _without_stale_overviews(path: Path, driver: str) -> dict[str, str]:
    """Return the options to open a raster with. The smaller sizes within a JPEG 2000 file are never outdated."""
    return NO_OVERVIEWS if driver == "GTiff" or (driver != "VRT" and nested_rasters(path)) else {}


def read_window(
    path: Path,
    dataset: Any,
    window: Window,
    shape: Shape | None = None,
    indices: bool = False,
    meanings: tuple[str, ...] = (),
) -> RawImage:
    """Read a window of an open dataset. With `indices`, no palette or scale is applied.

    With `shape`, the window is resampled: by averaging when it shrinks, and bilinearly when it grows.
    """
    height, width = window_shape(window)
    options = {"window": windows.Window(window[1].start, window[0].start, width, height)}
    require_readable_size(path, dataset, shape or (height, width))
    if shape and dataset.colorinterp[0].name != "palette":
        options["resampling"] = Resampling.average if shape[1] < width else Resampling.bilinear
    return decode(path, dataset, indices, meanings, **options, out_shape=shape or (height, width))


def require_readable_size(path: Path, dataset: Any, shape: Shape) -> None:
    """Raise an ImageError if a window of this shape, with all of the dataset's bands, is over the size limit."""
    require_size(str(path), *shape, bytes_per_pixel(dataset), dataset.count)


def bytes_per_pixel(dataset: Any) -> int:
    return int(dataset.count * np.dtype(dataset.dtypes[0]).itemsize)


def decode(path: Path, dataset: Any, indices: bool, meanings: tuple[str, ...] = (), **options: Any) -> RawImage:
    """Read pixels with rasterio's `options`, and find their band names and their valid pixels."""
    pixels = _read_pixels(dataset, **options)
    names, nodata, palette = _band_names(dataset), dataset.nodata, None
    flags = dataset.mask_flag_enums[0]
    has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    # A band without any flag has a mask of its own.
    masked = [1] if has_mask else [number for number, each in enumerate(dataset.mask_flag_enums, 1) if not each]
    valid = combine_valid(*(dataset.read_masks(number, **options) > 0 for number in masked))
    if dataset.colorinterp[0].name == "palette":
        palette = np.array(list(dataset.colormap(1).values()), np.uint8)
    if not indices and palette is not None:
        valid, nodata = combine_valid(valid, differs_from_nodata(pixels[..., :1], nodata)), None
        pixels, names, palette = palette[pixels[..., 0]], (*bands.RGB, bands.ALPHA), None
    elif not indices and (set(dataset.scales) != {1} or any(dataset.offsets)):
        pixels, nodata = _rescaled(pixels, dataset, meanings or names), None
    elif len({str(value) for value in dataset.nodatavals if value is not None}) > 1:  # as in a VRT of unlike files
        valid, nodata = combine_valid(valid, ~_gaps(pixels, dataset, meanings or names).any(2)), None
    elif nodata is None:
        nodata = next((value for value in dataset.nodatavals if value is not None), None)
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") if pixels.dtype == np.uint16 else None
    return RawImage(
        str(path),
        pixels,
        names,
        valid,
        nodata,
        grid_of(dataset),
        palette=None if palette is None else np.resize(palette[:, :3], (256, 3)),
        full_scale=2 ** int(bits) - 1 if bits else None,
    )


def _read_pixels(dataset: Any, out_shape: Shape, **options: Any) -> Array:
    """Return H x W x C values in that order in memory. GDAL interleaves bands several times as fast as NumPy does."""
    pixels = np.empty((*out_shape, dataset.count), dataset.dtypes[0])
    dataset.read(out=np.moveaxis(pixels, 2, 0), **options)
    return pixels


def _rescaled(pixels: Array, dataset: Any, names: tuple[str, ...]) -> Array:
    """Apply each band's scale and offset, and put NaN where it has no data."""
    values = pixels * np.array(dataset.scales, np.float32) + np.array(dataset.offsets, np.float32)
    values[_gaps(pixels, dataset, names)] = np.nan
    return values


def _gaps(pixels: Array, dataset: Any, names: tuple[str, ...]) -> Array:
    """Return where each band has no data, by its own nodata value."""
    gaps = np.dstack([pixels[..., index] == value for index, value in enumerate(dataset.nodatavals)])
    if all(value is not None and is_also_a_shade(value, pixels, names) for value in dataset.nodatavals):
        gaps &= gaps.all(2, keepdims=True)
    return gaps


def read_comment(path: Path) -> str | None:
    """Return a TIFF's `comment` tag."""
    with open_dataset(path) as dataset:
        return dataset.tags().get("comment")


def _band_names(dataset: rasterio.DatasetReader) -> tuple[str, ...]:
    """Name the bands by their descriptions, or else by their colour tags, or else by number."""
    described = bands.from_descriptions([text or "" for text in dataset.descriptions])
    if not set(described) & set(bands.KNOWN):
        tags = [tag.name for tag in dataset.colorinterp]
        # GDAL tags the first three bands as RGB by default, so the tags are unreliable with more than four bands.
        if set(tags) >= set(bands.RGB) and dataset.count <= 4:
            described = [tag if tag in bands.RGB else "" for tag in tags]
    names = tuple(name or number for name, number in zip(described, bands.numbered(dataset.count), strict=True))
    return names if len(set(names)) == len(names) else bands.numbered(dataset.count)
