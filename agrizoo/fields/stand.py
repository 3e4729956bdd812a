"""Measure a stand: the distance from each plant to the next in its row, and the doubles and misses among them.

The classes of distance are those of Kachman and Smith (1995). Lengths are in the units of `PlantMask.pixel`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from agrizoo.fields.row_waves import Wave
from agrizoo.imagery.image import Array

DOUBLE, MISS = 0.5, 1.5
"""Neighbours up to this many plant spacings apart are a double, and those over this many have a miss between them."""
MIN_AMONG_ROWS = 0.7
"""The figures of the rows describe a stand only if this fraction of its plants is in them."""
NO_PLANT = -1
CHUNK = 65_536


class Stand(NamedTuple):
    """The plants in a mask. The arrays have one value for each plant."""

    points: Array
    """N x 2: the row and column of each plant, in pixels."""
    weeds: Array
    """The same for the plants between the rows, which are not counted."""
    pixel: tuple[float, float]
    rows: Wave | None = None
    """None if too few plants are in rows. The other fields are then empty."""
    directions: Array = np.zeros(0)
    """The direction of the plant's row in degrees, or NaN where there are no rows."""
    following: Array = np.zeros(0, int)
    """The index of the next plant in the row, or `NO_PLANT` at the end of a row and before an alley."""
    distances: Array = np.zeros(0)
    """The distance to that plant, along the row."""
    plant_spacing: float = math.nan
    lines: int = 1
    """The lines of plants in one row: 2 in twin rows. Each line has its own doubles and misses."""

    def misses(self, distances: Array) -> Array:
        """Return the number of plants that are missing in each of these distances."""
        return np.ceil(np.nan_to_num(distances) / self.plant_spacing - MISS).clip(0).astype(int)

    def measure(self, members: Array, outline: Any = None, seen: float = 1) -> dict[str, float | int]:
        """Return the figures of the rows for some plants, given by their sorted indices.

        A plot has an `outline` in pixel coordinates, of which the fraction `seen` has data. Its rows are measured from
        edge to edge. Without one, a row is measured from its first plant to its last, and one plant spacing is added.
        """
        if self.rows is None:
            return {}
        in_rows = members[~np.isnan(self.directions[members])]
        if len(in_rows) < MIN_AMONG_ROWS * len(members):
            return {}
        distances = self.distances[in_rows[np.isin(self.following[in_rows], in_rows)]]
        misses = self.misses(distances)
        if outline is None:
            ends = (len(in_rows) - len(distances)) * self.plant_spacing
            plants, length = len(in_rows), (float(distances.sum()) + ends) / self.lines
        else:
            plants, length = len(members), seen * self._row_length(in_rows, outline)
        return {
            "row_length": length,
            "plants_per_length": plants / length if length else 0.0,
            "doubles": int((distances <= DOUBLE * self.plant_spacing).sum()),
            "misses": int(misses.sum()),
            "gaps": int(np.count_nonzero(misses)),
            "gap_length": float((distances[misses > 0] - self.plant_spacing).sum()),
        }

    def _row_length(self, in_rows: Array, outline: Any) -> float:
        """Return the length of the rows in a plot, with those in which nothing grew."""
        assert self.rows
        spacing, outline = self.rows.spacing, shapely.transform(outline, lambda xy: xy * self.pixel[::-1])
        if not len(in_rows):
            return outline.area / spacing
        direction = np.angle(np.exp(2j * np.radians(self.directions[in_rows])).mean()) / 2
        along, across = (
            np.array([np.sin(direction), -np.cos(direction)]),
            np.array([np.cos(direction), np.sin(direction)]),
        )
        offsets = (self.points[in_rows] * self.pixel)[:, ::-1] @ across / spacing
        first = np.angle(np.exp(2j * np.pi * offsets).mean()) / (2 * np.pi)
        corners = shapely.get_coordinates(outline)
        numbers = np.arange(math.floor((corners @ across).min() / spacing) - 1, (corners @ across).max() / spacing + 1)
        ends = np.outer([(corners @ along).min() - 1, (corners @ along).max() + 1], along)
        lines = shapely.linestrings(np.outer((numbers + first) * spacing, across)[:, None] + ends)
        return float(shapely.length(shapely.intersection(lines, outline)).sum())
