"""Measure the cover, the area and the vegetation indices in each plot."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely

from agrizoo.fields.areas import Floats, PixelAreas
from agrizoo.fields.indices import IndexReader
from agrizoo.fields.unlike import read_unlike
from agrizoo.imagery.colours import background_class
from agrizoo.imagery.image import Array
from agrizoo.imagery.mask_files import MaskFile
from agrizoo.imagery.sources import Reader
from agrizoo.imagery.vectors import covered, window_of
from agrizoo.imagery.windows import Shape, Window, blocks, relative_window
from agrizoo.spec import NODATA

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


@dataclass
class _Sums:
    """The running totals of one plot, over the blocks that have been read."""

    totals: Any = 0
    inside: int = 0
    unlike: int = 0
    indices: Counter[tuple[str, str]] = field(default_factory=Counter)

    def statistics(self, outside: float) -> PlotStatistics:
        """Return the plot's measurements. `outside` is its area outside the raster, in pixels."""
        names = [name for (name, kind), value in self.indices.items() if kind == "count" and value]
        means = {name: self.indices[name, "total"] / self.indices[name, "count"] for name in names}
        area = self.inside + outside
        pixels = min((self.indices[name, "count"] for name in names), default=0)
        return PlotStatistics(self.totals, float(self.totals[0].sum()) / area, self.unlike / area, means, pixels)


def measure_plots(
    plots: Array, mask: MaskFile, areas: PixelAreas, read: Reader, readers: Sequence[IndexReader]
) -> list[PlotStatistics | None]:
    """Measure polygons that are in pixel coordinates. A polygon that holds no pixel's centre gets None."""
    plants = [index for index, name in enumerate(mask.classes) if name.casefold() == "plant"]
    plants = plants or sorted(set(range(NODATA)) - {background_class(mask.classes)})
    is_plant, sums = np.isin(np.arange(256), plants), defaultdict[int, _Sums](_Sums)
    unlike_ground = read_unlike(mask)
    for block, parts in _by_block(plots, mask.grid.shape):
        classes = mask.read(block)
        unlike = None if unlike_ground.is_empty else covered(unlike_ground, block) & (classes == NODATA)
        plant = is_plant[classes]
        raw = read(block) if readers and plant.any() else None
        indices = {reader.name: reader(raw) for reader in readers} if raw else {}
        for index, window in parts:
            part = relative_window(window, block)
            inside, total = covered(plots[index], window), sums[index]
            counts = areas.count(np.where(inside, classes[part], np.uint8(NODATA)), window)
            total.totals, total.inside = total.totals + counts[:, : len(mask.classes)], total.inside + int(inside.sum())
            if unlike is not None:
                total.unlike += int(np.count_nonzero(inside & unlike[part]))
            for name, values in indices.items():
                found = values[part][inside & plant[part]]
                total.indices[name, "total"] += np.nansum(found, dtype=float).item()
                total.indices[name, "count"] += int(np.count_nonzero(~np.isnan(found)))
    frame = shapely.box(0, 0, *mask.grid.shape[::-1])
    return [
        sums[index].statistics(0 if frame.covers(plot) else shapely.make_valid(plot).difference(frame).area)
        if sums[index].inside
        else None
        for index, plot in enumerate(plots)
    ]


def _by_block(plots: Array, shape: Shape) -> Iterator[tuple[Window, list[tuple[int, Window]]]]:
    """Yield the part of each block that plots reach, and each plot's window in it, so that a block is read once."""
    parts = defaultdict(list)
    for index, bounds in enumerate(shapely.bounds(plots)):
        reached = window_of(bounds, shape)
        for window in blocks(reached, BLOCK) if reached else ():
            parts[window[0].start // BLOCK, window[1].start // BLOCK].append((index, window))
    for _, found in sorted(parts.items()):
        rows, columns = (
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*(window for _, window in found), strict=True)
        )
        yield (rows, columns), found
