"""`prescribe`: from a mask to a map of where to spray."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import ImageError, UsageError, require_choice
from agrizoo.fields.areas import Ground
from agrizoo.fields.cells import FIELD, TARGET, UNSEEN, count_cells, within_reach
from agrizoo.fields.polygons import outlines
from agrizoo.fields.rate_maps import require_room, write_rate_map
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.geotiffs import MaskFile, open_mask
from agrizoo.imagery.picture import whole
from agrizoo.imagery.shapes import moved
from agrizoo.imagery.vectors import WGS84, Features, read_polygons
from agrizoo.spec import NODATA, class_order

SQUARE_METRES = {"ha": 10_000, "ac": 4046.8564224, "acre": 4046.8564224, "m2": 1}
OUTLINE_SIDE = 2048
WIDEST_BUFFER = 25
"""In cells."""


def prescribe(
    mask: FilePath,
    classes: str | Sequence[str],
    out: FilePath | Sequence[FilePath],
    *,
    cell: float,
    rate: float,
    unit: str,
    threshold: float = 0,
    buffer: float = 0,
    boundary: FilePath | None = None,
    unseen: str = "treat",
) -> dict[str, Any]:
    """Write a prescription map, and return the areas and the product.

    Args:
        mask: a GeoTIFF that `predict` wrote.
        classes: the names of the classes to treat, or their numbers.
        out: new files: `.shp`, or `.zip` of one, for a tractor's terminal; `.tif` for DJI Agras.
        cell: the side of a cell, in metres.
        rate: for the cells to treat. The others get 0.
        unit: of the rate, such as `L/ha` or `gal/ac`.
        threshold: a cell is treated if the classes cover more than this percentage of it.
        buffer: so is any cell within this many metres of the target in such a cell.
        boundary: a file with the field's polygons. By default the field is the outline of the pixels that have data.
        unseen: `treat` counts ground in the field that has no data as target. `skip` counts it as clean.
    """
    outs = [as_path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    product, per_area = _split_unit(unit)
    require_choice("--unseen", unseen, ("treat", "skip"))
    if not (
        0 < cell < math.inf and 0 < rate < math.inf and 0 <= threshold < 100 and 0 <= buffer <= WIDEST_BUFFER * cell
    ):
        raise UsageError(
            "--cell and --rate must be above 0, --threshold from 0 to under 100, "
            f"and --buffer from 0 to {WIDEST_BUFFER} cells."
        )
    require_room(outs)
    with open_mask(as_path(mask)) as source:
        grid, ground = source.grid, Ground(source.grid, str(mask))
        field, core = _outline(source) if boundary is None else (_boundary(as_path(boundary), source),) * 2
        cells = count_cells(source, ground, field, core, _targets(source, classes), cell)
    counts, share = cells.counts, threshold / 100
    treated = within_reach(cells, counts[TARGET] > share * (counts[FIELD] - counts[UNSEEN]), buffer / cell)
    for_unseen = ~treated & (counts[TARGET] + counts[UNSEEN] > share * counts[FIELD]) & (unseen == "treat")

    zones, kinds = outlines((treated | for_unseen).view(np.uint8), np.ones_like(treated), cells.to_pixels)
    shapely.prepare(field)
    crossing = ~shapely.covers(field, zones)
    zones[crossing] = shapely.intersection(zones[crossing], field)
    zones, origins = shapely.get_parts(zones, return_index=True)
    zones, sprayed = zones[shapely.area(zones) > 1e-3], kinds[origins][shapely.area(zones) > 1e-3] == 1
    areas = ground.areas_of(zones)
    columns = {"rate": sprayed * float(rate), "unit": [unit] * len(zones), "area_m2": areas.round(3)}
    # A long, straight edge on the raster's grid is a curve in degrees.
    zones = shapely.segmentize(zones, 100 / max(ground.pixel))
    features = Features(as_path(mask), moved(zones, grid.transform), columns, grid.crs.to_wkt()).to(WGS84)
    for path in outs:
        write_rate_map(path, features, cell)

    field_m2, treated_m2 = float(areas.sum()), float(areas[sprayed].sum())
    return {
        "files": list(map(str, outs)),
        "field_m2": field_m2,
        "treated_m2": treated_m2,
        "treated_as_unseen_m2": min(
            treated_m2, float(counts[FIELD][for_unseen].sum(dtype=float)) * math.prod(ground.pixel)
        ),
        "zones": len(zones),
        "product_unit": product,
        "product": rate * treated_m2 / per_area,
        "product_saved": rate * (field_m2 - treated_m2) / per_area,
        "saved_percent": 100 * (1 - treated_m2 / field_m2),
    }


def _split_unit(unit: str) -> tuple[str, float]:
    match = re.fullmatch(r"\s*(\w[\w ]*?)\s*/\s*(\w+)\s*", unit)
    if not match or match[2].lower() not in SQUARE_METRES:
        raise UsageError(f"--unit is an amount for each ha, ac or m2, such as L/ha or gal/ac, not '{unit}'.")
    return match[1], SQUARE_METRES[match[2].lower()]


def _targets(mask: MaskFile, classes: str | Sequence[str]) -> list[int]:
    known, targets = mask.classes or tuple(map(str, range(NODATA))), []
    for name in [classes] if isinstance(classes, str) else classes:
        if (found := class_order([name], known) or class_order([name], list(map(str, range(len(known)))))) is None:
            choices = f"It has {', '.join(known)}." if mask.classes else "It names none, so give the class's number."
            raise UsageError(f"{mask.path} has no class '{name}'. {choices}")
        targets += found
    return targets


def _boundary(path: Path, mask: MaskFile) -> Any:
    polygons = moved(read_polygons(path).to(mask.grid.crs).geometries, ~mask.grid.transform)
    field = shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
    if not field.intersection(shapely.box(0, 0, *mask.grid.shape[::-1])).area:
        raise ImageError(f"{path}: it does not lie on {mask.path.name}. Check that it is this field's, and its CRS.")
    return field


def _outline(mask: MaskFile) -> tuple[Any, Any]:
    """Of the pixels that have data, without its holes; and that, less the doubt of finding it at a smaller size."""
    height, width = mask.grid.shape
    step = math.ceil(max(height, width) / OUTLINE_SIDE)
    seen = mask.read(whole((height, width)), out_shape=(-(-height // step), -(-width // step))) != NODATA
    patches, _ = outlines(seen.view(np.uint8), seen, Affine.scale(width / seen.shape[1], height / seen.shape[0]))
    if not len(patches):
        raise ImageError(f"{mask.path}: none of its pixels has data.")
    field = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(patches)))
    return field, field if step == 1 else field.buffer(-2 * step, join_style="mitre")
