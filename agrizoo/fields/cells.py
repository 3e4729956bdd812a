"""Divide a field into the square cells of a prescription, and count the pixels of a raster in each."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine

from agrizoo.errors import UsageError
from agrizoo.imagery.coverage import covered, window_of
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Shape, Window, blocks, full_window

MAX_CELLS = 25_000_000
BLOCK = 2048
FIELD, UNSEEN, TARGET = range(3)


class Pixels(NamedTuple):
    """What a window of a raster shows."""

    nodata: Array
    unseen: Array
    """The pixels without data, and any others whose class is not known."""
    target: Array
    """The values to add up in each cell. They are 0 where a pixel is unseen."""


type ReadPixels = Callable[[Window], Pixels]


@dataclass
class CellCounts:
    """What each cell of the prescription grid holds."""

    to_pixels: Affine
    counts: Array
    """3 x rows x columns: each cell's pixels in the `FIELD`, how many of those are `UNSEEN`, and their `TARGET`."""
    gaps: Array | None
    """4 x rows x columns: the gaps left of, above, right of and below a cell's target, as fractions of the cell."""


class CellGrid:
    """The cells that cover a field. They are aligned with the pixels of a raster.

    Args:
        shape, pixel: the raster's height and width, and those of one pixel in metres.
        field: a polygon in pixel coordinates.
        core: the part of the field in which nodata pixels, and any land outside the raster, count as unseen.
        metres: the side of a cell.
    """

    def __init__(self, shape: Shape, pixel: tuple[float, float], field: Any, core: Any, metres: float) -> None:
        self._raster_shape, self._field, self._core = shape, field, core
        height, width = (_snapped(metres / side) for side in pixel)
        if min(height, width) < 1:
            raise UsageError(f"--cell {metres:g} is smaller than a pixel of the raster, which is {max(pixel):.3g} m.")
        left, top, right, bottom = np.round(np.divide(field.bounds, [width, height] * 2), 6)
        self.shape = math.ceil(bottom) - math.floor(top), math.ceil(right) - math.floor(left)
        if math.prod(self.shape) > MAX_CELLS:
            raise UsageError(
                f"That makes {math.prod(self.shape):,} cells, and the limit is {MAX_CELLS:,}. Choose a larger --cell."
            )
        self.to_pixels = Affine.scale(width, height) @ Affine.translation(math.floor(left), math.floor(top))
        self.side = math.sqrt(height * pixel[0] * width * pixel[1])
        """The true side of a cell, in metres."""
        shapely.prepare(field)

    def count(self, read: ReadPixels, with_gaps: bool = False, striped: bool = False) -> CellCounts:
        """Read the raster once, and add up its pixels in each cell. A `striped` file is read in full rows."""
        width = self._raster_shape[1] if striped else BLOCK
        field, core, to_pixels = self._field, self._core, self.to_pixels
        gaps = np.ones((4, *self.shape), np.float32) if with_gaps else None
        cells = CellCounts(to_pixels, np.zeros((3, *self.shape), np.float32), gaps)
        for window in (
            blocks(span, min(BLOCK, math.ceil(BLOCK**2 / width)), width)
            if (span := window_of(field.bounds, self._raster_shape))
            else ()
        ):
            box = shapely.box(window[1].start, window[0].start, window[1].stop, window[0].stop)
            if not field.intersects(box):
                continue
            nodata, unseen, target = read(window)
            inside = np.ones(nodata.shape, bool) if field.covers(box) else covered(field, window)
            if core is not field and nodata.any():
                inside &= ~nodata | covered(core, window)
            _add(cells, window, [inside, inside & unseen, inside * target])
        outside = core.difference(shapely.box(0, 0, *self._raster_shape[::-1]).buffer(0.5, join_style="mitre"))
        if not outside.is_empty:  # A cell that reaches outside the raster counts as entirely unseen.
            touched = covered(outside, full_window(self.shape), to_pixels, all_touched=True)
            cells.counts[FIELD][touched] = cells.counts[UNSEEN][touched] = to_pixels.determinant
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
            strips = [
                strip.sum(0, np.uint16 if layer.dtype == bool else None) for strip in np.split(layer, row_starts[1:])
            ]
            total[here] += np.add.reduceat(strips, column_starts, 1, float)
    if cells.gaps is None or not layers[TARGET].any():
        return
    for axis, other_starts, starts in ((1, row_starts, column_starts), (0, column_starts, row_starts)):
        present = np.logical_or.reduceat(layers[TARGET], other_starts, 1 - axis)
        within, half = np.expand_dims(positions[axis] - numbers[axis], 1 - axis), 0.5 / steps[axis]
        for side, gap in ((1 - axis, within - half), (3 - axis, 1 - within - half)):
            nearest = np.minimum.reduceat(np.where(present, gap.clip(0), 1), starts, axis)
            cells.gaps[side][here] = np.minimum(cells.gaps[side][here], nearest)


def within_reach(cells: CellCounts, sources: Array, reach: float) -> Array:
    """Return the cells that are closer than `reach` cells to the bounding box of the target in any of `sources`."""
    if cells.gaps is None:
        return sources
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
