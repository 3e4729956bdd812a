"""Split the plants of a mask into crop and weed, by their distance from the rows."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from agrizoo.fields.plant_mask import PLANT, WORKERS, grown
from agrizoo.fields.row_lines import RowLines, RowTracer
from agrizoo.fields.row_waves import Wave
from agrizoo.imagery.image import Array
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.windows import Window, blocks, relative_window, spans
from agrizoo.prefetch import in_parallel
from agrizoo.spec import NODATA

ROW_CLASSES = ("soil", "crop", "weed", "unknown")
CROP, WEED, UNKNOWN = 1, 2, 3
PIECE, MAX_MARGIN = 1024, 256
BINS = 16
EDGE = 0.3
"""The crop ends where its cover has fallen to this fraction of the cover on the centre line."""
WEEDY = 0.003
"""Ground is weedy if weeds cover more than this fraction of a square of three spacings."""
MID_ROW = 0.42
"""Pixels that are more than this many spacings from a centre line are in the middle between two rows."""
CROP_REACH = 1.25
"""Where weeds are few, a plant is crop up to this many half widths of the row from its centre line."""
OVERGROWN = 0.55
"""That distance shrinks to nothing as the cover between the rows rises to this fraction of the cover on them."""
PLANT_SIDE, CORE = 0.3, 0.025
"""In spacings: the side of the square that stands for one plant, and the distance within which all plants are crop."""


class WeedFinder:
    """Classifies a mask strip by strip, and keeps the waves that its blocks follow."""

    def __init__(self, tracer: RowTracer) -> None:
        self._tracer = tracer
        self._margin = min(MAX_MARGIN, math.ceil(tracer.spacing_px))
        self.waves: list[Wave] = []
        self.weights: list[float] = []

    def strips(self) -> Iterator[Mask]:
        """Yield the mask of `ROW_CLASSES`, from the top."""
        tracer, (height, width) = self._tracer, self._tracer.mask.shape
        for band in spans(slice(0, height), tracer.block):
            lines = list(tracer.trace(blocks((band, slice(0, width)), tracer.block)))
            for each in lines:
                self.waves += each.waves
                self.weights += each.weights
            for strip in spans(band, PIECE):
                pieces = (
                    (window, tracer.mask.read(grown(window, self._margin)), lines[window[1].start // tracer.block])
                    for window in blocks((strip, slice(0, width)), min(PIECE, tracer.block))
                )
                yield np.hstack(list(in_parallel(self._classify, pieces, WORKERS)))

    def _classify(self, piece: tuple[Window, Mask, RowLines]) -> Mask:
        window, mask, lines = piece
        outer = grown(window, self._margin)
        return split_plants(mask, *lines.distances(outer), self._tracer.spacing_px)[relative_window(window, outer)]


def split_plants(mask: Mask, distances: Array, among_rows: Array, spacing: float) -> Mask:
    """Return the `ROW_CLASSES` of a window of a `PlantMask`.

    A patch of plant is a weed if it does not touch the middle of a row. A weed that has grown into the crop is a part
    of the crop's patch, so pixels far from the row are weed too. In clean ground such pixels are more likely to be long
    leaves of the crop, so the limit is generous. Where weeds were found, `_crop_limits` sets it.

    Args:
        mask: the window.
        distances: each pixel's distance from a centre line, in 256ths of a spacing.
        among_rows: where there are rows.
        spacing: the row spacing, in pixels.
    """
    plant, missing = mask == PLANT, mask == NODATA
    classes = mask + (plant & ~among_rows).view(np.uint8) * np.uint8(UNKNOWN - PLANT)
    plant &= among_rows
    samples = _Samples(mask.shape, spacing)
    valid = samples.of(among_rows) & ~samples.of(missing)
    if not (plant.any() and valid.any()):
        return classes
    half_width = _half_width(samples.of(plant), valid, samples.of(distances))

    def within(spacings: float) -> Array:
        return distances <= min(128, round(256 * spacings))

    in_band, in_reach = within(half_width + 0.02), within(1.5 * half_width + 0.15)
    anchors = within(max(0.05, 0.3 * half_width))
    if missing.any():  # The rest of a patch at the edge of the data may be on a row.
        anchors |= in_reach & _dilated(missing)
    patches, count = ndimage.label(plant, np.ones((3, 3)), np.intp)  # Other types are converted for each lookup.
    is_detached = np.ones(count + 1, bool)
    is_detached[0] = is_detached[patches[anchors & plant]] = False
    detached = is_detached.take(patches)
    weed = plant & ~in_reach | detached & ~in_band
    weedy = samples.mean(samples.of(weed), 3) > WEEDY
    if weedy.any():
        limits = _crop_limits(samples, samples.of(plant), valid, samples.of(distances), half_width)
        weed |= samples.in_pixels(weedy) & (plant & (distances > samples.in_pixels(limits)) | detached)

    # Plants that fill the space between two wide rows may be weeds, or a crop that closes early.
    between = valid & (samples.of(distances) > 256 * MID_ROW)
    filled = samples.mean(between & samples.of(plant), 1) > 0.6 * samples.mean(between, 1) + 0.01
    if filled.any():
        classes[samples.in_pixels(filled) & plant & ~within(min(half_width, MID_ROW))] = UNKNOWN
    classes[weed] = WEED
    return classes


class _Samples:
    """A coarse grid of a window's pixels, on which local averages are fast."""

    def __init__(self, shape: tuple[int, ...], spacing: float) -> None:
        self._shape, self._stride = shape, max(2, round(spacing / 12))
        self._spacing = spacing / self._stride

    def of(self, values: Array) -> Array:
        return values[:: self._stride, :: self._stride]

    def mean(self, samples: Array, spacings: float) -> Array:
        """Return the mean in a square of this side round each sample."""
        return ndimage.uniform_filter(samples, 2 * round(spacings * self._spacing / 2) + 1, np.float32)

    def mean_where(self, samples: Array, where: Array, spacings: float, default: Array | float = 0) -> Array:
        """Return the same mean of only some samples, or `default` if the square has none of them."""
        return (self.mean(samples * where, spacings) + 1e-3 * default) / (self.mean(where, spacings) + 1e-3)

    def in_pixels(self, samples: Array) -> Array:
        return samples.repeat(self._stride, 1).repeat(self._stride, 0)[: self._shape[0], : self._shape[1]]


def _crop_limits(samples: _Samples, plant: Array, valid: Array, distances: Array, half_width: float) -> Array:
    """Return the distance from the centre line beyond which a pixel is weed, for each sample of weedy ground.

    The more weeds there are beside the rows, the more of the plants near a row are weeds too. A pixel is judged mostly
    by the mean distance of the plant round it, so a leaf that reaches out from the row stays crop, and a weed that
    reaches into the row stays weed.
    """
    between = valid & (distances > 256 * np.clip(half_width + 0.03, 0.25, MID_ROW))
    on_row = valid & (distances < 256 * 0.1)
    weediness = samples.mean_where(plant, between, 3) / (samples.mean_where(plant, on_row, 3) + 1e-3)
    limits = 256 * CROP_REACH * half_width * np.maximum(0, 1 - weediness / OVERGROWN)
    round_it = samples.mean_where(distances, plant, PLANT_SIDE, default=limits)
    return (limits + 3 * (limits - round_it)).clip(256 * CORE, 128).astype(np.uint8)


def _half_width(plant: Array, valid: Array, distances: Array) -> float:
    """Return the distance from the centre lines at which the crop ends, in spacings."""
    bins = np.minimum(distances // (128 // BINS), BINS - 1)
    plants, pixels = (np.bincount(bins[where], minlength=BINS) for where in (plant, valid))
    seen = np.flatnonzero(pixels)  # If the rows run along the pixels, some distances do not occur.
    cover = np.interp(range(BINS), seen, plants[seen] / pixels[seen])
    weeds = cover[BINS // 2 :].min()
    beyond = (cover <= weeds + EDGE * (cover.max() - weeds)) & (np.arange(BINS) >= cover.argmax())
    return float(beyond.argmax() if beyond.any() else BINS) / BINS / 2


def _dilated(where: Array) -> Array:
    """Add the pixels within two of those given. This is far faster than SciPy's `binary_dilation`."""
    padded = np.pad(where, 2)
    rows = np.logical_or.reduce([padded[start : start + where.shape[0]] for start in range(5)])
    return np.logical_or.reduce([rows[:, start : start + where.shape[1]] for start in range(5)])
