"""Measure the height and the volume of the crop in each plot, from a surface model and the ground under it."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.enums import Resampling

from agrizoo.errors import ImageError
from agrizoo.fields.areas import PixelAreas
from agrizoo.imagery.colours import Role, class_roles
from agrizoo.imagery.coverage import covered, window_of
from agrizoo.imagery.image import Array
from agrizoo.imagery.layers import Layer
from agrizoo.imagery.mask_files import MaskFile
from agrizoo.imagery.windows import Window, intersection, overlaps, relative_window, window_shape
from agrizoo.log import progress
from agrizoo.spec import NODATA

MARGIN_METRES = 5
"""The soil around the plots is used too."""
MAX_HEIGHT_METRES = 120
"""No plant is taller. A larger difference comes from a border of zeros that is not marked as nodata."""
MAX_LOWEST_METRES, MAX_BURIED_METRES = 5, 0.1
PREVIEW_SIDE = 1200


class PlotHeight(NamedTuple):
    """The columns of `plots.csv`. They are measured over all of a plot's pixels that have a height, soil included."""

    valid_percent: float | None = None
    height_p95_m: float | None = None
    height_mean_m: float | None = None
    volume_m3: float | None = None


class Heights(NamedTuple):
    """The result for one surface model."""

    plots: list[PlotHeight]
    region: Window
    """The part of the surface model that was read."""
    preview: Array
    """The heights in that part, at a reduced size."""


@dataclass
class _Sums:
    """The running totals of one plot. Its heights are counted to the millimetre, so a whole field needs few bytes."""

    inside: int = 0
    total: float = 0
    volume: float = 0
    lowest: int = 0
    counts: Array = field(default_factory=lambda: np.zeros(0, int))

    def add(self, heights: Array, pixel_m2: float) -> None:
        self.inside += len(heights)
        if not len(heights := heights[~np.isnan(heights)]):
            return
        total = float(heights.sum(dtype=float))
        self.total, self.volume = self.total + total, self.volume + total * pixel_m2
        millimetres = np.rint(1000 * heights).astype(int)
        lowest = min(millimetres.min(), self.lowest)
        shift = self.lowest - lowest
        counts = np.bincount(millimetres - lowest, minlength=shift + len(self.counts))
        counts[shift : shift + len(self.counts)] += self.counts
        self.lowest, self.counts = lowest, counts

    def result(self, outside: float) -> PlotHeight:
        """Return the plot's measurements. `outside` is its area outside the raster, in pixels."""
        if not (valid := int(self.counts.sum())):
            return PlotHeight(0.0 if self.inside else None)
        p95 = int(self.lowest + np.searchsorted(self.counts.cumsum(), 0.95 * valid)) / 1000
        return PlotHeight(100 * valid / (self.inside + outside), p95, self.total / valid, self.volume)


def heights_of_plots(plots: Array, surface: Layer, ground: Layer | None, mask: MaskFile | None) -> Heights:
    """Measure polygons that are in the surface's pixel coordinates. At least one must lie on it."""
    areas, frame = PixelAreas(surface.grid, str(surface.path)), shapely.box(0, 0, *surface.grid.shape[::-1])
    bounds = shapely.total_bounds(plots[shapely.intersects(plots, frame)])
    region = window_of(bounds + np.array([-1, -1, 1, 1]) * MARGIN_METRES / min(areas.pixel), surface.grid.shape)
    assert region
    windows = list(surface.blocks(region))
    with progress("Measuring", len(windows) * (2 if mask else 1)) as show:
        steps = iter(range(1, 2 * len(windows) + 1))

        def read(window: Window) -> Array:
            show(next(steps))
            return surface.read(window) - ground.on(surface.grid, window) if ground else surface.read(window)

        levelled = _above_the_soil(read, windows, region, surface, mask, areas, ground is not None) if mask else read
        heights = _measure(plots, levelled, windows, region, areas, frame)
    _require_plausible(heights, surface, ground)
    return heights


def _above_the_soil(
    read: Callable[[Window], Array],
    windows: list[Window],
    region: Window,
    surface: Layer,
    mask: MaskFile,
    areas: PixelAreas,
    plane_only: bool,
) -> Callable[[Window], Array]:
    """Return a function like `read` whose heights are 0 on the soil of a mask."""
    from agrizoo.fields.ground import SoilGround, SoilSampler

    roles = class_roles(mask.classes) if mask.classes else [Role.BACKGROUND]
    is_soil = np.isin(np.arange(NODATA + 1), [value for value, role in enumerate(roles) if role is Role.BACKGROUND])
    soil = Layer(mask.path, mask.grid, lambda window: is_soil.astype(np.float32)[mask.read(window)], False)
    sampler = SoilSampler(region, areas.pixel)
    for window in windows:
        sampler.add(window, np.where(soil.on(surface.grid, window, Resampling.nearest) == 1, read(window), np.nan))
    if (found := SoilGround.fit(sampler, plane_only)) is None:
        raise ImageError(
            f"{mask.path}: it shows too little soil where {surface.path.name} has heights. Check that they are of one "
            "field. For a closed crop, pass only --ground, from a flight before emergence."
        )
    return lambda window: read(window) - found.read(window)


def _measure(
    plots: Array,
    read: Callable[[Window], Array],
    windows: list[Window],
    region: Window,
    areas: PixelAreas,
    frame: Array,
) -> Heights:
    """Read each block once, and finish each plot after its last block."""
    boxes = shapely.box(*np.transpose([(c.start, r.start, c.stop, r.stop) for r, c in windows]))
    block_of, plot_of = shapely.STRtree(plots).query(boxes)
    remaining, sums, results = Counter(plot_of.tolist()), dict[int, _Sums](), [PlotHeight()] * len(plots)
    bounds = shapely.bounds(plots)
    pixel_m2 = areas.area_at(*np.nan_to_num([bounds[:, 1::2].mean(1), bounds[:, ::2].mean(1)]))
    step = math.ceil(max(window_shape(region)) / PREVIEW_SIDE)
    preview = np.full([-(-side // step) for side in window_shape(region)], np.nan, np.float32)
    for number, block in enumerate(windows):
        heights = read(block)
        heights[np.abs(heights) > MAX_HEIGHT_METRES] = np.nan
        rows, columns = relative_window(block, region)
        small = heights[-rows.start % step :: step, -columns.start % step :: step]
        preview[-(-rows.start // step) :, -(-columns.start // step) :][: len(small), : small.shape[1]] = small
        for index in plot_of[block_of == number].tolist():
            plot, total = plots[index], sums.setdefault(index, _Sums())
            if (reached := window_of(bounds[index], (block[0].stop, block[1].stop))) and overlaps(reached, block):
                window = intersection(reached, block)
                total.add(heights[relative_window(window, block)][covered(plot, window)], float(pixel_m2[index]))
            remaining[index] -= 1
            if not remaining[index]:
                outside = 0 if shapely.covers(frame, plot) else shapely.make_valid(plot).difference(frame).area
                results[index] = sums.pop(index).result(outside)
    return Heights(results, region, preview)


def _require_plausible(heights: Heights, surface: Layer, ground: Layer | None) -> None:
    """Raise an ImageError if the two models cannot be a crop and the ground under it."""
    values = heights.preview[~np.isnan(heights.preview)]
    if not len(values) or all(plot.height_mean_m is None for plot in heights.plots):
        where = f"it and {ground.path.name} have similar heights" if ground else "it has heights, near soil"
        raise ImageError(f"{surface.path}: no plot lies where {where}. Check the files, their CRS and their units.")
    if ground is None:
        return
    lowest, quartile = np.percentile(values, [1, 25])
    fix = "To level the two on the soil that shows, add --mask."
    if quartile < -MAX_BURIED_METRES:
        raise ImageError(
            f"{ground.path}: on a quarter of the trial it is {-quartile:.2f} m or more above {surface.path.name}. "
            f"Check that the files are not swapped. {fix}"
        )
    if lowest > MAX_LOWEST_METRES:
        raise ImageError(
            f"{surface.path}: nearly all of it is {lowest:.1f} m or more above {ground.path.name}, so their heights "
            f"may be counted from different levels. {fix}"
        )
