"""TIFF and 16-bit PNG, through rasterio: Pillow would drop their extra bands, low bytes and band names."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from agrizoo import bands
from agrizoo.imagery.photos import upright
from agrizoo.imagery.picture import Picture, require_size
from agrizoo.imagery.scene import Scene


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


def read_raster(path: Path, driver: str, orientation: int = 1) -> Picture:
    """Read a whole file."""
    with _opened(path, driver) as source:
        require_size(str(path), source.height, source.width, source.count * np.dtype(source.dtypes[0]).itemsize)
        masked = source.mask_flag_enums[0] == [MaskFlags.per_dataset]
        return Picture(
            str(path),
            upright(np.moveaxis(source.read(), 0, 2), orientation),
            _band_names(source),
            valid=upright(source.read_masks(1) > 0, orientation) if masked else None,
            nodata=source.nodata,
            georeferenced=bool(source.crs) and not source.transform.is_identity,
        )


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
