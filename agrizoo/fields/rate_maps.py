"""Write a prescription as polygons for a tractor's terminal, or as a raster for a spraying drone."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from agrizoo.imagery.rasters import open_dataset
from agrizoo.imagery.render import SIGNATURE
from agrizoo.imagery.vectors import WGS84, Features, files_of, write_features
from agrizoo.log import log
from agrizoo.writing import remove_abandoned, replacing, require_new, require_unclaimed, write_text

RASTER_SUFFIXES = (".tif", ".tiff")
METRES_PER_DEGREE = 111_200
PIXELS_PER_CELL, MAX_PIXELS = 4, 25_000_000
MAX_AGRAS_BYTES = 10_000_000


def require_new_outputs(paths: Sequence[Path]) -> None:
    """Raise an error unless each path is new and has a known format."""
    for path in paths:
        require_new(path if path.suffix.lower() in RASTER_SUFFIXES else files_of(path)[0])
        remove_abandoned(path.parent)


def write_rate_map(path: Path, zones: Features, cell: float) -> None:
    """Write zones that are in WGS 84 and have a `rate`. The suffix of the path chooses the format."""
    if path.suffix.lower() not in RASTER_SUFFIXES:
        return write_features(path, zones)
    west, south, east, north = shapely.total_bounds(zones.geometries)
    cos_latitude = math.cos(math.radians((south + north) / 2))
    step = max(
        cell / PIXELS_PER_CELL / METRES_PER_DEGREE,
        math.sqrt((north - south) * (east - west) * cos_latitude / MAX_PIXELS),
    )
    height, width = math.ceil((north - south) / step), math.ceil((east - west) * cos_latitude / step)
    transform = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
    pairs = zip(zones.geometries, zones.attributes["rate"], strict=True)
    rates = rasterize(pairs, (height, width), transform=transform, dtype=np.float32)
    layout = {"height": height, "width": width, "count": 1, "dtype": "float32", "compress": "LZW"}
    with replacing(path) as partial:
        with open_dataset(partial, "GTiff", "w", crs=WGS84, transform=transform, **layout) as target:
            target.write(rates, 1)
            target.update_tags(comment=SIGNATURE)
            target.units = (zones.attributes["unit"][0],)
        with open_dataset(partial) as written:  # GDAL only logs a failure to write, as on a full disk.
            if not np.array_equal(written.read(1), rates):
                raise OSError("the disk may be full")
        numbers = (transform.a, 0, 0, transform.e, *(transform @ (0.5, 0.5)))
        world = "".join(f"{number:.15f}\n" for number in numbers)
        require_unclaimed(path.with_suffix(".tfw"), world.encode())
        write_text(path.with_suffix(".tfw"), world)
    if path.stat().st_size > MAX_AGRAS_BYTES:
        log.warning("%s is over 10 MB, which DJI Agras may refuse. A larger --cell makes it smaller.", path)
    return None
