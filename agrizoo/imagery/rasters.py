"""TIFF and 16-bit PNG, through rasterio: Pillow would drop their extra bands, low bytes and band names."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio import windows
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from agrizoo import bands
from agrizoo.imagery.photos import upright
from agrizoo.imagery.picture import Picture, Window, require_size
from agrizoo.imagery.scene import Scene

OVERVIEW = 256


@contextmanager
def _opened(path: Path, driver: str, mode: str = "r", **options: Any) -> Iterator[Any]:
    """The driver is fixed, so that a file cannot point GDAL at other files or hosts."""
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(path.absolute(), mode, driver, **options)
        with dataset:
            yield dataset
    except RasterioError as error:
        raise OSError(str(error.__cause__ or error)) from error


class Grid(NamedTuple):
    shape: tuple[int, int]
    crs: Any
    """None if it is not georeferenced."""
    transform: Any
    paletted: bool


def read_grid(path: Path) -> Grid:
    with _opened(path, "GTiff") as source:
        crs = source.crs if _is_georeferenced(source) else None
        return Grid(source.shape, crs, source.transform, source.colorinterp[0].name == "palette")


def read_raster(path: Path, driver: str, orientation: int = 1) -> Picture:
    """Read a whole file."""
    with _opened(path, driver) as source:
        return _picture(path, source, source.shape, orientation)


def read_window(path: Path, window: Window, indices: bool) -> Picture:
    """Read a part of a TIFF. With `indices` it is a label mask, whose palette is kept."""
    with _opened(path, "GTiff") as source:
        part = windows.Window.from_slices(*window)
        picture = _picture(path, source, (part.height, part.width), window=part)
        if not indices:
            return replace(picture, overview=_overview(path, path.stat().st_mtime_ns))
        colours = source.colormap(1) if source.colorinterp[0].name == "palette" else None
        return replace(picture, palette=np.array([colours[n][:3] for n in range(256)], np.uint8) if colours else None)


@lru_cache(1)
def _overview(path: Path, changed: int) -> Picture:
    with _opened(path, "GTiff") as source:
        shape = min(source.height, OVERVIEW), min(source.width, OVERVIEW)
        return _picture(path, source, shape, out_shape=shape)


def _picture(path: Path, source: Any, shape: tuple[int, int], orientation: int = 1, **part: Any) -> Picture:
    require_size(str(path), *shape, source.count * np.dtype(source.dtypes[0]).itemsize)
    masked = source.mask_flag_enums[0] == [MaskFlags.per_dataset]
    return Picture(
        str(path),
        upright(np.moveaxis(source.read(**part), 0, 2), orientation),
        _band_names(source),
        valid=upright(source.read_masks(1, **part) > 0, orientation) if masked else None,
        nodata=source.nodata,
        georeferenced=_is_georeferenced(source),
    )


def _is_georeferenced(source: Any) -> bool:
    return bool(source.crs) and not source.transform.is_identity


def write_raster(scene: Scene, path: Path, comment: str) -> None:
    """A TIFF with the scene's bands, their names, and a mask of the pixels that have data."""
    height, width, count = scene.pixels.shape
    colour = "RGB" if scene.bands == bands.RGB else "MINISBLACK"
    layout = {"height": height, "width": width, "count": count, "dtype": scene.pixels.dtype.name, "photometric": colour}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        _opened(path, "GTiff", "w", **layout, bigtiff="IF_SAFER") as target,
    ):
        target.descriptions = scene.bands
        target.update_tags(comment=comment)
        target.write(np.moveaxis(scene.pixels, 2, 0))
        if scene.valid is not None:
            target.write_mask(scene.valid)


def read_comment(path: Path) -> str | None:
    with _opened(path, "GTiff") as source:
        return source.tags().get("comment")


def _band_names(source: rasterio.DatasetReader) -> tuple[str, ...]:
    """Descriptions come before colour tags, which GDAL gives to the first three bands whatever they are."""
    described = [bands.canonical(text or "") for text in source.descriptions]
    if not set(described) & set(bands.KNOWN):
        tags = [tag.name for tag in source.colorinterp]
        # A fourth band may be anything, so past that the tags are as likely GDAL's as the author's.
        colour = set(tags) >= set(bands.RGB) and source.count <= 4
        described = [tag if tag in bands.RGB else "" for tag in tags] if colour else described
    names = tuple(name or number for name, number in zip(described, bands.numbered(source.count), strict=True))
    return names if len(set(names)) == len(names) else bands.numbered(source.count)
