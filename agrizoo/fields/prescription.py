"""`prescribe`: from a mask to a map of where to spray."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import ImageError, UsageError, require_choice
from agrizoo.fields.areas import PixelAreas
from agrizoo.fields.polygons import outlines
from agrizoo.fields.rate_maps import require_room, write_rate_map
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.geotiffs import MaskFile, open_mask
from agrizoo.imagery.image import Array
from agrizoo.imagery.vectors import WGS84, Features, covered, moved, read_polygons, span_of
from agrizoo.imagery.windows import Window, blocks, full_window
from agrizoo.spec import NODATA, class_order

SQUARE_METRES = {"ha": 10_000, "ac": 4046.8564224, "acre": 4046.8564224, "m2": 1}
OUTLINE_SIDE = 2048
WIDEST_BUFFER = 25
"""In cells."""
MAX_CELLS = 25_000_000
BLOCK = 2048
FIELD, UNSEEN, TARGET = range(3)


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
        grid, ground = source.grid, PixelAreas(source.grid, str(mask))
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
    seen = mask.read(full_window((height, width)), out_shape=(-(-height // step), -(-width // step))) != NODATA
    patches, _ = outlines(seen.view(np.uint8), seen, Affine.scale(width / seen.shape[1], height / seen.shape[0]))
    if not len(patches):
        raise ImageError(f"{mask.path}: none of its pixels has data.")
    field = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(patches)))
    return field, field if step == 1 else field.buffer(-2 * step, join_style="mitre")


@dataclass
class CellCounts:
    to_pixels: Affine
    counts: Array
    """3 x rows x columns: the pixels of each cell that are in the `FIELD`, and of those the `UNSEEN` and `TARGET`."""
    room: Array
    """4 x rows x columns: the share of each cell that lies left of, above, right of and below all its target."""


def count_cells(
    mask: MaskFile, ground: PixelAreas, field: Any, core: Any, targets: list[int], metres: float
) -> CellCounts:
    """`field` is a polygon in pixels. Nodata counts as unseen within its `core`, and so does all beyond the raster."""
    height, width = (_snapped(metres / side) for side in ground.pixel)
    if min(height, width) < 1:
        raise UsageError(
            f"--cell {metres:g} is smaller than a pixel of {mask.path}, which is {max(ground.pixel):.3g} m."
        )
    left, top, right, bottom = np.round(np.divide(field.bounds, [width, height] * 2), 6)
    shape = math.ceil(bottom) - math.floor(top), math.ceil(right) - math.floor(left)
    if math.prod(shape) > MAX_CELLS:
        raise UsageError(
            f"That makes {math.prod(shape):,} cells, and the limit is {MAX_CELLS:,}. Choose a larger --cell."
        )
    to_pixels = Affine.scale(width, height) @ Affine.translation(math.floor(left), math.floor(top))
    cells = CellCounts(to_pixels, np.zeros((3, *shape), np.float32), np.ones((4, *shape), np.float32))
    is_target = np.isin(np.arange(256), targets)
    for window in blocks(span, BLOCK) if (span := span_of(field.bounds, mask.grid.shape)) else ():
        classes, inside = mask.read(window), covered(field, window)
        unseen = classes == NODATA
        if unseen.any() and core is not field:
            inside &= ~unseen | covered(core, window)
        _add(cells, window, [inside, inside & unseen, inside & is_target[classes]])
    beyond = core.difference(shapely.box(0, 0, *mask.grid.shape[::-1]).buffer(0.5, join_style="mitre"))
    if not beyond.is_empty:  # A cell that reaches beyond the raster is unseen altogether.
        touched = covered(beyond, (slice(0, shape[0]), slice(0, shape[1])), to_pixels, all_touched=True)
        cells.counts[FIELD][touched] = cells.counts[UNSEEN][touched] = height * width
    return cells


def _snapped(pixels: float) -> float:
    """UTM's metres are not quite the ground's. Cells of whole pixels stay on the raster's own lines."""
    return round(pixels) if abs(pixels - round(pixels)) < 0.002 * pixels else pixels


def _add(cells: CellCounts, window: Window, layers: list[Array]) -> None:
    steps = cells.to_pixels.e, cells.to_pixels.a
    places = [
        (np.arange(span.start, span.stop) + 0.5 - origin) / step
        for span, origin, step in zip(window, (cells.to_pixels.f, cells.to_pixels.c), steps, strict=True)
    ]
    numbers = [
        place.astype(int).clip(0, length - 1) for place, length in zip(places, cells.counts.shape[1:], strict=True)
    ]
    (rows, row_starts), (columns, column_starts) = (np.unique(each, return_index=True) for each in numbers)
    here = np.ix_(rows, columns)
    for total, layer in zip(cells.counts, layers, strict=True):
        if layer.any():
            total[here] += np.add.reduceat(np.add.reduceat(layer, column_starts, 1, np.int32), row_starts, 0)
    if not layers[TARGET].any():
        return
    for axis, other_starts, starts in ((1, row_starts, column_starts), (0, column_starts, row_starts)):
        present = np.logical_or.reduceat(layers[TARGET], other_starts, 1 - axis)
        within, half = np.expand_dims(places[axis] - numbers[axis], 1 - axis), 0.5 / steps[axis]
        for side, gap in ((1 - axis, within - half), (3 - axis, 1 - within - half)):
            nearest = np.minimum.reduceat(np.where(present, gap.clip(0), 1), starts, axis)
            cells.room[side][here] = np.minimum(cells.room[side][here], nearest)


def within_reach(cells: CellCounts, sources: Array, reach: float) -> Array:
    """The cells that are less than `reach` cells from the box round the target in any of `sources`."""
    reached, most = sources.copy(), math.ceil(reach)
    rows, columns = np.nonzero(sources)
    left, above, right, below = cells.room[:, rows, columns]

    def gap(offset: int, before: Array, after: Array) -> Array:
        return abs(offset) - 1 + (after if offset > 0 else before) if offset else np.zeros_like(before)

    for down in range(-most, most + 1):
        for across in range(-most, most + 1):
            near = np.hypot(gap(down, above, below), gap(across, left, right)) < reach - 1e-5
            row, column = rows[near] + down, columns[near] + across
            inside = (row >= 0) & (row < reached.shape[0]) & (column >= 0) & (column < reached.shape[1])
            reached[row[inside], column[inside]] = True
    return reached
