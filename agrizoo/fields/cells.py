"""A mask summed over a grid of cells: where the target is, and where the ground was not seen."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import UsageError
from agrizoo.fields.areas import Ground
from agrizoo.imagery.geotiffs import MaskFile
from agrizoo.imagery.picture import Array, Window, blocks
from agrizoo.imagery.shapes import covered, span_of
from agrizoo.spec import NODATA

MAX_CELLS = 25_000_000
BLOCK = 2048
FIELD, UNSEEN, TARGET = range(3)


@dataclass
class Cells:
    to_pixels: Affine
    counts: Array
    """3 x rows x columns: the pixels of each cell that are in the `FIELD`, and of those the `UNSEEN` and `TARGET`."""
    room: Array
    """4 x rows x columns: the share of each cell that lies left of, above, right of and below all its target."""


def count_cells(mask: MaskFile, ground: Ground, field: Any, core: Any, targets: list[int], metres: float) -> Cells:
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
    cells = Cells(to_pixels, np.zeros((3, *shape), np.float32), np.ones((4, *shape), np.float32))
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


def _add(cells: Cells, window: Window, layers: list[Array]) -> None:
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


def within_reach(cells: Cells, sources: Array, reach: float) -> Array:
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
