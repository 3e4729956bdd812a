"""Find the centre of each plant in a mask, also where plants touch.

A centre is a peak of the smoothed distance from the soil. The distance splits round plants at the neck between them,
and the smoothing joins the leaves of one plant.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from agrizoo.fields.plant_mask import WORKERS, Cover, PlantMask, grown, power_of_two_above
from agrizoo.fields.plant_width import weighted_median
from agrizoo.imagery.image import Array
from agrizoo.imagery.windows import Window, blocks, full_window
from agrizoo.prefetch import in_parallel

BLOCK = 512
SAMPLES = 12
MIN_CELLS = 7
"""The mask is reduced until a plant is from this many cells wide to twice as many."""
SMOOTHING, MIN_APART = 0.2, 0.55
"""The standard deviation of the smoothing, and the least distance between two centres, in plant widths."""
MIN_HEIGHT = 0.2
"""A peak is a speck if it is lower than this fraction of a typical plant's."""
MARK_HEIGHT = 0.35
"""The same for a model that marks centres. Its marks all have one size, so a small one shows that it was unsure."""
NECK = 0.95
"""Between two close plants, the surface must fall below this fraction of the lower peak."""
EDGE_DEPTH = 0.9
"""A peak on the edge of the data counts if the next cell inwards is at least this fraction as far from the soil."""
DISTINCT = 0.78
"""A plant is distinct from its nearest neighbour if the neck is at most this fraction as wide as the plants."""
MIN_DISTINCT, MAX_AREA = 0.7, 3
"""A count needs this fraction of distinct plants, and at most this many squares of a plant's width for each."""


class Peaks(NamedTuple):
    """Peaks of the smoothed distance."""

    points: Array
    """N x 2: the row and column of each, in pixels from the mask's top left corner."""
    heights: Array
    is_distinct: Array
    """Whether it stands out, unlike a bump on a closed row."""


class CentreFinder:
    """Finds plants of about this `width`, in the units of the mask's pixel.

    With `is_marks`, the mask has a small disc on the centre of each plant, from a model that was trained to count.
    """

    def __init__(self, mask: PlantMask, width: float, is_marks: bool = False) -> None:
        self._is_marks, min_height = is_marks, MARK_HEIGHT if is_marks else MIN_HEIGHT
        self._mask, pixels = mask, width / math.sqrt(math.prod(mask.pixel))
        self._step = power_of_two_above(pixels / MIN_CELLS / 2)
        self._width = max(3, pixels / self._step)
        self._margin = math.ceil(3 * self._width)
        windows = mask.sample_windows(BLOCK, self._step, SAMPLES)
        samples = list(self._peaks_in(windows, 0))
        heights = np.concatenate([np.zeros(0), *(peaks.heights for peaks in samples)])
        self._min_height = min_height * weighted_median(heights, heights) if heights.size else 0
        is_distinct = np.concatenate([np.zeros(0, bool), *(peaks.is_distinct for peaks in samples)])
        is_distinct = is_distinct[heights >= self._min_height]
        area = sum(float(mask.cover(window, self._step).plant.sum()) for window in windows)
        self.is_closed = is_distinct.sum() < MIN_DISTINCT * len(is_distinct) or area > (
            MAX_AREA * len(is_distinct) * self._width**2
        )
        """Whether the plants have grown together, so that their peaks mean little."""

    def centres(self) -> Array:
        """Return the row and column of every plant's centre, as an N x 2 array."""
        windows = list(blocks(full_window(self._mask.cells(self._step)), BLOCK))
        return np.concatenate([peaks.points for peaks in self._peaks_in(windows, self._min_height)])

    def _peaks_in(self, windows: list[Window], min_height: float) -> Iterator[Peaks]:
        def find(item: tuple[Window, Cover]) -> Peaks:
            window, cover = item
            peaks = _peaks(cover, self._width, min_height, self._is_marks)
            cells = peaks.points + [span.start - self._margin for span in window]
            inside = ((cells >= [span.start for span in window]) & (cells < [span.stop for span in window])).all(1)
            return Peaks((cells[inside] + 0.5) * self._step, peaks.heights[inside], peaks.is_distinct[inside])

        covers = ((window, self._mask.cover(grown(window, self._margin), self._step)) for window in windows)
        return in_parallel(find, covers, WORKERS)


def _peaks(cover: Cover, width: float, min_height: float, is_marks: bool) -> Peaks:
    """Return the peaks in a window, with their points in cells. `width` is in cells."""
    valid = cover.valid > 0.5
    if not cover.plant.any():
        return Peaks(np.zeros((0, 2), int), np.zeros(0), np.zeros(0, bool))
    depth = _depth(cover, valid, limit := round(1.5 * width))
    surface = ndimage.gaussian_filter(depth, SMOOTHING * width, output=np.float32, truncate=3)
    has_edge = not valid.all()
    if has_edge:  # Without this, the surface would fall towards the edge, and a sliver of a plant would have a peak.
        surface /= np.maximum(ndimage.gaussian_filter(valid, SMOOTHING * width, output=np.float32, truncate=3), 0.01)
        surface *= valid
    points = np.argwhere((surface >= _extreme(surface, np.maximum, True)) & (surface > max(min_height, 1e-3)))
    points = points[depth[tuple(points.T)] < 255 * limit]  # Three times a plant's width is grass or a tree.
    if has_edge and not is_marks:  # A plant that gets thinner from the edge inwards has its centre outside.
        inside, at = _extreme(valid, np.minimum, True), tuple(points.T)
        points = points[_extreme(depth * inside, np.maximum, True)[at] >= EDGE_DEPTH * depth[at]]
    points = points[_unsuppressed(points, surface, width)]
    heights = surface[tuple(points.T)]
    is_distinct = np.ones(len(points), bool)
    if len(points) > 1:
        nearest = KDTree(points).query(points, 2)[1][:, 1]
        depths, between = depth[tuple(points.T)], depth[tuple(((points + points[nearest]) // 2).T)]
        is_distinct = between <= DISTINCT * np.minimum(depths, depths[nearest])
    return Peaks(points, heights, is_distinct)


def _depth(cover: Cover, valid: Array, limit: int) -> Array:
    """Return each cell's distance from the soil, up to `limit` cells, in 255ths of a cell. Nodata is not soil.

    It is the sum of repeated erosions. Unlike SciPy's distance transform, that uses partly covered cells, and it is
    many times faster.
    """
    layer = (255 * cover.plant / np.maximum(cover.valid, 0.5) + 0.5).astype(np.uint8)
    outside = (~valid).view(np.uint8) * np.uint8(255)
    depth = np.zeros(layer.shape, np.uint16)
    for index in range(limit):
        layer &= ~outside
        if not layer.any():
            break
        depth += layer
        layer = _extreme(layer | outside, np.minimum, corners=index % 2 == 1)
    return depth


def _extreme(values: Array, pick: np.ufunc, corners: bool) -> Array:
    """Return the minimum or maximum of each cell and its four or eight neighbours."""
    result = values.copy()
    pick(result[1:], values[:-1], out=result[1:])
    pick(result[:-1], values[1:], out=result[:-1])
    source = result.copy() if corners else values
    pick(result[:, 1:], source[:, :-1], out=result[:, 1:])
    pick(result[:, :-1], source[:, 1:], out=result[:, :-1])
    return result


def _unsuppressed(points: Array, surface: Array, width: float) -> Array:
    """Return whether each peak is a plant of its own. Of two that are very close, or have no neck, the higher is."""
    first, second = KDTree(points).query_pairs(0.85 * width, output_type="ndarray").T
    heights = surface[tuple(points.T)]
    lower = np.where(heights[first] < heights[second], first, second)
    has_neck = surface[tuple(((points[first] + points[second]) // 2).T)] < NECK * heights[lower]
    is_apart = np.linalg.norm(points[first] - points[second], axis=1) > MIN_APART * width
    keep = np.ones(len(points), bool)
    keep[lower[~(has_neck & is_apart)]] = False
    return keep
