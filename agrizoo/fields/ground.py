"""Find the ground under a crop from the soil that shows between the plants."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError

from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Window, window_shape

CELL_METRES, MAX_CELLS, SAMPLES = 0.75, 100_000, 16
"""Each cell gives one point of the ground, chosen from `SAMPLES` x `SAMPLES` of its pixels."""
MIN_SOIL_FRACTION, QUANTILE = 0.08, 0.25
"""A surface model is smoother than a mask, so soil that is next to a plant reads too high. A low pixel is chosen."""
NEIGHBOURS, TOLERANCE_METRES, ROUNDS = 16, 0.03, 8
MAX_DISTANCE_METRES = 10
"""Farther than this from any soil, the ground is unknown."""


class SoilSampler:
    """Collects a fixed number of the soil's pixels from the blocks of a raster, and picks a point in each cell."""

    def __init__(self, region: Window, pixel: tuple[float, float]) -> None:
        self.region, self.pixel = region, np.array(pixel)
        sides = np.multiply(window_shape(region), pixel)
        metres = max(CELL_METRES, math.sqrt(sides.prod() / MAX_CELLS), 2 * max(pixel))
        self.cells = np.ceil(sides / metres).astype(int)
        self._lines = [
            span.start + ((np.arange(count * SAMPLES) + 0.5) * (span.stop - span.start) / count / SAMPLES).astype(int)
            for span, count in zip(region, self.cells, strict=True)
        ]
        self._values = np.full(self.cells * SAMPLES, np.nan, np.float32)

    def add(self, window: Window, values: Array) -> None:
        """Add a block's heights, which are NaN except on soil."""
        rows, columns = (
            slice(*np.searchsorted(lines, [span.start, span.stop]))
            for lines, span in zip(self._lines, window, strict=True)
        )
        picked = np.ix_(self._lines[0][rows] - window[0].start, self._lines[1][columns] - window[1].start)
        self._values[rows, columns] = values[picked]

    def points(self) -> tuple[Array, Array]:
        """Return the points' positions, in metres down and across from the region's corner, and their heights.

        Each point is a real pixel, and not a statistic of its cell, so a slope does not bias it.
        """
        found = []
        for row, strip in enumerate(np.split(self._values, self.cells[0])):
            cells = strip.reshape(SAMPLES, -1, SAMPLES).swapaxes(0, 1).reshape(-1, SAMPLES**2)
            counts = np.count_nonzero(~np.isnan(cells), 1)
            [columns] = np.nonzero(counts >= MIN_SOIL_FRACTION * SAMPLES**2)
            chosen = cells.argsort(1)[columns, (counts[columns] * QUANTILE).astype(int)]
            down, across = np.divmod(chosen, SAMPLES)
            lines = self._lines[0][row * SAMPLES + down], self._lines[1][columns * SAMPLES + across]
            found.append(np.column_stack([*lines, cells[columns, chosen]]))
        points = np.concatenate(found)
        positions = (points[:, :2] + 0.5 - [span.start for span in self.region]) * self.pixel
        is_ground = _on_the_ground(positions, points[:, 2])
        return positions[is_ground], points[is_ground, 2]


def _on_the_ground(positions: Array, heights: Array) -> Array:
    """Return the indices of the points that do not stand above the plane through their neighbours.

    The others are shadows or dry leaves that the mask took for soil, or gaps that the surface model closed.
    """
    kept = np.arange(len(heights))
    tested = kept
    for _ in range(ROUNDS):
        if len(kept) < 6 or not len(tested):
            break
        _, near = KDTree(positions[kept]).query(positions[tested], range(2, min(NEIGHBOURS + 1, len(kept)) + 1))
        near = kept[near]
        offsets = np.dstack([np.ones(near.shape), positions[near] - positions[tested, None]])
        normal = offsets.mT @ offsets + np.diag([0, 0.1, 0.1])  # The points of an alley lie on one line.
        above = -np.linalg.solve(normal, offsets.mT @ (heights[near] - heights[tested, None])[..., None])[:, 0, 0]
        if not len(dropped := tested[above > TOLERANCE_METRES]):
            break
        kept = np.setdiff1d(kept, dropped)
        _, near = KDTree(positions[kept]).query(positions[dropped], range(1, min(2 * NEIGHBOURS, len(kept)) + 1))
        tested = kept[np.unique(near)]
    return kept


@dataclass(frozen=True)
class SoilGround:
    """Heights on a coarse grid of knots over a region of a raster."""

    region: Window
    knots: Array

    @classmethod
    def fit(cls, soil: SoilSampler, plane_only: bool) -> Self | None:
        """Return the ground through the soil's points, or None if there are too few."""
        positions, heights = soil.points()
        if len(heights) < 3:
            return None
        centre, sides = positions.mean(0), np.multiply(window_shape(soil.region), soil.pixel)
        # Across a single line of points the slope is unknown, and is left at 0.
        slope = np.linalg.lstsq(positions - centre, heights - heights.mean(), rcond=0.02)[0]
        lines = (np.linspace(0, side, 2 * count + 1) for side, count in zip(sides, soil.cells, strict=True))
        places = np.dstack(np.meshgrid(*lines, indexing="ij"))
        knots = heights.mean() + (places - centre) @ slope
        if not plane_only:
            relief = heights - heights.mean() - (positions - centre) @ slope
            distances, nearest = KDTree(positions).query(places)
            try:
                between = LinearNDInterpolator(positions, relief)(places)
            except QhullError:  # The points lie on one line.
                between = relief[nearest]
            knots += np.where(np.isnan(between), relief[nearest], between)
            knots[distances > max(MAX_DISTANCE_METRES, 2 * (sides / soil.cells).max())] = np.nan
        return cls(soil.region, np.pad(knots, 1, "edge").astype(np.float32))

    def read(self, window: Window) -> Array:
        """Return the height of the ground at each pixel of a window."""
        (top, bottom), (left, right) = (
            1.5 + (np.array([span.start, span.stop]) - outer.start) * (count - 3) / (outer.stop - outer.start)
            for span, outer, count in zip(window, self.region, self.knots.shape, strict=True)
        )
        size, box = window_shape(window)[::-1], (left, top, right, bottom)
        return np.asarray(Image.fromarray(self.knots).resize(size, Image.Resampling.BILINEAR, box))
