"""The files that each task's result gives."""

from pathlib import Path

import numpy as np
from PIL import Image

from agrizoo.bands import RGB
from agrizoo.imagery.image import Grid
from agrizoo.imagery.masks import count_values
from agrizoo.imagery.preprocess import PreparedImage
from agrizoo.imagery.render import fits_png, overlay, write_jpeg, write_mask, write_png
from agrizoo.imagery.windows import full_window, spans
from agrizoo.inference.results import Classification, Result, Segmentation
from agrizoo.inference.tables import Row, class_row, cover_row
from agrizoo.spec import ModelSpec

PHOTO_ENDINGS = {"segmentation": (".png", ".overlay.jpg"), "classification": (), "superres": (".png", ".tif")}
"""Of the files that an input may give."""
MAP_ENDINGS = dict.fromkeys(PHOTO_ENDINGS, (".tif", ".preview.jpg")) | {"classification": ()}
POLYGONS = ".gpkg"


def endings(task: str, on_map: bool) -> tuple[str, ...]:
    return (MAP_ENDINGS if on_map else PHOTO_ENDINGS)[task]


def paths(stem: Path, endings: tuple[str, ...]) -> list[Path]:
    return [stem.with_name(stem.name + ending) for ending in endings]


def write_result(spec: ModelSpec, result: Result, scene: PreparedImage, stem: Path) -> Row:
    """Write a photo's files, and return its cells."""
    if isinstance(result, Classification):
        return class_row(result)
    if isinstance(result, Segmentation):
        mask_path, overlay_path = paths(stem, PHOTO_ENDINGS[spec.task])
        write_jpeg(overlay(scene, result.mask), overlay_path)
        write_mask(result.mask, mask_path)
        return {"output": str(mask_path)} | cover_row(spec, count_values(result.mask))
    png, tiff = paths(stem, PHOTO_ENDINGS[spec.task])
    enlarged = PreparedImage(result.image, scene.bands, scene.full_scale, result.valid)
    path = png if fits_png(enlarged) else tiff
    write_enlarged(enlarged, path)
    return {"output": str(path)}


def write_enlarged(scene: PreparedImage, path: Path) -> None:
    """As a PNG if it fits one, and else as a TIFF."""
    if not fits_png(scene):
        from agrizoo.imagery.geotiffs import write_image_rows

        valid = np.ones(scene.shape, bool) if scene.valid is None else scene.valid
        rows = (np.dstack([scene.pixels[span], valid[span]]) for span in spans(full_window(scene.shape)[0], 256))
        return write_image_rows(path, rows, Grid(scene.shape, None, None), scene.bands)
    order = [scene.bands.index(band) for band in RGB] if len(scene.bands) == 3 else 0
    image = Image.fromarray(scene.pixels if scene.bands == RGB else scene.pixels[..., order])
    if scene.valid is not None:
        image.putalpha(Image.fromarray(scene.valid))
    write_png(image, path)
