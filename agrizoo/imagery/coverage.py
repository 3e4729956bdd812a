"""Find the pixels of a raster that a polygon covers."""

import math
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from agrizoo.imagery.image import Array
from agrizoo.imagery.runs import row_crossings
from agrizoo.imagery.windows import Shape, Window, window_shape

FEW_POINTS = 40
"""A polygon with more points is filled faster by GDAL."""


def window_of(bounds: Any, shape: Shape) -> Window | None:
    """Return the window of a raster that a box in pixel coordinates touches, or None if the box is outside it."""
    left, top, right, bottom = np.round(bounds, 3)
    rows, columns = (
        slice(max(0, math.floor(start)), min(length, math.ceil(stop)))
        for start, stop, length in ((top, bottom, shape[0]), (left, right, shape[1]))
    )
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def covered(polygon: Any, window: Window, to_polygon: Affine | None = None, **options: Any) -> Array:
    """Return whether the centre of each pixel of a window is inside a polygon."""
    shape, transform = window_shape(window), Affine.translation(window[1].start, window[0].start)
    transform = to_polygon @ transform if to_polygon else transform
    if polygon.is_empty:
        return np.zeros(shape, bool)
    is_one_ring = isinstance(polygon, shapely.Polygon) and not shapely.get_num_interior_rings(polygon)
    if is_one_ring and shapely.get_num_coordinates(polygon) <= FEW_POINTS and not options:
        x, y = ~transform @ tuple(shapely.get_coordinates(polygon).T)
        return _inside_ring(x, y, shape)
    return rasterize([polygon], shape, transform=transform, dtype=np.uint8, **options).view(bool)


def _inside_ring(x: Array, y: Array, shape: Shape) -> Array:
    """Fill a closed ring row by row, as GDAL does. For a plot, GDAL takes far longer to start than this takes."""
    # Each row has an even number of crossings, so the runs between them are outside and inside in turn.
    ends = np.sort(row_crossings(x, y, np.arange(len(x) - 1), shape)[0])
    lengths = np.diff(np.concatenate([[0], ends, [math.prod(shape)]]))
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape)
