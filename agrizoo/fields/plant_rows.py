"""Place plants in their rows. The rows show which plants are weeds, and where one is hidden between its neighbours."""

import math
from typing import NamedTuple

import numpy as np

from agrizoo.fields.plant_links import Linker
from agrizoo.fields.plant_mask import PlantMask, by_block
from agrizoo.fields.row_lines import RowTracer, mean_wave
from agrizoo.fields.row_waves import Wave
from agrizoo.fields.stand import DOUBLE, MIN_AMONG_ROWS, MISS, NO_PLANT, Stand
from agrizoo.imagery.image import Array

# These three are in row spacings.
BETWEEN_ROWS = 0.15
"""A plant is a weed if it is this far from the centre line, and much farther than most of the crop is."""
MAX_ASIDE = 0.4
"""The next plant in a row is at most this far to one side."""
MIN_TWIN = 0.06
"""The lines of a twin row are at least this far from its centre."""
HIDDEN_COVER = 0.45
"""A place in a row holds a plant if its cover is at least this fraction of that of the plants before and after it."""


class _Band(NamedTuple):
    """Where the crop stands across its rows, as distances from the centre line in row spacings."""

    nearest: float
    farthest: float
    twin: float | None = None
    """The distance of each line of a twin row."""


def find_stand(tracer: RowTracer, points: Array, width: float, plant_spacing: float | None) -> Stand:
    """Place plants of this `width` in the rows of their mask. The plant spacing is measured unless it is given."""
    mask = tracer.mask
    without_rows = Stand(points, points[:0], mask.pixel)
    if not len(points):
        return without_rows
    offsets, directions, rows = _place(tracer, points)
    if rows is None or np.isnan(offsets).mean() > 1 - MIN_AMONG_ROWS:
        return without_rows
    band = _crop_band(offsets[~np.isnan(offsets)])
    is_weed = (offsets < band.nearest) | (offsets > band.farthest)

    def linked(crop: Array, directions: Array, plant_spacing: float | None) -> Stand:
        linker = Linker(crop * mask.pixel, directions, rows, band.twin or MAX_ASIDE)
        following, distances = linker.link()
        if not (distances > 0).any():
            return without_rows
        plant_spacing = plant_spacing or _usual_distance(distances[distances > 0])
        long = np.flatnonzero(distances > MISS * plant_spacing)
        alleys = long[linker.cross_an_alley(long, following[long], plant_spacing)]
        following[alleys], distances[alleys] = NO_PLANT, np.nan
        lines = 2 if band.twin else 1
        return Stand(crop, points[is_weed], mask.pixel, rows, directions, following, distances, plant_spacing, lines)

    stand = linked(points[~is_weed], directions[~is_weed], plant_spacing)
    hidden, before = _hidden_plants(mask, stand, width)
    if not len(hidden):
        return stand
    crop, directions = np.vstack([stand.points, hidden]), np.r_[stand.directions, stand.directions[before]]
    return linked(crop, directions, stand.plant_spacing)


def _place(tracer: RowTracer, points: Array) -> tuple[Array, Array, Wave | None]:
    """Return each point's distance from its row in spacings, the direction of that row, and the mean of the rows."""
    offsets, directions = np.full((2, len(points)), np.nan)
    windows, groups = by_block(points, tracer.mask.shape, tracer.block)
    waves: list[Wave] = []
    weights: list[float] = []
    for lines, members in zip(tracer.trace(windows), groups, strict=True):
        offsets[members], directions[members] = lines.at(*points[members].T)
        waves += lines.waves
        weights += lines.weights
    return offsets, directions, mean_wave(waves, weights)


def _crop_band(offsets: Array) -> _Band:
    """Measure the crop's distances from the centre lines. Weeds may outnumber it, but they are spread evenly."""
    counts, edges = np.histogram(offsets, 50, (0, 0.5))
    weeds = np.median(counts[25:].reshape(5, 5).mean(1))
    crop_within, distances = np.cumsum(counts - weeds), edges[1:]
    if (crop := crop_within.max()) <= 0:
        return _Band(0, math.inf)
    few, half, most = (float(distances[np.argmax(crop_within >= share * crop)]) for share in (0.1, 0.5, 0.8))
    if half > MIN_TWIN and few > half / 2:  # Hardly any plant is near the centre line.
        reach = max(MIN_TWIN, 2 * (most - few))
        return _Band(half - reach, half + reach, twin=half)
    return _Band(0, max(BETWEEN_ROWS, 2.5 * most))


def _usual_distance(distances: Array) -> float:
    """Return the spacing that the planter was set to. In a poor stand the median distance holds a miss."""
    usual = float(np.quantile(distances, 0.35, method="nearest"))
    for _ in range(3):
        normal = distances[(distances > DOUBLE * usual) & (distances <= MISS * usual)]
        usual = float(normal.mean())
    return usual


def _hidden_plants(mask: PlantMask, stand: Stand, width: float) -> tuple[Array, Array]:
    """Return the places in gaps that are covered as a plant is, and the index of the plant before each.

    A plant that overlaps its neighbours has no peak of its own, and so looks like a miss.
    """
    # A plant spacing that is given, or measured, below half a plant's width would put several into one plant.
    misses = stand.misses(stand.distances) * (stand.plant_spacing > width / 2)
    before = np.repeat(np.arange(len(misses)), misses)
    number = np.arange(len(before)) - (misses.cumsum() - misses)[before] + 1
    starts, stops = stand.points[before], stand.points[stand.following[before]]
    places = starts + (stops - starts) * (number / (misses[before] + 1))[:, None]
    cover = mask.cover_round(np.vstack([places, starts, stops]), 0.6 * width).reshape(3, len(places))
    is_hidden = cover[0] > HIDDEN_COVER * cover[1:].mean(0)
    return places[is_hidden], before[is_hidden]
