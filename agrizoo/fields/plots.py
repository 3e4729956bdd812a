"""Measure the cover, the area and the vegetation indices in each plot."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from agrizoo.fields.areas import Floats, PixelAreas
from agrizoo.fields.indices import IndexReader
from agrizoo.fields.unlike import read_unlike
from agrizoo.imagery.colours import background_class
from agrizoo.imagery.coverage import covered, window_of
from agrizoo.imagery.image import Array, RawImage
from agrizoo.imagery.mask_files import MaskFile, open_mask
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.runs import runs_inside
from agrizoo.imagery.sources import ImageSource
from agrizoo.imagery.windows import Shape, Window, blocks, full_window, intersection, overlaps
from agrizoo.prefetch import prefetch
from agrizoo.spec import NODATA, class_order

BLOCK = 1024


class PlotStatistics(NamedTuple):
    """The measurements of one plot."""

    totals: Floats
    """The pixel count and the square metres of each class, as a 2 x K array."""
    valid_fraction: float
    unlike_fraction: float
    """The part of the plot that the input check left out."""
    indices: dict[str, float]
    index_pixels: int
    """The number of pixels that the indices are the mean of. If their bands cover different ground, the smallest."""


class _Block(NamedTuple):
    window: Window
    plots: Array
    """The indices of the plots that reach it."""
    classes: Mask
    is_plant: Array
    image: RawImage | None
    """It is read only if an index is needed."""


class _Sums:
    """The running totals of all plots, over the blocks that have been read. The last axis of each is the plot."""

    def __init__(self, plots: Array, mask: MaskFile, areas: PixelAreas, readers: Sequence[IndexReader]) -> None:
        self._plots, self._areas, self._readers, self._unlike_ground = plots, areas, readers, read_unlike(mask)
        self.inside, self.unlike = np.zeros((2, len(plots)))
        self.counts, self.square_metres = np.zeros((2, len(mask.classes), len(plots)))
        self.index_totals, self.index_counts = np.zeros((2, len(readers), len(plots)))

    def add(self, block: _Block) -> None:
        runs = runs_inside(self._plots[block.plots], block.window)

        def in_each_plot(values: Array) -> Array:
            return np.bincount(runs.polygons, runs.sums(values), len(block.plots))

        self.inside[block.plots] += np.bincount(runs.polygons, runs.stops - runs.starts, len(block.plots))
        uniform_area = self._areas.uniform_area
        pixel_areas = uniform_area or self._areas.in_window(block.window)
        for value in range(len(self.counts)):
            if (is_class := block.classes == value).any():
                counts = in_each_plot(is_class)
                areas = counts * uniform_area if uniform_area else in_each_plot(is_class * pixel_areas)
                self.counts[value, block.plots] += counts
                self.square_metres[value, block.plots] += areas
        if not self._unlike_ground.is_empty:
            is_unlike = covered(self._unlike_ground, block.window) & (block.classes == NODATA)
            self.unlike[block.plots] += in_each_plot(is_unlike)
        for number, reader in enumerate(self._readers):
            if block.image:
                values = reader(block.image)
                is_unknown = np.isnan(values)
                values[is_unknown] = 0
                values *= block.is_plant
                self.index_totals[number, block.plots] += in_each_plot(values)
                self.index_counts[number, block.plots] += in_each_plot(block.is_plant & ~is_unknown)

    def statistics(self, outside: Floats) -> list[PlotStatistics | None]:
        """Return each plot's measurements. `outside` is its area outside the raster, in pixels."""
        with np.errstate(invalid="ignore", divide="ignore"):
            valid, unlike = (np.stack([self.counts.sum(0), self.unlike]) / (self.inside + outside)).tolist()
            means = (self.index_totals / self.index_counts).T.tolist()
        totals, counts = np.stack([self.counts, self.square_metres]), self.index_counts.T.astype(int).tolist()
        measured: list[PlotStatistics | None] = [None] * len(self._plots)
        for plot in np.flatnonzero(self.inside).tolist():
            found = zip(self._readers, means[plot], counts[plot], strict=True)
            indices = {reader.name: mean for reader, mean, count in found if count}
            pixels = min(filter(None, counts[plot]), default=0)
            measured[plot] = PlotStatistics(totals[..., plot], valid[plot], unlike[plot], indices, pixels)
        return measured


def measure_plots(
    plots: Array, mask: MaskFile, areas: PixelAreas, source: ImageSource, readers: Sequence[IndexReader]
) -> list[PlotStatistics | None]:
    """Measure polygons that are in pixel coordinates. A polygon that holds no pixel's centre gets None."""
    sums = _Sums(plots, mask, areas, readers)
    with closing(prefetch(_read_blocks(plots, mask.path, source, bool(readers)))) as read_blocks:
        for block in read_blocks:
            sums.add(block)
    frame, outside = shapely.box(0, 0, *mask.grid.shape[::-1]), np.zeros(len(plots))
    reach_out = (sums.inside > 0) & ~shapely.covers(frame, plots)
    outside[reach_out] = shapely.area(shapely.difference(shapely.make_valid(plots[reach_out]), frame))
    return sums.statistics(outside)


def _read_blocks(plots: Array, mask_path: Path, source: ImageSource, needs_image: bool) -> Generator[_Block]:
    with open_mask(mask_path) as mask, source.reader() as read:
        plant, background = class_order(["plant"], mask.classes), background_class(mask.classes)
        for window, near in _by_block(plots, mask.grid.shape, source.striped):
            classes = mask.read(window)
            is_plant = classes == plant[0] if plant else (classes != background) & (classes != NODATA)
            yield _Block(window, near, classes, is_plant, read(window) if needs_image and is_plant.any() else None)


def _by_block(plots: Array, shape: Shape, striped: bool) -> Generator[tuple[Window, Array]]:
    """Yield the part of each block that plots reach, and the indices of those plots."""
    tree = shapely.STRtree(plots)
    block_shape = (max(1, BLOCK**2 // shape[1]), shape[1]) if striped else (BLOCK, BLOCK)
    for block in blocks(full_window(shape), *block_shape):
        rows, columns = block
        near = tree.query(shapely.box(columns.start, rows.start, columns.stop, rows.stop))
        reached = window_of(shapely.total_bounds(plots[near]), shape) if len(near) else None
        if reached and overlaps(reached, block):
            yield intersection(reached, block), near
