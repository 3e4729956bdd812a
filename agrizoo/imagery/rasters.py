"""TIFF, 16-bit PNG and anything georeferenced, through rasterio: Pillow would drop bands, low bytes and names."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio import windows
from rasterio.crs import CRS
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from agrizoo import bands
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Grid, RawImage, require_size
from agrizoo.imagery.photos import upright
from agrizoo.imagery.sidecars import nested_rasters
from agrizoo.imagery.windows import Shape, Window
from agrizoo.spec import MAX_BANDS

STRIPS, STRIP_HEIGHT, STRIP_WIDTH = 24, 4, 512
MAX_SIDE = 500_000
_FILTERS = threading.Lock()
"""The filters of warnings are the whole program's."""


@contextmanager
def opened(path: Path, driver: str = "GTiff", mode: str = "r", **options: Any) -> Iterator[Any]:
    """The driver is fixed, so that a file cannot point GDAL at other files or hosts."""
    with as_os_errors(), _open(path.absolute(), mode, driver, **options) as dataset:
        if mode == "r":
            _require_contained(path.absolute(), dataset)
        yield dataset


def _open(*arguments: Any, **options: Any) -> Any:
    with _FILTERS, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(*arguments, **options)


def _require_contained(path: Path, dataset: Any) -> None:
    if dataset.tags(ns="OVERVIEWS"):
        raise PermissionError(0, "its metadata names another file as its overviews. Export it again without that")
    for file in nested_rasters(path):
        with opened(file):
            pass


@contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise OSError(str(error.__cause__ or error)) from error


def grid_of(source: Any) -> Grid | None:
    """None unless it has both a CRS and a transform. GDAL reads a world file, but not the .prj beside it."""
    crs = source.crs
    if source.transform.is_identity or source.transform.is_degenerate:
        return None
    for ending in (".prj", ".PRJ"):
        with suppress(OSError, ValueError):
            crs = crs or CRS.from_wkt(Path(source.name).with_suffix(ending).read_text("utf-8-sig"))
    return Grid(source.shape, crs, source.transform) if crs else None


def read_raster(path: Path, driver: str, orientation: int = 1, indices: bool = False) -> RawImage:
    """Read a whole file."""
    with opened(path, driver) as source:
        picture = _with_pages(path, source, read_part(path, source, indices=indices))
    valid = None if picture.valid is None else upright(picture.valid, orientation)
    return replace(picture, pixels=upright(picture.pixels, orientation), valid=valid)


def _with_pages(path: Path, source: Any, first: RawImage) -> RawImage:
    """A TIFF's pages of one band and one size are its bands, as ImageJ and tifffile write them. Thumbnails are not."""
    pages = []
    for number in range(2, min(len(source.subdatasets), MAX_BANDS + 1) + 1):
        with _open(f"GTIFF_DIR:{number}:{path.absolute()}", "r", "GTiff") as page:
            if page.shape != source.shape:
                continue
            if (source.count, page.count, page.dtypes) != (1, 1, source.dtypes):
                raise ImageError(f"{path}: it has several pages, and any could be meant. Save each as its own file.")
            require_size(str(path), page.height, page.width, number * first.pixels.itemsize, number)
            pages.append(page.read(1))
    pixels = np.dstack([first.pixels, *pages]) if pages else first.pixels
    return replace(first, pixels=pixels, bands=bands.numbered(1 + len(pages))) if pages else first


def read_part(
    path: Path, source: Any, window: Window | None = None, shape: Shape | None = None, indices: bool = False
) -> RawImage:
    """A window of an open file, perhaps resampled to `shape`. With `indices`, a mask stays as stored."""
    part: dict[str, Any] = {}
    if window:
        rows, columns = window
        part["window"] = windows.Window(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
    size: Shape = shape or ((part["window"].height, part["window"].width) if window else source.shape)
    _require_room(path, source, size)
    paletted = source.colorinterp[0].name == "palette"
    if shape and not paletted:
        shrinks = shape[1] < part["window"].width
        part["resampling"] = Resampling.average if shrinks else Resampling.bilinear
    return _picture(path, source, indices, **part, out_shape=size)


def _require_room(path: Path, source: Any, shape: Shape) -> None:
    require_size(str(path), *shape, source.count * np.dtype(source.dtypes[0]).itemsize, source.count)


def _picture(path: Path, source: Any, indices: bool, **part: Any) -> RawImage:
    pixels, names, nodata, palette = np.moveaxis(source.read(**part), 0, 2), _band_names(source), source.nodata, None
    valid = source.read_masks(1, **part) > 0 if source.mask_flag_enums[0] == [MaskFlags.per_dataset] else None
    if source.colorinterp[0].name == "palette":
        palette = np.array(list(source.colormap(1).values()), np.uint8)
    rescaled = set(source.scales) != {1} or any(source.offsets)
    if not indices and (rescaled or palette is not None):
        if nodata is not None:
            valid, nodata = (pixels != nodata).any(2) & (True if valid is None else valid), None
        if palette is not None:
            pixels, names, palette = palette[pixels[..., 0]], (*bands.RGB, bands.ALPHA), None
        else:
            pixels = pixels * np.array(source.scales, np.float32) + np.array(source.offsets, np.float32)
    bits = source.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") if pixels.dtype == np.uint16 else None
    return RawImage(
        str(path),
        pixels,
        names,
        valid,
        nodata,
        grid_of(source),
        palette=None if palette is None else np.resize(palette[:, :3], (256, 3)),
        full_scale=2 ** int(bits) - 1 if bits else None,
    )


def read_sample(path: Path, driver: str) -> RawImage:
    """Strips from top to bottom, by which to judge a raster without decoding it all."""
    return _sample(path, driver, path.stat().st_mtime_ns)


@lru_cache(16)
def _sample(path: Path, driver: str, changed: int) -> RawImage:
    with opened(path, driver) as source:
        if max(source.shape) > MAX_SIDE:
            raise ImageError(f"{path}: it has a side past the limit of {MAX_SIDE:,} pixels. Cut it into parts.")
        _require_room(path, source, source.block_shapes[0])
        height, width = min(source.height, STRIP_HEIGHT), min(source.width, STRIP_WIDTH)
        tops = np.unique(np.linspace(0, source.height - height, STRIPS).astype(int))
        places = (windows.Window(0, top, source.width, height) for top in tops)
        strips = [_picture(path, source, False, window=place, out_shape=(height, width)) for place in places]
    return joined(strips)


def joined(strips: list[RawImage]) -> RawImage:
    """One picture from strips of it, from the top down."""
    valid = None if strips[0].valid is None else np.concatenate([strip.valid for strip in strips])
    return replace(strips[0], pixels=np.concatenate([strip.pixels for strip in strips]), valid=valid)


def read_comment(path: Path) -> str | None:
    with opened(path) as source:
        return source.tags().get("comment")


def _band_names(source: rasterio.DatasetReader) -> tuple[str, ...]:
    """Descriptions come before colour tags, which GDAL gives to the first three bands whatever they are."""
    described = bands.from_descriptions([text or "" for text in source.descriptions])
    if not set(described) & set(bands.KNOWN):
        tags = [tag.name for tag in source.colorinterp]
        # A fourth band may be anything, so past that the tags are as likely GDAL's as the author's.
        colour = set(tags) >= set(bands.RGB) and source.count <= 4
        described = [tag if tag in bands.RGB else "" for tag in tags] if colour else described
    names = tuple(name or number for name, number in zip(described, bands.numbered(source.count), strict=True))
    return names if len(set(names)) == len(names) else bands.numbered(source.count)
