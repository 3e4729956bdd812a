"""A prescription's zones, and the same map on a north-up grid of degrees, as some machines need it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyproj
from affine import Affine
from rasterio.features import rasterize

from agrizoo.errors import UsageError
from agrizoo.imagery.image import Array
from agrizoo.imagery.vectors import Features
from agrizoo.log import log

PIXELS_PER_CELL, MAX_PIXELS = 4, 60_000_000
OUTSIDE, UNTREATED = 0, 1
"""The first two levels of a grid. Both have the rate 0."""


class RateUnit(NamedTuple):
    """A unit such as `L/ha`: its `product` is `L`, and its area has 10,000 `square_metres`."""

    name: str
    product: str
    square_metres: float


class RateMap(NamedTuple):
    """A finished prescription, in WGS 84. Its longitudes run on past 180 if the field does."""

    zones: Features
    field: Any
    cell: float
    """The side of a cell, in metres."""
    unit: RateUnit
    summary: Mapping[str, Any]
    """What `prescribe` returns."""

    @property
    def sides(self) -> tuple[float, float]:
        """The height and width of the field's bounding box, in metres."""
        west, south, east, north = self.field.bounds
        ellipsoid, middle = pyproj.Geod(ellps="WGS84"), (south + north) / 2
        return ellipsoid.line_length([west, west], [south, north]), ellipsoid.line_length([west, east], [middle] * 2)


class RateGrid(NamedTuple):
    """The rate of a pixel is `rates[levels[row, column]]`."""

    levels: Array
    rates: Array
    transform: Affine


def rasterised(rate_map: RateMap, metres: float, all_touched: bool = False) -> RateGrid:
    """Return a map in pixels of this size. A pixel gets the rate at its centre, or else the highest that it touches."""
    west, south, east, north = rate_map.field.bounds
    height, width = (side / metres for side in rate_map.sides)
    transform = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
    zone_rates = np.asarray(rate_map.zones.attributes["rate"])
    rates = np.array([0, *np.unique([0, *zone_rates])])
    shapes = [(rate_map.field, UNTREATED)]
    for level in range(UNTREATED + 1, len(rates)):
        shapes += [(zone, level) for zone in rate_map.zones.geometries[zone_rates == rates[level]]]
    shape = math.ceil(height), math.ceil(width)
    levels = rasterize(shapes, shape, fill=OUTSIDE, transform=transform, dtype=np.uint8, all_touched=all_touched)
    return RateGrid(levels, rates, transform)


def machine_grid(rate_map: RateMap, usual_limit: int, name: str) -> RateGrid:
    """Return the grid for the file called `name`, with fewer pixels to a cell if it would exceed `usual_limit`.

    A cell's side is always a whole number of pixels. So it keeps its area, wherever the grid's lines fall.
    """
    cells = math.prod(side / rate_map.cell for side in rate_map.sides)
    if cells > MAX_PIXELS:
        raise UsageError(f"{name}: its grid would exceed the limit of {MAX_PIXELS:,} cells. Choose a larger --cell.")
    fewest = 2 if 4 * cells <= MAX_PIXELS else 1
    per_cell = max(fewest, min(PIXELS_PER_CELL, math.floor(math.sqrt(usual_limit / cells))))
    metres = rate_map.cell / per_cell
    if per_cell < PIXELS_PER_CELL:
        log.warning(
            "%s: the field has many cells, so its grid is coarse. Edges move by up to %.2g m.", name, metres / 2
        )
    return rasterised(rate_map, metres)
