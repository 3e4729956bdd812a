"""A prescription's files: polygons for a tractor's terminal, or a raster for a spraying drone."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from agrizoo.imagery.rasters import opened
from agrizoo.imagery.vectors import WGS84, Features, files_of, write_features
from agrizoo.log import log
from agrizoo.writing import remove_abandoned, replacing, require_new, require_unclaimed, write_text

RASTERS = (".tif", ".tiff")
METRES_A_DEGREE = 111_200
PIXELS_A_CELL, MAX_PIXELS = 4, 25_000_000
AGRAS_BYTES = 10_000_000


def require_room(paths: Sequence[Path]) -> None:
    """Each must be new, and of a known format."""
    for path in paths:
        require_new(path if path.suffix.lower() in RASTERS else files_of(path)[0])
        remove_abandoned(path.parent)


def write_rate_map(path: Path, zones: Features, cell: float) -> None:
    """`zones` are in degrees, and have a `rate`."""
    if path.suffix.lower() not in RASTERS:
        return write_features(path, zones)
    west, south, east, north = shapely.total_bounds(zones.geometries)
    narrowing = math.cos(math.radians((south + north) / 2))
    step = max(
        cell / PIXELS_A_CELL / METRES_A_DEGREE, math.sqrt((north - south) * (east - west) * narrowing / MAX_PIXELS)
    )
    height, width = math.ceil((north - south) / step), math.ceil((east - west) * narrowing / step)
    transform = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
    pairs = zip(zones.geometries, zones.attributes["rate"], strict=True)
    rates = rasterize(pairs, (height, width), transform=transform, dtype=np.float32)
    layout = {"height": height, "width": width, "count": 1, "dtype": "float32", "compress": "LZW"}
    with replacing(path) as partial:
        with opened(partial, "GTiff", "w", crs=WGS84, transform=transform, **layout) as target:
            target.write(rates, 1)
            target.units = (zones.attributes["unit"][0],)
        with opened(partial) as written:  # GDAL only logs a failure to write, as on a full disk.
            if not np.array_equal(written.read(1), rates):
                raise OSError("the disk may be full")
        numbers = (transform.a, 0, 0, transform.e, *(transform @ (0.5, 0.5)))
        world = "".join(f"{number:.15f}\n" for number in numbers)
        require_unclaimed(path.with_suffix(".tfw"), world.encode())
        write_text(path.with_suffix(".tfw"), world)
    if path.stat().st_size > AGRAS_BYTES:
        log.warning("%s is over 10 MB, which DJI Agras may refuse. A larger --cell makes it smaller.", path)
    return None
