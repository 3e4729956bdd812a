"""The pixels inside polygons, as runs along the rows, so that thousands of polygons can be measured at once."""

from typing import NamedTuple

import numpy as np
import shapely

from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Shape, Window, window_shape


class Runs(NamedTuple):
    """Ranges of a window's pixels, which are numbered row by row. Each range lies in one row and one polygon."""

    starts: Array
    """They are in ascending order."""
    stops: Array
    polygons: Array
    """The index of each run's polygon."""

    def sums(self, values: Array) -> Array:
        """Return the sum over each run of an array that has the shape of the window."""
        dtype = np.min_scalar_type(values.shape[1]) if values.dtype == bool else np.dtype(np.float64)
        padded = np.concatenate([values.ravel(), [False]], dtype=dtype)  # `reduceat` takes no index at the very end.
        return np.add.reduceat(padded, np.column_stack([self.starts, self.stops]).ravel(), dtype=dtype)[::2]


def runs_inside(polygons: Array, window: Window) -> Runs:
    """Return the pixels of a window whose centres are inside each polygon. Polygons may overlap."""
    shape = window_shape(window)
    size = shape[0] * shape[1] + 1
    members, collections = shapely.get_parts(polygons, return_index=True)
    parts, owners = shapely.get_parts(members, return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    edges = np.flatnonzero(ring_of_point[:-1] == ring_of_point[1:])
    x, y = (points - (window[1].start, window[0].start)).T
    pixels, crossed = row_crossings(x, y, edges, shape)
    # A part crosses each row an even number of times, so the runs between are inside and outside it in turn.
    part, ends = np.divmod(np.sort(part_of_ring[ring_of_point[crossed]] * size + pixels).reshape(-1, 2).T, size)
    order = np.argsort(ends[0], kind="stable")
    runs = Runs(ends[0, order], ends[1, order], collections[owners[part[0, order]]])
    if len(parts) > len(polygons):
        runs = _without_repeats(runs, size)
    return Runs(*(column[runs.starts < runs.stops] for column in runs))


def _without_repeats(runs: Runs, size: int) -> Runs:
    """Shorten the runs where the parts of one polygon overlap."""
    order, offsets = np.argsort(runs.polygons, kind="stable"), runs.polygons * size
    reached = np.maximum.accumulate((runs.stops + offsets)[order])
    starts = runs.starts.copy()
    starts[order[1:]] = np.maximum(starts[order[1:]], reached[:-1] - offsets[order[1:]])
    order = np.argsort(starts, kind="stable")
    return Runs(starts[order], runs.stops[order], runs.polygons[order])


def row_crossings(x: Array, y: Array, edges: Array, shape: Shape) -> tuple[Array, Array]:
    """Return where edges cross the centre lines of the rows, as GDAL finds it: the next pixel, and the edge.

    An edge is the index of its first point, and ends at the next point.
    """
    rows_above = np.ceil(y - 0.5).clip(0, shape[0]).astype(np.int64)
    first, counts = np.minimum(rows_above[edges], rows_above[edges + 1]), np.abs(np.diff(rows_above)[edges])
    rows = np.arange(counts.sum()) + np.repeat(first + counts - counts.cumsum(), counts)
    crossed = np.repeat(edges, counts)
    columns = x[crossed] + (rows + 0.5 - y[crossed]) * np.diff(x)[crossed] / np.diff(y)[crossed]
    return rows * shape[1] + np.floor(columns + 0.5).clip(0, shape[1]).astype(np.int64), crossed
