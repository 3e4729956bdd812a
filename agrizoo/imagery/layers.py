"""One band of a raster as floats, read on any grid: heights above sea level, or the soil of a mask."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from affine import Affine
from PIL import Image
from rasterio.enums import Resampling
from rasterio.warp import reproject

from agrizoo.errors import ImageError
from agrizoo.imagery.coverage import window_of
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.photos import decoding
from agrizoo.imagery.raster_files import find_raster
from agrizoo.imagery.rasters import as_os_errors, open_dataset, small_cache
from agrizoo.imagery.vectors import Features, transformed
from agrizoo.imagery.windows import Window, blocks, equal_blocks, relative_window, window_shape

BLOCK, MAX_READ_PIXELS = 1024, 6_000_000
LOWEST_LAND, HIGHEST_LAND = -500, 9000
"""Any other height marks a pixel without data, such as -9999 or -32767, even if the file does not say so."""
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_UNIT_NAMES = {
    **METRES,
    **dict.fromkeys(("metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("foot", "feet"), 0.3048),
    **dict.fromkeys(("us survey foot", "us-ft", "ftus", "foot_us"), 1200 / 3937),
}


class Layer(NamedTuple):
    """An open raster of one band."""

    path: Path
    grid: Grid
    read: Callable[[Window], Array]
    """Returns a window as float32, with NaN where there is no data."""
    striped: bool

    def blocks(self, window: Window) -> Iterator[Window]:
        """Cut a window into blocks that suit the file. A strip is decoded whole, so it is better read whole."""
        width = self.grid.shape[1]
        return blocks(window, max(1, 2 * BLOCK**2 // width), width) if self.striped else blocks(window, BLOCK)

    def on(self, grid: Grid, window: Window, resampling: Resampling = Resampling.bilinear) -> Array:
        """Return the values for a window of another grid, which may have another resolution and CRS."""
        shape, (rows, columns) = window_shape(window), window
        transform = grid.transform @ Affine.translation(columns.start, rows.start)
        result = np.full(shape, np.nan, np.float32)
        outline = shapely.segmentize(shapely.box(-1, -1, shape[1] + 1, shape[0] + 1), max(shape) / 8)
        [outline] = Features(self.path, transformed(np.array([outline]), transform), {}, grid.crs).in_pixels(self.grid)
        if (needed := window_of(np.add(outline.bounds, [-2, -2, 2, 2]), self.grid.shape)) is None:
            return result
        if math.prod(window_shape(needed)) > MAX_READ_PIXELS and max(shape) > 1:
            for part in equal_blocks(window, math.ceil(max(shape) / 2)):
                result[relative_window(part, window)] = self.on(grid, part, resampling)
            return result
        source_transform = self.grid.transform @ Affine.translation(needed[1].start, needed[0].start)
        values, shift = self.read(needed), ~source_transform @ transform
        box = np.round([*(shift @ (0, 0)), *(shift @ shape[::-1])], 6)
        is_parallel = grid.crs == self.grid.crs and shift.b == shift.d == 0 and min(shift.a, shift.e) > 0
        if is_parallel and box.min() >= 0 and (box[2:] <= values.shape[::-1]).all():
            left, top, right, bottom = box.round().astype(int)
            if (bottom - top, right - left) == shape and np.allclose(box, box.round(), 0, 1e-3):
                return values[top:bottom, left:right]
            if not np.isnan(values).any():  # Pillow is much faster than GDAL, but it would spread NaN.
                method = Image.Resampling[resampling.name.upper()]
                return np.asarray(Image.fromarray(values).resize(shape[::-1], method, tuple(box.tolist())))
        source = {"src_transform": source_transform, "src_crs": _flat(self.grid.crs), "src_nodata": np.nan}
        target = {"dst_transform": transform, "dst_crs": _flat(grid.crs), "dst_nodata": np.nan}
        reproject(values, result, resampling=resampling, **source, **target)
        return result


def _flat(crs: Any) -> str:
    """Return a CRS without its vertical part, so that GDAL neither shifts nor scales the values."""
    return pyproj.CRS(crs).to_2d().to_wkt()


@contextmanager
def open_elevation(path: Path, unit: str | None = None) -> Iterator[Layer]:
    """Open a surface or ground model, whose values are then read in metres. `unit` is used if the file states none."""
    raster = find_raster(path) or find_raster(path, "GTiff")
    with small_cache(), ExitStack() as stack:
        with decoding(str(path)):
            dataset = stack.enter_context(open_dataset(path, raster.driver if raster else "GTiff"))
        if not raster:
            raise ImageError(f"{path}: it is not georeferenced. Export the elevation model as a GeoTIFF.")
        has_alpha = dataset.count == 2 and dataset.colorinterp[1].name == "alpha"
        if dataset.count > 1 + has_alpha or dataset.dtypes[0] == "uint8":
            raise ImageError(
                f"{path}: it is a picture or a mask, not heights. Export the elevation model as one band of floats. "
                "A mask goes with --mask."
            )
        metres = _metres_per_unit(path, dataset, pyproj.CRS(raster.grid.crs), unit)
        scale, offset = np.float32(dataset.scales[0] * metres), np.float32(dataset.offsets[0] * metres)

        def read(window: Window) -> Array:
            spans = tuple((span.start, span.stop) for span in window)
            with decoding(str(path)), as_os_errors(), np.errstate(all="ignore"):
                stored = dataset.read(1, window=spans)
                values = stored.astype(np.float32) * scale + offset
                valid = (values > LOWEST_LAND) & (values < HIGHEST_LAND)
                if has_alpha:  # GDAL ignores the alpha band of floats.
                    valid &= dataset.read(2, window=spans) > 0
                if dataset.nodata is not None:
                    valid &= stored != dataset.nodata
                if "per_dataset" in (flag.name for flag in dataset.mask_flag_enums[0]):
                    valid &= dataset.read_masks(1, window=spans) > 0
            values[~valid] = np.nan
            return values

        yield Layer(path, raster.grid, read, raster.striped)


def _metres_per_unit(path: Path, dataset: Any, crs: pyproj.CRS, given: str | None) -> float:
    if stated := _UNIT_NAMES.get((dataset.units[0] or "").lower()):
        return stated
    if crs.is_compound:
        return crs.axis_info[-1].unit_conversion_factor
    if given:
        return METRES[given]
    if not crs.is_geographic and crs.axis_info[0].unit_conversion_factor != 1:
        raise ImageError(
            f"{path}: its CRS is in {crs.axis_info[0].unit_name}, and it does not state the unit of its heights. "
            "Pass --z-unit ft or --z-unit m."
        )
    if np.dtype(dataset.dtypes[0]).kind != "f" and dataset.scales[0] == 1:
        raise ImageError(
            f"{path}: its heights are whole numbers, without a unit. Pass --z-unit mm or cm, or export it as floats."
        )
    return 1
