"""Find out from headers and file names which files are a georeferenced raster, and which band each one holds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from agrizoo import bands as band_names
from agrizoo.errors import ImageError
from agrizoo.imagery.image import Grid, RawImage, combine_valid, differs_from_nodata
from agrizoo.imagery.sidecars import placing_files

if TYPE_CHECKING:
    from agrizoo.imagery.strip_cache import StripCache

MIN_CACHED_PIXELS = 2**21
"""A smaller raster is cut into so few blocks that it can be decoded for each."""
_DRIVERS = dict.fromkeys((".tif", ".tiff", ".gtif", ".gtiff", ".geotiff"), "GTiff")
_DRIVERS |= {".jp2": "JP2OpenJPEG", ".vrt": "VRT"}
_SIDECAR_DRIVERS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP"}
_BAND_FILE = re.compile(r"(?:(.*?)[_ .-]+)?(red[_ -]?edge|blue|green|red|nir|g?ndvi|ndre|lci|osavi)", re.IGNORECASE)


@dataclass(frozen=True)
class RasterFiles:
    """The file or files of a georeferenced raster, and what their headers say."""

    files: tuple[Path, ...]
    driver: str
    grid: Grid
    striped: bool
    """Whether the file is stored in strips, so that reading any window decodes rows of the full width."""
    file_bands: tuple[str, ...] = ()
    """The band that each file's name gives, as in `result_NIR.tif`."""
    cache: StripCache | None = field(default=None, compare=False)

    def for_any_order(self) -> Self:
        """Return the raster such that reading its blocks in any order decodes each pixel only once."""
        from agrizoo.imagery.strip_cache import shared_cache

        is_slow = self.striped and math.prod(self.grid.shape) > MIN_CACHED_PIXELS
        return replace(self, cache=shared_cache()) if is_slow else self

    @property
    def name(self) -> str:
        return "; ".join(map(str, self.files))


def merge_files(raster: RasterFiles, parts: list[RawImage]) -> RawImage:
    """Make one image from the same window of each file. A pixel is valid only if it is valid in every file."""
    if not raster.file_bands:
        return parts[0]
    valid = None
    for part in parts:
        alpha = part.pixels[..., 1] > 0 if len(part.bands) > 1 else None  # A band file's second band is its alpha.
        valid = combine_valid(valid, part.valid, alpha, differs_from_nodata(part.pixels[..., :1], part.nodata))
    pixels = np.dstack([part.pixels[..., 0] for part in parts])
    return replace(parts[0], name=raster.name, pixels=pixels, bands=raster.file_bands, valid=valid, nodata=None)


def find_raster(path: Path, driver: str | None = None, default_crs: Any = None) -> RasterFiles | None:
    """Read the header of a georeferenced raster. `default_crs` is used if it has coordinates but no CRS.

    Return None for a photo, and for a file that cannot be opened: reading that file gives the error message.
    """
    if not (driver := driver or driver_of(path)):
        return None
    from agrizoo.imagery import georeferencing, rasters  # Importing GDAL takes longer than predicting on a photo.

    try:
        with rasters.open_dataset(path, driver) as dataset:
            grid = georeferencing.grid_of(dataset, default_crs)
            count, striped = dataset.count, rasters.is_striped(path, dataset)
    except OSError:
        return None
    match = _BAND_FILE.fullmatch(path.stem) if count <= 2 else None
    return grid and RasterFiles((path,), driver, grid, striped, (band_names.canonical(match[2]),) if match else ())


def driver_of(path: Path) -> str | None:
    """Return the GDAL driver for a file that may be georeferenced."""
    suffix = path.suffix.lower()
    if suffix in _SIDECAR_DRIVERS and placing_files(path):
        return _SIDECAR_DRIVERS[suffix]
    return _DRIVERS.get(suffix)


def flight_of(path: Path) -> Path:
    """Return the path that the band files of one flight have in common, such as `a/result` for `a/result_NIR.tif`."""
    match = _BAND_FILE.fullmatch(path.stem)
    return path.with_name((match[1] or "bands") if match else path.stem)


def stack_bands(parts: Sequence[RasterFiles]) -> RasterFiles:
    """Make one raster from files that hold one band each, as Pix4D and DJI Terra write them."""
    first, files = parts[0], tuple(part.files[0] for part in parts)
    stacked = replace(first, files=files, file_bands=tuple(part.file_bands[0] for part in parts))
    for part in parts:
        shift = ~first.grid.transform @ part.grid.transform
        is_aligned = shift.almost_equals(shift.identity(), 0.01)
        if not is_aligned or (part.grid.shape, part.grid.crs) != (first.grid.shape, first.grid.crs):
            raise ImageError(f"{part.name}: it is not on the grid of {first.name}. Export all bands at one resolution.")
    if len(set(stacked.file_bands)) < len(parts):
        raise ImageError(f"{stacked.name}: two of these files hold the same band. Keep one.")
    return replace(stacked, striped=any(part.striped for part in parts))
