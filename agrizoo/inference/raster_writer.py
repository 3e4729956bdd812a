"""The files and figures that a georeferenced raster gives."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
from affine import Affine
from PIL import Image

from agrizoo.bands import INDICES
from agrizoo.fields.areas import PixelAreas
from agrizoo.imagery.geotiffs import open_mask, small_cache, write_image_rows, write_mask_rows
from agrizoo.imagery.image import Array, Grid, RawImage
from agrizoo.imagery.masks import Mask
from agrizoo.imagery.preprocess import prepare
from agrizoo.imagery.render import shown_bands, tinted, write_jpeg
from agrizoo.imagery.windows import Shape, full_window, spans
from agrizoo.inference.checks import zoomed
from agrizoo.inference.cluster import Cluster
from agrizoo.inference.jobs import Job
from agrizoo.inference.predictor import Predictor
from agrizoo.inference.tables import Row, class_row, cover_row
from agrizoo.inference.tiled import TiledPredictor, TileRow, predict_tile_row
from agrizoo.log import log
from agrizoo.spec import NODATA

FINE_PIXELS = 4_000_000


def predict_map(predictor: Predictor, job: Job, cluster: Cluster | None, show: Callable[[float], None]) -> Row:
    """Write a raster's results, and return its cells. `show` is told the share that is done."""
    assert job.mosaic
    spec, mosaic, grid = predictor.spec, job.mosaic, job.mosaic.grid
    with small_cache():
        with mosaic.open(predictor.bands, predictor.nodata) as read:
            corner = read(full_window((1, 1)))
            assert corner.sample
            sample = replace(corner.sample, sample=corner.sample)
            for assumption in sample.assumptions:
                log.warning("%s: %s", mosaic.name, assumption)
            zoom = predictor.prepare(sample, enlarging=False).zoom
            if spec.task == "classification":
                return class_row(predictor.classify(predictor.prepare(read(full_window(grid.shape)))))
        ground, stream = PixelAreas(grid, mosaic.name), TiledPredictor(mosaic, zoomed(grid.shape, zoom), _white(sample))
        if stream.shape != grid.shape:
            log.info("%s: resampling from %.3g to %.3g m.", mosaic.name, ground.pixel[1], ground.pixel[1] / zoom[1])
        rows = stream.rows(predictor)
        bands = (
            cluster.map(partial(predict_tile_row, stream=stream), rows)
            if cluster
            else stream.tile_rows(predictor, rows)
        )
        path, preview_path, *polygons = job.outputs
        previews: list[TileRow] = []

        def results() -> Iterator[Array]:
            for number, band in enumerate(bands, 1):
                previews.append(band._replace(pixels=np.empty(0)))
                yield band.pixels
                show(number / len(rows))

        with closing(bands):
            if spec.task == "superres":
                write_image_rows(path, results(), _resampled(grid, zoomed(grid.shape, (spec.scale,) * 2)), spec.bands)
                row: Row = {}
            else:
                masks = results() if stream.shape == grid.shape else _on_own_grid(results(), stream, predictor)
                tally = np.zeros((2, 256))
                write_mask_rows(path, _tallied(masks, ground, tally), grid, spec)
                row = cover_row(spec, *tally)
    photo = Image.fromarray(np.vstack([band.preview for band in previews]))
    if spec.task == "segmentation":
        photo = tinted(photo, np.vstack([band.preview_mask for band in previews]))  # type: ignore[misc]
    write_jpeg(photo, preview_path)
    for file in polygons:
        from agrizoo.fields.polygons import write_polygons

        with open_mask(path) as mask:
            write_polygons(file, mask, ground)
    return {"output": str(path)} | row


def _white(sample: RawImage) -> float:
    """For the preview alone, deep values are stretched, since reflectance is dark."""
    scene = prepare(sample, shown_bands(sample.bands), 1)
    values = scene.pixels if scene.valid is None else scene.pixels[scene.valid]
    if values.dtype == np.uint8 or not values.size or INDICES.keys() & scene.bands:
        return 255
    return max(1e-6, 1.1 * float(np.percentile(values, 99.5)))


def _resampled(grid: Grid, shape: Shape) -> Grid:
    return Grid(shape, grid.crs, grid.transform @ Affine.scale(grid.shape[1] / shape[1], grid.shape[0] / shape[0]))


def _tallied(masks: Iterable[Mask], ground: PixelAreas, tally: Array) -> Iterator[Mask]:
    top = 0
    for mask in masks:
        tally += ground.tally(mask, (slice(top, top + len(mask)), slice(0, mask.shape[1])))
        top += len(mask)
        yield mask


def _on_own_grid(masks: Iterable[Mask], stream: TiledPredictor, predictor: Predictor) -> Iterator[Mask]:
    """The mask of a resampled raster, with the nearest class at each of the raster's own pixels that has data."""
    grid, width = stream.mosaic.grid, stream.mosaic.grid.shape[1]
    nearest = [
        ((np.arange(own) + 0.5) * seen / own).astype(int) for own, seen in zip(grid.shape, stream.shape, strict=True)
    ]
    step = max(1, FINE_PIXELS // width) if stream.mosaic.striped else 512
    with stream.mosaic.open(predictor.bands, predictor.nodata) as read:
        first, top = 0, 0
        for mask in masks:
            bottom = int(np.searchsorted(nearest[0], first + len(mask)))
            for start in range(top, bottom, step):
                rows = slice(start, min(bottom, start + step))
                fine = mask[nearest[0][rows] - first][:, nearest[1]]
                for columns in spans(slice(0, width), FINE_PIXELS // step + 1):
                    valid = predictor.prepare(replace(read((rows, columns)), grid=None)).valid
                    if valid is not None:
                        fine[:, columns][~valid] = NODATA
                yield fine
            first, top = first + len(mask), bottom
