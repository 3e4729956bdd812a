"""Measure a stand: the distance from each plant to the next in its row, and the doubles and misses among them.

The classes of distance are those of Kachman and Smith (1995). Lengths are in the units of `PlantMask.pixel`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from agrizoo.fields.row_lines import RowTracer, mean_wave
from agrizoo.fields.row_waves import Wave
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import blocks, full_window, spans

DOUBLE, MISS = 0.5, 1.5
"""Neighbours up to this many plant spacings apart are a double, and those over this many have a miss between them."""
BETWEEN_ROWS = 0.25
"""A plant is a weed if it is this many row spacings from the centre line, and far more than most plants are."""
MAX_GAP = 20
"""After this many row spacings without a plant, a row has ended."""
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
            plants, length = len(in_rows), float(distances.sum()) + (len(in_rows) - len(distances)) * self.plant_spacing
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


def find_stand(tracer: RowTracer, points: Array, plant_spacing: float | None) -> Stand:
    """Place plants in the rows of their mask. The plant spacing is measured unless it is given."""
    mask = tracer.mask
    without_rows = Stand(points, points[:0], mask.pixel)
    if not len(points):
        return without_rows
    offsets, directions, rows = _place(tracer, points)
    if rows is None or np.isnan(offsets).mean() > 1 - MIN_AMONG_ROWS:
        return without_rows
    # In twin rows and on beds, the crop itself is far from the centre line.
    is_weed = offsets > max(BETWEEN_ROWS, 4 * np.nanmedian(offsets))
    crop, directions = points[~is_weed], directions[~is_weed]
    linker = _Linker(crop * mask.pixel, directions, rows)
    following, distances = linker.link()
    if np.isnan(distances).all():
        return without_rows
    plant_spacing = plant_spacing or _usual_distance(distances[~np.isnan(distances)])
    long = np.flatnonzero(distances > MISS * plant_spacing)
    alleys = long[linker.cross_an_alley(long, following[long], plant_spacing)]
    following[alleys], distances[alleys] = NO_PLANT, np.nan
    return Stand(crop, points[is_weed], mask.pixel, rows, directions, following, distances, plant_spacing)


def _place(tracer: RowTracer, points: Array) -> tuple[Array, Array, Wave | None]:
    """Return each point's distance from its row in spacings, the direction of that row, and the mean of the rows."""
    offsets, directions = np.full((2, len(points)), np.nan)
    windows = list(blocks(full_window(tracer.mask.shape), tracer.block))
    row, column = (points // tracer.block).astype(int).T
    numbers = row * math.ceil(tracer.mask.shape[1] / tracer.block) + column
    order = np.argsort(numbers, kind="stable")
    occupied, starts = np.unique(numbers[order], return_index=True)

    waves: list[Wave] = []
    weights: list[float] = []
    traced = tracer.trace(windows[number] for number in occupied)
    for lines, members in zip(traced, np.split(order, starts[1:]), strict=True):
        offsets[members], directions[members] = lines.at(*points[members].T)
        waves += lines.waves
        weights += lines.weights
    return offsets, directions, mean_wave(waves, weights)


def _usual_distance(distances: Array) -> float:
    """Return the spacing that the planter was set to. In a poor stand the median distance holds a miss."""
    usual = float(np.quantile(distances, 0.35))
    for _ in range(3):
        usual = float(np.median(distances[(distances > DOUBLE * usual) & (distances <= MISS * usual)]))
    return usual


class _Linker:
    """Finds the next plant in each plant's row. `positions` are down and across the image, in units of length."""

    def __init__(self, positions: Array, directions: Array, rows: Wave) -> None:
        self._positions, self._spacing, self._tree = positions, rows.spacing, KDTree(positions)
        # Blocks must agree on which way is forward, both in the main rows and in headlands at right angles to them.
        self._radians = np.radians((directions - rows.direction + 45) % 180 + rows.direction - 45)

    def link(self) -> tuple[Array, Array]:
        """Return the index of the next plant and the distance to it, or `NO_PLANT` and NaN."""
        count, spacing = len(self._positions), self._spacing
        following, distances = np.full(count, NO_PLANT), np.full(count, np.nan)
        in_rows = np.flatnonzero(~np.isnan(self._radians))
        for chunk in spans(slice(0, len(in_rows)), CHUNK):
            todo = in_rows[chunk]
            for ahead in np.arange(0, MAX_GAP, 0.5) * spacing:  # Walk along the row until a plant is near.
                forward, sideways = self._axes(todo)
                near = self._tree.query(self._positions[todo] + ahead * forward, 6, distance_upper_bound=spacing / 2)[1]
                near = np.where(near < count, near, todo[:, None])
                steps = self._positions[near] - self._positions[todo, None]
                along, aside = ((steps * axis[:, None]).sum(2) for axis in (forward, sideways))
                is_behind = (along < 0) | ((along == 0) & (near <= todo[:, None]))
                along[is_behind | (np.abs(aside) > 0.4 * spacing)] = np.inf
                found = np.flatnonzero(along.min(1) <= ahead + 0.3 * spacing)  # A nearer one cannot be out of reach.
                best = along[found].argmin(1)
                following[todo[found]], distances[todo[found]] = near[found, best], along[found, best]
                if not len(todo := np.delete(todo, found)):
                    break
        return following, distances

    def cross_an_alley(self, plants: Array, following: Array, plant_spacing: float) -> Array:
        """Return whether the ground between two plants is also bare in the two rows on each side."""
        middles = (self._positions[plants] + self._positions[following]) / 2
        lengths = np.linalg.norm(self._positions[plants] - self._positions[following], axis=1)
        beside = np.array([-2, -1, 1, 2])[:, None, None] * self._spacing * self._axes(plants)[1]
        nearest = self._tree.query(middles + beside)[0].min(0, initial=np.inf)
        return nearest > np.maximum(0.7 * plant_spacing, lengths / 4)

    def _axes(self, plants: Array) -> tuple[Array, Array]:
        sine, cosine = np.sin(self._radians[plants]), np.cos(self._radians[plants])
        return np.column_stack([-cosine, sine]), np.column_stack([sine, cosine])
