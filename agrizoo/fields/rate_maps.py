"""Write a prescription as polygons for a tractor's terminal, or as a raster for a spraying drone."""

import math
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from agrizoo.imagery.antimeridian import cut, runs_past_180, unwrapped
from agrizoo.imagery.rasters import open_dataset
from agrizoo.imagery.render import SIGNATURE
from agrizoo.imagery.vectors import WGS84, Features, files_of, write_features
from agrizoo.log import log
from agrizoo.writing import write_text

RASTER_SUFFIXES = (".tif", ".tiff")
METRES_PER_DEGREE = 111_200
PIXELS_PER_CELL, MAX_PIXELS = 4, 25_000_000
MAX_AGRAS_BYTES = 10_000_000


def require_format(path: Path) -> None:
    """Raise a UsageError unless a rate map can have this path's suffix."""
    if path.suffix.lower() not in RASTER_SUFFIXES:
        files_of(path)


def write_rate_map(path: Path, zones: Features, cell: float) -> None:
    """Write zones that are in WGS 84 and have a `rate`, at a draft of `new_files`. The suffix chooses the format."""
    first_longitude = shapely.get_coordinates(zones.geometries[0])[0, 0]
    zones = zones._replace(geometries=unwrapped(zones.geometries, near=first_longitude))
    if path.suffix.lower() in RASTER_SUFFIXES:
        _write_raster(path, zones, cell)
    else:
        write_features(path, _cut_at_antimeridian(zones))


def _cut_at_antimeridian(zones: Features) -> Features:
    """Return the zones with longitudes from -180 to 180. The parts of a zone share its `area_m2`."""
    if not runs_past_180(zones.geometries).any():
        return zones
    parts, owners = cut(zones.geometries)
    columns = {name: np.asarray(values)[owners] for name, values in zones.attributes.items()}
    shares = shapely.area(parts) / shapely.area(zones.geometries)[owners]
    return zones._replace(geometries=parts, attributes=columns | {"area_m2": (columns["area_m2"] * shares).round(3)})


def _write_raster(path: Path, zones: Features, cell: float) -> None:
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
    with open_dataset(path, "GTiff", "w", crs=WGS84, transform=transform, **layout) as target:
        target.write(rates, 1)
        target.update_tags(comment=SIGNATURE)
        target.units = (zones.attributes["unit"][0],)
    with open_dataset(path) as written:  # GDAL only logs a failure to write, as on a full disk.
        if not np.array_equal(written.read(1), rates):
            raise OSError("the disk may be full")
    numbers = (transform.a, 0, 0, transform.e, *(transform @ (0.5, 0.5)))
    write_text(path.with_suffix(".tfw"), "".join(f"{number:.15f}\n" for number in numbers))
    if path.stat().st_size > MAX_AGRAS_BYTES:
        log.warning("%s is over 10 MB, which DJI Agras may refuse. A larger --cell makes it smaller.", path.name)
