"""Cover, area and vegetation indices within each plot of a mask."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import shapely

from agrizoo.bands import INDICES, RGB
from agrizoo.fields.areas import Floats, PixelAreas
from agrizoo.imagery.geotiffs import MaskFile
from agrizoo.imagery.image import Array, RawImage
from agrizoo.imagery.preprocess import prepare
from agrizoo.imagery.sources import Reader
from agrizoo.imagery.vectors import covered, span_of
from agrizoo.imagery.windows import Shape, Window
from agrizoo.spec import NODATA

BLOCK = 1024


class PlotStatistics(NamedTuple):
    tally: Floats
    """As `PixelAreas.tally` gives it, for the classes."""
    valid_fraction: float
    indices: dict[str, float]


@dataclass
class _Sums:
    """Of the blocks of a plot so far."""

    tally: Any = 0
    inside: int = 0
    indices: Counter[tuple[str, str]] = field(default_factory=Counter)

    def figures(self, beyond: float) -> PlotStatistics:
        """`beyond` is the plot's area outside the raster, in pixels."""
        names = [name for (name, kind), value in self.indices.items() if kind == "count" and value]
        means = {name: self.indices[name, "total"] / self.indices[name, "count"] for name in names}
        return PlotStatistics(self.tally, float(self.tally[0].sum()) / (self.inside + beyond), means)


def measure_plots(plots: Array, mask: MaskFile, ground: PixelAreas, read: Reader) -> list[PlotStatistics | None]:
    """For polygons in the mask's pixels. None for one that holds no pixel's centre."""
    plants = [index for index, name in enumerate(mask.classes) if name.casefold() == "plant"] or range(1, NODATA)
    is_plant, sums = np.isin(np.arange(256), plants), defaultdict[int, _Sums](_Sums)
    for block, parts in _by_block(plots, mask.grid.shape):
        classes = mask.read(block)
        plant = is_plant[classes]
        indices = dict(_indices(read(block))) if plant.any() else {}
        for place, window in parts:
            part = tuple(slice(s.start - b.start, s.stop - b.start) for s, b in zip(window, block, strict=True))
            inside, total = covered(plots[place], window), sums[place]
            tally = ground.tally(np.where(inside, classes[part], np.uint8(NODATA)), window)
            total.tally, total.inside = total.tally + tally[:, : len(mask.classes)], total.inside + int(inside.sum())
            for name, values in indices.items():
                found = values[part][inside & plant[part]]
                total.indices[name, "total"] += np.nansum(found, dtype=float).item()
                total.indices[name, "count"] += int(np.count_nonzero(~np.isnan(found)))
    frame = shapely.box(0, 0, *mask.grid.shape[::-1])
    return [
        sums[place].figures(0 if frame.covers(plot) else shapely.make_valid(plot).difference(frame).area)
        if sums[place].inside
        else None
        for place, plot in enumerate(plots)
    ]


def _by_block(plots: Array, shape: Shape) -> Iterator[tuple[Window, list[tuple[int, Window]]]]:
    """From the top: as much of each block as its plots reach, and each plot's window there. It is read once for all."""
    parts = defaultdict(list)
    for index, bounds in enumerate(shapely.bounds(plots)):
        for window in product(*map(_cut, span_of(bounds, shape) or [slice(0, 0)])):
            parts[window[0].start // BLOCK, window[1].start // BLOCK].append((index, window))
    for _, found in sorted(parts.items()):
        rows, columns = (
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*(window for _, window in found), strict=True)
        )
        yield (rows, columns), found  # type: ignore[misc]


def _cut(span: slice) -> list[slice]:
    starts = range(span.start // BLOCK * BLOCK, span.stop, BLOCK)
    return [slice(max(start, span.start), min(start + BLOCK, span.stop)) for start in starts]


def index_names(bands: tuple[str, ...]) -> list[str]:
    """The indices that some bands allow."""
    parts = {**INDICES, "exg": RGB}
    return [name for name in parts if name in bands or set(parts[name]) <= set(bands)]


def _indices(picture: RawImage) -> Iterator[tuple[str, Array]]:
    """NaN without data. Excess green is taken of the colours' shares of their sum, so that no index needs a scale."""
    for name in index_names(picture.bands):
        scene = prepare(picture, RGB if name == "exg" else (name,), 1)
        with np.errstate(all="ignore"):  # Pixels without data may hold anything.
            values, *others = (band.astype(np.float32) for band in np.moveaxis(scene.pixels, 2, 0))
            if others:
                total = values + others[0] + others[1]
                values = np.where(total > 0, 3 * others[0] / total - 1, np.float32(np.nan))
        yield name, values if scene.valid is None else np.where(scene.valid, values, np.float32(np.nan))
