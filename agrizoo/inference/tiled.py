"""Predicting on a raster of any size, a row of tiles at a time."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from agrizoo.imagery.geotiffs import small_cache
from agrizoo.imagery.image import Array, RawImage
from agrizoo.imagery.preprocess import PreparedImage, prepare
from agrizoo.imagery.rasters import joined
from agrizoo.imagery.render import as_photo, shown_bands
from agrizoo.imagery.sources import RasterSource, Reader
from agrizoo.imagery.windows import Shape, Tile, Window, scale_window, tiles
from agrizoo.inference.predictor import Predictor
from agrizoo.prefetch import in_parallel, prefetch

PREVIEW = 1600
SLAB_PIXELS = 1_000_000


class TileRow(NamedTuple):
    """The result of a tile, or of a row of them."""

    pixels: Array
    """A mask; or an enlargement, with one more band that is 0 where it has no data."""
    preview: Array
    """The raster there, small and in 8-bit colour."""
    preview_mask: Array | None


@dataclass(frozen=True)
class TiledPredictor:
    """All that a worker needs to do any row."""

    mosaic: RasterSource
    shape: Shape
    """Of the raster as the network sees it."""
    white: float
    """The value that the preview shows as white."""

    def rows(self, predictor: Predictor) -> list[list[Tile]]:
        size = max(self.shape) + 128 if predictor.spec.whole else predictor.spec.tile
        return [list(row) for _, row in groupby(tiles(self.shape, size), lambda tile: tile.write[0].start)]

    def tile_rows(self, predictor: Predictor, rows: Sequence[list[Tile]]) -> Generator[TileRow]:
        """One thread reads, and others run the network, while the caller writes."""
        bulk = predictor.for_throughput()

        def results() -> Generator[TileRow]:
            with closing(prefetch(self._scenes(predictor, rows))) as scenes:
                yield from in_parallel(lambda scene: self._result(bulk, *scene), scenes, bulk.engine.streams)

        with closing(prefetch(results())) as parts:
            for row in rows:
                yield self._tile_row(predictor.spec.scale, row, parts)

    def _tile_row(self, scale: int, row: list[Tile], parts: Iterator[TileRow]) -> TileRow:
        pixels, previews, masks = None, [], []
        for tile, part in zip(row, parts, strict=False):
            if pixels is None:
                pixels = np.empty((len(part.pixels), self.shape[1] * scale, *part.pixels.shape[2:]), part.pixels.dtype)
            pixels[:, scale_window(tile.write, scale)[1]] = part.pixels
            previews.append(part.preview)
            masks += [] if part.preview_mask is None else [part.preview_mask.copy()]
        assert pixels is not None
        return TileRow(pixels, np.hstack(previews), np.hstack(masks) if masks else None)

    def _result(self, predictor: Predictor, tile: Tile, scene: PreparedImage, preview: Array) -> TileRow:
        if scene.valid is not None and not scene.valid[tile.keep].any():
            scene = replace(scene, valid=np.zeros_like(scene.valid))  # so that the network is not run for its margin
        if predictor.spec.task == "segmentation":
            mask = predictor.segment(scene).mask
            return TileRow(mask[tile.keep], preview, mask[self._sampled(tile)])
        result = predictor.enlarge(scene)
        valid = np.ones(result.image.shape[:2], bool) if result.valid is None else result.valid
        return TileRow(np.dstack([result.image, valid])[scale_window(tile.keep, predictor.spec.scale)], preview, None)

    def _sampled(self, tile: Tile) -> Window:
        """The pixels of a tile that are in the preview."""
        step = -(-max(self.shape) // PREVIEW)
        rows, columns = (
            slice(keep.start + -write.start % step, keep.stop, step)
            for keep, write in zip(tile.keep, tile.write, strict=True)
        )
        return rows, columns

    def _scenes(self, predictor: Predictor, rows: Sequence[list[Tile]]) -> Generator[tuple[Tile, PreparedImage, Array]]:
        with self.mosaic.open(predictor.bands, predictor.nodata) as read:
            for row in rows:
                for tile, picture in zip(row, self._pictures(read, row), strict=True):
                    small = picture.part(self._sampled(tile))
                    preview = np.zeros((*small.pixels.shape[:2], 3), np.uint8)
                    if preview.size:
                        preview = np.asarray(as_photo(prepare(small, shown_bands(small.bands), self.white)))
                    yield tile, predictor.prepare(replace(picture, grid=None)), preview

    def _pictures(self, read: Reader, row: list[Tile]) -> Iterator[RawImage]:
        if self.shape != self.mosaic.grid.shape:
            return (read(*self._before_resampling(tile.read)) for tile in row)
        return _by_slabs(read, row) if self.mosaic.striped and len(row) > 2 else (read(tile.read) for tile in row)

    def _before_resampling(self, window: Window) -> tuple[Window, Shape]:
        """A window in the raster's own pixels, which may end within one, and its shape."""
        rows, columns = (
            slice(span.start * own / seen, span.stop * own / seen)
            for span, own, seen in zip(window, self.mosaic.grid.shape, self.shape, strict=True)
        )
        return (rows, columns), (window[0].stop - window[0].start, window[1].stop - window[1].start)


def _by_slabs(read: Reader, row: list[Tile]) -> Iterator[RawImage]:
    """Decode each strip of a striped file once, and sort it into tiles on disk, since a row may not fit in memory."""
    rows, width = row[0].read[0], row[-1].read[1].stop
    step, places = max(1, SLAB_PIXELS // width), defaultdict(list)
    with tempfile.TemporaryFile() as file:
        for top in range(rows.start, rows.stop, step):
            slab = read((slice(top, min(rows.stop, top + step)), slice(0, width)))
            for number, tile in enumerate(row):
                part = slab.part((slice(None), tile.read[1]))
                places[number].append(file.tell())
                pickle.dump((part.pixels, part.valid), file, 5)
        for number in range(len(row)):
            stored = (pickle.load(file) for _ in map(file.seek, places[number]))
            yield joined([replace(slab, pixels=pixels, valid=valid) for pixels, valid in stored])


def predict_tile_row(predictor: Predictor, row: list[Tile], stream: TiledPredictor) -> TileRow:
    """For a worker in a cluster."""
    with small_cache():
        [band] = stream.tile_rows(predictor, [row])
    return band
