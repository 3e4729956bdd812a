"""Give each cell of a prescription its rate: by the classes of a mask, or by the zones of a vegetation index."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from agrizoo.bands import GRAY
from agrizoo.bands import parse as parse_bands
from agrizoo.errors import ImageError, UsageError
from agrizoo.fields.cells import FIELD, TARGET, UNSEEN, CellGrid, Pixels, within_reach
from agrizoo.fields.indices import IndexReader, parse_indices
from agrizoo.fields.unlike import read_unlike
from agrizoo.imagery.image import Array, Grid
from agrizoo.imagery.mask_files import MaskFile, class_values, open_mask
from agrizoo.imagery.preprocess import require_full_scale
from agrizoo.imagery.rasters import small_cache
from agrizoo.imagery.sources import Reader, open_image
from agrizoo.imagery.windows import Shape, Window, full_window
from agrizoo.log import log
from agrizoo.spec import NODATA, class_order

UNKNOWN_CLASS = "unknown"
"""`rows` gives this class to plants that it cannot tell apart. It is unseen ground, unless it has a rate of its own."""


class CellRates(NamedTuple):
    """The rates of a grid of cells."""

    rates: Array
    """Each rate once, from 0 up."""
    levels: Array
    """Rows x columns: the index of each cell's rate."""
    unseen_pixels: float
    """The unseen pixels of the cells that have enough of them to get the rate for unseen ground."""
    raised_pixels: float
    """All pixels of the cells whose rate is higher because they have unseen ground."""
    breaks: list[float] | None = None


def _with_unseen(
    rates: Array, seen: Array, raised: Array, is_unseen: Array, unseen_rate: float, counts: Array
) -> CellRates:
    """Give each cell the highest of its levels: from the ground that was `seen`, `raised`, and for unseen ground."""
    levels = np.maximum(np.maximum(seen, raised), is_unseen * np.uint8(np.searchsorted(rates, unseen_rate)))
    unseen_pixels, raised_pixels = counts[UNSEEN][is_unseen], counts[FIELD][levels > seen]
    return CellRates(rates, levels, float(unseen_pixels.sum(dtype=float)), float(raised_pixels.sum(dtype=float)))


@dataclass
class ClassRates:
    """A mask with a rate for some of its classes. A cell with several of them gets the highest rate."""

    mask: MaskFile
    by_value: dict[int, float]
    fraction: float
    """A cell is treated if its classes cover more than this part of it."""
    reach: float
    """The buffer, in cells."""

    @property
    def grid(self) -> Grid:
        return self.mask.grid

    def unlike(self) -> Any:
        return read_unlike(self.mask)

    def has_data(self, shape: Shape) -> Array:
        """Return which pixels have data, at a reduced size."""
        return self.mask.read(full_window(self.grid.shape), out_shape=shape) != NODATA

    def rates(self, grid: CellGrid, unseen_rate: float) -> CellRates:
        """Read the mask once for each rate, from the highest. A class counts towards its rate and all lower ones."""
        rates, counted = np.unique([0, unseen_rate, *self.by_value.values()]), 0.0
        seen, raised = np.zeros((2, *grid.shape), np.uint8)
        for rate in sorted(set(self.by_value.values()) - {0}, reverse=True):
            targets = [value for value, own_rate in self.by_value.items() if own_rate >= rate]
            cells, level = grid.count(partial(self._read, targets), self.reach > 0), np.searchsorted(rates, rate)
            field, unseen, target = cells.counts
            seen[within_reach(cells, target > self.fraction * (field - unseen), self.reach) & (seen == 0)] = level
            if unseen_rate >= rate:
                raised[(target + unseen > self.fraction * field) & (raised == 0)] = level
            if (total := float(target.sum(dtype=float))) == counted:
                log.warning(
                    "%s: no pixel in the field has a class with the rate %g. Check --class.", self.mask.path, rate
                )
            counted = total
        return _with_unseen(rates, seen, raised, unseen > self.fraction * field, unseen_rate, cells.counts)

    def _read(self, targets: list[int], window: Window) -> Pixels:
        classes, unknown = self.mask.read(window), set(class_order([UNKNOWN_CLASS], self.mask.classes) or ())

        def is_any(values: Iterable[int]) -> Array:
            return reduce(np.logical_or, (classes == value for value in values))  # `np.isin` is far slower.

        return Pixels(classes == NODATA, is_any({NODATA, *unknown} - set(self.by_value)), is_any(targets))


@dataclass
class IndexRates:
    """A raster with a rate for each zone of an index. A cell is in the zone of its mean index."""

    name: str
    grid: Grid
    striped: bool
    read: Reader
    index: IndexReader
    zone_rates: Sequence[float]
    """From the lowest index to the highest."""
    breaks: Sequence[float] | None
    """The highest index of each zone but the last. By default the zones have equal areas."""

    def unlike(self) -> Any:
        return shapely.Polygon()

    def has_data(self, shape: Shape) -> Array:
        """Return which pixels have data, at a reduced size."""
        return ~np.isnan(self.index(self.read(full_window(self.grid.shape), shape)))

    def rates(self, grid: CellGrid, unseen_rate: float) -> CellRates:
        """A cell is unseen if most of it has no index. A few such pixels do not change its mean."""
        counts, zones = grid.count(self._read, striped=self.striped).counts, len(self.zone_rates)
        pixels = counts[FIELD] - counts[UNSEEN]
        if not (is_seen := pixels > 0).any():
            raise ImageError(f"{self.name}: it has no {self.index.name} within the field. Check the boundary.")
        means, weights = counts[TARGET][is_seen] / pixels[is_seen], pixels[is_seen].astype(float)
        breaks = self.breaks
        if breaks is None:
            breaks = np.quantile(means, np.arange(1, zones) / zones, weights=weights, method="inverted_cdf").tolist()
        zone = np.searchsorted(breaks, means)
        if (used := np.count_nonzero(np.bincount(zone))) < zones:
            log.warning(
                "%s: only %d of the %d zones have cells, because its %s runs from %.3g to %.3g. Check --breaks.",
                *(self.name, used, zones, self.index.name, means.min(), means.max()),
            )
        rates, seen = np.unique([0, unseen_rate, *self.zone_rates]), np.zeros(grid.shape, np.uint8)
        seen[is_seen] = np.searchsorted(rates, self.zone_rates)[zone]
        # A sliver on the field's edge may hold no pixel. It takes the rate of a neighbour.
        rows, columns = np.nonzero(counts[FIELD] == 0)
        seen[rows, columns] = sliding_window_view(np.pad(seen, 1), (3, 3))[rows, columns].max((1, 2), initial=0)
        found = _with_unseen(rates, seen, seen, counts[UNSEEN] > pixels, unseen_rate, counts)
        return found._replace(breaks=list(map(float, breaks)))

    def _read(self, window: Window) -> Pixels:
        values = self.index(self.read(window))
        unseen = np.isnan(values)
        values[unseen] = 0
        return Pixels(unseen, unseen, values)


type RateSource = ClassRates | IndexRates


@contextmanager
def open_class_rates(
    path: Path, classes: str | Sequence[str], rates: Sequence[float], fraction: float, reach: float
) -> Iterator[RateSource]:
    """Open a mask. There is one rate for all the classes, or one for each."""
    names = [classes] if isinstance(classes, str) else classes
    if len(rates) not in (1, len(names)):
        raise UsageError(f"There are {len(names)} classes and {len(rates)} rates. Give one --rate, or one for each.")
    with open_mask(path) as mask:
        values, by_value = class_values(path, mask.classes, names, mask.white_is_class), dict[int, float]()
        for name, value, rate in zip(names, values, cycle(rates), strict=False):
            if by_value.setdefault(value, rate) != rate:
                raise UsageError(f"The class '{name}' has two rates. Name it once.")
        yield ClassRates(mask, by_value, fraction, reach)


@contextmanager
def open_index_rates(
    path: Path,
    index: str,
    rates: Sequence[float],
    breaks: Sequence[float] | None,
    bands: Sequence[str] | None,
    full_scale: float | None,
    nodata: float | None,
) -> Iterator[RateSource]:
    """Open an orthomosaic, or a raster that holds the index itself."""
    if len(names := parse_indices(index)) > 1 or len(rates) < 2:
        raise UsageError("Zones need one --index, and a --rate for each of two or more zones, from low to high.")
    if breaks is not None and (len(breaks) != len(rates) - 1 or not (np.diff([-np.inf, *breaks, np.inf]) > 0).all()):
        raise UsageError("--breaks must rise from low to high, and be one fewer than the rates.")
    require_full_scale(full_scale)
    source = open_image(path, None if bands is None else parse_bands(bands), nodata)
    if source.grid is None:
        raise ImageError(f"{path}: it is not georeferenced. Pass the orthomosaic as a GeoTIFF.")
    for assumption in source.layout.assumptions:
        log.warning("%s: %s", path, assumption)
    if source.sample.bands == GRAY and source.sample.pixels.dtype.kind == "f":
        log.warning("%s: its one band has no name, and is read as %s.", path, names[0])
        source = replace(source, sample=replace(source.sample, bands=names), layout=source.layout._replace(names=names))
    reader = IndexReader(names[0], source.sample, full_scale)
    assert source.grid
    with small_cache(), source.reader() as read:
        yield IndexRates(source.name, source.grid, source.striped, read, reader, rates, breaks)
