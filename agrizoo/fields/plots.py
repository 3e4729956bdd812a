"""Cover, area and vegetation indices within each plot of a mask."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from agrizoo.bands import INDICES, RGB
from agrizoo.fields.areas import Floats, Ground
from agrizoo.imagery.geotiffs import MaskFile
from agrizoo.imagery.mosaics import Reader
from agrizoo.imagery.picture import Array, Picture, Window, blocks
from agrizoo.imagery.scene import prepare
from agrizoo.imagery.shapes import covered, span_of
from agrizoo.spec import NODATA

BLOCK = 2048


class PlotFigures(NamedTuple):
    tally: Floats
    """As `Ground.tally` gives it."""
    valid_share: float
    indices: dict[str, float]


def measure_plots(plots: Array, mask: MaskFile, ground: Ground, read: Reader) -> list[PlotFigures | None]:
    """For polygons in the mask's pixels. None for one that holds no pixel's centre."""
    figures: list[PlotFigures | None] = [None] * len(plots)
    frame = shapely.box(0, 0, *mask.grid.shape[::-1])
    plants = [index for index, name in enumerate(mask.classes) if name.casefold() == "plant"] or range(1, NODATA)
    is_plant = np.isin(np.arange(256), plants)
    for place in np.argsort(
        shapely.bounds(plots)[:, 1]
    ).tolist():  # from the top, so that decoded blocks are used again
        plot, tally, inside_count = plots[place], np.zeros((2, 256)), 0
        sums: dict[str, Floats] = {}
        for window in _blocks_of(plot, mask):
            inside = covered(plot, window)
            classes = np.where(inside, mask.read(window), np.uint8(NODATA))
            tally, inside_count = tally + ground.tally(classes, window), inside_count + int(inside.sum())
            if (plant := is_plant[classes]).any():
                for name, values in _indices(read(window), plant):
                    sums[name] = sums.get(name, 0) + np.array([values.sum(dtype=float), len(values)])
        if inside_count:
            beyond = 0 if frame.covers(plot) else shapely.make_valid(plot).difference(frame).area
            means = {name: float(total / count) for name, (total, count) in sums.items() if count}
            figures[place] = PlotFigures(tally, float(tally[0, :NODATA].sum()) / (inside_count + beyond), means)
    return figures


def _blocks_of(plot: Any, mask: MaskFile) -> Iterator[Window]:
    window = span_of(plot.bounds, mask.grid.shape)
    return blocks(window, BLOCK) if window else iter(())


def index_names(bands: tuple[str, ...]) -> list[str]:
    """The indices that some bands allow."""
    parts = {**INDICES, "exg": RGB}
    return [name for name in parts if name in bands or set(parts[name]) <= set(bands)]


def _indices(picture: Picture, plant: Array) -> Iterator[tuple[str, Array]]:
    """Excess green is taken of the colours' shares of their sum, so that no index needs a scale."""
    for name in index_names(picture.bands):
        scene = prepare(picture, RGB if name == "exg" else (name,), 1)
        values = scene.pixels[plant if scene.valid is None else plant & scene.valid].astype(np.float32)
        total = values.sum(1)
        yield name, 3 * values[total > 0, 1] / total[total > 0] - 1 if name == "exg" else total
