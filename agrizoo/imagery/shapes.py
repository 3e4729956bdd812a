"""Polygons on a raster's pixels."""

import math
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from agrizoo.imagery.picture import Array, Shape, Window


def moved(geometries: Array, transform: Affine) -> Array:
    return shapely.transform(geometries, lambda xy: np.column_stack(transform @ tuple(xy.T)))


def span_of(bounds: Any, shape: Shape) -> Window | None:
    """The pixels of a raster that a box in its pixels reaches, if any."""
    left, top, right, bottom = np.round(bounds, 3)
    rows, columns = (
        slice(max(0, math.floor(start)), min(length, math.ceil(stop)))
        for start, stop, length in ((top, bottom, shape[0]), (left, right, shape[1]))
    )
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def covered(polygon: Any, window: Window, to_polygon: Affine | None = None, **options: Any) -> Array:
    """Whether the centre of each pixel of a window is in a polygon."""
    rows, columns = window
    shape, transform = (
        (rows.stop - rows.start, columns.stop - columns.start),
        Affine.translation(columns.start, rows.start),
    )
    transform = to_polygon @ transform if to_polygon else transform
    if polygon.is_empty:
        return np.zeros(shape, bool)
    return rasterize([polygon], shape, transform=transform, dtype=np.uint8, **options).view(bool)
