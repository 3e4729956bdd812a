"""Write a prescription as polygons or ISOXML for a tractor's terminal, a raster for a drone, or a report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from agrizoo.errors import UsageError, require_choice
from agrizoo.fields import isoxml
from agrizoo.fields.rate_grids import RateMap, RateUnit, machine_grid
from agrizoo.fields.rate_report import rate_page
from agrizoo.imagery.antimeridian import cut, runs_past_180
from agrizoo.imagery.rasters import open_dataset
from agrizoo.imagery.render import SIGNATURE
from agrizoo.imagery.vectors import WGS84, Features, files_of, write_features
from agrizoo.log import log
from agrizoo.writing import write_text

RASTER_SUFFIXES, REPORT_SUFFIX = (".tif", ".tiff"), ".html"
ZIP_FORMATS = ("shapefile", "isoxml")
MAX_PIXELS, MAX_AGRAS_BYTES = 25_000_000, 10_000_000


def require_formats(paths: Sequence[Path], zip_format: str, unit: RateUnit, rates: Sequence[float]) -> None:
    """Raise a UsageError unless each path has a known format, which can hold these rates."""
    require_choice("--format", zip_format, ZIP_FORMATS)
    for path in paths:
        if path.suffix.lower() not in (*RASTER_SUFFIXES, REPORT_SUFFIX):
            files_of(path)
    if zip_format == "isoxml":
        if not any(path.suffix.lower() == ".zip" for path in paths):
            raise UsageError("ISOXML is written as a .zip. Give an --out such as rx.zip.")
        isoxml.require_storable(unit, rates)


def write_rate_map(path: Path, rate_map: RateMap, zip_format: str) -> None:
    """Write a map at a draft of `new_files`. The suffix chooses the format."""
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES:
        _write_raster(path, rate_map)
    elif suffix == REPORT_SUFFIX:
        write_text(path, rate_page(rate_map))
    elif suffix == ".zip" and zip_format == "isoxml":
        isoxml.write_task(path, rate_map)
    else:
        write_features(path, _cut_at_antimeridian(rate_map.zones))


def _cut_at_antimeridian(zones: Features) -> Features:
    """Return the zones with longitudes from -180 to 180. The parts of a zone share its `area_m2`."""
    if not runs_past_180(zones.geometries).any():
        return zones
    parts, owners = cut(zones.geometries)
    columns = {name: np.asarray(values)[owners] for name, values in zones.attributes.items()}
    shares = shapely.area(parts) / shapely.area(zones.geometries)[owners]
    return zones._replace(geometries=parts, attributes=columns | {"area_m2": (columns["area_m2"] * shares).round(3)})


def _write_raster(path: Path, rate_map: RateMap) -> None:
    grid = machine_grid(rate_map, MAX_PIXELS, path.name)
    rates, transform = grid.rates.astype(np.float32)[grid.levels], grid.transform
    layout = {"height": len(rates), "width": rates.shape[1], "count": 1, "dtype": "float32", "compress": "LZW"}
    with open_dataset(path, "GTiff", "w", crs=WGS84, transform=transform, **layout) as target:
        target.write(rates, 1)
        target.update_tags(comment=SIGNATURE)
        target.units = (rate_map.unit.name,)
    with open_dataset(path) as written:  # GDAL only logs a failure to write, as on a full disk.
        if not np.array_equal(written.read(1), rates):
            raise OSError("the disk may be full")
    numbers = (transform.a, 0, 0, transform.e, *(transform @ (0.5, 0.5)))
    write_text(path.with_suffix(".tfw"), "".join(f"{number:.15f}\n" for number in numbers))
    if path.stat().st_size > MAX_AGRAS_BYTES:
        log.warning("%s is over 10 MB, which DJI Agras may refuse. A larger --cell makes it smaller.", path.name)
