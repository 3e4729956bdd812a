"""The tile loop: read each tile, run the model on it, and join the results into rows.

`Predictor` joins the rows, `predict` writes them and `eval` counts them, so all three get the same mask.
"""

import math
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from agrizoo.engines.base import Engine
from agrizoo.imagery.image import Array, RawImage, Valid, join_strips
from agrizoo.imagery.masks import Mask, resize_mask
from agrizoo.imagery.preprocess import PreparedImage, prepare, resize_longer_side
from agrizoo.imagery.render import as_photo, display_bands
from agrizoo.imagery.sources import READ_PIXELS, Reader
from agrizoo.imagery.windows import Tile, Window, intersection, overlaps, relative_window, spans, tiles, window_shape
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.domain import DomainCheck
from agrizoo.inference.source_grid import needed_for, to_source_grid
from agrizoo.prefetch import in_parallel, prefetch
from agrizoo.spec import NODATA, ModelSpec

PREVIEW_SIDE = 1600
MAX_CACHED_TILES = 256


class UnlikeTile(NamedTuple):
    """A tile that the input check left out."""

    window: Window
    """Its part of the image, at the model's ground resolution."""
    valid: Valid


class Prediction(NamedTuple):
    """The result for one tile, or for one row of tiles, without the margins."""

    pixels: Array
    """A mask, or an upscaled image."""
    valid: Valid = None
    """The valid pixels of an upscaled image. A mask uses the value 255 instead."""
    preview: Array | None = None
    """The input at a small size and in 8-bit RGB, if it was asked for."""
    unlike: tuple[UnlikeTile, ...] = ()
    """The tiles that are nodata in the mask because they are unlike the training data."""


class TiledPredictor:
    """Runs a segmentation or super-resolution model on one image of any size.

    Args:
        spec: the model's spec.
        engine: the engine that runs the model.
        image: the checked image.
        throughput: whether other threads use the engine at the same time.
        preview_white: the value to show as white in previews. With None, no previews are made.
        check: the input check to apply to each tile, if any.
    """

    def __init__(
        self,
        spec: ModelSpec,
        engine: Engine,
        image: ModelInput,
        throughput: bool,
        preview_white: float | None = None,
        check: DomainCheck | None = None,
    ) -> None:
        self.spec, self.engine, self.image, self.check = spec, engine, image, check
        self._throughput, self._preview_white = throughput, preview_white
        self._cache: dict[Tile, Prediction] = {}

    @cached_property
    def tile_rows(self) -> list[list[Tile]]:
        """The tiles, row by row. A model that resizes the full image gets one tile."""
        size = max(self.image.shape) if self.spec.whole else self.spec.tile
        return [list(row) for _, row in groupby(tiles(self.image.shape, size), lambda tile: tile.write[0].start)]

    def predict_rows(self, rows: Sequence[list[Tile]]) -> Generator[Prediction]:
        """Yield the result of each row of tiles, at the model's ground resolution."""
        with closing(self._predict_tiles(rows)) as predictions:
            for row in rows:
                yield self._join_row(row, predictions)

    def _predict_tiles(self, rows: Sequence[list[Tile]]) -> Generator[Prediction]:
        """Yield the result of each tile. One thread reads and others run the model, while the caller writes."""
        if sum(map(len, rows)) == 1:  # Starting threads would only add to the time for a small image.
            [item] = self.read_tiles(rows)
            yield self._predict_tile(item, self._throughput)
            return
        with closing(prefetch(self.read_tiles(rows))) as items:
            yield from in_parallel(partial(self._predict_tile, throughput=True), items, self.engine.streams + 1)

    def _predict_tile(self, item: tuple[Tile, RawImage], throughput: bool) -> Prediction:
        tile, raw = item
        image, preview = self.image.prepare(raw), self._preview(tile, raw)
        # This is the one place that decides whether the model sees a tile. A tile that it does not see is nodata.
        if not image.has_data(tile.keep):
            return self._nodata(tile, image)._replace(preview=preview)
        if unlike := self._find_unlike(tile, image):
            return self._nodata(tile, image)._replace(preview=preview, unlike=(unlike,))
        run = self._segment if self.spec.task == "segmentation" else self._upscale
        return run(tile, image, throughput)._replace(preview=preview)

    def _find_unlike(self, tile: Tile, image: PreparedImage) -> UnlikeTile | None:
        kept = image.crop(tile.keep)
        return UnlikeTile(tile.write, kept.valid) if self.check and self.check.is_unlike(kept) else None

    def unlike_fraction(self, window: Window) -> float:
        """Return the fraction of the data in a window of the source that the check leaves out. It runs no model."""
        area, counts = self.image.to_model(window), [0, 0]
        rows = [found for row in self.tile_rows if (found := [tile for tile in row if overlaps(tile.write, area)])]
        for tile, raw in self.read_tiles(rows):
            image = self.image.prepare(raw)
            inside = relative_window(intersection(tile.write, area), tile.read)
            counts[self._find_unlike(tile, image) is not None] += image.count_valid(inside)
        return counts[1] / max(1, sum(counts))

    def _segment(self, tile: Tile, image: PreparedImage, throughput: bool) -> Prediction:
        resized = resize_longer_side(image, self.spec.whole, self.spec.neutral) if self.spec.whole else image
        mask = resize_mask(self.engine(resized.as_batch(self.spec.neutral), throughput)[0], image.shape)
        mask = mask[tile.keep]
        if image.valid is not None:
            mask[~image.valid[tile.keep]] = NODATA
        return Prediction(mask)

    def _upscale(self, tile: Tile, image: PreparedImage, throughput: bool) -> Prediction:
        scale, dtype = self.spec.scale, image.pixels.dtype
        rows, columns = (slice(span.start * scale, span.stop * scale) for span in tile.keep)
        values = self.engine(image.as_batch(None), throughput)[0][rows, columns]
        values = values.clip(0, 1) * np.float32(image.full_scale)
        pixels = (values if dtype.kind == "f" else values.round()).astype(dtype)
        if image.valid is None:
            return Prediction(pixels)
        valid = image.valid[tile.keep].repeat(scale, 0).repeat(scale, 1)
        pixels[~valid] = 0
        return Prediction(pixels, valid)

    def _nodata(self, tile: Tile, image: PreparedImage) -> Prediction:
        shape = tuple(side * self.spec.scale for side in window_shape(tile.keep))
        if self.spec.task == "segmentation":
            return Prediction(np.full(shape, NODATA, np.uint8))
        return Prediction(np.zeros((*shape, len(image.bands)), image.pixels.dtype), np.zeros(shape, bool))

    def _join_row(self, row: list[Tile], predictions: Iterator[Prediction]) -> Prediction:
        """Take one prediction for each tile of a row, and copy it into place as soon as it arrives."""
        part = next(predictions)
        if len(row) == 1:
            return part
        width = (row[-1].write[1].stop - row[0].write[1].start) * self.spec.scale
        pixels = np.empty((len(part.pixels), width, *part.pixels.shape[2:]), part.pixels.dtype)
        valid, previews, left = None, [], 0
        unlike: list[UnlikeTile] = []
        while True:
            columns = slice(left, left + part.pixels.shape[1])
            pixels[:, columns] = part.pixels
            if part.valid is not None:
                valid = np.ones(pixels.shape[:2], bool) if valid is None else valid
                valid[:, columns] = part.valid
            if part.preview is not None:
                previews.append(part.preview)
            unlike += part.unlike
            if columns.stop == width:
                return Prediction(pixels, valid, np.hstack(previews) if previews else None, tuple(unlike))
            part, left = next(predictions), columns.stop

    def read_tiles(self, rows: Sequence[list[Tile]]) -> Generator[tuple[Tile, RawImage]]:
        """Yield each tile with its margins, at the model's ground resolution."""
        with self.image.source.reader() as read:
            for row in rows:
                images: Iterator[RawImage]
                if self.image.is_resampled:
                    images = (read(self.image.to_source(tile.read), window_shape(tile.read)) for tile in row)
                elif self.image.source.striped and len(row) > 2:
                    images = _read_striped_row(read, row)
                else:
                    images = (read(tile.read) for tile in row)
                yield from zip(row, images, strict=True)

    @property
    def preview_step(self) -> int:
        """The preview shows one in this many rows and columns."""
        return math.ceil(max(self.image.shape) / PREVIEW_SIDE)

    def _preview(self, tile: Tile, raw: RawImage) -> Array | None:
        if self._preview_white is None:
            return None
        rows, columns = (
            slice(keep.start + -write.start % self.preview_step, keep.stop, self.preview_step)
            for keep, write in zip(tile.keep, tile.write, strict=True)
        )
        small = raw.crop((rows, columns))
        if not small.pixels.size:
            return np.zeros((*small.pixels.shape[:2], 3), np.uint8)
        return np.asarray(as_photo(prepare(small, display_bands(small.bands), self._preview_white)))

    def predict_window(self, window: Window) -> Mask:
        """Return one window of the mask, on the source's grid. Only the tiles that it needs are run, each once."""
        needed = needed_for(self.image, window)
        rows = [found for row in self.tile_rows if (found := [tile for tile in row if overlaps(tile.write, needed)])]
        if missing := [found for row in rows if (found := [tile for tile in row if tile not in self._cache])]:
            self._cache.update(
                zip((tile for row in missing for tile in row), self._predict_tiles(missing), strict=True)
            )
        mask = np.block([[self._cache[tile].pixels for tile in row] for row in rows])
        for oldest in list(self._cache)[:-MAX_CACHED_TILES]:
            del self._cache[oldest]
        mask = mask[relative_window(needed, rows[0][0].write)]
        return np.concatenate(list(to_source_grid(self.image, [mask], window)))


def _read_striped_row(read: Reader, row: list[Tile]) -> Iterator[RawImage]:
    """Yield a row of tiles from a striped file, and decode each strip only once.

    The strips are sorted into tiles in a temporary file, because a row of tiles may not fit in memory.
    """
    rows, width = row[0].read[0], row[-1].read[1].stop
    offsets = defaultdict(list)
    with tempfile.TemporaryFile() as file:
        for span in spans(rows, max(1, READ_PIXELS // width)):
            strip = read((span, slice(0, width)))
            for tile in row:
                part = strip.crop((slice(None), tile.read[1]))
                offsets[tile].append(file.tell())
                pickle.dump((part.pixels, part.valid), file, 5)
        for tile in row:
            stored = (pickle.load(file) for _ in map(file.seek, offsets[tile]))
            yield join_strips([replace(strip, pixels=pixels, valid=valid) for pixels, valid in stored])
