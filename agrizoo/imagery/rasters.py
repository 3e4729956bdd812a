"""TIFF and 16-bit PNG, through rasterio: Pillow would drop their extra bands, low bytes and band names."""

import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from agrizoo import bands
from agrizoo.imagery.photos import upright
from agrizoo.imagery.picture import Picture, require_size


def read_raster(path: Path, driver: str, orientation: int = 1) -> Picture:
    """Read a whole file. The driver is fixed, so that a file cannot point GDAL at other files or hosts."""
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            source = rasterio.open(path.absolute(), driver=driver)
        with source:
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
    except RasterioError as error:
        raise OSError(str(error.__cause__ or error)) from error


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
