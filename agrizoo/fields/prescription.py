"""`prescribe`: turn a mask, or the zones of a vegetation index, into a map of application rates."""

import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import ImageError, UsageError
from agrizoo.fields.areas import PixelAreas
from agrizoo.fields.boundaries import read_boundary
from agrizoo.fields.cell_rates import CellRates, RateSource, open_class_rates, open_index_rates
from agrizoo.fields.cells import CellGrid
from agrizoo.fields.polygons import outlines
from agrizoo.fields.rate_grids import RateMap, RateUnit
from agrizoo.fields.rate_maps import require_formats, write_rate_map
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.antimeridian import unwrapped
from agrizoo.imagery.coverage import covered
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.vectors import WGS84, Features, transformed
from agrizoo.imagery.windows import full_window
from agrizoo.text import format_area
from agrizoo.writing import new_files, require_free

SQUARE_METRES = {"ha": 10_000, "ac": 4046.8564224, "acre": 4046.8564224, "m2": 1}
OUTLINE_SIDE = 2048
MAX_BUFFER = 25
"""The widest buffer, in cells."""
MAX_RATES = 32


def prescribe(
    mask: FilePath,
    classes: str | Sequence[str] | None,
    out: FilePath | Sequence[FilePath],
    *,
    cell: float,
    rate: float | Sequence[float],
    unit: str,
    threshold: float = 0,
    buffer: float = 0,
    boundary: FilePath | None = None,
    unseen: str | float | None = None,
    format: str = "shapefile",
    index: str | None = None,
    breaks: Sequence[float] | None = None,
    bands: Sequence[str] | None = None,
    full_scale: float | None = None,
    nodata: float | None = None,
) -> dict[str, Any]:
    """Write a prescription map, and return the treated area and the amount of product, in all and for each rate.

    Args:
        mask: a GeoTIFF that `predict` or `rows` wrote. With `index`, an orthomosaic or a raster of that index.
        classes: the names of the classes to treat, or their numbers. With `index`, it is None.
        out: one or more new files: `.shp` or `.zip` for a tractor's terminal, `.tif` for DJI Agras, or `.html` for a
            report with a picture of the map.
        cell: the side of a cell, in metres.
        rate: one application rate for all the classes, or one for each. A cell with several classes gets the highest
            rate, and a cell with none gets 0. With `index`, a rate for each zone, from the lowest index to the highest.
        unit: the unit of the rate, such as `L/ha` or `gal/ac`.
        threshold: a cell is treated if the classes cover more than this percentage of it.
        buffer: also treat every cell within this many metres of the target classes in a treated cell.
        boundary: a file with the field's polygons. By default the field is the outline of the pixels that have data.
        unseen: the rate for parts of the field that have no data or the class `unknown`: a number, `treat` for the only
            rate, or `skip` for 0. The default is `treat`. It must be given if there is such ground and several rates,
            or if the input check left a part of the field out.
        format: what a `.zip` holds: `shapefile` or `isoxml`.
        index: a vegetation index, such as `ndvi`. Each cell is put in a zone by its mean index.
        breaks: the index values between the zones. By default the zones have equal areas.
        bands, full_scale, nodata: how to read the raster for `index`, as in `Predictor`.
    """
    path, outs = as_path(mask), [as_path(each) for each in ([out] if isinstance(out, str | os.PathLike) else out)]
    rates, rate_unit = np.array(rate, float).ravel().tolist(), _parse_unit(unit)
    _require_ranges(cell, rates, threshold, buffer)
    if bool(classes) == bool(index):
        raise UsageError("Give either --class, for a mask, or --index, for an orthomosaic.")
    if index and (threshold or buffer):
        raise UsageError("--threshold and --buffer are for --class. Leave them out with --index.")
    if classes and any(option is not None for option in (breaks, bands, full_scale, nodata)):
        raise UsageError("--breaks, --bands, --full-scale and --nodata are for --index. Leave them out with --class.")
    has_one_rate = not index and len(set(rates) - {0}) == 1
    unseen_rate = _unseen_rate(unseen, max(rates) if has_one_rate else None)
    choices = "--unseen treat or --unseen skip" if has_one_rate else "its rate as --unseen RATE, which can be 0"
    require_formats(outs, format, rate_unit, [*rates, unseen_rate or 0])
    request = [mask, classes, cell, rates, unit, threshold, buffer, boundary, unseen, format]
    request += [index, breaks, bands, full_scale, nodata]
    require_free(outs, request)

    if index:
        opened = open_index_rates(path, index, rates, breaks, bands, full_scale, nodata)
    else:
        opened = open_class_rates(path, classes or (), rates, threshold / 100, buffer / cell)
    with opened as source:
        grid, pixel_areas = source.grid, PixelAreas(source.grid, str(path))
        unlike = source.unlike().intersection(shapely.box(0, 0, *grid.shape[::-1]))
        if boundary is None:
            field, core = _outline(source, unlike, path)
        else:
            field = core = _boundary(as_path(boundary), grid, path)
        unlike_m2 = _area_of(unlike.intersection(field), pixel_areas)
        if unlike_m2 and (unseen is None or unseen_rate is None):
            raise UsageError(
                f"{path}: {format_area(unlike_m2)} of the field is unlike the model's training data, and may be a pond "
                f"or a road. See the stripes in its preview, then pass {choices}."
            )
        cells = CellGrid(grid.shape, pixel_areas.pixel, field, core, cell)
        found = source.rates(cells, unseen_rate or 0)
    if unseen_rate is None and found.unseen_pixels:
        area = format_area(found.unseen_pixels * math.prod(pixel_areas.pixel))
        raise UsageError(f"{path}: {area} of the field has no data or is unknown. With several rates, give {choices}.")

    zones, zone_rates = _zones(found, cells.to_pixels, field)
    areas = pixel_areas.areas_of(zones)
    columns = {"rate": zone_rates, "unit": [unit] * len(zones), "area_m2": areas.round(3)}
    outline, *polygons = _in_degrees(np.append(field, zones), grid, pixel_areas, path)
    summary = {"files": list(map(str, outs))} | _totals(zone_rates, areas, rate_unit, max(*rates, zone_rates.max()))
    summary |= {
        "treated_as_unseen_m2": min(summary["treated_m2"], found.raised_pixels * math.prod(pixel_areas.pixel)),
        "unlike_m2": unlike_m2,
        "breaks": found.breaks,
    }
    features = Features(path, np.array(polygons), columns, WGS84)
    with new_files(outs, request) as drafts:
        for draft in drafts.values():
            write_rate_map(draft, RateMap(features, outline, cells.side, rate_unit, summary), format)
    return summary


def _require_ranges(cell: float, rates: list[float], threshold: float, buffer: float) -> None:
    if not (0 < cell < math.inf and 0 <= threshold < 100 and 0 <= buffer <= MAX_BUFFER * cell):
        raise UsageError(
            f"--cell must be above 0, --threshold from 0 to under 100, and --buffer from 0 to {MAX_BUFFER} cells."
        )
    if not (any(rates) and all(0 <= rate < math.inf for rate in rates) and len(rates) <= MAX_RATES):
        raise UsageError(f"--rate must be above 0. There can be up to {MAX_RATES} rates, and then some may be 0.")


def _unseen_rate(unseen: str | float | None, only_rate: float | None) -> float | None:
    """Return the rate for unseen ground, or None if the user still has to choose it."""
    if unseen is None or unseen == "treat":
        return only_rate
    with suppress(ValueError):
        if 0 <= (rate := 0.0 if unseen == "skip" else float(unseen)) < math.inf:
            return rate
    raise UsageError(f"--unseen is treat, skip, or a rate of 0 or more, not '{unseen}'.")


def _zones(found: CellRates, to_pixels: Affine, field: Any) -> tuple[Array, Array]:
    """Merge neighbouring cells of one rate, and clip them to the field. Return the polygons and their rates."""
    zones, levels = outlines(found.levels, np.ones(found.levels.shape, bool), to_pixels)
    crossing = ~shapely.covers(field, zones)
    zones[crossing] = shapely.intersection(zones[crossing], field)
    zones, origins = shapely.get_parts(zones, return_index=True)
    has_area = shapely.area(zones) > 1e-3
    return zones[has_area], found.rates[levels[origins][has_area]]


def _in_degrees(polygons: Array, grid: Grid, pixel_areas: PixelAreas, path: Path) -> Array:
    """Convert from pixel coordinates to WGS 84. Longitudes run on past 180 if the field does."""
    polygons = shapely.segmentize(polygons, 100 / max(pixel_areas.pixel))  # A long, straight edge becomes a curve.
    polygons = Features(path, transformed(polygons, grid.transform), {}, grid.crs.to_wkt()).to(WGS84).geometries
    return unwrapped(polygons, near=shapely.get_coordinates(polygons[0])[0, 0])


def _totals(rates: Array, areas: Array, unit: RateUnit, highest: float) -> dict[str, Any]:
    """Return the sums over the zones. The saving is against the `highest` rate on the whole field."""
    by_rate = {rate: float(areas[rates == rate].sum()) for rate in np.unique(rates).tolist()}
    rows = [{"rate": rate, "area_m2": m2, "product": rate * m2 / unit.square_metres} for rate, m2 in by_rate.items()]
    field_m2, product = sum(by_rate.values()), sum(row["product"] for row in rows)
    uniform = float(highest) * field_m2 / unit.square_metres
    return {
        "field_m2": field_m2,
        "treated_m2": float(areas[rates > 0].sum()),
        "zones": len(rates),
        "rates": rows,
        "product_unit": unit.product,
        "product": product,
        "product_saved": uniform - product,
        "saved_percent": 100 * (1 - product / uniform),
    }


def _area_of(geometry: Any, pixel_areas: PixelAreas) -> float:
    """Return the square metres of a geometry in pixel coordinates, without any part that is smaller than a pixel."""
    parts = shapely.get_parts(geometry)
    parts = parts[shapely.area(parts) > 0.99]
    return float(pixel_areas.areas_of(parts).sum()) if len(parts) else 0.0


def _parse_unit(unit: str) -> RateUnit:
    match = re.fullmatch(r"\s*(\w[\w ]*?)\s*/\s*(\w+)\s*", unit)
    if not match or match[2].lower() not in SQUARE_METRES:
        raise UsageError(f"--unit is an amount per ha, ac or m2, such as L/ha or gal/ac, not '{unit}'.")
    return RateUnit(unit.strip(), match[1], SQUARE_METRES[match[2].lower()])


def _boundary(path: Path, grid: Grid, raster: Path) -> Any:
    """Read a field's boundary as one geometry, in a raster's pixel coordinates."""
    field = read_boundary(path, grid)
    if not field.intersection(shapely.box(0, 0, *grid.shape[::-1])).area:
        raise ImageError(f"{path}: it does not lie on {raster.name}. Check the field and the CRS.")
    return field


def _outline(source: RateSource, unlike: Any, path: Path) -> tuple[Any, Any]:
    """Return the outline of the valid pixels and the `unlike` ground, without holes, and its core.

    A large raster is traced at a reduced size. The core is the outline shrunk by the error that this can cause.
    """
    height, width = source.grid.shape
    step = math.ceil(max(height, width) / OUTLINE_SIDE)
    seen = source.has_data((-(-height // step), -(-width // step)))
    to_pixels = Affine.scale(width / seen.shape[1], height / seen.shape[0])
    seen |= covered(unlike, full_window(seen.shape), to_pixels, all_touched=step > 1)
    patches, _ = outlines(seen.view(np.uint8), seen, to_pixels)
    if not len(patches):
        raise ImageError(f"{path}: none of its pixels has data.")
    field = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(patches)))
    return field, field if step == 1 else field.buffer(-2 * step, join_style="mitre")
