"""Predict on one input of `predict`, write its files, and return its row of the table.

A photo's result is held in memory, and a raster's is written row by row. GDAL is imported only if a file needs it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from agrizoo.bands import GRAY, RGB
from agrizoo.errors import MAKE_ROOM, AgrizooError
from agrizoo.imagery.colours import Colour, class_colours
from agrizoo.imagery.image import Array, Grid, Valid
from agrizoo.imagery.leaves import draw_numbers
from agrizoo.imagery.masks import Mask, count_values
from agrizoo.imagery.render import as_photo, display_white, mask_image, overlay, overlay_step, write_jpeg, write_png
from agrizoo.imagery.signatures import PROBABILITIES_SUFFIX
from agrizoo.imagery.windows import Tile, Window, spans
from agrizoo.inference.checks import ModelInput
from agrizoo.inference.cluster import Cluster
from agrizoo.inference.jobs import Job
from agrizoo.inference.leaves import is_leaf_model
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.source_grid import to_source_grid
from agrizoo.inference.tables import LEAF_TABLE, LEAVES_COLUMN, UNLIKE_COLUMN, Row, class_row, cover_row, leaf_rows
from agrizoo.inference.tiled import Prediction, TiledPredictor
from agrizoo.inference.unlike import UnlikeGround
from agrizoo.log import log
from agrizoo.spec import ModelSpec

if TYPE_CHECKING:
    from agrizoo.fields.areas import PixelAreas


def run_job(
    predictor: Predictor, job: Job, cluster: Cluster | None = None, show: Callable[[float], None] = lambda _: None
) -> Row:
    """Write a job's files and return its row, or return a row with its `error`.

    A raster's rows of tiles run on the `cluster`, if there is one. `show` is called with the fraction that is done.
    For a leaf model, the row also holds the photo's rows of `leaves.csv`, under that name.
    """
    try:
        image = predictor.open(job.raster or job.path)
        if job.raster:
            for assumption in image.source.layout.assumptions:
                log.warning("%s: %s", job.name, assumption)
        if predictor.spec.task == "classification":
            return class_row(predictor.classify(image))
        if image.source.sample.unplaced:
            log.warning("%s: %s", job.name, image.source.sample.unplaced)
        if job.raster:
            return _write_raster(predictor, image, job.outputs, cluster, show)
        write = _write_photo_mask if predictor.spec.task == "segmentation" else _write_upscaled_photo
        return write(predictor, image, *job.outputs)
    except AgrizooError as error:
        return {"error": str(error)}
    except MemoryError:
        return {"error": f"{job.name}: there is not enough memory for it. Cut it into parts."}
    except OSError as error:  # Errors in reading and writing are AgrizooErrors, so this is from a temporary file.
        return {"error": f"{job.name}: {error}. {MAKE_ROOM}"}


def colours_of(spec: ModelSpec) -> dict[int, Colour]:
    """Return the colour of each value in a segmentation model's masks."""
    return class_colours(spec.classes, spec.cover_of or ())


def _write_photo_mask(
    predictor: Predictor, image: ModelInput, mask_path: Path, overlay_path: Path, probabilities_path: Path | None = None
) -> Row:
    result, colours = predictor.segment(image), colours_of(predictor.spec)
    mask, step = result.mask, overlay_step(image.source.shape)
    shown = slice(None, None, step), slice(None, None, step)
    photo = overlay(as_photo(image.read(shown)), mask[shown], colours)
    if len(result.leaves) > 1:
        draw_numbers(photo, [(leaf.x / step, leaf.y / step) for leaf in result.leaves])
    write_jpeg(photo, overlay_path)
    write_png(mask_image(mask, colours), mask_path, predictor.spec.classes)
    if probabilities_path:
        _write_probabilities(probabilities_path, predictor, image, mask.__getitem__)
    row = {"output": str(mask_path)} | cover_row(predictor.spec, count_values(mask))
    if is_leaf_model(predictor.spec):
        row |= {LEAVES_COLUMN: len(result.leaves), LEAF_TABLE: leaf_rows(predictor.spec, result.leaves)}
    return row


def _write_probabilities(
    path: Path, predictor: Predictor, image: ModelInput, read_mask: Callable[[Window], Mask]
) -> None:
    from agrizoo.imagery.geotiffs import write_probabilities

    assert predictor.probabilities
    grid = image.source.grid or Grid(image.source.shape, None, None)
    write_probabilities(path, predictor.probabilities.windows(image, read_mask), grid, predictor.spec.classes)


def _write_upscaled_photo(predictor: Predictor, image: ModelInput, png_path: Path, tiff_path: Path) -> Row:
    """Write a PNG if that can hold the bands and values, and otherwise a TIFF."""
    result, bands = predictor.upscale(image), image.bands
    pixels, valid = result.image, result.valid
    if pixels.dtype != np.uint8 or set(bands) not in (set(RGB), set(GRAY)):
        from agrizoo.imagery.geotiffs import BLOCK, write_image_rows

        strips = spans(slice(0, len(pixels)), BLOCK)
        rows = (_with_valid_band(pixels[strip], None if valid is None else valid[strip]) for strip in strips)
        write_image_rows(tiff_path, rows, Grid(pixels.shape[:2], None, None), bands)
        return {"output": str(tiff_path)}
    if bands != RGB:
        pixels = pixels[..., 0] if bands == GRAY else pixels[..., [bands.index(band) for band in RGB]]
    photo = Image.fromarray(pixels)
    if valid is not None:
        photo.putalpha(Image.fromarray(valid))
    write_png(photo, png_path)
    return {"output": str(png_path)}


def _with_valid_band(pixels: Array, valid: Valid) -> Array:
    return np.dstack([pixels, np.ones(pixels.shape[:2], bool) if valid is None else valid])


def _write_raster(
    predictor: Predictor, image: ModelInput, outputs: list[Path], cluster: Cluster | None, show: Callable[[float], None]
) -> Row:
    from agrizoo.fields.areas import PixelAreas
    from agrizoo.imagery.geotiffs import write_image_rows
    from agrizoo.imagery.mask_files import open_mask
    from agrizoo.imagery.rasters import small_cache

    spec, source, (path, preview_path, *other_paths) = predictor.spec, image.source, outputs
    assert source.grid
    areas, white = PixelAreas(source.grid, source.name), display_white(source.sample)
    if image.is_resampled:
        target = areas.pixel[1] * source.shape[1] / image.shape[1]
        log.info("%s: resampling from %.3g to %.3g m.", source.name, areas.pixel[1], target)
    tiled = predictor.tiled(image, white)
    if cluster:
        predictions = cluster.map(partial(_predict_row, image=image, white=white), tiled.tile_rows)
    else:
        predictions = tiled.predict_rows(tiled.tile_rows)

    preview = _Preview(tiled, show)
    with small_cache(), closing(predictions):
        rows = map(preview.add, predictions)
        if spec.task == "segmentation":
            row = _write_raster_mask(path, rows, tiled, areas)
            photo = overlay(preview.photo(), np.vstack(preview.masks), colours_of(spec), preview.unlike())
        else:
            pixels = (_with_valid_band(row.pixels, row.valid) for row in rows)
            write_image_rows(path, pixels, source.grid.upscaled(spec.scale), spec.bands)
            row, photo = {}, preview.photo()
    write_jpeg(photo, preview_path)
    for other_path in other_paths:
        with open_mask(path) as mask:
            if other_path.name.endswith(PROBABILITIES_SUFFIX):
                _write_probabilities(other_path, predictor, image, mask.read)
            else:
                from agrizoo.fields.polygons import write_polygons

                write_polygons(other_path, mask, areas)
    return {"output": str(path)} | row


def _write_raster_mask(path: Path, rows: Iterable[Prediction], tiled: TiledPredictor, areas: PixelAreas) -> Row:
    """Write a mask from its rows of tiles, and measure each class as they pass. A refused raster leaves no file."""
    from agrizoo.imagery.geotiffs import write_mask_rows

    spec, grid, unlike = tiled.spec, tiled.image.source.grid, UnlikeGround(tiled)
    assert grid
    totals, unlike_row = np.zeros((2, 256)), {}

    def measured(masks: Iterable[Mask]) -> Iterator[Mask]:
        top = 0
        for mask in masks:
            totals[:] += areas.count(mask, (slice(top, top + len(mask)), slice(0, mask.shape[1])))
            top += len(mask)
            yield mask
        if tiled.check:
            unlike_row[UNLIKE_COLUMN] = 100 * unlike.require_minority(totals[0])

    with closing(to_source_grid(tiled.image, (unlike.add(row).pixels for row in rows))) as masks:
        write_mask_rows(path, measured(masks), grid, spec, colours_of(spec), unlike.tags)
    return cover_row(spec, *totals) | unlike_row


def _predict_row(predictor: Predictor, row: list[Tile], image: ModelInput, white: float) -> Prediction:
    """Predict on one row of tiles, in a worker of a cluster."""
    from agrizoo.imagery.rasters import small_cache

    with small_cache():
        [prediction] = predictor.tiled(image, white).predict_rows([row])
    return prediction


class _Preview:
    """Collects a small copy of a raster and of its mask from the rows of tiles, and reports the progress."""

    def __init__(self, tiled: TiledPredictor, show: Callable[[float], None]) -> None:
        self._tiled, self._show = tiled, show
        self._photos: list[Array] = []
        self.masks: list[Mask] = []
        self._unlike: list[tuple[Window, Valid]] = []

    def add(self, row: Prediction) -> Prediction:
        assert row.preview is not None
        tile_rows, step = self._tiled.tile_rows, self._tiled.preview_step
        if self._tiled.spec.task == "segmentation":
            top = tile_rows[len(self._photos)][0].write[0].start
            self.masks.append(row.pixels[-top % step :: step, ::step].copy())
        for window, valid in row.unlike:
            rows, columns = (slice(-(-span.start // step), -(-span.stop // step)) for span in window)
            top, left = (-span.start % step for span in window)
            self._unlike.append(((rows, columns), None if valid is None else valid[top::step, left::step].copy()))
        self._photos.append(row.preview)
        self._show(len(self._photos) / len(tile_rows))
        return row

    def unlike(self) -> Valid:
        """Return where the preview shows ground that the input check left out, or None if there is none."""
        if not self._unlike:
            return None
        found = np.zeros((sum(map(len, self.masks)), self.masks[0].shape[1]), bool)
        for window, valid in self._unlike:
            found[window] = True if valid is None else valid
        return found

    def photo(self) -> Image.Image:
        return Image.fromarray(np.vstack(self._photos))
