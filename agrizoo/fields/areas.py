"""Measure pixels on the WGS 84 ellipsoid, whatever the units and the distortion of their CRS are."""

from typing import Any

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from agrizoo.errors import ImageError
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.windows import Window

type Floats = NDArray[np.float64]
KNOTS = 65
"""Areas are computed at this many rows and columns, and interpolated between them."""
UNIFORM_TOLERANCE = 1e-4
"""If the areas of a raster's pixels differ by less than this fraction, their mean is used for all."""


class PixelAreas:
    """The true sizes of a raster's pixels on the ground."""

    def __init__(self, grid: Grid, name: str) -> None:
        self._rows, self._columns = (np.linspace(0.5, length - 0.5 + 1e-6, KNOTS) for length in grid.shape)
        try:
            down, across = _sides(grid, *np.meshgrid(self._rows, self._columns, indexing="ij"))
        except pyproj.exceptions.ProjError:
            down = across = np.zeros(3)
        self._areas = np.linalg.norm(np.cross(down, across), axis=-1)
        if not (np.isfinite(self._areas).all() and self._areas.min() > 0):
            raise ImageError(
                f"{name}: its coordinates do not lie on the Earth in its CRS. Assign the right CRS in a GIS."
            )
        height, width = (float(np.linalg.norm(side[KNOTS // 2, KNOTS // 2])) for side in (down, across))
        self.pixel = height, width
        """The height and width of the central pixel, in metres."""
        is_uniform = np.ptp(self._areas) < UNIFORM_TOLERANCE * self._areas.min()
        self.uniform_area = float(self._areas.mean()) if is_uniform else None
        """The square metres of every pixel, or None if they differ."""

    def area_at(self, rows: Any, columns: Any) -> Floats:
        """Return the square metres of the pixels at these rows and columns, which are broadcast together."""
        positions = [np.interp(at, knots, range(KNOTS)) for at, knots in ((rows, self._rows), (columns, self._columns))]
        (row, down), (column, across) = ((low := np.minimum(at.astype(int), KNOTS - 2), at - low) for at in positions)
        upper, lower = (
            self._areas[r, column] * (1 - across) + self._areas[r, column + 1] * across for r in (row, row + 1)
        )
        return upper * (1 - down) + lower * down

    def areas_of(self, polygons: Array) -> Floats:
        """Return the square metres of polygons in pixel coordinates, using the pixel size at each centroid."""
        centres = shapely.get_coordinates(shapely.centroid(polygons))
        return shapely.area(polygons) * self.area_at(centres[:, 1], centres[:, 0])

    def count(self, mask: Mask, window: Window) -> Floats:
        """Return a 2 x 256 array: the pixel count and the square metres of each value in a window of a mask."""
        counts = count_values(mask)
        if self.uniform_area:
            return np.stack([counts, counts * self.uniform_area])
        areas, (rows, columns) = np.zeros(256), window
        for top in range(0, len(mask), 32):
            strip = mask[top : top + 32]
            weights = self.in_window((slice(rows.start + top, rows.start + top + len(strip)), columns))
            areas += np.bincount(strip.ravel(), weights.ravel(), 256)
        return np.stack([counts, areas])

    def in_window(self, window: Window) -> Floats:
        """Return the square metres of each pixel. Each run of 32 pixels in a row uses the area of its middle pixel."""
        rows, columns = (np.arange(span.start, span.stop) + 0.5 for span in window)
        return self.area_at(rows[:, None], columns[::32] + 15.5).repeat(32, 1)[:, : len(columns)]


def _sides(grid: Grid, rows: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """Return the two sides of each pixel as geocentric vectors in metres. A local CRS is treated as flat."""
    crs = pyproj.CRS(grid.crs)
    to_geocentric = None if crs.is_engineering else pyproj.Transformer.from_crs(crs, "EPSG:4978", always_xy=True)

    def position(down: float, across: float) -> Floats:
        flat = [*(grid.transform @ (columns + across, rows + down)), np.zeros_like(rows)]
        if to_geocentric is None:
            return np.stack(flat, -1) * crs.axis_info[0].unit_conversion_factor
        return np.stack(to_geocentric.transform(flat[0], flat[1], flat[2]), -1)

    with np.errstate(invalid="ignore"):
        return position(0.5, 0) - position(-0.5, 0), position(0, 0.5) - position(0, -0.5)
