"""`prescribe`: turn a mask into a prescription map for spraying."""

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
from agrizoo.fields.boundaries import read_boundary
from agrizoo.fields.polygons import outlines
from agrizoo.fields.rate_maps import require_format, write_rate_map
from agrizoo.fields.unlike import read_unlike
from agrizoo.files import FilePath, as_path
from agrizoo.imagery.image import Array
from agrizoo.imagery.mask_files import MaskFile, class_values, open_mask
from agrizoo.imagery.vectors import WGS84, Features, covered, transformed, window_of
from agrizoo.imagery.windows import Window, blocks, full_window
from agrizoo.log import log
from agrizoo.spec import NODATA
from agrizoo.text import format_area
from agrizoo.writing import new_files, require_free

SQUARE_METRES = {"ha": 10_000, "ac": 4046.8564224, "acre": 4046.8564224, "m2": 1}
OUTLINE_SIDE = 2048
MAX_BUFFER = 25
"""The widest buffer, in cells."""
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
    unseen: str | None = None,
) -> dict[str, Any]:
    """Write a prescription map, and return the treated area and the amount of product.

    Args:
        mask: a GeoTIFF that `predict` wrote.
        classes: the names of the classes to treat, or their numbers.
        out: one or more new files: `.shp` or a zipped shapefile for a tractor's terminal, or `.tif` for DJI Agras.
        cell: the side of a cell, in metres.
        rate: the application rate in the treated cells. The other cells get 0.
        unit: the unit of the rate, such as `L/ha` or `gal/ac`.
        threshold: a cell is treated if the classes cover more than this percentage of it.
        buffer: also treat every cell within this many metres of the target classes in a treated cell.
        boundary: a file with the field's polygons. By default the field is the outline of the pixels that have data.
        unseen: what to do with parts of the field that have no data: `treat` them as target, or `skip` them as clean.
            The default is `treat`, but the choice must be given if the input check left a part of the field out.
    """
    outs = [as_path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    product, per_area = _split_unit(unit)
    if unseen is not None:
        require_choice("--unseen", unseen, ("treat", "skip"))
    if not (0 < cell < math.inf and 0 < rate < math.inf and 0 <= threshold < 100 and 0 <= buffer <= MAX_BUFFER * cell):
        raise UsageError(
            "--cell and --rate must be above 0, --threshold from 0 to under 100, "
            f"and --buffer from 0 to {MAX_BUFFER} cells."
        )
    for path in outs:
        require_format(path)
    request = (mask, classes, cell, rate, unit, threshold, buffer, boundary, unseen)
    require_free(outs, request)
    with open_mask(as_path(mask)) as source:
        grid, pixel_areas = source.grid, PixelAreas(source.grid, str(mask))
        unlike = read_unlike(source).intersection(shapely.box(0, 0, *grid.shape[::-1]))
        field, core = _outline(source, unlike) if boundary is None else (_boundary(as_path(boundary), source),) * 2
        unlike_m2 = _area_of(unlike.intersection(field), pixel_areas)
        if unlike_m2 and unseen is None:
            raise UsageError(
                f"{mask}: {format_area(unlike_m2)} of the field is unlike the model's training data, and may be a pond "
                "or a road. See the stripes in its preview, then pass --unseen treat or --unseen skip."
            )
        targets = class_values(source.path, source.classes, classes, source.white_is_class)
        cells = count_cells(source, pixel_areas, field, core, targets, cell)
    if not cells.counts[TARGET].any():
        log.warning("%s: no pixel in the field has the class to treat. Check --class.", mask)
    counts, fraction = cells.counts, threshold / 100
    treated = within_reach(cells, counts[TARGET] > fraction * (counts[FIELD] - counts[UNSEEN]), buffer / cell)
    for_unseen = ~treated & (counts[TARGET] + counts[UNSEEN] > fraction * counts[FIELD]) & (unseen != "skip")

    zones, kinds = outlines((treated | for_unseen).view(np.uint8), np.ones_like(treated), cells.to_pixels)
    shapely.prepare(field)
    crossing = ~shapely.covers(field, zones)
    zones[crossing] = shapely.intersection(zones[crossing], field)
    zones, origins = shapely.get_parts(zones, return_index=True)
    zones, sprayed = zones[shapely.area(zones) > 1e-3], kinds[origins][shapely.area(zones) > 1e-3] == 1
    areas = pixel_areas.areas_of(zones)
    columns = {"rate": np.where(sprayed, float(rate), 0.0), "unit": [unit] * len(zones), "area_m2": areas.round(3)}
    # A long, straight edge on the raster's grid is a curve in degrees.
    zones = shapely.segmentize(zones, 100 / max(pixel_areas.pixel))
    features = Features(as_path(mask), transformed(zones, grid.transform), columns, grid.crs.to_wkt()).to(WGS84)
    with new_files(outs, request) as drafts:
        for draft in drafts.values():
            write_rate_map(draft, features, cell)

    field_m2, treated_m2 = float(areas.sum()), float(areas[sprayed].sum())
    return {
        "files": list(map(str, outs)),
        "field_m2": field_m2,
        "treated_m2": treated_m2,
        "treated_as_unseen_m2": min(
            treated_m2, float(counts[FIELD][for_unseen].sum(dtype=float)) * math.prod(pixel_areas.pixel)
        ),
        "unlike_m2": unlike_m2,
        "zones": len(zones),
        "product_unit": product,
        "product": rate * treated_m2 / per_area,
        "product_saved": rate * (field_m2 - treated_m2) / per_area,
        "saved_percent": 100 * (1 - treated_m2 / field_m2),
    }


def _area_of(geometry: Any, pixel_areas: PixelAreas) -> float:
    """Return the square metres of a geometry in pixel coordinates, without any part that is smaller than a pixel."""
    parts = shapely.get_parts(geometry)
    parts = parts[shapely.area(parts) > 0.99]
    return float(pixel_areas.areas_of(parts).sum()) if len(parts) else 0.0


def _split_unit(unit: str) -> tuple[str, float]:
    """Return the unit of the product, and the square metres in the unit of area."""
    match = re.fullmatch(r"\s*(\w[\w ]*?)\s*/\s*(\w+)\s*", unit)
    if not match or match[2].lower() not in SQUARE_METRES:
        raise UsageError(f"--unit is an amount per ha, ac or m2, such as L/ha or gal/ac, not '{unit}'.")
    return match[1], SQUARE_METRES[match[2].lower()]


def _boundary(path: Path, mask: MaskFile) -> Any:
    """Read a field's boundary as one geometry, in the mask's pixel coordinates."""
    field = read_boundary(path, mask.grid)
    if not field.intersection(shapely.box(0, 0, *mask.grid.shape[::-1])).area:
        raise ImageError(f"{path}: it does not lie on {mask.path.name}. Check the field and the CRS.")
    return field


def _outline(mask: MaskFile, unlike: Any) -> tuple[Any, Any]:
    """Return the outline of the valid pixels and the `unlike` ground, without holes, and its core.

    A large mask is traced at a reduced size. The core is the outline shrunk by the error that this can cause.
    """
    height, width = mask.grid.shape
    step = math.ceil(max(height, width) / OUTLINE_SIDE)
    seen = mask.read(full_window((height, width)), out_shape=(-(-height // step), -(-width // step))) != NODATA
    to_pixels = Affine.scale(width / seen.shape[1], height / seen.shape[0])
    seen |= covered(unlike, full_window(seen.shape), to_pixels, all_touched=step > 1)
    patches, _ = outlines(seen.view(np.uint8), seen, to_pixels)
    if not len(patches):
        raise ImageError(f"{mask.path}: none of its pixels has data.")
    field = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(patches)))
    return field, field if step == 1 else field.buffer(-2 * step, join_style="mitre")


@dataclass
class CellCounts:
    """What each cell of the prescription grid holds."""

    to_pixels: Affine
    counts: Array
    """3 x rows x columns: each cell's pixels in the `FIELD`, and how many of those are `UNSEEN` and `TARGET`."""
    gaps: Array
    """4 x rows x columns: the gaps left of, above, right of and below a cell's target, as fractions of the cell."""


def count_cells(
    mask: MaskFile, pixel_areas: PixelAreas, field: Any, core: Any, targets: list[int], metres: float
) -> CellCounts:
    """Count the pixels in each cell. `field` and `core` are polygons in pixel coordinates.

    Within `core`, nodata pixels and any land outside the raster count as unseen.
    """
    height, width = (_snapped(metres / side) for side in pixel_areas.pixel)
    if min(height, width) < 1:
        raise UsageError(
            f"--cell {metres:g} is smaller than a pixel of {mask.path}, which is {max(pixel_areas.pixel):.3g} m."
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
    for window in blocks(span, BLOCK) if (span := window_of(field.bounds, mask.grid.shape)) else ():
        classes, inside = mask.read(window), covered(field, window)
        unseen = classes == NODATA
        if unseen.any() and core is not field:
            inside &= ~unseen | covered(core, window)
        _add(cells, window, [inside, inside & unseen, inside & is_target[classes]])
    outside = core.difference(shapely.box(0, 0, *mask.grid.shape[::-1]).buffer(0.5, join_style="mitre"))
    if not outside.is_empty:  # A cell that reaches outside the raster counts as entirely unseen.
        touched = covered(outside, (slice(0, shape[0]), slice(0, shape[1])), to_pixels, all_touched=True)
        cells.counts[FIELD][touched] = cells.counts[UNSEEN][touched] = height * width
    return cells


def _snapped(pixels: float) -> float:
    """Round a cell's side if it is nearly a whole number of pixels. A UTM metre is not exactly a true metre."""
    return round(pixels) if abs(pixels - round(pixels)) < 0.002 * pixels else pixels


def _add(cells: CellCounts, window: Window, layers: list[Array]) -> None:
    """Add one window's field, unseen and target pixels to their cells, and update the gaps around the target."""
    steps = cells.to_pixels.e, cells.to_pixels.a
    positions = [
        (np.arange(span.start, span.stop) + 0.5 - origin) / step
        for span, origin, step in zip(window, (cells.to_pixels.f, cells.to_pixels.c), steps, strict=True)
    ]
    numbers = [
        position.astype(int).clip(0, length - 1)
        for position, length in zip(positions, cells.counts.shape[1:], strict=True)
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
        within, half = np.expand_dims(positions[axis] - numbers[axis], 1 - axis), 0.5 / steps[axis]
        for side, gap in ((1 - axis, within - half), (3 - axis, 1 - within - half)):
            nearest = np.minimum.reduceat(np.where(present, gap.clip(0), 1), starts, axis)
            cells.gaps[side][here] = np.minimum(cells.gaps[side][here], nearest)


def within_reach(cells: CellCounts, sources: Array, reach: float) -> Array:
    """Return the cells that are closer than `reach` cells to the bounding box of the target in any of `sources`."""
    reached, radius = sources.copy(), math.ceil(reach)
    rows, columns = np.nonzero(sources)
    left, above, right, below = cells.gaps[:, rows, columns]

    def gap(offset: int, before: Array, after: Array) -> Array:
        return abs(offset) - 1 + (after if offset > 0 else before) if offset else np.zeros_like(before)

    for down in range(-radius, radius + 1):
        for across in range(-radius, radius + 1):
            near = np.hypot(gap(down, above, below), gap(across, left, right)) < reach - 1e-5
            row, column = rows[near] + down, columns[near] + across
            inside = (row >= 0) & (row < reached.shape[0]) & (column >= 0) & (column < reached.shape[1])
            reached[row[inside], column[inside]] = True
    return reached
